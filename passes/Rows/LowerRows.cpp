#include "Passes.h"
#include "Rows/KernelBuilder.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_LOWERROWSPASS
#include "Passes.h.inc"

namespace {

/// The argument whose memory a group's result takes, or null.
Value findUpdatedArgument(Value tensor) {
  auto group = tensor.getDefiningOp<GroupOp>();
  auto inner =
      group ? dyn_cast<OpResult>(group.getYielded()[cast<OpResult>(tensor).getResultNumber()])
            : nullptr;
  return inner && inner.getOwner()->hasTrait<UpdatesInPlace>()
             ? inner.getOwner()->getOperand(inner.getResultNumber())
             : nullptr;
}

class FunctionLowering {
public:
  explicit FunctionLowering(func::FuncOp function)
      : function(function), body(function.front()), b(function.getLoc(), function.getContext()),
        shapes(b, GraphShapes::Checks::AlreadyEmitted), signature(Signature::of(function)) {}

  LogicalResult lower() {
    if (failed(checkGrouped()) || failed(shapes.resolve(function)))
      return failure();
    dropUpdatedResults();
    unsigned numInputs = body.getNumArguments();
    for (unsigned position = 0; position < numInputs; ++position)
      addLoweredArgument(body.getArgument(position));

    SmallVector<Operation *> replaced;
    for (Operation &op : body) {
      b.setInsertionPoint(&op);
      b.setLoc(op.getLoc());
      if (auto group = dyn_cast<GroupOp>(op))
        lowerGroup(group);
      else if (auto extract = dyn_cast<tensor::ExtractOp>(op))
        lowerExtract(extract);
      else if (!isa<tensor::DimOp, TokenRoomOp>(op))
        continue;
      replaced.push_back(&op);
    }

    body.getTerminator()->setOperands({});
    for (Operation *op : llvm::reverse(replaced)) {
      b.setInsertionPoint(op);
      if (auto dim = dyn_cast<tensor::DimOp>(op))
        dim.replaceAllUsesWith(
            memref::DimOp::create(b, buffers.lookup(dim.getSource()), dim.getIndex()).getResult());
      else if (auto room = dyn_cast<TokenRoomOp>(op))
        room.replaceAllUsesWith(room.getSize());
      else if (Value scalar = loadedScalars.lookup(op))
        op->getResult(0).replaceAllUsesWith(scalar);
      op->erase();
    }
    for (unsigned position = 0; position < numInputs; ++position)
      body.getArgument(position).replaceAllUsesWith(body.getArgument(numInputs + position));
    body.eraseArguments(0, numInputs);
    function.setType(b.getFunctionType(body.getArgumentTypes(), {}));
    function.removeResAttrsAttr();
    signature.recordOn(function);
    return success();
  }

private:
  LogicalResult checkGrouped() {
    for (Operation &op : body)
      if (givesTensor(&op) && !isa<GroupOp>(op))
        return op.emitOpError("is in no group; run sluice-fuse-rows first");
    return success();
  }

  void dropUpdatedResults() {
    Operation *exit = body.getTerminator();
    for (unsigned number : llvm::reverse(llvm::seq(exit->getNumOperands()))) {
      if (!findUpdatedArgument(exit->getOperand(number)))
        continue;
      exit->eraseOperand(number);
      signature.erase(signature.numInputs + number);
    }
  }

  void addLoweredArgument(BlockArgument argument) {
    Type type = argument.getType();
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      type = rowStridedType(tensor.getShape(), tensor.getElementType());
    buffers[argument] = body.addArgument(type, argument.getLoc());
  }

  Value createBuffer(Value tensor) {
    if (Value argument = findUpdatedArgument(tensor))
      return buffers.lookup(argument);
    Indices extents = shapes.shapeOf(tensor);
    SmallVector<int64_t> shape = staticShape(extents);
    Values sizes = dynamicSizes(b, extents);
    for (OpOperand &use : tensor.getUses())
      if (use.getOwner() == body.getTerminator()) {
        signature.refineShape(signature.numInputs + use.getOperandNumber(), shape);
        return OutputOp::create(b, rowStridedType(shape, elementTypeOf(tensor)),
                                use.getOperandNumber(), sizes);
      }
    return memref::AllocOp::create(b, MemRefType::get(shape, storageType(elementTypeOf(tensor))),
                                   sizes);
  }

  void lowerGroup(GroupOp group) {
    for (Value result : group.getResults()) {
      Value buffer = createBuffer(result);
      buffers[result] = buffer;
    }
    KernelBuilder(b, shapes, buffers, group).emitGroup();
  }

  void lowerExtract(tensor::ExtractOp extract) {
    Indices index = toIndices(b, extract.getIndices());
    loadedScalars[extract] =
        RowBuilder(b, shapes, buffers).checkedElement(extract.getTensor(), index);
  }

  func::FuncOp function;
  Block &body;
  Emitter b;
  GraphShapes shapes;
  Signature signature;
  RowBuilder::Buffers buffers;
  DenseMap<Operation *, Value> loadedScalars;
};

struct LowerRowsPass : impl::LowerRowsPassBase<LowerRowsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(FunctionLowering(function).lower()))
        return signalPassFailure();
  }
};

} // namespace
} // namespace sluice
