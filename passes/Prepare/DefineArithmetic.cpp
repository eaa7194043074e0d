#include "Passes.h"
#include "Support/Real.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_DEFINEARITHMETICPASS
#include "Passes.h.inc"

namespace {

/// Clears the overflow, fast-math and `exact` flags. Each promises something about the operands,
/// and gives poison if that is untrue.
void dropPromises(Operation *op) {
  MLIRContext *context = op->getContext();
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(context, arith::IntegerOverflowFlags::none));
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
      flagged && flagged.getFastMathFlagsAttr())
    op->setAttr(flagged.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(context, arith::FastMathFlags::none));
  // The only mode that a graph may name is the default.
  if (auto rounded = dyn_cast<arith::TruncFOp>(op))
    rounded.removeRoundingmodeAttr();
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [](auto exact) { exact.setIsExact(false); });
}

Value defineShift(Emitter &b, Operation *op) {
  Value amount = op->getOperand(1);
  Type type = amount.getType();
  Value largest = emitInteger(b, type, bitWidthOf(type) - 1);
  op->setOperand(1, b.createOrFold<arith::MinUIOp>(amount, largest));
  Value shifted = b.clone(*op)->getResult(0);
  if (isa<arith::ShRSIOp>(op))
    return shifted;
  Value fits = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ule, amount, largest);
  return b.createOrFold<arith::SelectOp>(fits, shifted, emitZero(b, type));
}

Value defineFloatToInteger(Emitter &b, Operation *op) {
  using arith::CmpFPredicate;
  Type type = op->getResult(0).getType();
  bool isSigned = isa<arith::FPToSIOp>(op);
  unsigned width = bitWidthOf(type);
  Value x = convertFloat(b, op->getOperand(0), accumulationType(op->getOperand(0).getType()));
  Value result = b.clone(*op)->getResult(0);
  auto replaceIf = [&](CmpFPredicate predicate, double bound, const APInt &replacement) {
    Value holds = arith::CmpFOp::create(b, predicate, x, emitFloat(b, x.getType(), bound));
    Value constant = arith::ConstantOp::create(b, b.getIntegerAttr(type, replacement));
    result = arith::SelectOp::create(b, holds, constant, result);
  };
  double end = std::ldexp(1.0, static_cast<int>(isSigned ? width - 1 : width));
  replaceIf(CmpFPredicate::OGE, end,
            isSigned ? APInt::getSignedMaxValue(width) : APInt::getMaxValue(width));
  replaceIf(CmpFPredicate::OLE, isSigned ? -end : 0,
            isSigned ? APInt::getSignedMinValue(width) : APInt::getZero(width));
  replaceIf(CmpFPredicate::UNO, 0, APInt::getZero(width));
  return result;
}

std::optional<double> constantOf(Value scalar) {
  Attribute constant;
  if (!matchPattern(scalar, m_Constant(&constant)))
    return std::nullopt;
  if (auto whole = dyn_cast<IntegerAttr>(constant))
    return whole.getValue().signedRoundToDouble();
  return cast<FloatAttr>(constant).getValueAsDouble();
}

/// Null for a `math.powf` that stays.
Value definePower(Emitter &b, Operation *op) {
  Value exponent = op->getOperand(1);
  double known = constantOf(exponent).value_or(0);
  bool isSmall = llvm::is_contained({-1.0, 1.0, 2.0, 3.0, 4.0}, known);
  if (!isSmall && isa<math::PowFOp>(op))
    return nullptr;
  Type type = op->getResult(0).getType();
  Real x = Real::widened(b, op->getOperand(0));
  if (isSmall) {
    Real low = known < 0 ? 1 / x : known == 1 ? x : x * x;
    return (known < 3 ? low : low * (known == 3 ? x : low)).to(type);
  }
  Index count = integerToIndex(b, exponent);
  Real real = Real::fromIndex(b, x.type(), count), power = pow(x, real);
  // As a float, a large odd exponent may have become even.
  Condition isOdd = notEqual(lowBits(b, count, 2), 0);
  return select(isOdd & (abs(real) >= 0x1p24), copysign(power, x), power).to(type);
}

Value define(Emitter &b, Operation *op) {
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
    return defineShift(b, op);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return defineFloatToInteger(b, op);
  return isa<math::FPowIOp, math::PowFOp>(op) ? definePower(b, op) : nullptr;
}

struct DefineArithmeticPass : impl::DefineArithmeticPassBase<DefineArithmeticPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      dropPromises(op);
      if (op->getNumResults() != 1 || isa<ShapedType>(op->getResult(0).getType()))
        return;
      Emitter b(op->getLoc(), op);
      if (Value defined = define(b, op)) {
        op->getResult(0).replaceAllUsesWith(defined);
        op->erase();
      }
    });
  }
};

} // namespace
} // namespace sluice
