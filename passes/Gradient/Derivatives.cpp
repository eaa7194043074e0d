#include "Gradient/Derivatives.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace sluice {
namespace {

using Slope = std::optional<Real>;

/// The derivative of a function of one operand, at `x` with result `y`.
Slope slopeOf(Operation *op, Real x, Real y) {
  using namespace math;
  using std::numbers::ln2, std::numbers::ln10, std::numbers::inv_sqrtpi;
  return llvm::TypeSwitch<Operation *, Slope>(op)
      .Case([&](arith::NegFOp) { return Real(-1); })
      // 0 at NaN, as in PyTorch, so that masking the result also masks the gradient.
      .Case([&](AbsFOp) { return select(equal(x, x), sign(x), 0); })
      .Case([&](ExpOp) { return y; })
      .Case([&](Exp2Op) { return y * ln2; })
      .Case([&](ExpM1Op) { return exp(x); })
      .Case([&](LogOp) { return 1 / x; })
      .Case([&](Log2Op) { return 1 / (x * ln2); })
      .Case([&](Log10Op) { return 1 / (x * ln10); })
      .Case([&](Log1pOp) { return 1 / (1 + x); })
      .Case([&](SqrtOp) { return 0.5 / y; })
      .Case([&](RsqrtOp) { return -0.5 * y / x; })
      .Case([&](CbrtOp) { return 1 / (3 * y * y); })
      .Case([&](SinOp) { return Real::apply<CosOp>({x}); })
      .Case([&](CosOp) { return -Real::apply<SinOp>({x}); })
      .Case([&](TanOp) { return fma(y, y, 1); })
      .Case([&](SinhOp) { return Real::apply<CoshOp>({x}); })
      .Case([&](CoshOp) { return Real::apply<SinhOp>({x}); })
      .Case([&](TanhOp) { return fma(-y, y, 1); })
      .Case([&](AsinOp) { return 1 / sqrt(fma(-x, x, 1)); })
      .Case([&](AcosOp) { return -1 / sqrt(fma(-x, x, 1)); })
      .Case([&](AtanOp) { return 1 / fma(x, x, 1); })
      .Case([&](AsinhOp) { return 1 / sqrt(fma(x, x, 1)); })
      .Case([&](AcoshOp) { return 1 / sqrt(fma(x, x, -1)); })
      .Case([&](AtanhOp) { return 1 / fma(-x, x, 1); })
      .Case([&](ErfOp) { return exp(-x * x) * (2 * inv_sqrtpi); })
      .Case([&](ErfcOp) { return exp(-x * x) * (-2 * inv_sqrtpi); })
      .Default(std::nullopt);
}

} // namespace

InFlightDiagnostic emitMissingRule(Operation *op) {
  return op->emitOpError("has no gradient rule");
}

bool readsAny(Operation *op, function_ref<bool(Value)> test) {
  return op
      ->walk([&](Operation *nested) {
        return llvm::any_of(nested->getOperands(), test) ? WalkResult::interrupt()
                                                         : WalkResult::advance();
      })
      .wasInterrupted();
}

DenseSet<Value> findDependents(llvm::iterator_range<Block::iterator> ops, Value source,
                               function_ref<bool(Value)> counts) {
  DenseSet<Value> dependent{source};
  for (Operation &op : ops)
    if (readsAny(&op, [&](Value operand) { return dependent.contains(operand); }))
      for (Value result : op.getResults())
        if (!counts || counts(result))
          dependent.insert(result);
  return dependent;
}

ScalarGradients::ScalarGradients(Emitter &b, llvm::iterator_range<Block::iterator> ops,
                                 IRMapping values)
    : b(b), ops(ops), values(std::move(values)) {
  for (Operation &op : ops)
    b.clone(op, this->values);
}

Real ScalarGradients::valueOf(Value original) const {
  return Real::widened(b, values.lookupOrDefault(original));
}

void ScalarGradients::add(Value original, Real grad) {
  grad = grad.to(accumulationType(original.getType()));
  if (auto [earlier, isNew] = grads.try_emplace(original, grad); !isNew)
    earlier->second = earlier->second + grad;
}

bool ScalarGradients::stepBinary(Operation *op, Real grad) {
  Real x = valueOf(op->getOperand(0)), z = valueOf(op->getOperand(1)),
       y = valueOf(op->getResult(0));
  auto give = [&](Real toLeft, Real toRight) {
    add(op->getOperand(0), toLeft);
    add(op->getOperand(1), toRight);
    return true;
  };
  // Operands that tie get half each.
  auto giveToWinner = [&] {
    Real share = select(equal(x, z), grad * 0.5, grad);
    return give(select(equal(z, y) & !equal(x, y), 0, share),
                select(equal(x, y) & !equal(z, y), 0, share));
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](arith::AddFOp) { return give(grad, grad); })
      .Case([&](arith::SubFOp) { return give(grad, -grad); })
      .Case([&](arith::MulFOp) { return give(grad * z, grad * x); })
      .Case([&](arith::DivFOp) { return give(grad / z, -(grad / z * y)); })
      .Case([&](arith::RemFOp) {
        return give(grad, -(grad * Real::apply<math::RoundOp>({(x - y) / z})));
      })
      .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
          [&](auto) { return giveToWinner(); })
      .Case([&](math::PowFOp) {
        return give(select(equal(z, 0), 0, grad * z * pow(x, z - 1)),
                    select(equal(x, 0) & (z >= 0), 0, grad * y * Real::apply<math::LogOp>({x})));
      })
      .Case([&](math::Atan2Op) {
        Real share = grad / fma(x, x, z * z);
        return give(share * z, -(share * x));
      })
      .Case([&](math::CopySignOp) {
        add(op->getOperand(0), grad * sign(x) * sign(y));
        return true;
      })
      .Default(false);
}

bool ScalarGradients::step(Operation *op, Real grad) {
  if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    Condition holds(b, values.lookupOrDefault(choice.getCondition()));
    add(choice.getTrueValue(), select(holds, grad, 0));
    add(choice.getFalseValue(), select(holds, 0, grad));
    return true;
  }
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<FloatType>))
    return false;
  if (isa<math::CeilOp, math::FloorOp, math::RoundOp, math::RoundEvenOp, math::TruncOp>(op))
    return true;
  if (auto fused = dyn_cast<math::FmaOp>(op)) {
    add(fused.getA(), grad * valueOf(fused.getB()));
    add(fused.getB(), grad * valueOf(fused.getA()));
    add(fused.getC(), grad);
    return true;
  }
  if (op->getNumOperands() == 2)
    return stepBinary(op, grad);
  Value operand = op->getOperand(0);
  Slope slope = isa<arith::ExtFOp, arith::TruncFOp>(op)
                    ? Real(1)
                    : slopeOf(op, valueOf(operand), valueOf(op->getResult(0)));
  if (slope)
    add(operand, grad * *slope);
  return slope.has_value();
}

FailureOr<Real> ScalarGradients::propagateTo(Value source) {
  DenseSet<Value> dependent =
      findDependents(ops, source, [](Value value) { return isa<FloatType>(value.getType()); });
  for (Operation &op : llvm::reverse(ops))
    for (Value result : op.getResults())
      if (dependent.contains(result) && grads.contains(result) && !step(&op, grads.lookup(result)))
        return LogicalResult(emitMissingRule(&op));
  if (!grads.contains(source))
    return Real::constant(b, accumulationType(getElementTypeOrSelf(source)), 0);
  return grads.lookup(source);
}

} // namespace sluice
