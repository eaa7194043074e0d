// The polynomials are minimax fits of the relative error, unless they are called series.
#include "Llvm/Elementary.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <bit>
#include <numbers>

using namespace mlir;

namespace sluice {
namespace {

using std::numbers::ln2, std::numbers::log2e;

constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();
/// Multiples of the first part by an exponent are exact.
constexpr double ln2High = 0x1.62e4p-1, ln2Low = ln2 - ln2High;

/// The bits of floats.
struct Bits {
  explicit Bits(Real x)
      : b(x.builder()),
        value(arith::BitcastOp::create(
            b,
            withElementType(x.type(), b.getIntegerType(bitWidthOf(getElementTypeOrSelf(x.type())))),
            x)) {}
  Bits(Emitter &b, Value value) : b(b), value(value) {}

  template <typename Op>
  Bits with(int64_t number) const {
    return {b, Op::create(b, value, emitInteger(b, value.getType(), number))};
  }
  Real as(Type type) const { return {b, arith::BitcastOp::create(b, type, value)}; }
  Condition has(int64_t bit) const {
    return {b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, with<arith::AndIOp>(bit).value,
                                     emitZero(b, value.getType()))
                   .getResult()};
  }

  Emitter &b;
  Value value;
};

/// The lowest coefficient comes first.
Real polynomial(Real x, ArrayRef<double> coefficients) {
  Real sum = coefficients.back();
  for (double each : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, each);
  return sum;
}

SmallVector<double> series(int terms, function_ref<double(int)> coefficient) {
  return llvm::map_to_vector(llvm::seq(terms), coefficient);
}

/// NaN passes through.
Real bounded(Real x, double lowest, double highest) {
  Real floored = select(lowest > x, lowest, x);
  return select(highest < floored, highest, floored);
}

Real floorOf(Real x) { return Real::apply<math::FloorOp>({x}); }
Real nearestWhole(Real x) { return Real::apply<math::RoundEvenOp>({x}); }

/// For a whole number. Just below the range of normal floats it gives 0, and just above infinity.
Real twoToThe(Real exponent) {
  bool isWide = getElementTypeOrSelf(exponent.type()).isF64();
  // Adding this leaves the biased exponent in the lowest bits.
  Real shifted = exponent + (isWide ? 0x1.8p52 + 1023 : 0x1.8p23 + 127);
  return Bits(shifted).with<arith::ShLIOp>(isWide ? 52 : 23).as(exponent.type());
}

/// `2^whole * e^rest`, for a rest in `[0, ln 2]`.
Real exponentialOf(Real whole, Real rest) {
  Real fraction =
      polynomial(rest, {1, 1.00000596, 0.499870829, 0.167554946, 0.0390625617, 0.0116694253});
  return fraction * twoToThe(whole);
}

Real expandExp(Real given) {
  Real x = bounded(given, -88, 89), whole = floorOf(x * log2e);
  return exponentialOf(whole, fma(whole, -ln2Low, fma(whole, -ln2High, x)));
}

Real expandExp2(Real given) {
  Real x = bounded(given, -127, 128), whole = floorOf(x);
  return exponentialOf(whole, (x - whole) * ln2);
}

Real expandExpm1(Real x) {
  Real near = x * polynomial(x, series(10, [](int k) { return 1 / std::tgamma(k + 2); }));
  Real far = expandExp(x) - 1;
  return select(abs(x) < 1, near, far);
}

/// For `x` above 0 and finite: `x = 2^exponent * fraction`, with the fraction within a factor of
/// `sqrt 2` of 1.
std::pair<Real, Real> splitExponent(Real x) {
  Emitter &b = x.builder();
  Condition isTiny = x < 0x1p-126;
  constexpr int64_t least = std::bit_cast<int32_t>(0.70710678F), fractionBits = (1 << 23) - 1;
  Bits above = Bits(select(isTiny, x * 0x1p24, x)).with<arith::SubIOp>(least);
  Real exponent(b, arith::SIToFPOp::create(b, x.type(), above.with<arith::ShRSIOp>(23).value));
  exponent = select(isTiny, exponent - 24, exponent);
  return {exponent,
          above.with<arith::AndIOp>(fractionBits).with<arith::AddIOp>(least).as(x.type())};
}

/// Gives `logarithm` where `x` has an ordinary one.
Real withEdges(Real x, Real logarithm) {
  Real atZero = select(equal(x, 0), Real::constant(x.builder(), x.type(), -infinity), notANumber);
  Real finite = select(x < infinity, logarithm, x);
  return select(x > 0, finite, atZero);
}

Real logOfFraction(Real fraction) {
  Real f = fraction - 1, square = f * f;
  return fma(square,
             polynomial(f, {-0.499999916, 0.333339502, -0.250017553, 0.199620719, -0.165705076,
                            0.149179753, -0.14307527, 0.0873484491}),
             f);
}

Real expandLog(Real x) {
  auto [exponent, fraction] = splitExponent(x);
  return withEdges(x, fma(exponent, ln2High, fma(exponent, ln2Low, logOfFraction(fraction))));
}

Real expandLog2(Real x) {
  auto [exponent, fraction] = splitExponent(x);
  return withEdges(x, fma(logOfFraction(fraction), log2e, exponent));
}

Real expandLog1p(Real x) {
  Real sum = 1 + x, logarithm = expandLog(sum), corrected = logarithm + (x - (sum - 1)) / sum;
  Real found = select(abs(logarithm) < infinity, corrected, logarithm);
  return select(equal(sum, 1), x, found);
}

/// In f64, by the series of `2 atanh((f - 1) / (f + 1))`.
Real preciseLog2(Real x) {
  Type wide = x.builder().getF64Type();
  auto [exponent, narrow] = splitExponent(x);
  Real fraction = narrow.to(wide), below = fraction - 1, ratio = below / (fraction + 1);
  Real sum = polynomial(ratio * ratio, series(6, [](int k) { return 2 * log2e / (2 * k + 1); }));
  return fma(sum, ratio, withEdges(x, exponent).to(wide));
}

/// Powers of ten give whole numbers.
Real expandLog10(Real x) {
  return (preciseLog2(x) * std::log10(2.0)).to(getElementTypeOrSelf(x.type()));
}

/// It computes in f64, so a result that f32 can hold is exact.
Real expandPow(Real x, Real y) {
  Real size = abs(x), logarithm = preciseLog2(size);
  Real exponent = bounded(logarithm * y.to(getElementTypeOrSelf(logarithm.type())), -200, 200);
  Real whole = nearestWhole(exponent);
  Real fraction = polynomial(
      exponent - whole, series(9, [](int k) { return std::pow(ln2, k) / std::tgamma(k + 1); }));
  Real power = (fraction * twoToThe(whole)).to(getElementTypeOrSelf(x.type()));
  power = select(equal(size, 1) & equal(abs(y), infinity), 1, power);
  Real half = y * 0.5, withSign = select(equal(floorOf(half), half), power, copysign(power, x));
  Real ofFraction = select((x < 0) & (size < infinity), notANumber, power);
  Real found = select(equal(floorOf(y), y), withSign, ofFraction);
  return select(equal(y, 0) | equal(x, 1), 1, found);
}

/// `x` as whole quarter turns and a rest, with the sine and the cosine of that.
struct Angle {
  /// Three parts of `pi / 2` are precise enough up to here.
  static constexpr double limit = 0x1p17;

  explicit Angle(Real x) : shifted(fma(x, 2 / std::numbers::pi, 0x1.8p23)) {
    Real turns = shifted - 0x1.8p23, rest = x;
    for (double part : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50})
      rest = fma(turns, -part, rest);
    Real square = rest * rest, cube = square * rest;
    sine = fma(polynomial(square, {-0.166666532, 0.00833207088, -0.000195030685}), cube, rest);
    sine = select(equal(x, 0), x, sine);
    cosine = polynomial(square, {1, -0.499999996, 0.0416666148, -0.001388651, 2.4367701e-05});
  }

  /// The sine of the angle that is `more` quarter turns further.
  Real sineAfter(int64_t more) const {
    Bits quarter = Bits(shifted).with<arith::AddIOp>(more);
    Real size = select(quarter.has(1), cosine, sine);
    return select(quarter.has(2), -size, size);
  }

  Real shifted, sine, cosine;
};

/// Leaves the rare angle that is too large to libm, by keeping `op` in a branch.
Real expandCircular(Emitter &b, Operation *op) {
  Real x(b, op->getOperand(0));
  Angle angle(x);
  Real found = angle.sineAfter(isa<math::CosOp>(op) ? 1 : 0);
  if (isa<math::TanOp>(op))
    found = found / angle.sineAfter(1);
  Condition isLarge = abs(x) > Angle::limit, hasLarge = isLarge;
  if (isa<VectorType>(x.type()))
    hasLarge = {
        b,
        vector::ReductionOp::create(b, vector::CombiningKind::OR, isLarge.toValue(b)).getResult()};
  auto redo = [&] { return Values{select(isLarge, {b, b.clone(*op)->getResult(0)}, found)}; };
  return {b, emitIf(b, hasLarge, redo, [&] { return Values{found}; })[0]};
}

using Expansion = Real (*)(Emitter &, Operation *);

template <Real (*expand)(Real)>
Real ofOperand(Emitter &b, Operation *op) {
  return expand({b, op->getOperand(0)});
}

Expansion findExpansion(StringRef opName) {
  return llvm::StringSwitch<Expansion>(opName)
      .Case("math.exp", ofOperand<expandExp>)
      .Case("math.exp2", ofOperand<expandExp2>)
      .Case("math.expm1", ofOperand<expandExpm1>)
      .Case("math.log", ofOperand<expandLog>)
      .Case("math.log2", ofOperand<expandLog2>)
      .Case("math.log10", ofOperand<expandLog10>)
      .Case("math.log1p", ofOperand<expandLog1p>)
      .Cases({"math.sin", "math.cos", "math.tan"}, expandCircular)
      .Case("math.powf",
            [](Emitter &b, Operation *op) {
              return expandPow({b, op->getOperand(0)}, {b, op->getOperand(1)});
            })
      .Default(nullptr);
}

} // namespace

bool isElementary(StringRef opName) { return findExpansion(opName) != nullptr; }

Real expandElementary(Emitter &b, Operation *op) {
  return findExpansion(op->getName().getStringRef())(b, op);
}

} // namespace sluice
