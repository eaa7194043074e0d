#include "Ops.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
namespace {

constexpr int64_t maxAmount = int64_t(1) << 48;

struct Amounts {
  SmallVector<OpFoldResult> low, high;
};

Index applyAxisRules(ShapeRules &rules, PadMode mode, const std::string &axis, Index extent,
                     Index low, Index high) {
  auto isBounded = [](Index amount) { return inRange(amount + maxAmount, 2 * maxAmount + 1); };
  auto require = [&](Condition condition, const Twine &rule) {
    rules.require(condition, axis + " has {} elements and is padded by ({}, {}), but " + rule,
                  {extent, low, high});
  };
  require(isBounded(low) & isBounded(high), "an amount must be within 2^48 of zero"); // pad_c1
  Index cropped = max(0 - low, 0) + max(0 - high, 0);
  require(equal(cropped, 0) | (cropped <= extent),
          "cannot be cropped by more than it has"); // pad_c2
  Index growth = max(low, high);
  switch (mode) { // pad_c3
  case PadMode::Constant:
    break;
  case PadMode::Reflect:
    require((growth <= 0) | (growth < extent), "reflect needs amounts below the element count");
    break;
  case PadMode::Replicate:
    require((growth <= 0) | (extent > 0), "replicate needs an element to repeat");
    break;
  case PadMode::Circular:
    require((growth <= 0) | (cropped < extent), "circular needs an element left to wrap");
    break;
  }
  return extent + (low + high);
}

ResultShapes applyPadRules(ShapeRules &rules, PadMode mode, Value input, const Amounts &amounts) {
  Indices extents = rules.shapeOf(input);
  if (amounts.low.size() != extents.size() || amounts.high.size() != extents.size()) // pad_c1
    return rules.fail(llvm::formatv("expects {0} low and {0} high amounts, but got {1} and {2}",
                                    extents.size(), amounts.low.size(), amounts.high.size()));
  for (auto [axis, extent] : llvm::enumerate(extents))
    extent = applyAxisRules(
        rules, mode, llvm::formatv("dimension {0} of {1}", axis, rules.nameOf({input, "input"})),
        extent, rules.indexOf(amounts.low[axis]), rules.indexOf(amounts.high[axis]));
  return oneResult(extents, elementTypeOf(input));
}

/// The amounts of a zero pad whose rules hold.
template <typename Op>
Amounts zeroPadAmounts(typename Op::Adaptor op) {
  int64_t rank = rankOf(op.getInput());
  ArrayRef<int64_t> padding = op.getPadding();
  SmallVector<int64_t> low(rank, 0), high(rank, 0);
  for (int64_t pair = 0; pair < Op::paddedAxes; ++pair) {
    int64_t axis = rank - 1 - pair - (op.getChannelsLast() ? 1 : 0);
    low[axis] = padding[2 * pair % padding.size()];
    high[axis] = padding[(2 * pair + 1) % padding.size()];
  }
  MLIRContext *context = op.getInput().getContext();
  return {getAsIndexOpFoldResult(context, low), getAsIndexOpFoldResult(context, high)};
}

template <typename Op>
ResultShapes applyZeroPadRules(ShapeRules &rules, typename Op::Adaptor op) {
  size_t count = op.getPadding().size();
  if (count != 1 && count != 2 * Op::paddedAxes) // zero_pad_c1
    return rules.fail(
        llvm::formatv("expects 1 or {0} amounts, but got {1}", 2 * Op::paddedAxes, count));
  int64_t leastRank = Op::paddedAxes + (op.getChannelsLast() ? 1 : 0);
  if (rankOf(op.getInput()) < leastRank) // zero_pad_c2
    return rules.fail(llvm::formatv("expects 'input' to have rank {0} or more, but got rank {1}",
                                    leastRank, rankOf(op.getInput())));
  return applyPadRules(rules, PadMode::Constant, op.getInput(), zeroPadAmounts<Op>(op));
}

template <typename Op>
LogicalResult respellAsPad(Op op, PatternRewriter &rewriter) {
  Amounts amounts = zeroPadAmounts<Op>(op);
  rewriter.replaceOpWithNewOp<PadOp>(op, op.getType(), PadMode::Constant, op.getInput(),
                                     amounts.low, amounts.high);
  return success();
}

} // namespace

void PadOp::build(OpBuilder &builder, OperationState &state, Type type, PadMode mode, Value input,
                  ArrayRef<OpFoldResult> low, ArrayRef<OpFoldResult> high, Value fill) {
  auto [staticLow, dynamicLow] = decomposeMixedValues(low);
  auto [staticHigh, dynamicHigh] = decomposeMixedValues(high);
  build(builder, state, type, mode, input, dynamicLow, dynamicHigh, staticLow, staticHigh, fill);
}

SmallVector<OpFoldResult> PadOp::getMixedLow() {
  return getMixedValues(getStaticLow(), getLow(), getContext());
}

SmallVector<OpFoldResult> PadOp::getMixedHigh() {
  return getMixedValues(getStaticHigh(), getHigh(), getContext());
}

ResultShapes PadOp::inferShapes(ShapeRules &rules, Adaptor op) {
  auto lists = [](ArrayRef<int64_t> amounts, ValueRange values) {
    return static_cast<size_t>(llvm::count_if(amounts, ShapedType::isDynamic)) == values.size();
  };
  // A static amount cannot be -2^63, since that marks an entry that an operand gives.
  if (!lists(op.getStaticLow(), op.getLow()) || !lists(op.getStaticHigh(), op.getHigh()))
    return rules.fail("expects each amount to be a value, or a number within 2^48 of zero");
  if (Value fill = op.getFill()) { // pad_c4
    Type element = elementTypeOf(op.getInput());
    if (op.getMode() != PadMode::Constant)
      return rules.fail("expects mode constant with 'fill', but got " +
                        stringifyEnum(op.getMode()));
    if (fill.getType() != element &&
        !(element.isInteger() && fill.getType().isSignlessInteger(element.getIntOrFloatBitWidth())))
      return rules.fail(
          llvm::formatv("expects 'fill' to have type {0}, but got {1}", element, fill.getType()));
  }
  MLIRContext *context = op.getInput().getContext();
  return applyPadRules(rules, op.getMode(), op.getInput(),
                       {getMixedValues(op.getStaticLow(), op.getLow(), context),
                        getMixedValues(op.getStaticHigh(), op.getHigh(), context)});
}

OpFoldResult PadOp::fold(FoldAdaptor constants) {
  auto isZero = [](int64_t amount) { return amount == 0; };
  if (getType() == getInput().getType() && llvm::all_of(getStaticLow(), isZero) &&
      llvm::all_of(getStaticHigh(), isZero))
    return getInput();
  Attribute fill = constants.getFill();
  if (!fill || !(matchPattern(fill, m_Zero()) || matchPattern(fill, m_PosZeroFloat())))
    return {};
  getFillMutable().clear();
  return getResult();
}

LogicalResult PadOp::canonicalize(PadOp op, PatternRewriter &rewriter) {
  Amounts amounts{op.getMixedLow(), op.getMixedHigh()};
  bool foldedLow = succeeded(foldDynamicIndexList(amounts.low));
  bool foldedHigh = succeeded(foldDynamicIndexList(amounts.high));
  if (!foldedLow && !foldedHigh)
    return rewriter.notifyMatchFailure(op, "no amount is a constant value");
  SmallVector<Type> types;
  auto infer = [&](ShapeRules &rules) {
    return applyPadRules(rules, op.getMode(), op.getInput(), amounts);
  };
  if (failed(inferTypes(std::nullopt, infer, types)) || !areCompatibleTypes(types, op.getType()))
    return rewriter.notifyMatchFailure(op, "the amounts break a rule, which is reported later");
  rewriter.replaceOpWithNewOp<PadOp>(op, op.getType(), op.getMode(), op.getInput(), amounts.low,
                                     amounts.high, op.getFill());
  return success();
}

ResultShapes ZeroPad1dOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyZeroPadRules<ZeroPad1dOp>(rules, op);
}
ResultShapes ZeroPad2dOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyZeroPadRules<ZeroPad2dOp>(rules, op);
}
ResultShapes ZeroPad3dOp::inferShapes(ShapeRules &rules, Adaptor op) {
  return applyZeroPadRules<ZeroPad3dOp>(rules, op);
}

LogicalResult ZeroPad1dOp::canonicalize(ZeroPad1dOp op, PatternRewriter &rewriter) {
  return respellAsPad(op, rewriter);
}
LogicalResult ZeroPad2dOp::canonicalize(ZeroPad2dOp op, PatternRewriter &rewriter) {
  return respellAsPad(op, rewriter);
}
LogicalResult ZeroPad3dOp::canonicalize(ZeroPad3dOp op, PatternRewriter &rewriter) {
  return respellAsPad(op, rewriter);
}

} // namespace sluice
