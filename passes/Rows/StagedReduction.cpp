#include "Rows/StagedReduction.h"
#include "Rows/BlockTiles.h"
#include "Rows/GenericBody.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {

/// A block has this many results, and takes this many terms of each at a time.
constexpr int64_t blockResults = 128, chunkTerms = 32;
/// Neighbouring threads share the sectors of shorter rows anyway.
constexpr int64_t leastStagedTerms = 8;

static SmallVector<unsigned> reductionLoopsOf(linalg::GenericOp op) {
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  return loops;
}

static AffineMap resultMapOf(linalg::GenericOp op) { return op.getIndexingMapsArray().back(); }

bool isStaged(linalg::GenericOp op, OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return op.payloadUsesValueFromOperand(&operand) && map.getNumResults() > 1 &&
         map.getResults().back().isFunctionOfDim(reductionLoopsOf(op).back()) &&
         llvm::is_contained(map.getResults(), resultMapOf(op).getResults().back());
}

bool suitsStaging(linalg::GenericOp op, GraphShapes &shapes) {
  auto isPlain = [](Operation &each) {
    return isPure(&each) && each.getNumRegions() == 0 &&
           llvm::none_of(each.getOperands(), isTensor);
  };
  if (op.getNumReductionLoops() == 0 || op.getNumResults() == 0 ||
      resultMapOf(op).getNumResults() != op.getNumParallelLoops() ||
      op.getNumParallelLoops() == 0 ||
      !cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations() ||
      llvm::any_of(reductionLoopsOf(op),
                   [&](unsigned loop) { return resultMapOf(op).isFunctionOfDim(loop); }) ||
      !llvm::all_of(op.getBody()->without_terminator(), isPlain))
    return false;
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
    return isStaged(op, operand) &&
           !(shapes.shapeOf(operand.get()).back() < leastStagedTerms).is(true);
  });
}

namespace {

class StagedReduction {
public:
  StagedReduction(KernelBuilder &kernels, linalg::GenericOp op)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), op(op), extents(op.getNumLoops()),
        outerLoops(reductionLoopsOf(op)), inner(outerLoops.pop_back_val()),
        across(resultMapOf(op).getDimPosition(resultMapOf(op).getNumResults() - 1)),
        sums(b, *op.getBody(), op.getNumResults()) {
    for (OpOperand &operand : op->getOpOperands())
      for (auto [axis, loop] : llvm::enumerate(loopsOf(operand)))
        if (extents[loop].isUnknown())
          extents[loop] = rows.shapeOf(operand.get())[axis];
    for (Value result : op.getResults())
      targets.push_back(kernels.bufferFor(result));
  }

  void emit() {
    Indices steps = rows.shapeOf(op.getResult(0));
    steps.back() = divideCeil(steps.back(), blockResults);
    kernels.launchInBlocks(steps, kernels.groupBytes(), [&](ArrayRef<Index> step) {
      Indices corner(op.getNumLoops());
      for (auto [loop, index] : llvm::zip_equal(loopsOf(*op.getDpsInitOperand(0)), step))
        corner[loop] = index;
      corner[across] = step.back() * blockResults;
      emitBlock(corner, step.drop_back());
    });
  }

private:
  SmallVector<unsigned> loopsOf(OpOperand &operand) const {
    return llvm::map_to_vector(op.getMatchingIndexingMap(&operand).getResults(),
                               [](AffineExpr at) { return cast<AffineDimExpr>(at).getPosition(); });
  }

  Indices indexInto(OpOperand &operand, ArrayRef<Index> loops) const {
    return llvm::map_to_vector<4>(loopsOf(operand), [&](unsigned loop) { return loops[loop]; });
  }

  Value read(OpOperand &operand, ArrayRef<Index> loops) const {
    return isTensor(operand.get()) ? rows.element(operand.get(), indexInto(operand, loops))
                                   : operand.get();
  }

  static Indices moved(Indices loops, unsigned loop, Index distance) {
    loops[loop] = loops[loop] + distance;
    return loops;
  }

  Values load(ArrayRef<StoredRow> state, Index column) const {
    return llvm::map_to_vector<6>(state, [&](const StoredRow &row) { return row.load(b, column); });
  }

  void emitBlock(Indices corner, ArrayRef<Index> position) const {
    Index left = corner[across], count = min(extents[across] - left, blockResults);
    Values zeros;
    for (Value result : op.getResults())
      zeros.push_back(emitZero(b, elementTypeOf(result)));
    SmallVector<StoredRow> state;
    for (Value each : sums.startState(zeros))
      state.push_back(allocateScratch(b, blockResults, each.getType()));
    writeSpans(b, state, count, [&](Index column) {
      Values initial;
      for (OpOperand &operand : op.getDpsInitsMutable())
        initial.push_back(read(operand, moved(corner, across, column)));
      return sums.startState(initial);
    });
    Indices outer =
        llvm::map_to_vector<4>(outerLoops, [&](unsigned loop) { return extents[loop]; });
    emitFor(b, 0, saturatingProduct(outer), [&](Index number) {
      for (auto [loop, index] : llvm::zip_equal(outerLoops, delinearize(number, outer)))
        corner[loop] = index;
      emitFor(b, 0, divideCeil(extents[inner], chunkTerms), [&](Index chunk) {
        corner[inner] = chunk * chunkTerms;
        emitChunk(corner, count, state);
      });
    });
    for (auto [target, total] : llvm::zip_first(targets, state))
      writeSpan(b, target.row(position), left, count,
                total.asRow(b, blockResults).shifted(0 - left, extents[across]));
  }

  /// A tile has a column for each result.
  void emitChunk(const Indices &corner, Index count, ArrayRef<StoredRow> state) const {
    Index terms = min(extents[inner] - corner[inner], chunkTerms);
    DenseMap<OpOperand *, Value> tiles;
    for (OpOperand *operand : op.getDpsInputOperands()) {
      if (!isStaged(op, *operand))
        continue;
      Buffer tile = allocateTile(b, chunkTerms, blockResults, elementTypeOf(operand->get()));
      emitApart(b, count, chunkTerms, [&](Index column) {
        Indices position = indexInto(*operand, moved(corner, across, column));
        Index start = position.pop_back_val();
        writeColumn(b, tile, column, terms,
                    rows.row(operand->get(), position).shifted(start, chunkTerms));
      });
      tiles[operand] = tile.value();
    }
    writeSpans(b, state, count, [&](Index column) {
      auto addTerm = [&](Index term, ValueRange totals) {
        Indices loops = moved(moved(corner, across, column), inner, term);
        Values arguments;
        for (OpOperand *operand : op.getDpsInputOperands())
          if (Value tile = tiles.lookup(operand))
            arguments.push_back(
                StoredRow{tile, {term}, elementTypeOf(operand->get())}.load(b, column));
          else
            arguments.push_back(op.payloadUsesValueFromOperand(operand) ? read(*operand, loops)
                                                                        : nullptr);
        llvm::append_range(arguments, totals);
        return emitBody(rows, op, loops, arguments);
      };
      return sums.advance(load(state, column), [&](ValueRange start) {
        return emitFor(b, 0, terms, 1, start, addTerm);
      });
    });
  }

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  mutable linalg::GenericOp op;
  Indices extents;
  SmallVector<unsigned> outerLoops;
  /// The last reduction loop, and the loop along the results' rows.
  unsigned inner, across;
  LoopSums sums;
  SmallVector<Buffer> targets;
};

} // namespace

void emitStagedReduction(KernelBuilder &kernels, linalg::GenericOp op) {
  StagedReduction(kernels, op).emit();
}

} // namespace sluice
