#include "Passes.h"
#include "Rows/RowBuilder.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_LOWERROWSPASS
#include "Passes.h.inc"

namespace {

/// The type of a caller's buffer: contiguous rows at any distance from each other.
MemRefType rowStridedType(ArrayRef<int64_t> shape, Type elementType) {
  if (shape.size() < 2)
    return MemRefType::get(shape, storageType(elementType));
  SmallVector<int64_t> strides(shape.size(), ShapedType::kDynamic);
  strides.back() = 1;
  return MemRefType::get(shape, storageType(elementType),
                         StridedLayoutAttr::get(elementType.getContext(), 0, strides));
}

class KernelEmitter {
public:
  KernelEmitter(Emitter &b, GraphShapes &shapes, RowBuilder::Buffers &buffers, GroupOp group)
      : b(b), buffers(buffers), group(group),
        kernel(KernelOp::create(b, Index(0).toValue(b), ValueRange(), nullptr)),
        rows(b, shapes, buffers, kernel) {}

  void emit() {
    b.setInsertionPoint(kernel);
    kernel.getBytesMutable().assign(estimateBytes().toValue(b));
    b.createBlock(&kernel.getRegion());
    for (auto member : group.getOps<RowOpInterface>()) {
      LocationScope scope(b, member.getLoc());
      member.emitPrologue(rows);
    }
    Indices position = openLoop();
    for (Operation &member : group.getBody()->without_terminator())
      emitMember(member, position);
    for (auto [result, yielded] : llvm::zip(group.getResults(), group.getYielded()))
      if (yielded.getParentBlock() != group.getBody())
        write(yielded, buffers.lookup(result), position);
  }

private:
  Index estimateBytes() {
    Indices terms;
    for (Value result : group.getResults())
      terms.push_back(rows.bytesOf(result));
    for (Value yielded : group.getYielded())
      if (rows.bufferOf(yielded))
        terms.push_back(rows.bytesOf(yielded));
    llvm::MapVector<Value, Index> reads;
    for (auto member : group.getOps<RowOpInterface>())
      for (OpOperand &operand : member->getOpOperands()) {
        Value buffer = isTensor(operand.get()) ? rows.bufferOf(operand.get()) : nullptr;
        if (!buffer || rows.bufferOf(member->getResult(0)))
          continue;
        Index bytes = member.getBytesRead(rows, operand);
        if (auto [earlier, isNew] = reads.try_emplace(buffer, bytes); !isNew)
          earlier->second = max(earlier->second, bytes);
      }
    llvm::append_range(terms, llvm::make_second_range(reads));
    return saturatingSum(terms);
  }

  Indices openLoop() {
    Indices extents = rows.shapeOf(group.getResult(0));
    extents.truncate(group.getLoopRank());
    if (extents.empty())
      return {};
    auto bounds =
        llvm::map_to_vector(extents, [&](Index extent) { return extent.toFoldResult(b); });
    auto loop = scf::ForallOp::create(b, bounds, ValueRange(), std::nullopt);
    b.setInsertionPointToStart(loop.getBody());
    return toIndices(b, loop.getInductionVars());
  }

  /// Only what is written or hoisted is emitted here. The rest is emitted by whoever reads it.
  void emitMember(Operation &member, ArrayRef<Index> position) {
    LocationScope scope(b, member.getLoc());
    if (member.hasAttr(GroupOp::hoistAttrName))
      rows.row(member.getResult(0), position);
    for (auto [result, yielded] : llvm::zip(group.getResults(), group.getYielded())) {
      if (yielded.getDefiningOp() != &member)
        continue;
      Value buffer = buffers.lookup(result);
      write(yielded, buffer, Indices(position));
      // Later members read it back while it is still in cache.
      buffers[yielded] = buffer;
    }
  }

  /// Writes all of `tensor` that lies under `position`.
  void write(Value tensor, Value buffer, Indices position) {
    bool perRow = !rows.bufferOf(tensor) && isPerRowResult(tensor);
    if (std::ssize(position) < (perRow ? rankOf(tensor) : rowRankOf(tensor)))
      return emitFor(b, 0, rows.shapeOf(tensor)[position.size()], [&](Index next) {
        Indices inner = position;
        inner.push_back(next);
        write(tensor, buffer, inner);
      });
    if (perRow) {
      Value value = rows.element(tensor, position);
      memref::StoreOp::create(b, value, buffer, toValues(b, position));
      return;
    }
    StoredRow target{buffer, position, elementTypeOf(tensor)};
    auto sink = [&](Index start, Index length, const Row &values) {
      writeSpan(b, target, start, length, values);
    };
    // Its other readers will load it from `buffer`, so they are no reason to gather its spans.
    auto producer = tensor.getDefiningOp<RowOpInterface>();
    if (producer && !rows.bufferOf(tensor) && producer.comesInSpans(rows))
      return producer.emitSpans(rows, position, sink);
    rows.spans(tensor, position, sink);
  }

  Emitter &b;
  RowBuilder::Buffers &buffers;
  GroupOp group;
  KernelOp kernel;
  RowBuilder rows;
};

class FunctionLowering {
public:
  explicit FunctionLowering(func::FuncOp function)
      : function(function), body(function.front()), b(function.getLoc(), function.getContext()),
        shapes(b, GraphShapes::Checks::AlreadyEmitted), signature(Signature::of(function)) {}

  LogicalResult lower() {
    if (failed(checkGrouped()) || failed(shapes.resolve(function)))
      return failure();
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
      else if (!isa<tensor::DimOp>(op))
        continue;
      replaced.push_back(&op);
    }

    body.getTerminator()->setOperands({});
    for (Operation *op : llvm::reverse(replaced)) {
      b.setInsertionPoint(op);
      if (auto dim = dyn_cast<tensor::DimOp>(op))
        dim.replaceAllUsesWith(
            memref::DimOp::create(b, buffers.lookup(dim.getSource()), dim.getIndex()).getResult());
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

  void addLoweredArgument(BlockArgument argument) {
    Type type = argument.getType();
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      type = rowStridedType(tensor.getShape(), tensor.getElementType());
    buffers[argument] = body.addArgument(type, argument.getLoc());
  }

  Value createBuffer(Value tensor) {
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
    KernelEmitter(b, shapes, buffers, group).emit();
  }

  void lowerExtract(tensor::ExtractOp extract) {
    Indices index = toIndices(b, extract.getIndices());
    loadedScalars[extract] =
        RowBuilder(b, shapes, buffers, extract).checkedElement(extract.getTensor(), index);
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
