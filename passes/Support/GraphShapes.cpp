#include "Support/GraphShapes.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {

bool isTensor(Value value) { return isa<TensorType>(value.getType()); }
bool givesTensor(Operation *op) { return llvm::any_of(op->getResults(), isTensor); }

SetVector<Value> readBy(Operation *op) {
  SetVector<Value> values(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

GraphShapes::GraphShapes(Emitter &b, Checks checks)
    : ShapeRules([&b](const Twine &message) { b.emitError(message); }), b(b), checks(checks) {}

std::string GraphShapes::nameOf(Operand operand) {
  return ShapeRules::nameOf({operand.value, sourceNameOf(operand.value).value_or(operand.role)});
}

void GraphShapes::requireAtLaunch(Condition condition, const Twine &message,
                                  ArrayRef<Index> values) {
  if (checks == Checks::Emit)
    emitRequire(b, condition, message, values);
}

LogicalResult GraphShapes::resolve(func::FuncOp function) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(function.getOps()));
  b.setInsertionPointToStart(&function.front());
  b.setLoc(function.getLoc());
  for (Value argument : llvm::make_filter_range(function.getArguments(), isTensor))
    for (Indices &extents = shapes[argument];
         OpFoldResult size : tensor::getMixedSizes(b, b.getLoc(), argument)) {
      extents.emplace_back(b, size);
      validExtents.insert(dyn_cast<Value>(size));
    }
  for (Operation *op : ops) {
    b.setInsertionPoint(op);
    if (failed(resolveOp(op)))
      return failure();
  }
  return success();
}

LogicalResult GraphShapes::resolveDims(Operation *root) {
  WalkResult result = root->walk([&](tensor::DimOp dim) -> WalkResult {
    std::optional<int64_t> axis = dim.getConstantIndex();
    if (!axis || *axis < 0 || *axis >= rankOf(dim.getSource()))
      return dim.emitOpError("needs a constant axis of its tensor");
    dim.replaceAllUsesWith(shapeOf(dim.getSource())[*axis].toValue(b));
    dim.erase();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult GraphShapes::resolveOp(Operation *op) {
  b.setLoc(op->getLoc());
  if (auto group = dyn_cast<GroupOp>(op)) {
    for (Operation &member : group.getBody()->without_terminator())
      if (failed(resolveOp(&member)))
        return failure();
    for (auto [result, yielded] : llvm::zip(group.getResults(), group.getYielded()))
      shapes.try_emplace(result, shapeOf(yielded));
    return success();
  }
  if (!givesTensor(op)) {
    if (checks == Checks::Emit)
      emitDivisionGuard(b, op, op->getOperands());
    return resolveDims(op);
  }
  auto ruled = dyn_cast<ShapeRulesOpInterface>(op);
  if (!ruled)
    return op->emitOpError("is not supported in a Sluice graph");
  if (failed(resolveDims(op)))
    return failure();
  ResultShapes results = ruled.applyShapeRules(*this);
  if (failed(results))
    return failure();
  for (auto [result, shape] : llvm::zip_equal(op->getResults(), *results))
    record(result, shape.extents);
  return failure(hasFailed());
}

void GraphShapes::record(Value tensor, Indices extents) {
  for (auto [axis, extent, written] : llvm::enumerate(extents, ShapeRules::shapeOf(tensor))) {
    auto subject = [&, axis = axis] {
      return llvm::formatv("dimension {0} of {1}", axis, nameOf({tensor, "result"})).str();
    };
    if (written.constant()) {
      require(equal(extent, written), subject() + " is {}, but its type says {}",
              {extent, written});
      extent = written;
    }
    if (extent.constant() || validExtents.insert(extent.toValue(b)).second)
      require(inRange(extent, sizeLimit), subject() + " is {}, but must be in [0, 2^56)", extent);
  }
  shapes[tensor] = std::move(extents);
}

} // namespace sluice
