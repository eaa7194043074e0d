#include "Graph/Formulas.h"
#include "Fail.h"

#include <numbers>

using namespace mlir;

namespace sluice::graph {
namespace {

std::optional<double> numberOf(const Scalar &x) {
  std::optional<Element> element = x.element();
  if (!element)
    return std::nullopt;
  const double *real = std::get_if<double>(&*element);
  return real ? *real : static_cast<double>(*std::get<Extent>(*element).constant());
}

/// By squaring, which is exact where f64 is not, and wraps as PyTorch does. In `n` bits, the powers
/// of an odd number repeat after `2^(n-2)`, and those of an even one are 0 from the `n`th on.
Scalar integerPower(const Scalar &x, const Scalar &exponent) {
  auto bits = static_cast<int>(bitWidthOf(x.type));
  Scalar result = x.like(1), square = x;
  for (int bit = 0; bit < bits - 2; ++bit) {
    result = select(notEqual(exponent & std::ldexp(1, bit), 0), result * square, result);
    square = square * square;
  }
  Scalar vanishes = ((exponent < 0) & notEqual(abs(x), 1)) | ((exponent >= bits) & equal(x & 1, 0));
  return select(vanishes, 0, result);
}

/// A NaN stays one, but as a constant, since it gets no gradient.
Scalar bounded(const Scalar &x, const Scalar &isWithin, const Scalar &bound) {
  Scalar beyond = x.isFloat() ? select(equal(x, x), bound, std::nan("")) : bound;
  return select(isWithin, x, beyond);
}

Scalar gelu(const Scalar &x, const Scalar &curve) {
  Scalar half = 0.5 * x;
  return half * (1 + curve);
}

Scalar geluByTanh(const Scalar &x) {
  Scalar inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x));
  return gelu(x, inner.call("tanh"));
}

/// What the same op does to extents, which may be open. Nothing if that is not known yet.
using OnExtents = std::optional<Extent> (*)(ArrayRef<Extent>);

std::optional<Extent> compareExtents(ArrayRef<Extent> x) {
  // Exporters compare extents with -1.
  auto isNegative = [](const Extent &each) { return each.constant().value_or(0) < 0; };
  if (x[0] == x[1] || areFixed(x) || (x[0].isCount() && isNegative(x[1])) ||
      (x[1].isCount() && isNegative(x[0])))
    return x[0] == x[1] ? 1 : 0;
  return std::nullopt;
}

struct Entry {
  size_t operands;
  std::function<Scalar(Scalars)> formula;
  bool isTest = false;
  OnExtents onExtents = nullptr;
};

llvm::StringMap<Entry> makeTable() {
  using X = Scalars;
  using E = ArrayRef<Extent>;
  using Found = std::optional<Extent>;
  llvm::StringMap<Entry> table = {
      {"add",
       {2, [](X x) { return x[0] + x[1]; }, false, [](E x) -> Found { return x[0] + x[1]; }}},
      {"sub",
       {2, [](X x) { return x[0] - x[1]; }, false, [](E x) -> Found { return x[0] - x[1]; }}},
      {"mul",
       {2, [](X x) { return x[0] * x[1]; }, false, [](E x) -> Found { return x[0] * x[1]; }}},
      {"div",
       {2, [](X x) { return x[0] / x[1]; }, false,
        [](E x) -> Found { return divideTowardsZero(x[0], x[1]); }}},
      {"neg", {1, [](X x) { return -x[0]; }, false, [](E x) -> Found { return -x[0]; }}},
      {"max",
       {2, [](X x) { return maximum(x[0], x[1]); }, false,
        [](E x) -> Found { return larger(x[0], x[1]); }}},
      {"min",
       {2, [](X x) { return minimum(x[0], x[1]); }, false,
        [](E x) -> Found { return smaller(x[0], x[1]); }}},
      {"where",
       {3, [](X x) { return select(x[0], x[1], x[2]); }, false,
        [](E x) { return x[0].isOpen() ? Found() : x[x[0] == 0 ? 2 : 1]; }}},
      {"add_scaled", {3, [](X x) { return x[0] + x[1] * x[2]; }}},
      {"sub_scaled", {3, [](X x) { return x[0] - x[1] * x[2]; }}},
      {"pow", {2, [](X x) { return power(x[0], x[1]); }}},
      {"abs", {1, [](X x) { return abs(x[0]); }}},
      {"reciprocal", {1, [](X x) { return 1 / x[0]; }}},
      {"at_least", {2, [](X x) { return bounded(x[0], x[0] >= x[1], x[1]); }}},
      {"at_most", {2, [](X x) { return bounded(x[0], x[0] <= x[1], x[1]); }}},

      {"relu", {1, [](X x) { return select(x[0] <= 0, 0, x[0]); }}},
      {"leaky_relu",
       {2,
        [](X x) {
          Scalar sloped = x[0] * x[1];
          return select(x[0] > 0, x[0], sloped);
        }}},
      {"sigmoid", {1, [](X x) { return sigmoid(x[0]); }}},
      {"silu", {1, [](X x) { return x[0] * sigmoid(x[0]); }}},
      {"softplus", {1, [](X x) { return softplus(x[0]); }}},
      {"gelu", {1, [](X x) { return gelu(x[0], (x[0] * std::sqrt(0.5)).call("erf")); }}},
      {"gelu_tanh", {1, [](X x) { return geluByTanh(x[0]); }}},

      {"and", {2, [](X x) { return x[0] & x[1]; }}},
      {"or", {2, [](X x) { return x[0] | x[1]; }}},
      {"xor", {2, [](X x) { return x[0] ^ x[1]; }}},
      {"not", {1, [](X x) { return ~x[0]; }}},

      {"eq", {2, [](X x) { return equal(x[0], x[1]); }, true, compareExtents}},
      {"ne", {2, [](X x) { return notEqual(x[0], x[1]); }, true}},
      {"lt", {2, [](X x) { return x[0] < x[1]; }, true}},
      {"le", {2, [](X x) { return x[0] <= x[1]; }, true}},
      {"gt", {2, [](X x) { return x[0] > x[1]; }, true}},
      {"ge", {2, [](X x) { return x[0] >= x[1]; }, true}}};
  for (StringRef name : {"acos",  "acosh",     "asin",  "asinh", "atan", "atanh", "ceil",  "cos",
                         "cosh",  "erf",       "exp",   "expm1", "log2", "log10", "floor", "log",
                         "log1p", "roundeven", "rsqrt", "sin",   "sinh", "sqrt",  "tan",   "tanh"})
    table[name] = {1, [name](X x) { return x[0].call(name); }};
  return table;
}

const llvm::StringMap<Entry> &table() {
  static const llvm::StringMap<Entry> entries = makeTable();
  return entries;
}

/// Null unless the operands are known extents, and so is the result.
Tensor applyToExtents(OnExtents compute, ArrayRef<Tensor> operands, Type type) {
  Builder &builder = operands.front().builder();
  Shape shape;
  for (const Tensor &operand : operands) {
    if (!operand.elements() || !operand.type().isSignlessInteger())
      return {};
    shape = broadcastShape(builder, shape, operand.shape());
  }
  if (!isSmall(shape))
    return {};
  auto all = llvm::map_to_vector(
      operands, [&](const Tensor &each) { return broadcastElements(each, shape); });
  std::vector<Element> results;
  bool isAnyOpen = false;
  for (size_t place = 0; place < all.front().size(); ++place) {
    auto terms =
        llvm::map_to_vector(all, [&](auto &each) { return std::get<Extent>(each[place]); });
    std::optional<Extent> result = compute(terms);
    if (!result)
      return {};
    isAnyOpen = isAnyOpen || !areFixed(terms);
    results.emplace_back(*result);
  }
  // Constants are left to the formula itself, which wraps them in their type.
  return isAnyOpen ? builder.known(type, shape, std::move(results)) : Tensor();
}

} // namespace

Scalar sigmoid(const Scalar &x) {
  Scalar isPositive = x >= 0, small = select(isPositive, -x, x).call("exp");
  Scalar above = select(isPositive, 1, small);
  return above / (1 + small);
}

Scalar softplus(const Scalar &x) {
  Scalar isPositive = x >= 0, rest = select(isPositive, -x, x).call("exp").call("log1p");
  return select(isPositive, x, 0) + rest;
}

Scalar power(const Scalar &x, const Scalar &exponent) {
  double number = numberOf(exponent).value_or(0);
  if (llvm::is_contained({1.0, 2.0, 3.0, 4.0}, number))
    return number == 1 ? x : power(x, number - 1) * x;
  if (std::abs(number) == 0.5 && x.isFloat())
    return x.call(number > 0 ? "sqrt" : "rsqrt");
  if (x.isFloat() || x.like(exponent).isFloat())
    return x.call("powf", exponent);
  return integerPower(x, x.like(exponent));
}

bool isFormula(StringRef name) { return table().contains(name); }

Tensor apply(StringRef name, ArrayRef<Tensor> operands, Type type) {
  const Entry &entry = table().at(name);
  if (operands.size() != entry.operands)
    fail("it takes " + Twine(entry.operands) + " operands, but got " + Twine(operands.size()));
  if (!type)
    type = entry.isTest ? operands[0].builder().b.getI1Type() : operands[name == "where"].type();
  if (Tensor known = entry.onExtents && isa<IntegerType>(type)
                         ? applyToExtents(entry.onExtents, operands, type)
                         : Tensor())
    return known;
  return apply(operands, entry.formula, type);
}

} // namespace sluice::graph
