#include "Passes.h"
#include "Support/EntrySize.h"
#include "Support/GraphShapes.h"
#include "Support/IdChecks.h"
#include "Support/Resources.h"
#include "Support/Signature.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CHECKGRAPHPASS
#include "Passes.h.inc"

namespace {

constexpr int64_t maxRank = 32;

bool isSupportedScalar(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return type.isSignlessInteger(1) || llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

LogicalResult checkType(Value value) {
  Type type = value.getType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor ? isSupportedScalar(tensor.getElementType()) && !tensor.getEncoding()
             : isSupportedScalar(type)) {
    if (!tensor || tensor.getRank() <= maxRank)
      return success();
    return emitError(value.getLoc(), "a tensor has rank ")
           << tensor.getRank() << ", but the limit is " << maxRank;
  }
  return emitError(value.getLoc(), "type ")
         << type << " is not supported: use ranked tensors and scalars of f16, bf16, f32, f64, i1, "
         << "index or 8/16/32/64-bit integers";
}

bool isScalarOp(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
         isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp, tensor::DimOp,
             tensor::ExtractOp>(op);
}

bool lacksLowering(Operation *op) {
  return isa<arith::ScalingExtFOp, arith::ScalingTruncFOp, math::ClampFOp, math::IPowIOp,
             math::IsNormalOp>(op);
}

/// What upstream's verifiers let through: they see only the low 32 bits of a reshape's axes, and do
/// not notice a pad amount of -2^63, which stands for an operand.
LogicalResult checkNumbers(Operation *op) {
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    unsigned rank = pad.getSourceType().getRank();
    if (failed(verifyListOfOperandsOrIntegers(op, "low", rank, pad.getStaticLow(), pad.getLow())))
      return failure();
    return verifyListOfOperandsOrIntegers(op, "high", rank, pad.getStaticHigh(), pad.getHigh());
  }
  if (!isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return success();
  int64_t next = 0;
  for (auto group : op->getAttrOfType<ArrayAttr>("reassociation").getAsRange<ArrayAttr>())
    for (const APInt &axis : group.getAsValueRange<IntegerAttr>())
      if (axis.getSExtValue() != next++)
        return op->emitOpError("expects its groups to name the axes 0, 1, 2 and so on");
  return success();
}

LogicalResult checkOp(Operation *op) {
  bool supported = isScalarOp(op);
  if (isa<func::FuncOp>(op->getParentOp()))
    // The other ops that give tensors pass or fail once they are normalized.
    supported |= isa<cf::AssertOp, func::ReturnOp, IsSameShapeOp, tensor::RankOp>(op) ||
                 (givesTensor(op) && !isa<func::CallOp>(op) && !op->hasTrait<Internal>() &&
                  !isa_and_present<scf::SCFDialect>(op->getDialect()));
  else
    supported = !givesTensor(op) && (supported || op->hasTrait<OpTrait::IsTerminator>() ||
                                     isa<cf::AssertOp, linalg::IndexOp, scf::IfOp, scf::ForOp>(op));
  if (!supported || lacksLowering(op))
    return op->emitOpError("is not supported in a Sluice graph");
  if (auto rounded = dyn_cast<arith::TruncFOp>(op);
      rounded && rounded.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
                     arith::RoundingMode::to_nearest_even)
    return op->emitOpError("can round only to nearest even");
  for (Value result : op->getResults())
    if (failed(checkType(result)))
      return failure();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (failed(inlineResource(constant)))
      return failure();
    if (!isa<DenseElementsAttr, FloatAttr, IntegerAttr>(constant.getValue()))
      return op->emitOpError("must be dense; pass large tensors as arguments");
  }
  return checkNumbers(op);
}

void wrapScalarResults(func::FuncOp function) {
  Operation *exit = function.front().getTerminator();
  Emitter b(exit->getLoc(), exit);
  for (OpOperand &result : exit->getOpOperands())
    if (!isTensor(result.get()))
      result.set(tensor::FromElementsOp::create(
          b, RankedTensorType::get({}, result.get().getType()), result.get()));
  function.setType(b.getFunctionType(function.getArgumentTypes(), exit->getOperandTypes()));
}

/// The tensors whose bytes an op only moves into its result, as a slice or a lookup does.
SmallVector<Value> movedInto(Operation *op) {
  if (isa<linalg::LinalgOp, QuantizeOp>(op) || OpTrait::hasElementwiseMappableTraits(op))
    return {};
  return llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return isTensor(operand) && elementTypeOf(operand).isInteger(8);
  });
}

void findPackedTables(func::FuncOp function, Signature &signature) {
  DenseMap<Value, int64_t> readAs, madeAs;
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    auto unpacking = dyn_cast<DequantizeOp>(op);
    if (op.getNumResults() == 0)
      continue;
    if (int64_t bits = unpacking ? unpacking.getBits() : readAs.lookup(op.getResult(0)))
      for (Value source : movedInto(&op))
        readAs[source] |= bits;
  }
  for (Operation &op : function.front().without_terminator()) {
    auto packing = dyn_cast<QuantizeOp>(op);
    int64_t bits = packing ? packing.getBits() : 0;
    for (Value source : movedInto(&op))
      bits |= madeAs.lookup(source);
    if (bits != 0 && getElementTypeOrSelf(op.getResult(0)).isInteger(8))
      madeAs[op.getResult(0)] = bits;
  }
  Operation *exit = function.front().getTerminator();
  for (auto [position, name] : llvm::enumerate(signature.names))
    if (int64_t bits = position < signature.numInputs
                           ? readAs.lookup(function.getArgument(position))
                           : madeAs.lookup(exit->getOperand(position - signature.numInputs)))
      signature.packedBits[name] = bits;
}

LogicalResult countWeights(func::FuncOp function, Signature &signature) {
  for (unsigned number = 0; number < signature.numInputs; ++number) {
    bool isWeight = function.getArgAttr(number, Signature::weightAttrName) != nullptr;
    Type type = signature.types[number];
    if (isWeight && (!isa<TensorType>(type) || isShapeOnly(type) || signature.isInOut(number)))
      return function.emitError("the weight '")
             << signature.names[number] << "' must be a dense tensor that is only read";
    if (!isWeight && signature.numWeights > 0)
      return function.emitError("the input '")
             << signature.names[number] << "' must come before the weights";
    signature.numWeights += isWeight ? 1 : 0;
  }
  return success();
}

LogicalResult recordSignature(func::FuncOp function, bool bindsWeights) {
  Signature signature;
  signature.numInputs = function.getNumArguments();
  llvm::append_range(signature.types, function.getArgumentTypes());
  llvm::append_range(signature.types, function.getResultTypes());
  llvm::StringSet<> taken;
  for (unsigned position = 0; position < signature.types.size(); ++position) {
    bool isInput = position < signature.numInputs;
    unsigned number = isInput ? position : position - signature.numInputs;
    auto given = isInput
                     ? function.getArgAttrOfType<StringAttr>(number, Signature::nameAttrName)
                     : function.getResultAttrOfType<StringAttr>(number, Signature::nameAttrName);
    std::string name = given ? given.str() : (isInput ? "arg" : "result") + std::to_string(number);
    auto isNameCharacter = [](char c) { return llvm::isAlnum(c) || StringRef("_$.-").contains(c); };
    if (name.empty() || !llvm::all_of(name, isNameCharacter))
      return function.emitError("the name '")
             << name << "' must consist of letters, digits and the characters _$.-";
    if (isInput && function.getArgAttr(number, Signature::inOutAttrName))
      signature.inOut.push_back(number);
    // A value may be both an argument and a result, or a result twice.
    while (!taken.insert(name).second)
      name += isInput ? "_" : "_out";
    signature.names.push_back(StringAttr::get(function.getContext(), name).getValue());
  }
  if (bindsWeights && failed(countWeights(function, signature)))
    return failure();
  findPackedTables(function, signature);
  signature.recordOn(function);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  return success();
}

/// Only the shape of a sparse argument may be used, so from here on it is treated as a dense one.
LogicalResult dropEncoding(BlockArgument argument) {
  if (!isShapeOnly(argument.getType()))
    return success();
  for (Operation *user : argument.getUsers())
    if (!isa<IsSameShapeOp, tensor::DimOp, tensor::RankOp>(user))
      return user->emitOpError("takes a sparse tensor, of which a graph may use only the shape");
  argument.setType(cast<RankedTensorType>(argument.getType()).dropEncoding());
  return success();
}

LogicalResult checkEntry(func::FuncOp function, bool bindsWeights) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("an entry must have exactly one block");
  if (function.getNumResults() == 0)
    return function.emitError("an entry must return a result");
  for (BlockArgument argument : function.getArguments())
    if (failed(dropEncoding(argument)) || failed(checkType(argument)))
      return failure();
  if (function.getBody()
          .walk<WalkOrder::PreOrder>([](Operation *op) { return WalkResult(checkOp(op)); })
          .wasInterrupted())
    return failure();
  wrapScalarResults(function);
  if (failed(recordSignature(function, bindsWeights)))
    return failure();
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.getResultTypes()));
  return success();
}

struct CheckGraphPass : impl::CheckGraphPassBase<CheckGraphPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (Operation &op : llvm::make_early_inc_range(module.getOps())) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (!function) {
        op.emitOpError("is not supported here: a graph holds only 'func.func' ops");
        return signalPassFailure();
      }
      if (!function.isPublic())
        continue;
      if (failed(checkEntrySize(function)) || failed(checkEntry(function, bindsWeights)))
        return signalPassFailure();
      setBadIds(function, skipBadIds ? BadIds::SkipAndCount : BadIds::Error);
    }
    // No entry calls these any more.
    for (auto function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (!function.isPublic())
        function.erase();
    if (module.getBody()->empty()) {
      emitError(module.getLoc(), "the graph has no public function");
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace sluice
