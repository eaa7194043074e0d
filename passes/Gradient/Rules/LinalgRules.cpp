// Elementwise ops, broadcasts, transposes, products, and sums and extrema.
#include "Gradient/Backward.h"
#include "Gradient/Derivatives.h"
#include "Products/Contraction.h"
#include "Support/GraphShapes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
namespace {

/// Differentiates the body at every position of the loops, then sums over the loops that an operand
/// does not follow.
class GenericRule {
public:
  GenericRule(Backward &backward, linalg::GenericOp op)
      : backward(backward), graph(backward.graph), b(backward.b), op(op), loops(op.getNumLoops()),
        resultMap(op.getIndexingMapsArray().back()) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isTensor(operand.get()))
        continue;
      ArrayRef<AffineExpr> index = op.getMatchingIndexingMap(&operand).getResults();
      reads.emplace_back(operand.get(), index);
      for (auto [position, extent] : llvm::zip(index, graph.shapeOf(operand.get())))
        if (auto loop = dyn_cast<AffineDimExpr>(position);
            loop && !loops[loop.getPosition()].constant())
          loops[loop.getPosition()] = extent;
    }
  }

  LogicalResult run() {
    for (OpResult result : op->getResults())
      if (backward.hasGradient(result) && failed(addSeed(result)))
        return failure();
    for (OpOperand &operand : op->getOpOperands())
      if (backward.wants(operand.get()) && op.payloadUsesValueFromOperand(&operand) &&
          !(reduces() && op.isDpsInit(&operand)) &&
          failed(addGradient(operand.get(), op.getMatchingBlockArgument(&operand),
                             op.getMatchingIndexingMap(&operand))))
        return failure();
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(op.getRegion(), captured);
    for (Value value : captured)
      if (backward.wants(value) &&
          failed(addGradient(value, value, AffineMap::get(loops.size(), 0, b.getContext()))))
        return failure();
    return success();
  }

private:
  /// A value of the body that gets the gradient of a result.
  struct Seed {
    Value term;
    size_t gradRead;
    /// For a maximum or minimum: the number of the read of that result. The term gets the gradient
    /// only where it equals the result.
    std::optional<size_t> extremumRead;
  };

  bool reduces() const { return !resultMap.isPermutation(); }

  size_t addResultRead(Value tensor) {
    reads.emplace_back(tensor, resultMap.getResults());
    return reads.size() - 1;
  }

  ScalarGradients recompute(const Elements &at) {
    IRMapping values;
    size_t next = 0;
    for (auto [operand, argument] : llvm::zip(op->getOperands(), op.getBody()->getArguments()))
      values.map(argument, isTensor(operand) ? at.value(next++) : operand);
    return {b, op.getBody()->without_terminator(), values};
  }

  LogicalResult addSeed(OpResult result) {
    unsigned number = result.getResultNumber();
    Value grad = backward.gradOf(result),
          yielded = op.getBody()->getTerminator()->getOperand(number);
    if (!reduces()) {
      seeds.push_back({yielded, addResultRead(grad), std::nullopt});
      return success();
    }
    Value total = op.getRegionOutputArgs()[number], initial = op.getDpsInits()[number];
    for (Value other : op.getRegionOutputArgs())
      if (other != total &&
          findDependents(op.getBody()->without_terminator(), other).contains(yielded))
        return emitMissingRule(op) << " for a reduction that reads the running value of another";
    OpOperand *use = total.hasOneUse() && yielded.hasOneUse() ? &*total.use_begin() : nullptr;
    Operation *step = use && use->getOwner() == yielded.getDefiningOp() ? use->getOwner() : nullptr;
    if (isa_and_present<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
            step)) {
      addExtremumSeed(result, grad, step->getOperand(1 - use->getOperandNumber()));
      return success();
    }
    if (!step ||
        !(isa<arith::AddFOp>(step) || (isa<arith::SubFOp>(step) && use->getOperandNumber() == 0) ||
          (isa<math::FmaOp>(step) && use->getOperandNumber() == 2)))
      return emitMissingRule(op) << " for a reduction other than a sum, a maximum or a minimum";
    backward.add(initial, grad);
    seeds.push_back({yielded, addResultRead(grad), std::nullopt});
    return success();
  }

  /// The terms that tie share the gradient equally, and the initial value is one of them,
  /// unless it is an infinity that only starts the search.
  void addExtremumSeed(OpResult result, Value grad, Value term) {
    Value initial = op.getDpsInits()[result.getResultNumber()];
    size_t extremum = addResultRead(result);
    auto oneIfEqual = [&](Real lhs, Real rhs) {
      return select(ties(lhs, rhs), Real::constant(b, lhs.type(), 1), 0);
    };
    Value isTied = graph.map(loops, reads, [&](const Elements &at) {
      return oneIfEqual(recompute(at).valueOf(term), at[extremum]);
    });
    Value numTied = sumInto(isTied, resultMap, graph.shapeOf(result));
    Value share = graph.map({grad, numTied, initial, result}, [&](const Elements &at) {
      Condition counts = backward.wants(initial) ? true : abs(at[2]) < infinity;
      return at[0] / (at[1] + select(counts, oneIfEqual(at[2], at[3]), 0));
    });
    backward.add(initial, graph.map({share, initial, result}, [](const Elements &at) {
      return select(ties(at[1], at[2]), at[0], 0);
    }));
    seeds.push_back({term, addResultRead(share), extremum});
  }

  /// Adds up a tensor over the loops into one of `shape`, where each position goes to `map` of it.
  Value sumInto(Value terms, AffineMap map, ArrayRef<Index> shape) {
    Axes summed, places(loops.size(), -1);
    for (auto [axis, position] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(position))
        places[loop.getPosition()] = static_cast<int64_t>(axis);
    for (auto [loop, place] : llvm::enumerate(places))
      if (place < 0)
        summed.push_back(static_cast<int64_t>(loop));
    if (map.isIdentity())
      return terms;
    Read sums(graph.reduce(Reduction::Sum, terms, summed), places);
    return graph.map(shape, sums, [&](const Elements &at) {
      Condition isRead = true;
      for (auto [axis, position] : llvm::enumerate(map.getResults()))
        if (auto fixed = dyn_cast<AffineConstantExpr>(position); fixed && !shape[axis].is(1))
          isRead = isRead & equal(at.position(static_cast<int64_t>(axis)), fixed.getValue());
      return select(isRead, at[0], 0);
    });
  }

  /// `source` is how the body sees `value`.
  LogicalResult addGradient(Value value, Value source, AffineMap map) {
    auto moving =
        llvm::filter_to_vector(map.getResults(), std::not_fn(llvm::IsaPred<AffineConstantExpr>));
    if (!AffineMap::get(loops.size(), 0, moving, b.getContext()).isProjectedPermutation())
      return emitMissingRule(op) << " for an operand that is read at " << AffineMapAttr::get(map);
    FailureOr<Real> found;
    Value terms = graph.map(loops, reads, [&](const Elements &at) {
      ScalarGradients scalars = recompute(at);
      for (const Seed &seed : seeds) {
        Real grad = at[seed.gradRead];
        if (seed.extremumRead)
          grad = select(ties(scalars.valueOf(seed.term), at[*seed.extremumRead]), grad, 0);
        scalars.add(seed.term, grad);
      }
      found = scalars.propagateTo(source);
      return found.value_or(at[seeds.front().gradRead]);
    });
    // A tensor that the body reads directly, and not as an operand, gets here only if no gradient
    // reaches it, so there is nothing to add.
    if (succeeded(found) && !isTensor(source))
      backward.add(value, sumInto(terms, map, isTensor(value) ? graph.shapeOf(value) : Indices()));
    return found;
  }

  Backward &backward;
  GraphBuilder &graph;
  Emitter &b;
  linalg::GenericOp op;
  Indices loops;
  AffineMap resultMap;
  /// The op's tensor operands, then what the seeds need.
  SmallVector<Read> reads;
  SmallVector<Seed> seeds;
};

/// The gradient of each factor is a product too.
void differentiateProduct(Backward &backward, const Contraction &product, Value grad) {
  GraphBuilder &graph = backward.graph;
  Indices extents = product.findLoops(graph);
  Type type = accumulationType(elementTypeOf(grad));
  auto term = [&](const Elements &at) {
    Real first = at[0].to(type);
    return first * at[1].to(type);
  };
  for (auto [own, other] : llvm::zip(product.factors, llvm::reverse(product.factors))) {
    if (!backward.wants(own.tensor))
      continue;
    Axes loops = loopsOf(own);
    Indices shape = extentsOf(loops, extents);
    for (int64_t loop : llvm::seq(product.numLoops))
      if (!llvm::is_contained(loops, loop))
        loops.push_back(loop);
    Read reads[] = {renumber({grad, product.initial.index}, loops), renumber(other, loops)};
    int64_t summed = product.numLoops - std::ssize(shape);
    backward.add(own.tensor, summed == 0 ? graph.map(shape, reads, term)
                                         : graph.sumOfTerms(shape, reads, type, term, summed));
  }
  backward.add(product.initial.tensor, grad);
}

LogicalResult differentiateGeneric(Backward &backward, linalg::GenericOp op) {
  std::optional<Contraction> product = Contraction::of(op);
  auto isWhole = [](const Read &read) { return loopsOf(read).size() == read.index.size(); };
  if (!product || !llvm::all_of(product->factors, isWhole))
    return GenericRule(backward, op).run();
  differentiateProduct(backward, *product, backward.gradOf(op.getResult(0)));
  return success();
}

} // namespace

void registerLinalgRules(DialectRegistry &registry) {
  attachRules<linalg::LinalgDialect, differentiateGeneric>(registry);
}

} // namespace sluice
