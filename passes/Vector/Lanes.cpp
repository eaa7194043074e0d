#include "Vector/Lanes.h"
#include "Support/Emit.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {

static Lanes negate(Lanes kind) {
  return kind == Lanes::Rising ? Lanes::Falling : kind == Lanes::Falling ? Lanes::Rising : kind;
}

static Lanes add(Lanes lhs, Lanes rhs) {
  return lhs == Lanes::Uniform ? rhs : rhs == Lanes::Uniform ? lhs : Lanes::Varying;
}

std::optional<LaneAnalysis> LaneAnalysis::run(linalg::GenericOp sweep, Stores stores) {
  if (sweep.getNumLoops() != 1 || !sweep.hasPureBufferSemantics())
    return std::nullopt;
  LaneAnalysis analysis;
  analysis.stores = stores;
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
  return cast<MemRefType>(buffer.getType()).isLastDimUnitStride() &&
         of(indices.back()) != Lanes::Varying &&
         llvm::all_of(indices.drop_back(), [&](Value index) { return isUniform(index); });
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
    return stores == Stores::Widen && !store.getIndices().empty() &&
           of(store.getIndices().back()) == Lanes::Rising &&
           isContiguous(store.getMemRef(), store.getIndices());
  }
  if (!isa<linalg::IndexOp>(op) &&
      llvm::all_of(op->getOperands(), [&](Value operand) { return isUniform(operand); }))
    return true;

  varyingOps.insert(op);
  Lanes kind = Lanes::Varying;
  if (isa<linalg::IndexOp>(op))
    kind = Lanes::Rising;
  else if (isa<arith::AddIOp>(op) && op->getResult(0).getType().isIndex())
    kind = add(of(op->getOperand(0)), of(op->getOperand(1)));
  else if (isa<arith::SubIOp>(op) && op->getResult(0).getType().isIndex())
    kind = add(of(op->getOperand(0)), negate(of(op->getOperand(1))));
  else if (isa<LoadNibbleOp>(op) && of(op->getOperands().back()) != Lanes::Rising)
    return false;
  else if (isa<LoadNibbleOp, memref::LoadOp, memref::PrefetchOp>(op)
               ? !isContiguous(op->getOperand(0), op->getOperands().drop_front())
               : !OpTrait::hasElementwiseMappableTraits(op))
    return false;
  for (Value result : op->getResults())
    mark(result, kind);
  return true;
}

} // namespace sluice
