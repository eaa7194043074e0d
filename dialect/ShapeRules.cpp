#include "ShapeRules.h"
#include "Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#include "Interfaces.cpp.inc"

namespace sluice {

Indices ShapeRules::shapeOf(Value tensor) {
  Indices extents;
  for (int64_t extent : cast<ShapedType>(tensor.getType()).getShape())
    extents.push_back(ShapedType::isDynamic(extent) ? Index() : Index(extent));
  return extents;
}

Index ShapeRules::indexOf(OpFoldResult operand) {
  if (auto attribute = dyn_cast<Attribute>(operand))
    return cast<IntegerAttr>(attribute).getInt();
  return {};
}

std::string ShapeRules::nameOf(Operand operand) { return ("'" + operand.role + "'").str(); }

LogicalResult ShapeRules::fail(const Twine &message) {
  if (!std::exchange(isBroken, true))
    report(message);
  return failure();
}

void ShapeRules::require(Condition condition, const Twine &message, ArrayRef<Index> values) {
  if (isBroken || condition.is(true))
    return;
  if (!condition.is(false))
    return requireAtLaunch(condition, message, values);
  std::string text = message.str();
  for (Index value : values) {
    std::optional<int64_t> number = value.constant();
    text.replace(text.find("{}"), 2, number ? std::to_string(*number) : "?");
  }
  (void)fail(text);
}

Index ShapeRules::requireSameExtent(Operand first, int64_t firstAxis, Operand second,
                                    int64_t secondAxis) {
  Index firstExtent = shapeOf(first.value)[firstAxis];
  Index secondExtent = shapeOf(second.value)[secondAxis];
  if (!firstExtent.sameAs(secondExtent))
    require(equal(firstExtent, secondExtent),
            "dimension " + Twine(secondAxis) + " of " + nameOf(second) +
                " is {}, but must equal dimension " + Twine(firstAxis) + " of " + nameOf(first) +
                ", which is {}",
            {secondExtent, firstExtent});
  return secondExtent.constant() ? secondExtent : firstExtent;
}

FailureOr<int64_t> resolveAxis(ShapeRules &rules, int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return fromEndIfNegative(axis, rank);
  return rules.fail(
      llvm::formatv("expects an axis of 'input', which has rank {0}, but got {1}", rank, axis));
}

SmallVector<int64_t> sortedAxes(std::optional<ArrayRef<int64_t>> written, int64_t rank) {
  if (!written || written->empty())
    return llvm::to_vector(llvm::seq(rank));
  SmallVector<int64_t> axes;
  for (int64_t axis : *written)
    axes.push_back(fromEndIfNegative(axis, rank));
  llvm::sort(axes);
  return axes;
}

ResultShapes reducedShape(ShapeRules &rules, Value input, std::optional<ArrayRef<int64_t>> written,
                          bool keepsAxes) {
  for (int64_t axis : written.value_or(ArrayRef<int64_t>()))
    if (failed(resolveAxis(rules, axis, rankOf(input))))
      return failure();
  SmallVector<int64_t> axes = sortedAxes(written, rankOf(input));
  if (auto *twice = llvm::adjacent_find(axes); twice != axes.end())
    return rules.fail("expects distinct axes, but got axis " + Twine(*twice) + " twice");
  Indices extents;
  for (auto [axis, extent] : llvm::enumerate(rules.shapeOf(input)))
    if (bool isReduced = llvm::is_contained(axes, static_cast<int64_t>(axis));
        !isReduced || keepsAxes)
      extents.push_back(isReduced ? 1 : extent);
  return oneResult(extents, elementTypeOf(input));
}

FloatType accumulationType(Type elementType) {
  if (elementType.isF64())
    return cast<FloatType>(elementType);
  return Float32Type::get(elementType.getContext());
}

static LogicalResult inferTypesWith(ShapeRules rules, InferShapes infer,
                                    SmallVectorImpl<Type> &types) {
  ResultShapes shapes = infer(rules);
  if (failed(shapes) || rules.hasFailed())
    return failure();
  for (const ResultShape &shape : *shapes)
    types.push_back(RankedTensorType::get(staticShape(shape.extents), shape.elementType));
  return success();
}

LogicalResult inferTypes(std::optional<Location> location, InferShapes infer,
                         SmallVectorImpl<Type> &types) {
  ShapeRules rules([&](const Twine &message) { (void)emitOptionalError(location, message); });
  return inferTypesWith(rules, infer, types);
}

LogicalResult verifyShapes(Operation *op, InferShapes infer) {
  // A misspelt option would otherwise be dropped, and change the result in silence.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (!attribute.getName().strref().contains('.'))
      return op->emitOpError("has no attribute '") << attribute.getName().strref() << "'";

  SmallVector<Type> inferred;
  ShapeRules rules([&](const Twine &message) { op->emitOpError(message); });
  if (failed(inferTypesWith(rules, infer, inferred)))
    return failure();
  if (!areCompatibleTypes(inferred, op->getResultTypes()))
    return op->emitOpError("gives ")
           << inferred << ", but is written to give " << op->getResultTypes();
  return success();
}

bool areCompatibleTypes(TypeRange first, TypeRange second) {
  return llvm::equal(first, second, [](Type lhs, Type rhs) {
    return getElementTypeOrSelf(lhs) == getElementTypeOrSelf(rhs) &&
           succeeded(verifyCompatibleShape(lhs, rhs));
  });
}

} // namespace sluice
