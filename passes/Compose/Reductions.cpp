#include "Compose/Reductions.h"
#include "Compose/Decompositions.h"
#include "Gradient/Backward.h"

using namespace mlir;

namespace sluice {
namespace {

/// The op that combines two elements, for the reductions that `sluice.total` lacks.
arith::AtomicRMWKind stepOf(ReduceKind kind, Type type, bool isUnsigned) {
  using enum arith::AtomicRMWKind;
  if (kind == ReduceKind::Max || kind == ReduceKind::Min)
    return kind == ReduceKind::Max ? (isUnsigned ? maxu : maxs) : (isUnsigned ? minu : mins);
  return isa<FloatType>(type) ? mulf : kind == ReduceKind::Sum ? addi : muli;
}

/// One element after another. The axes stay, with extent 1.
Value reduceInOrder(GraphBuilder &graph, Value x, ArrayRef<int64_t> axes,
                    arith::AtomicRMWKind step) {
  Emitter &b = graph.b;
  int64_t rank = rankOf(x);
  // A reduced row becomes one of a single column, so that the threads can share the rows.
  bool addsColumn = llvm::is_contained(axes, rank - 1);
  Indices kept;
  for (auto [axis, extent] : llvm::enumerate(graph.shapeOf(x)))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      kept.push_back(extent);
  kept.append(addsColumn ? 1 : 0, 1);
  Value start = graph.map(kept, {}, [&](const Elements &) {
    return arith::getIdentityValue(step, elementTypeOf(x), b, b.getLoc());
  });
  AffineMap all = b.getMultiDimIdentityMap(rank + (addsColumn ? 1 : 0));
  SmallVector<utils::IteratorType> loops(all.getNumDims(), utils::IteratorType::parallel);
  for (int64_t axis : axes)
    loops[axis] = utils::IteratorType::reduction;
  auto combine = [&](OpBuilder &inner, Location loc, ValueRange terms) {
    linalg::YieldOp::create(inner, loc,
                            arith::getReductionOp(step, inner, loc, terms[1], terms[0]));
  };
  Value result =
      linalg::GenericOp::create(b, start.getType(), x, start,
                                {all.getSliceMap(0, rank), all.dropResults(axes)}, loops, combine)
          .getResult(0);
  for (int64_t axis : axes.drop_back(addsColumn ? 1 : 0))
    result = graph.join(result, axis, axis);
  return result;
}

/// Of floats.
Value extremeOf(GraphBuilder &graph, ReduceKind kind, Value x, ArrayRef<int64_t> axes) {
  auto negate = [&](Value tensor) {
    return graph.map({tensor}, [](const Elements &at) { return -at[0]; });
  };
  return kind == ReduceKind::Max ? graph.reduce(Reduction::Max, x, axes)
                                 : negate(graph.reduce(Reduction::Max, negate(x), axes));
}

/// Divides by the number of elements that `x` has along `axes`.
Value divideByCount(GraphBuilder &graph, Value tensor, Value x, ArrayRef<int64_t> axes) {
  Indices shape = graph.shapeOf(x);
  Index count = saturatingProduct(llvm::map_to_vector(axes, [&](int64_t at) { return shape[at]; }));
  return graph.map({tensor}, [&](const Elements &at) {
    Real element = at[0];
    return element / Real::fromIndex(graph.b, element.type(), count);
  });
}

Values decomposeReduce(GraphBuilder &graph, ReduceOp op) {
  Value x = op.getInput(), result;
  Type type = elementTypeOf(x);
  Axes axes = sortedAxes(op.getAxes(), rankOf(x));
  ReduceKind kind = op.getKind();
  if (bool isFloat = isa<FloatType>(type); !isFloat || kind == ReduceKind::Prod)
    result = reduceInOrder(graph, isFloat ? graph.widen(x) : x, axes,
                           stepOf(kind, type, op.getIsUnsigned() || type.isInteger(1)));
  else if (kind == ReduceKind::Max || kind == ReduceKind::Min)
    result = extremeOf(graph, kind, x, axes);
  else
    result = graph.reduce(Reduction::Sum, x, axes);
  if (kind == ReduceKind::Mean)
    result = divideByCount(graph, result, x, axes);
  result = graph.convert(result, type);
  return {op.getKeepdim() ? result : graph.dropAxes(result, axes)};
}

/// Makes one long row of the last axes, if all or none of them are reduced. The first axis stays,
/// for the threads to share.
Values joinLastAxes(GraphBuilder &graph, ReduceOp op) {
  Value x = op.getInput();
  int64_t rank = rankOf(x), first = rank - 1;
  Axes axes = sortedAxes(op.getAxes(), rank);
  auto isReduced = [&](int64_t axis) { return llvm::is_contained(axes, axis); };
  while (first > 1 && isReduced(first - 1) == isReduced(rank - 1))
    --first;
  if (first == rank - 1 || !isa<BlockArgument>(x) || !isa<FloatType>(elementTypeOf(x)))
    return {};
  // Across rows it pays only for narrow ones, and a sum's order may not depend on a known width.
  constexpr int64_t minWideColumns = 32;
  bool isExtreme = op.getKind() == ReduceKind::Max || op.getKind() == ReduceKind::Min;
  int64_t width = cast<ShapedType>(x.getType()).getShape().back();
  if (!isReduced(first) && !(isExtreme && ShapedType::isStatic(width) && width < minWideColumns))
    return {};
  Indices last(ArrayRef(graph.shapeOf(x)).drop_front(first));
  if (isReduced(first))
    llvm::fill(last, 1);
  Axes fewer = llvm::filter_to_vector(axes, [&](int64_t axis) { return axis <= first; });
  Value result = ReduceOp::create(graph.b, op.getKind(), graph.join(x, first, rank),
                                  graph.b.getDenseI64ArrayAttr(fewer), /*keepdim=*/true,
                                  /*may_be_empty=*/true);
  result = graph.split(result, first, last);
  return {op.getKeepdim() ? result : graph.dropAxes(result, axes)};
}

/// The product of the other elements. An element that is 0, infinite or NaN cannot be divided out
/// of the whole product, so those are multiplied apart.
Value productGradient(GraphBuilder &graph, Value x, ArrayRef<int64_t> axes, const Read &grad) {
  auto choose = [&](std::optional<double> ifOrdinary, std::optional<double> ifNot) {
    return graph.map({x}, [&](const Elements &at) {
      Real element = at[0], size = abs(element);
      auto either = [&](std::optional<double> number) {
        return number ? Real::constant(graph.b, element.type(), *number) : element;
      };
      auto [isOrdinary, first, second] =
          std::tuple{(size > 0) & (size < infinity), either(ifOrdinary), either(ifNot)};
      return select(isOrdinary, first, second);
    });
  };
  auto productOf = [&](Value factors) {
    return Read::spread(reduceInOrder(graph, factors, axes, arith::AtomicRMWKind::mulf), axes);
  };
  Value ordinary = choose({}, 1), isApart = choose(0, 1);
  Read count = Read::spread(graph.reduce(Reduction::Sum, isApart, axes), axes);
  return graph.map({ordinary, productOf(ordinary), productOf(choose(1, {})), isApart, count, grad},
                   [](const Elements &at) {
                     Real rest = at[1] / at[0], apart = select(equal(at[3], at[4]), 1, at[2]);
                     return rest * apart * at[5];
                   });
}

void differentiateReduce(Backward &backward, ReduceOp op) {
  GraphBuilder &graph = backward.graph;
  Value x = op.getInput(), grad = backward.gradOf(op);
  Axes axes = sortedAxes(op.getAxes(), rankOf(x));
  for (int64_t axis : op.getKeepdim() ? Axes() : axes)
    grad = graph.join(grad, axis, axis);
  ReduceKind kind = op.getKind();
  Read spread =
      Read::spread(kind == ReduceKind::Mean ? divideByCount(graph, grad, x, axes) : grad, axes);
  if (kind == ReduceKind::Prod)
    return backward.add(x, productGradient(graph, x, axes, spread));
  if (kind == ReduceKind::Sum || kind == ReduceKind::Mean)
    return backward.add(
        x, graph.map(graph.shapeOf(x), spread, [](const Elements &at) { return at[0]; }));
  Value wins =
      graph.map({x, Read::spread(extremeOf(graph, kind, x, axes), axes)}, [&](const Elements &at) {
        Real element = at[0];
        // Only `amax` and `amin` cannot be empty. As in PyTorch, a NaN makes their gradient NaN.
        Condition isWinner = op.getMayBeEmpty() ? ties(element, at[1]) : equal(element, at[1]);
        return select(isWinner, Real::constant(graph.b, element.type(), 1), 0);
      });
  Read winners = Read::spread(graph.reduce(Reduction::Sum, wins, axes), axes);
  backward.add(x, graph.map({wins, spread, winners}, [](const Elements &at) {
    Real share = at[1] / at[2];
    return share * at[0];
  }));
}

/// In the accumulation type.
Values decomposeSoftmax(GraphBuilder &graph, SoftmaxOp op) {
  Value x = op.getInput();
  int64_t axis = fromEndIfNegative(op.getAxis(), rankOf(x));
  Value largest = graph.reduce(Reduction::Max, x, axis);
  Value powers = graph.map({x, Read::spread(largest, axis)},
                           [](const Elements &at) { return exp(at[0] - at[1]); });
  Value shares = graph.map({graph.reduce(Reduction::Sum, powers, axis)},
                           [](const Elements &at) { return 1 / at[0]; });
  return {graph.map({powers, Read::spread(shares, axis)},
                    [](const Elements &at) { return at[0] * at[1]; })};
}

void differentiateSoftmax(Backward &backward, SoftmaxOp op) {
  GraphBuilder &graph = backward.graph;
  int64_t axis = fromEndIfNegative(op.getAxis(), rankOf(op));
  Value y = decomposeSoftmax(graph, op)[0], grad = backward.gradOf(op);
  Read level = Read::spread(graph.reduce(Reduction::Dot, {y, grad}, axis), axis);
  backward.add(op.getInput(), graph.map({y, grad, level}, [](const Elements &at) {
    Real difference = at[1] - at[2];
    return at[0] * difference;
  }));
}

} // namespace

void populateReductions(RewritePatternSet &patterns) {
  addDecompositions<decomposeReduce, decomposeSoftmax>(patterns);
}

void populateRowJoins(RewritePatternSet &patterns) {
  patterns.add(rewriteBy<joinLastAxes, ReduceOp>, /*benefit=*/2);
}

void registerReductionRules(DialectRegistry &registry) {
  attachRules<SluiceDialect, differentiateReduce, differentiateSoftmax>(registry);
}

} // namespace sluice
