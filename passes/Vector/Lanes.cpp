#include "Vector/Lanes.h"
#include "Support/Emit.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {

/// Keeps the arithmetic on steps far from overflow.
constexpr int64_t maxStep = 1 << 24;

std::optional<int64_t> LaneAnalysis::stepOf(Value value) const {
  return of(value) == Lanes::Varying ? std::nullopt : std::optional(steps.lookup(value));
}

std::optional<int64_t> LaneAnalysis::findStep(Operation *op) const {
  if (isa<linalg::IndexOp>(op))
    return 1;
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      !op->getResult(0).getType().isIndex())
    return std::nullopt;
  std::optional<int64_t> lhs = stepOf(op->getOperand(0)), rhs = stepOf(op->getOperand(1));
  int64_t factor = getConstantIntValue(op->getOperand(1)).value_or(maxStep);
  if (!lhs || !rhs || (isa<arith::MulIOp>(op) && (factor >= maxStep || factor <= -maxStep)))
    return std::nullopt;
  int64_t step =
      isa<arith::MulIOp>(op) ? *lhs * factor : *lhs + (isa<arith::AddIOp>(op) ? *rhs : -*rhs);
  if (step == 0 || std::abs(step) >= (abilities.gaps ? maxStep : 2))
    return std::nullopt;
  return step;
}

bool LaneAnalysis::readsAdjacent(ValueRange indices) const {
  return of(indices.back()) < Lanes::Spaced &&
         llvm::all_of(indices.drop_back(), [&](Value index) { return isUniform(index); });
}

std::optional<LaneAnalysis> LaneAnalysis::run(linalg::GenericOp sweep, LaneAbilities abilities) {
  if (sweep.getNumLoops() != 1 || !sweep.hasPureBufferSemantics())
    return std::nullopt;
  LaneAnalysis analysis;
  analysis.abilities = abilities;
  for (OpOperand &operand : sweep->getOpOperands()) {
    auto type = dyn_cast<MemRefType>(operand.get().getType());
    bool isTotal = type && type.getRank() == 0 && sweep.isDpsInit(&operand);
    if (!isTotal && !(type && type.isLastDimUnitStride() &&
                      sweep.getMatchingIndexingMap(&operand).isIdentity()))
      return std::nullopt;
    analysis.mark(sweep.getMatchingBlockArgument(&operand), Lanes::Varying);
    analysis.narrowestStored =
        std::min(analysis.narrowestStored, elementBytes(type.getElementType()));
  }
  if (!analysis.analyze(*sweep.getBody()))
    return std::nullopt;
  return analysis;
}

void LaneAnalysis::mark(Value value, Lanes kind) {
  lanes[value] = kind;
  if (kind == Lanes::Varying && !value.getType().isIndex())
    widest = std::max(widest, elementBytes(value.getType()));
}

bool LaneAnalysis::analyze(Block &block) {
  return llvm::all_of(block.without_terminator(), [&](Operation &op) { return analyze(&op); });
}

bool LaneAnalysis::isContiguous(Value buffer, ValueRange indices) {
  narrowestStored = std::min(narrowestStored, elementBytes(elementTypeOf(buffer)));
  return cast<MemRefType>(buffer.getType()).isLastDimUnitStride() && readsAdjacent(indices);
}

/// An `scf.for` or `scf.if` that all columns go through together. If anything in it varies, all its
/// results are taken to vary.
bool LaneAnalysis::analyzeRegions(Operation *op, ValueRange controls, ValueRange carried) {
  auto varies = [&](Value value) { return !isUniform(value); };
  if (llvm::any_of(controls, varies))
    return false;
  WalkResult search = op->walk([&](Operation *nested) {
    bool found = isa<linalg::IndexOp>(nested) || llvm::any_of(nested->getOperands(), varies);
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (!search.wasInterrupted())
    return true;
  varyingOps.insert(op);
  innerLoop |= isa<scf::ForOp>(op);
  for (ValueRange values : {carried, ValueRange(op->getResults())})
    for (Value value : values)
      mark(value, Lanes::Varying);
  return llvm::all_of(op->getRegions(),
                      [&](Region &region) { return region.empty() || analyze(region.front()); });
}

bool LaneAnalysis::analyze(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return analyzeRegions(op, op->getOperands().take_front(3), loop.getRegionIterArgs());
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return analyzeRegions(op, branch.getCondition(), {});
  if (op->getNumRegions() != 0)
    return false;
  if (auto store = dyn_cast<memref::StoreOp>(op)) {
    varyingOps.insert(op);
    return abilities.stores && !store.getIndices().empty() &&
           of(store.getIndices().back()) == Lanes::Rising &&
           isContiguous(store.getMemRef(), store.getIndices());
  }
  if (!isa<linalg::IndexOp>(op) &&
      llvm::all_of(op->getOperands(), [&](Value operand) { return isUniform(operand); }))
    return true;

  varyingOps.insert(op);
  if (std::optional<int64_t> step = findStep(op)) {
    steps[op->getResult(0)] = *step;
    mark(op->getResult(0), *step == 1    ? Lanes::Rising
                           : *step == -1 ? Lanes::Falling
                                         : Lanes::Spaced);
    return true;
  }
  if (isa<LoadNibbleOp, memref::LoadOp, memref::PrefetchOp>(op)) {
    ValueRange indices = op->getOperands().drop_front();
    // In an inner loop, a load for each lane of a whole strip would be too much code.
    bool mayHaveGaps =
        abilities.gaps && isa<memref::LoadOp>(op) && !innerLoop &&
        llvm::all_of(indices, [&](Value index) { return stepOf(index).has_value(); });
    if ((!isContiguous(op->getOperand(0), indices) && !mayHaveGaps) ||
        (isa<LoadNibbleOp>(op) && of(indices.back()) != Lanes::Rising))
      return false;
  } else if (!OpTrait::hasElementwiseMappableTraits(op)) {
    return false;
  }
  for (Value result : op->getResults())
    mark(result, Lanes::Varying);
  return true;
}

} // namespace sluice
