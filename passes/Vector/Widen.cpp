#include "Vector/Widen.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {
namespace {

/// Where a sweep's operand starts.
struct Origin {
  Value buffer;
  Values position;
  Index column;
};

/// Looks through the view itself, since upstream's folding of views drops a store's alignment.
Origin originOf(Emitter &b, Value operand) {
  auto view = operand.getDefiningOp<memref::SubViewOp>();
  if (!view || !view.hasUnitStride() || !view.getSourceType().isLastDimUnitStride() ||
      !llvm::all_of(ArrayRef(view.getMixedSizes()).drop_back(), isOneInteger))
    return {operand, {}, 0};
  SmallVector<OpFoldResult> offsets = view.getMixedOffsets();
  Index column(b, offsets.pop_back_val());
  return {view.getSource(), getValueOrCreateConstantIndexOp(b, b.getLoc(), offsets), column};
}

/// A varying value becomes one vector for each piece. A uniform one stays a scalar, and a rising or
/// falling one becomes its scalar at the first column.
class Widener {
public:
  Widener(Emitter &b, const LaneAnalysis &analysis, Index column, ArrayRef<Piece> pieces)
      : b(b), analysis(analysis), column(column), pieces(pieces) {}

  Values run(linalg::GenericOp sweep, ValueRange totals) {
    for (OpOperand &operand : sweep->getOpOperands()) {
      BlockArgument argument = sweep.getMatchingBlockArgument(&operand);
      if (rankOf(operand.get()) == 0) {
        vectors[argument] = totals.take_front(pieces.size());
        totals = totals.drop_front(pieces.size());
      } else if (!argument.use_empty()) {
        Origin origin = originOf(b, operand.get());
        vectors[argument] =
            load(origin.buffer, origin.position, column + origin.column, Lanes::Rising);
      }
    }
    widenBlock(*sweep.getBody());
    Values nextTotals;
    for (auto [destination, yielded] :
         llvm::zip(sweep.getOutputs(), sweep.getBody()->getTerminator()->getOperands())) {
      Values values = vectorsOf(yielded);
      if (rankOf(destination) == 0)
        nextTotals.append(values);
      else
        store(originOf(b, destination), values, sweep->hasAttr(streamingAttrName));
    }
    return nextTotals;
  }

private:
  Value scalarOf(Value value) { return scalars.lookupOrDefault(value); }

  Values scalarsOf(ValueRange values) {
    return llvm::map_to_vector<6>(values, [&](Value value) { return scalarOf(value); });
  }

  Values vectorsOf(Value value) {
    Lanes kind = analysis.of(value);
    if (kind == Lanes::Varying)
      return vectors.lookup(value);
    Values result;
    for (Piece piece : pieces) {
      auto type = VectorType::get(piece.lanes, value.getType());
      Value wide = vector::BroadcastOp::create(b, type, scalarOf(value));
      if (kind != Lanes::Uniform) {
        SmallVector<int64_t> steps;
        for (int64_t lane = piece.offset; lane < piece.offset + piece.lanes; ++lane)
          steps.push_back(kind == Lanes::Rising ? lane : -lane);
        wide = arith::AddIOp::create(b, wide,
                                     arith::ConstantOp::create(b, b.getIndexVectorAttr(steps)));
      }
      result.push_back(wide);
    }
    return result;
  }

  Values flatVectorsOf(ValueRange values) {
    Values flat;
    for (Value value : values)
      flat.append(vectorsOf(value));
    return flat;
  }

  void bindFlatVectors(ValueRange values, ValueRange flat) {
    for (auto [number, value] : llvm::enumerate(values))
      vectors[value] = flat.slice(number * pieces.size(), pieces.size());
  }

  Values load(Value buffer, ValueRange position, Index first, Lanes direction) {
    Values result;
    for (Piece piece : pieces) {
      bool falls = direction == Lanes::Falling;
      Values indices = position;
      indices.push_back(
          (first + (falls ? 1 - piece.offset - piece.lanes : piece.offset)).toValue(b));
      Value value = vector::LoadOp::create(b, VectorType::get(piece.lanes, elementTypeOf(buffer)),
                                           buffer, indices);
      if (falls)
        value = vector::ShuffleOp::create(
            b, value, value, llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(piece.lanes))));
      result.push_back(value);
    }
    return result;
  }

  void store(const Origin &origin, ValueRange values, bool isStreaming) {
    for (auto [piece, value] : llvm::zip(pieces, values)) {
      Values indices = origin.position;
      indices.push_back((column + origin.column + piece.offset).toValue(b));
      auto write = vector::StoreOp::create(b, value, origin.buffer, indices);
      if (!isStreaming)
        continue;
      write.setNontemporal(true);
      write.setAlignment(
          std::min(piece.lanes * elementBytes(elementTypeOf(value)), cacheLineBytes));
    }
  }

  /// One prefetch for each cache line of the step.
  void widenPrefetch(memref::PrefetchOp op) {
    if (analysis.of(op.getIndices().back()) != Lanes::Rising)
      return;
    int64_t columns = pieces.back().offset + pieces.back().lanes;
    int64_t perLine = cacheLineBytes / elementBytes(elementTypeOf(op.getMemref()));
    Values indices = scalarsOf(op.getIndices());
    Index first(b, indices.back());
    // Memory serves a few adjacent lines faster together than strip by strip.
    constexpr int64_t maxWholeRowLines = 4;
    if (int64_t width = op.getMemRefType().getShape().back();
        analysis.hasInnerLoop() && width > columns && width <= maxWholeRowLines * perLine) {
      first = 0;
      columns = width;
    }
    auto prefetchAt = [&](int64_t offset) {
      indices.back() = (first + offset).toValue(b);
      memref::PrefetchOp::create(b, scalarOf(op.getMemref()), indices, op.getIsWrite(),
                                 op.getLocalityHint(), op.getIsDataCache());
    };
    for (int64_t offset = 0; offset < columns; offset += perLine)
      prefetchAt(offset);
    // A strip that does not start on a line ends in one more, and no next step will fetch that.
    if (analysis.hasInnerLoop() && columns > 1)
      prefetchAt(columns - 1);
  }

  Values widenBlockAndYield(Block &block) {
    widenBlock(block);
    return flatVectorsOf(block.getTerminator()->getOperands());
  }

  void widenLoop(scf::ForOp loop) {
    Values bounds = scalarsOf(loop->getOperands().take_front(3));
    auto wide =
        scf::ForOp::create(b, bounds[0], bounds[1], bounds[2], flatVectorsOf(loop.getInitArgs()),
                           [](OpBuilder &, Location, Value, ValueRange) {});
    wide.setUnsignedCmp(loop.getUnsignedCmp());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(wide.getBody());
    scalars.map(loop.getInductionVar(), wide.getInductionVar());
    bindFlatVectors(loop.getRegionIterArgs(), wide.getRegionIterArgs());
    Values next = widenBlockAndYield(*loop.getBody());
    scf::YieldOp::create(b, next);
    bindFlatVectors(loop.getResults(), wide.getResults());
  }

  void widenBranch(scf::IfOp branch) {
    Values results = emitIf(
        b, Condition(b, scalarOf(branch.getCondition())),
        [&] { return widenBlockAndYield(*branch.thenBlock()); },
        [&] { return branch.elseBlock() ? widenBlockAndYield(*branch.elseBlock()) : Values(); });
    bindFlatVectors(branch.getResults(), results);
  }

  void widenElementwise(Operation &op) {
    SmallVector<Values> operands;
    for (Value operand : op.getOperands())
      operands.push_back(vectorsOf(operand));
    for (auto [number, piece] : llvm::enumerate(pieces)) {
      Operation *wide = b.clone(op);
      for (auto [use, choices] : llvm::zip(wide->getOpOperands(), operands))
        use.set(choices[number]);
      for (auto [narrow, result] : llvm::zip(op.getResults(), wide->getResults())) {
        result.setType(VectorType::get(piece.lanes, narrow.getType()));
        vectors[narrow].push_back(result);
      }
    }
  }

  void widenOp(Operation &op) {
    b.setLoc(op.getLoc());
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return scalars.map(index.getResult(), column.toValue(b));
    if (analysis.isUniform(&op) ||
        (op.getNumResults() == 1 && analysis.of(op.getResult(0)) != Lanes::Varying)) {
      b.clone(op, scalars);
      return;
    }
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](memref::LoadOp read) {
          ValueRange indices = read.getIndices();
          vectors[read] = load(scalarOf(read.getMemRef()), scalarsOf(indices.drop_back()),
                               Index(b, scalarOf(indices.back())), analysis.of(indices.back()));
        })
        .Case([&](memref::PrefetchOp prefetch) { widenPrefetch(prefetch); })
        .Case([&](scf::ForOp loop) { widenLoop(loop); })
        .Case([&](scf::IfOp branch) { widenBranch(branch); })
        .Default([&](Operation *) { widenElementwise(op); });
  }

  void widenBlock(Block &block) {
    for (Operation &op : block.without_terminator())
      widenOp(op);
  }

  Emitter &b;
  const LaneAnalysis &analysis;
  Index column;
  ArrayRef<Piece> pieces;
  IRMapping scalars;
  DenseMap<Value, Values> vectors;
};

} // namespace

Pieces cutIntoPieces(int64_t columns, int64_t lanes) {
  Pieces pieces;
  for (int64_t offset = 0; offset < columns; offset += lanes) {
    while (lanes > columns - offset)
      lanes /= 2;
    pieces.push_back({offset, lanes});
  }
  return pieces;
}

Values emitWideStep(Emitter &b, linalg::GenericOp sweep, const LaneAnalysis &analysis, Index column,
                    ArrayRef<Piece> pieces, ValueRange totals) {
  return Widener(b, analysis, column, pieces).run(sweep, totals);
}

} // namespace sluice
