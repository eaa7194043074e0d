#include "Graph/Extent.h"
#include "Fail.h"
#include "Files/Tensor.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;

namespace sluice::graph {

using enum Sizes::Operator;

/// As `index` does at launch.
static int64_t wrapped(uint64_t bits) { return static_cast<int64_t>(bits); }

Extent Extent::resolved() const {
  Extent same = *this;
  for (unsigned &term : same.terms)
    while (sizes->terms[term].sameAs != term)
      term = sizes->terms[term].sameAs;
  llvm::sort(same.terms);
  return same;
}

bool Extent::operator==(const Extent &other) const {
  return factor == other.factor && resolved().terms == other.resolved().terms;
}

bool Extent::isCount() const {
  return factor >= 0 &&
         llvm::all_of(terms, [&](unsigned term) { return sizes->terms[term].isCount; });
}

Extent operator*(const Extent &lhs, const Extent &rhs) {
  Extent result(wrapped(static_cast<uint64_t>(lhs.factor) * rhs.factor));
  if (result.factor == 0)
    return result;
  // A value that is squared again and again would double its terms each time.
  if (lhs.terms.size() + rhs.terms.size() > 2 * size_t(SLUICE_MAX_RANK))
    return Sizes::compute(Multiply, lhs, rhs);
  std::ranges::merge(lhs.terms, rhs.terms, std::back_inserter(result.terms));
  result.sizes = lhs.isOpen() ? lhs.sizes : rhs.sizes;
  return result;
}

Extent operator+(const Extent &lhs, const Extent &rhs) {
  if (lhs.factor == 0 || rhs.factor == 0)
    return lhs.factor == 0 ? rhs : lhs;
  if (lhs.resolved().terms != rhs.resolved().terms)
    return Sizes::compute(Add, lhs, rhs);
  Extent unit = lhs;
  unit.factor = 1;
  return unit * wrapped(static_cast<uint64_t>(lhs.factor) + rhs.factor);
}

Extent operator-(const Extent &extent) { return extent * -1; }
Extent operator-(const Extent &lhs, const Extent &rhs) { return lhs + -rhs; }

Extent floorDivide(const Extent &dividend, const Extent &divisor) {
  return Sizes::compute(FloorDivide, dividend, divisor);
}

Extent divideTowardsZero(const Extent &dividend, const Extent &divisor) {
  return Sizes::compute(Divide, dividend, divisor);
}

Extent smaller(const Extent &lhs, const Extent &rhs) { return Sizes::compute(Min, lhs, rhs); }
Extent larger(const Extent &lhs, const Extent &rhs) { return Sizes::compute(Max, lhs, rhs); }

Extent product(ArrayRef<Extent> extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1), std::multiplies());
}

bool areFixed(ArrayRef<Extent> extents) {
  return llvm::none_of(extents, std::mem_fn(&Extent::isOpen));
}

SmallVector<int64_t> writtenShape(ArrayRef<Extent> extents) {
  return llvm::map_to_vector(
      extents, [](const Extent &each) { return each.constant().value_or(ShapedType::kDynamic); });
}

std::string shapeText(ArrayRef<Extent> extents) {
  auto text = [](const Extent &each) {
    return each.isOpen() ? "?" : std::to_string(*each.constant());
  };
  return "[" + llvm::join(llvm::map_range(extents, text), ", ") + "]";
}

Extent Sizes::extentOf(OpFoldResult index, bool isCount) {
  if (std::optional<int64_t> number = getConstantIntValue(index))
    return *number;
  auto [found, isNew] = extents.try_emplace(cast<Value>(index), 1);
  if (isNew) {
    auto number = static_cast<unsigned>(terms.size());
    terms.push_back({found->first, isCount, number});
    found->second.terms = {number};
    found->second.sizes = this;
  }
  return found->second;
}

Value Sizes::emit(Operator kind, Value lhs, Value rhs) {
  static constexpr StringLiteral names[] = {"arith.addi",  "arith.muli",  "arith.floordivsi",
                                            "arith.divsi", "arith.minsi", "arith.maxsi"};
  Value &result = results[{static_cast<int>(kind), lhs, rhs}];
  if (!result)
    result = static_cast<OpBuilder &>(b)
                 .create(b.getLoc(), b.getStringAttr(names[static_cast<int>(kind)]), {lhs, rhs},
                         b.getIndexType())
                 ->getResult(0);
  return result;
}

Value Sizes::valueOf(const Extent &extent) {
  Value value;
  if (extent.factor != 1 || !extent.isOpen()) {
    Value &constant = constants[extent.factor];
    value = constant = constant ? constant : arith::ConstantIndexOp::create(b, extent.factor);
  }
  for (Extent same = extent.resolved(); unsigned term : same.terms)
    value = value ? emit(Multiply, value, terms[term].value) : terms[term].value;
  extents.try_emplace(value, extent);
  return value;
}

OpFoldResult Sizes::mixed(const Extent &extent) {
  return extent.isOpen() ? OpFoldResult(valueOf(extent)) : b.getIndexAttr(extent.factor);
}

SmallVector<OpFoldResult> Sizes::mixed(ArrayRef<Extent> extents) {
  return llvm::map_to_vector(extents, [&](const Extent &each) { return mixed(each); });
}

void Sizes::requireEqual(const Extent &first, const Extent &second, const Twine &message) {
  if (first == second)
    return;
  if (!first.isOpen() && !second.isOpen())
    fail(message);
  Value holds = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, valueOf(first), valueOf(second));
  cf::AssertOp::create(b, holds, message.str());
  if (first.factor == second.factor && first.terms.size() == 1 && second.terms.size() == 1) {
    unsigned one = first.resolved().terms[0], other = second.resolved().terms[0];
    terms[std::max(one, other)].sameAs = std::min(one, other);
  }
}

void Sizes::requireAtMost(const Extent &extent, int64_t most, const Twine &message) {
  requireEqual(larger(extent, most), most, message);
}

std::optional<Extent> Sizes::divideExactly(const Extent &dividend, const Extent &divisor) {
  Extent above = dividend.resolved(), below = divisor.resolved();
  if (above.factor % below.factor != 0 || !std::ranges::includes(above.terms, below.terms))
    return std::nullopt;
  Extent quotient(above.factor / below.factor);
  std::ranges::set_difference(above.terms, below.terms, std::back_inserter(quotient.terms));
  quotient.sizes = above.sizes;
  return quotient;
}

Extent Sizes::compute(Operator kind, const Extent &lhs, const Extent &rhs) {
  bool divides = kind == FloorDivide || kind == Divide, picks = kind == Min || kind == Max;
  if (divides && rhs == 0)
    fail("an extent is divided by 0");
  if (divides && rhs.factor == -1 && !rhs.isOpen())
    return -lhs;
  if (auto quotient = divides && rhs.factor > 0 ? divideExactly(lhs, rhs) : std::nullopt)
    return *quotient;
  if (!lhs.isOpen() && !rhs.isOpen()) {
    if (picks)
      return kind == Min ? std::min(lhs.factor, rhs.factor) : std::max(lhs.factor, rhs.factor);
    return kind == Divide ? lhs.factor / rhs.factor
                          : llvm::divideFloorSigned(lhs.factor, rhs.factor);
  }
  if (picks && (lhs == rhs || (lhs.isCount() && !rhs.isOpen() && rhs.factor <= 0)))
    return kind == Max ? lhs : rhs;
  Sizes &sizes = *(lhs.isOpen() ? lhs : rhs).sizes;
  bool isCount = kind == Max ? lhs.isCount() || rhs.isCount() : lhs.isCount() && rhs.isCount();
  Value first = sizes.valueOf(lhs), second = sizes.valueOf(rhs);
  return sizes.extentOf(sizes.emit(kind, first, second), isCount);
}

} // namespace sluice::graph
