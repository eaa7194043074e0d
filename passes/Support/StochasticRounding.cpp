#include "Support/StochasticRounding.h"

using namespace mlir;

namespace sluice {
namespace {

/// The fractions of the golden ratio and of the root of 2, made odd. Cut to 32 bits, they serve
/// too.
constexpr std::array<uint64_t, 2> multipliers = {0x9e3779b97f4a7c15, 0x6a09e667f3bcc909};

Value constantLike(Emitter &b, Value word, uint64_t bits) {
  return emitInteger(b, word.getType(), llvm::SignExtend64(bits, bitWidthOf(word.getType())));
}

Value shiftDown(Emitter &b, Value word, unsigned distance) {
  return arith::ShRUIOp::create(b, word, constantLike(b, word, distance));
}

/// Each of the result's high bits depends on all bits of `word`.
Value scramble(Emitter &b, Value word) {
  unsigned width = bitWidthOf(word.getType());
  for (uint64_t multiplier : multipliers) {
    word = arith::XOrIOp::create(b, word, shiftDown(b, word, width / 2));
    word = arith::MulIOp::create(b, word, constantLike(b, word, multiplier >> (64 - width) | 1));
  }
  return word;
}

} // namespace

StochasticRounding::StochasticRounding(Emitter &b, Index seed)
    : b(b), rowBits(arith::TruncIOp::create(b, b.getI32Type(),
                                            shiftDown(b, scramble(b, toI64(b, seed)), 32))) {}

Real StochasticRounding::round(Real value, Index column, Type halfType) const {
  Type word = b.getI32Type();
  unsigned dropped = 24 - cast<FloatType>(halfType).getFPMantissaWidth();
  // The subnormals of f16 are as far apart as the numbers just above them, so they round there.
  constexpr double leastNormal = 0x1p-14;
  Real lift = halfType.isF16() ? select(abs(value) < leastNormal, copysign(leastNormal, value), 0)
                               : Real::emptySum(b, value.type());
  Value bits = arith::BitcastOp::create(b, word, value + lift);

  Value place = arith::IndexCastOp::create(b, word, column.toValue(b));
  place = arith::MulIOp::create(b, place, constantLike(b, place, multipliers[1]));
  Value noise = arith::XOrIOp::create(b, arith::AddIOp::create(b, rowBits, place), bits);
  bits = arith::AddIOp::create(b, bits, shiftDown(b, scramble(b, noise), 32 - dropped));
  bits = arith::AndIOp::create(b, bits, constantLike(b, bits, ~uint64_t(0) << dropped));

  Real rounded(b, arith::BitcastOp::create(b, value.type(), bits));
  return select(equal(value, value), halfType.isF16() ? rounded - lift : rounded, value)
      .to(halfType);
}

} // namespace sluice
