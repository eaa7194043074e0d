#include "Vector/Widen.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {
namespace {

/// Unpacks the first `lanes` 4-bit values of `bytes` into an i32 each. Each lane gets a copy of the
/// word that holds its value, and shifts it down.
Value spreadNibbles(Emitter &b, Value bytes, int64_t lanes) {
  int64_t perWord = std::clamp<int64_t>(lanes, 2, 8),
          count = llvm::divideCeilSigned(lanes, perWord);
  Value words = b.createOrFold<vector::BitCastOp>(
      VectorType::get(count, b.getIntegerType(4 * perWord)), bytes);
  if (perWord < 8)
    words = arith::ExtUIOp::create(b, VectorType::get(count, b.getI32Type()), words);
  SmallVector<int64_t> sources;
  SmallVector<int32_t> distances;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    sources.push_back(lane / perWord);
    distances.push_back(static_cast<int32_t>(lane % perWord * 4));
  }
  Value copies = vector::ShuffleOp::create(b, words, words, sources);
  Value shifted = arith::ShRUIOp::create(
      b, copies, arith::ConstantOp::create(b, b.getI32VectorAttr(distances)));
  return arith::AndIOp::create(b, shifted, emitInteger(b, shifted.getType(), 15));
}

/// A varying value becomes one vector for each piece. A uniform one stays a scalar, and an evenly
/// spaced one becomes its scalar at the first column.
class Widener {
public:
  Widener(Emitter &b, const LaneAnalysis &analysis, Index column, ArrayRef<Piece> pieces,
          PieceLoader loadPiece)
      : b(b), analysis(analysis), column(column), pieces(pieces), loadPiece(loadPiece) {}

  Values run(linalg::GenericOp sweep, ArrayRef<Values> arguments) {
    for (auto [argument, values] : llvm::zip_equal(sweep.getBody()->getArguments(), arguments))
      vectors[argument] = values;
    return widenBlockAndYield(*sweep.getBody());
  }

private:
  Value scalarOf(Value value) { return scalars.lookupOrDefault(value); }

  Values scalarsOf(ValueRange values) {
    return llvm::map_to_vector<6>(values, [&](Value value) { return scalarOf(value); });
  }

  /// Of a value that is not varying, this many columns after the first.
  Value scalarAt(Value value, Index columns) {
    return (Index(b, scalarOf(value)) + columns * *analysis.stepOf(value)).toValue(b);
  }

  Values vectorsOf(Value value) {
    Lanes kind = analysis.of(value);
    if (kind == Lanes::Varying)
      return vectors.lookup(value);
    Values result;
    for (Piece piece : pieces) {
      auto type = VectorType::get(piece.lanes, value.getType());
      Value first = scalarOf(value);
      if (kind == Lanes::Uniform) {
        result.push_back(vector::BroadcastOp::create(b, type, first));
        continue;
      }
      first = scalarAt(value, piece.offset);
      SmallVector<int64_t> steps;
      for (int64_t lane = 0; lane < piece.lanes; ++lane)
        steps.push_back(lane * *analysis.stepOf(value));
      Value wide = vector::BroadcastOp::create(b, type, first);
      wide =
          arith::AddIOp::create(b, wide, arith::ConstantOp::create(b, b.getIndexVectorAttr(steps)));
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

  /// Elements that lie close together are picked from whole vectors, and others loaded one by one.
  Value loadWithGaps(memref::LoadOp read, Piece piece) {
    constexpr int64_t maxPickedStep = 4;
    auto indicesAt = [&](Index column) {
      return llvm::map_to_vector<6>(read.getIndices(),
                                    [&](Value index) { return scalarAt(index, column); });
    };
    Value buffer = scalarOf(read.getMemRef());
    int64_t step = *analysis.stepOf(read.getIndices().back()), lanes = piece.lanes;
    auto type = VectorType::get(lanes, read.getType());
    auto isUniform = [&](Value index) { return analysis.isUniform(index); };
    if (step < 2 || step > maxPickedStep || lanes < step ||
        !read.getMemRefType().isLastDimUnitStride() ||
        !llvm::all_of(read.getIndices().drop_back(), isUniform)) {
      Values elements;
      for (int64_t lane = 0; lane < lanes; ++lane)
        elements.push_back(memref::LoadOp::create(b, buffer, indicesAt(piece.offset + lane)));
      return vector::FromElementsOp::create(b, type, elements);
    }
    Values indices = indicesAt(piece.offset);
    Index first(b, indices.back());
    Value picked = emitZero(b, type);
    for (int64_t part = 0; part < step; ++part) {
      // The last vector ends with the last element, since nothing after that need exist.
      int64_t start = std::min(part * lanes, (lanes - 1) * (step - 1));
      indices.back() = (first + start).toValue(b);
      SmallVector<int64_t> order;
      for (int64_t lane = 0; lane < lanes; ++lane)
        order.push_back(lane * step / lanes == part ? lanes + lane * step - start : lane);
      picked = vector::ShuffleOp::create(b, picked,
                                         vector::LoadOp::create(b, type, buffer, indices), order);
    }
    return picked;
  }

  void widenLoad(memref::LoadOp read) {
    ValueRange indices = read.getIndices();
    if (!analysis.readsAdjacent(indices) || !read.getMemRefType().isLastDimUnitStride()) {
      for (Piece piece : pieces)
        vectors[read].push_back(loadWithGaps(read, piece));
      return;
    }
    Place first{scalarOf(read.getMemRef()), scalarsOf(indices.drop_back()),
                Index(b, scalarOf(indices.back()))};
    bool falls = analysis.of(indices.back()) == Lanes::Falling;
    for (auto [number, piece] : llvm::enumerate(pieces)) {
      Value value =
          loadPiece(read, number, first + (falls ? 1 - piece.lanes - piece.offset : piece.offset),
                    piece.lanes);
      if (falls)
        value = vector::ShuffleOp::create(
            b, value, value, llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(piece.lanes))));
      vectors[read].push_back(value);
    }
  }

  void widenNibbles(LoadNibbleOp read) {
    ValueRange indices = read.getIndices();
    for (auto [number, piece] : llvm::enumerate(pieces)) {
      Index half = Index(b, scalarOf(indices.back())) + piece.offset;
      Place place{scalarOf(read.getBuffer()), scalarsOf(indices.drop_back()), half / 2};
      int64_t count = std::max<int64_t>(piece.lanes / 2, 1);
      Value bytes = loadPiece(read, number, place, count);
      // Handles a piece that starts in the middle of a byte. Nearly always LLVM can see that it
      // does not, and removes this code.
      Value four = emitInteger(b, bytes.getType(), 4), low = arith::ShRUIOp::create(b, bytes, four);
      Value high = arith::ShLIOp::create(b, loadPiece(nullptr, number, place + 1, count), four);
      Value shifted = arith::OrIOp::create(b, low, high);
      bytes = arith::SelectOp::create(b, equal(half % 2, 0).toValue(b), bytes, shifted);
      vectors[read].push_back(spreadNibbles(b, bytes, piece.lanes));
    }
  }

  void widenStore(memref::StoreOp write) {
    ValueRange indices = write.getIndices();
    Place first{scalarOf(write.getMemRef()), scalarsOf(indices.drop_back()),
                Index(b, scalarOf(indices.back()))};
    for (auto [piece, value] : llvm::zip(pieces, vectorsOf(write.getValue())))
      vector::StoreOp::create(b, value, first.buffer, (first + piece.offset).indices(b));
  }

  /// One prefetch for each cache line of the step.
  void widenPrefetch(memref::PrefetchOp op) {
    if (analysis.of(op.getIndices().back()) != Lanes::Rising)
      return;
    int64_t perLine = cacheLineBytes / elementBytes(elementTypeOf(op.getMemref()));
    Values indices = scalarsOf(op.getIndices());
    Index first(b, indices.back());
    Pieces fetched(pieces);
    // A row of only a few cache lines is prefetched whole, since memory serves adjacent lines
    // faster together than one strip of columns at a time.
    constexpr int64_t maxWholeRowLines = 4;
    if (int64_t width = op.getMemRefType().getShape().back(); analysis.hasInnerLoop() &&
                                                              width > columnsOf(pieces) &&
                                                              width <= maxWholeRowLines * perLine) {
      first = 0;
      fetched = {{0, width}};
    }
    auto prefetchAt = [&](Index offset) {
      indices.back() = (first + offset).toValue(b);
      memref::PrefetchOp::create(b, scalarOf(op.getMemref()), indices, op.getIsWrite(),
                                 op.getLocalityHint(), op.getIsDataCache());
    };
    int64_t columns = 0;
    for (Piece piece : fetched) {
      for (int64_t lane = (perLine - columns % perLine) % perLine; lane < piece.lanes;
           lane += perLine)
        prefetchAt(piece.offset + lane);
      columns += piece.lanes;
    }
    // A strip that does not start on a cache line reaches into one more line, which no later step
    // will prefetch.
    if (analysis.hasInnerLoop() && columns > 1)
      prefetchAt(fetched.back().offset + (fetched.back().lanes - 1));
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
    wide->setAttrs(loop->getAttrDictionary());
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
        .Case([&](memref::LoadOp read) { widenLoad(read); })
        .Case([&](LoadNibbleOp read) { widenNibbles(read); })
        .Case([&](memref::StoreOp write) { widenStore(write); })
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
  PieceLoader loadPiece;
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

int64_t columnsOf(ArrayRef<Piece> pieces) {
  return llvm::sum_of(llvm::map_range(pieces, std::mem_fn(&Piece::lanes)));
}

Values widenBody(Emitter &b, linalg::GenericOp sweep, const LaneAnalysis &analysis, Index column,
                 ArrayRef<Piece> pieces, ArrayRef<Values> arguments, PieceLoader loadPiece) {
  return Widener(b, analysis, column, pieces, loadPiece).run(sweep, arguments);
}

} // namespace sluice
