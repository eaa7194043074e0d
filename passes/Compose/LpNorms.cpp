#include "Compose/LpNorms.h"

using namespace mlir;

namespace sluice {

Value buildNorm(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes) {
  auto mapEach = [&](Value tensor, function_ref<Real(Real)> function) {
    return graph.map({tensor}, [&](const Elements &at) { return function(at[0]); });
  };
  auto reduceEach = [&](Reduction kind, function_ref<Real(Real)> term) {
    return graph.reduce(kind, mapEach(x, [&](Real each) { return term(abs(each)); }), axes);
  };
  if (p == 2)
    return mapEach(graph.reduce(Reduction::Dot, {x, x}, axes), [](Real sum) { return sqrt(sum); });
  if (p == 1 || p == infinity)
    return reduceEach(p == 1 ? Reduction::Sum : Reduction::Max, [](Real size) { return size; });
  if (p == -infinity)
    return mapEach(reduceEach(Reduction::Max, [](Real size) { return -size; }),
                   [](Real most) { return -most; });
  if (p == 0)
    return reduceEach(Reduction::Sum, [](Real size) { return select(equal(size, 0), size, 1); });
  return mapEach(reduceEach(Reduction::Sum, [&](Real size) { return pow(size, p); }),
                 [&](Real sum) { return pow(sum, 1 / p); });
}

Value buildNormGradient(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes, Value norm,
                        Value grad) {
  SmallVector<Read> reads{x, Read::spread(norm, axes), Read::spread(grad, axes)};
  if (p == 0)
    return graph.filled(graph.shapeOf(x), elementTypeOf(norm), 0);
  if (std::isinf(p)) {
    Value isTied = graph.map(reads, [&](const Elements &at) {
      return select(ties(abs(at[0]), at[1]), Real::constant(graph.b, at[0].type(), 1), 0);
    });
    reads.push_back(Read::spread(graph.reduce(Reduction::Sum, isTied, axes), axes));
  }
  return graph.map(reads, [&](const Elements &at) {
    Real element = at[0], length = at[1], slope = sign(element);
    if (std::isinf(p))
      slope = select(ties(abs(element), length), slope / at[3], 0);
    else if (p == 2)
      slope = element / length;
    else if (p != 1)
      slope = slope * pow(abs(element) / length, p - 1);
    return select(equal(element, 0) | equal(length, 0), 0, slope * at[2]);
  });
}

Real divideByNorm(Real value, Real norm, double eps) {
  Real divisor = maximum(norm, eps);
  return select(equal(divisor, 0), 0, value / divisor);
}

} // namespace sluice
