#include "Support/Real.h"

using namespace mlir;

namespace sluice {

Real Real::constant(Emitter &b, Type type, double number) {
  return {b, emitFloat(b, type, number)};
}

Real Real::fromIndex(Emitter &b, Type type, Index index) {
  return {b, indexToFloat(b, index, type)};
}

Real Real::widened(Emitter &b, Value value) {
  return Real(b, value).to(accumulationType(value.getType()));
}

Real Real::findValue(ArrayRef<Real> operands) {
  return *llvm::find_if(operands, [](const Real &each) { return each.b; });
}

Values Real::valuesOf(ArrayRef<Real> operands) const {
  return llvm::map_to_vector<6>(operands, [&](const Real &each) {
    return each.b ? each.value : emitFloat(*b, type(), each.number);
  });
}

Condition Real::compare(arith::CmpFPredicate predicate, Real lhs, Real rhs) {
  Real known = findValue({lhs, rhs});
  Values values = known.valuesOf({lhs, rhs});
  return {*known.b, arith::CmpFOp::create(*known.b, predicate, values[0], values[1]).getResult()};
}

Real select(Condition condition, Real ifTrue, Real ifFalse) {
  Real known = Real::findValue({ifTrue, ifFalse});
  Emitter &b = *known.b;
  Values values = known.valuesOf({ifTrue, ifFalse});
  return {b, b.createOrFold<arith::SelectOp>(condition.toValue(b), values[0], values[1])};
}

Real sign(Real x) { return select(abs(x) > 0, copysign(1, x), x); }

Condition ties(Real lhs, Real rhs) {
  return equal(lhs, rhs) | !(equal(lhs, lhs) | equal(rhs, rhs));
}

Real emitOrZero(Emitter &b, Type type, Condition exists, function_ref<Real()> read) {
  Values value =
      emitIf(b, exists, [&] { return Values{read()}; }, [&] { return Values{emitZero(b, type)}; });
  return {b, value[0]};
}

Real emitFold(Index begin, Index end, Real initial, function_ref<Real(Index, Real)> body) {
  Emitter &b = initial.builder();
  return {b, emitFor(b, begin, end, 1, Value(initial), [&](Index step, ValueRange carried) {
            return Values{body(step, Real(b, carried[0]))};
          })[0]};
}

} // namespace sluice
