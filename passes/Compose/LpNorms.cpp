#include "Compose/LpNorms.h"
#include "Support/Rescaling.h"

using namespace mlir;

namespace sluice {
namespace {

Value mapEach(GraphBuilder &graph, Value tensor, function_ref<Real(Real)> function) {
  return graph.map({tensor}, [&](const Elements &at) { return function(at[0]); });
}

/// Computes the norm straight from its definition, so the powers may overflow or underflow.
Value buildDirectNorm(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes) {
  auto reduceEach = [&](Reduction kind, function_ref<Real(Real)> term) {
    return graph.reduce(kind, mapEach(graph, x, [&](Real each) { return term(abs(each)); }), axes);
  };
  if (p == 2)
    return mapEach(graph, graph.reduce(Reduction::Dot, {x, x}, axes),
                   [](Real sum) { return sqrt(sum); });
  if (p == 1 || p == infinity)
    return reduceEach(p == 1 ? Reduction::Sum : Reduction::Max, [](Real size) { return size; });
  if (p == -infinity)
    return mapEach(graph, reduceEach(Reduction::Max, [](Real size) { return -size; }),
                   [](Real most) { return -most; });
  if (p == 0)
    return reduceEach(Reduction::Sum, [](Real size) { return select(equal(size, 0), size, 1); });
  return mapEach(graph, reduceEach(Reduction::Sum, [&](Real size) { return pow(size, p); }),
                 [&](Real sum) { return pow(sum, 1 / p); });
}

bool needsNoScale(double p) { return std::abs(p) < 1 || std::isinf(p); }
bool hasSquaresInF64(Value x, double p) { return p == 2 && !elementTypeOf(x).isF64(); }

/// The norms of vectors that are first scaled, so that neither their powers nor the norms leave the
/// range of floats. For the orders 1 and 2 a vector is multiplied by a `Rescaling`'s scale. Higher
/// powers would need more room than that leaves, so it is divided by its dominant element.
struct ScaledNorm {
  /// `eps` is a number that must stay finite when it is scaled too.
  ScaledNorm(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes, double eps = 0)
      : graph(graph), x(x), p(p), axes(axes) {
    Type type = accumulationType(elementTypeOf(x));
    Rescaling rescaling(type, eps * eps);
    if (needsNoScale(p)) {
      norm = buildDirectNorm(graph, x, p, axes);
      scale = graph.filled(graph.shapeOf(norm), type, 1);
      return;
    }
    if (hasSquaresInF64(x, p)) {
      Value squares = graph.reduce(Reduction::Squares, x, axes);
      scale = mapEach(graph, squares, [&](Real sum) { return rescaling.scaleFor(sum).to(type); });
      norm = mapEach(graph, squares, [&](Real sum) {
        Real factor = rescaling.scaleFor(sum);
        return sqrt((sum * factor * factor).to(type));
      });
      return;
    }
    Value dominant = buildDirectNorm(graph, x, std::copysign(infinity, p), axes);
    scale = mapEach(graph, dominant, [&](Real size) {
      if (!divides())
        return rescaling.scaleFor(size * size);
      return select((size > 0) & (size < infinity), maximum(size, eps * 0x1p-100), 1);
    });
    norm = buildDirectNorm(graph, scaledInput(), p, axes);
  }

  bool divides() const { return !needsNoScale(p) && p != 1 && p != 2; }
  Real apply(Real value, Real by) const { return divides() ? value / by : value * by; }
  Real undo(Real value, Real by) const { return divides() ? value * by : value / by; }
  Read spread(Value ofVectors) const { return Read::spread(ofVectors, axes); }

  Value scaledInput() const {
    return graph.map({x, spread(scale)}, [&](const Elements &at) { return apply(at[0], at[1]); });
  }

  /// `value / max(norm, eps)` in scaled terms, or 0 if that divisor is 0.
  Real divide(Real value, Real scaledNorm, Real by, double eps) const {
    Real divisor = maximum(scaledNorm, apply(eps, by));
    return select(equal(divisor, 0), 0, value / divisor);
  }

  /// The norm's derivative is the same for the scaled vector, so the scale need not be undone.
  Value gradient(Value grad) const {
    if (p == 0)
      return graph.filled(graph.shapeOf(x), elementTypeOf(norm), 0);
    SmallVector<Read> reads{x, spread(norm), spread(grad), spread(scale)};
    if (std::isinf(p)) {
      Value isTied = graph.map(reads, [&](const Elements &at) {
        return select(ties(abs(at[0]), at[1]), Real::constant(graph.b, at[0].type(), 1), 0);
      });
      reads.push_back(spread(graph.reduce(Reduction::Sum, isTied, axes)));
    }
    return graph.map(reads, [&](const Elements &at) {
      Real element = at[0], length = at[1], slope = sign(element);
      if (p == 1)
        return select(equal(element, 0), 0, slope * at[2]);
      if (std::isinf(p))
        slope = select(ties(abs(element), length), slope / at[4], 0);
      else if (p == 2)
        slope = apply(element, at[3]) / length;
      else
        slope = slope * pow(abs(apply(element, at[3])) / length, p - 1);
      return select(equal(element, 0) | equal(length, 0), 0, slope * at[2]);
    });
  }

  GraphBuilder &graph;
  Value x;
  double p;
  Axes axes;
  /// Both have an element for each vector.
  Value scale, norm;
};

} // namespace

Value buildNorm(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes) {
  // A sum of magnitudes overflows only if the norm does.
  if (needsNoScale(p) || p == 1)
    return buildDirectNorm(graph, x, p, axes);
  if (hasSquaresInF64(x, p))
    return mapEach(graph, graph.reduce(Reduction::Squares, x, axes),
                   [&](Real sum) { return sqrt(sum).to(graph.b.getF32Type()); });
  ScaledNorm scaled(graph, x, p, axes);
  return graph.map({scaled.norm, scaled.scale},
                   [&](const Elements &at) { return scaled.undo(at[0], at[1]); });
}

Value buildNormGradient(GraphBuilder &graph, Value x, double p, ArrayRef<int64_t> axes,
                        Value grad) {
  return ScaledNorm(graph, x, p, axes).gradient(grad);
}

Value buildNormalize(GraphBuilder &graph, Value x, double p, int64_t axis, double eps) {
  ScaledNorm scaled(graph, x, p, axis, eps);
  return graph.map({x, scaled.spread(scaled.norm), scaled.spread(scaled.scale)},
                   [&](const Elements &at) {
                     return scaled.divide(scaled.apply(at[0], at[2]), at[1], at[2], eps);
                   });
}

Value buildNormalizeGradient(GraphBuilder &graph, Value x, double p, int64_t axis, double eps,
                             Value grad) {
  ScaledNorm scaled(graph, x, p, axis, eps);
  Value dots = graph.reduce(Reduction::Dot, {grad, scaled.scaledInput()}, axis);
  Value along = graph.map({dots, scaled.norm, scaled.scale}, [&](const Elements &at) {
    return select(at[1] > scaled.apply(eps, at[2]), at[0] / at[1], 0);
  });
  return graph.map(
      {grad, scaled.gradient(along), scaled.spread(scaled.norm), scaled.spread(scaled.scale)},
      [&](const Elements &at) {
        return scaled.apply(scaled.divide(at[0] - at[1], at[2], at[3], eps), at[3]);
      });
}

} // namespace sluice
