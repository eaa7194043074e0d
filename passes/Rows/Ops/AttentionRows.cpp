// Attention, and its gradient, which computes the scores again and so stores none either.
#include "Rows/Ops/AttentionBlocks.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Self, typename Op>
struct BlockLowering : RowLowering<Self, Op> {
  using Base = RowLowering<Self, Op>;
  using Base::Base, Base::op, Base::rows;

  /// Its producers are better fused with the products before them.
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  void emitPrologue() {
    if (op.getOffsets())
      AttentionBlocks::findOffsets(rows, op.getOffsets(), op.getQuery()).checkEnds();
  }
};

struct AttentionLowering : BlockLowering<AttentionLowering, AttentionOp> {
  using BlockLowering::BlockLowering;

  static RowCost cost(Op) { return RowCost::Leads; }

  void emitKernels(KernelBuilder &kernels) {
    AttentionBlocks blocks(kernels, op);
    blocks.launch(Side::Queries, [&](const AttentionStep &step) {
      Softmax found = blocks.runSoftmax(step, blocks.copyOwn(blocks.query, step, /*scales=*/true));
      emitFor(b, 0, step.own.count, [&](Index row) {
        Real sum(b, found.sums.load(b, row)), share = 1 / sum;
        Condition isZero = blocks.givesZeros(step, sum);
        kernels.handOver(blocks.positionOf(blocks.query, step, step.own.first + row),
                         {b, width(), [&](Index column) {
                            Real mean = found.totals.loadReal({row, column}) * share;
                            return select(isZero, 0, mean).to(elementTypeOf(op));
                          }});
      });
    });
  }
};

/// One kernel sums along the keys, for the queries' gradient. A second sums along the queries, for
/// those of the keys and the values. So no two threads add to one row.
class GradientKernels {
public:
  GradientKernels(KernelBuilder &kernels, AttentionGradOp op)
      : blocks(kernels, op), rows(kernels.rows), b(rows.emitter()), op(op),
        queryGrad(kernels.bufferFor(op.getQueryGrad())),
        keyGrad(kernels.bufferFor(op.getKeyGrad())),
        valueGrad(kernels.bufferFor(op.getValueGrad())), notes(allocateNotes()) {
    if (op.getOfMask())
      scoreGrads = kernels.bufferFor(op.getScoreGrads());
  }

  void emit() {
    blocks.launch(Side::Queries, [&](const AttentionStep &step) { emitQueryStep(step); });
    if (scoreGrads)
      clearScoreGrads();
    blocks.launch(Side::Keys, [&](const AttentionStep &step) { emitKeyStep(step); });
  }

private:
  /// What the first kernel notes of each query. A probability is `exp(score - base) * share`, and
  /// the level is the mean of the probabilities' gradients.
  enum Note : uint8_t { Base, Share, Level, NumNotes };
  using NoteReader = function_ref<Real(Note, Index row, Index column)>;

  Buffer allocateNotes() {
    Indices shape = rows.shapeOf(blocks.query);
    shape.back() = NumNotes;
    return blocks.kernels.temporary(shape, blocks.type);
  }

  Indices noteIndex(const AttentionStep &step, Index token, Note note) const {
    Indices index = blocks.positionOf(blocks.query, step, token);
    index.emplace_back(note);
    return index;
  }

  Buffer allocateTotals(Value tensor, const AttentionStep &step) const {
    Buffer totals = blocks.allocateRows(tensor, /*areOwn=*/true);
    Index width = blocks.paddedWidthOf(tensor);
    emitApart(b, step.own.count, width, [&](Index row) {
      writeSpan(b, totals.row(row), 0, width, Row::splat(b, width, emitZero(b, blocks.type)));
    });
    return totals;
  }

  void writeTotals(const Buffer &target, const AttentionStep &step, const Buffer &totals,
                   Index width, Real factor) const {
    emitApart(b, step.own.count, width, [&](Index row) {
      Indices position = step.batch;
      position.push_back(step.start + step.own.first + row);
      writeSpan(b, target.row(position), 0, width,
                {b, width, [&](Index column) { return totals.loadReal({row, column}) * factor; }});
    });
  }

  /// Turns the scores into probabilities, and the gradients of those into the scores' gradients.
  void differentiateSoftmax(const AttentionStep &step, Tokens chunk, const Buffer &scores,
                            const Buffer &grads, NoteReader note) const {
    blocks.fillBlock(step, chunk, scores, [&](Index row, Index column) {
      Real score = scores.loadReal({row, column}), power = exp(score - note(Base, row, column));
      return power * note(Share, row, column);
    });
    blocks.fillBlock(step, chunk, grads, [&](Index row, Index column) {
      Real grad = grads.loadReal({row, column}), excess = grad - note(Level, row, column);
      return scores.loadReal({row, column}) * excess;
    });
    if (blocks.mask && blocks.maskedScore != -infinity)
      blocks.applyMask(step, chunk, grads, [](Real grad, Real bias) {
        return select(equal(bias, -infinity), 0, grad);
      });
  }

  void emitQueryStep(const AttentionStep &step) const {
    Index depth = rows.widthOf(blocks.query), width = rows.widthOf(blocks.value);
    Buffer queries = blocks.copyOwn(blocks.query, step, /*scales=*/true);
    Softmax found = blocks.runSoftmax(step, queries);
    std::array<StoredRow, NumNotes> own{found.largest, found.sums, blocks.allocateColumns()};
    auto read = [&](Note note, Index column) { return Real(b, own[note].load(b, column)); };
    blocks.fillColumns(step, own[Base],
                       [&](Index column) { return AttentionBlocks::baseOf(read(Base, column)); });
    blocks.fillColumns(step, own[Share], [&](Index column) {
      Real sum = read(Share, column), share = 1 / sum;
      return select(blocks.givesZeros(step, sum), 0, share);
    });
    Buffer gradRows = blocks.copyRows(op.getGrad(), step, std::nullopt);
    blocks.fillColumns(step, own[Level], [&](Index column) {
      Index row = min(column, step.own.count - 1);
      Real dot = emitFold(0, width, Real::constant(b, blocks.type, 0), [&](Index at, Real sum) {
        Real grad = gradRows.loadReal({row, at});
        return fma(grad, found.totals.loadReal({row, at}), sum);
      });
      return dot * read(Share, column);
    });
    emitFor(b, 0, step.own.count, [&](Index row) {
      for (Note note : {Base, Share, Level})
        notes.store(noteIndex(step, step.own.first + row, note), read(note, row));
    });

    Buffer grads = blocks.copyOwn(op.getGrad(), step), totals = allocateTotals(blocks.query, step);
    blocks.forEachChunk(step, [&](Tokens chunk) {
      Buffer keys = blocks.copyRows(blocks.key, step, chunk);
      Buffer scores = blocks.scores(step, chunk, keys, queries);
      Buffer slopes =
          blocks.dots(step, chunk, blocks.copyRows(blocks.value, step, chunk), grads, width);
      differentiateSoftmax(step, chunk, scores, slopes,
                           [&](Note note, Index, Index column) { return read(note, column); });
      blocks.accumulate(step, chunk, slopes, keys, depth, totals, /*adds=*/true);
    });
    writeTotals(queryGrad, step, totals, depth, blocks.scale);
  }

  /// Runs `body` for each position of the queries that reads the keys of `step`.
  void forEachSharer(const AttentionStep &step,
                     function_ref<void(const AttentionStep &)> body) const {
    Indices sharers;
    Index count;
    rows.atLaunch([&] {
      for (auto [at, own, all] :
           llvm::zip(step.batch, rows.shapeOf(blocks.key), rows.shapeOf(blocks.query)))
        sharers.push_back(all / own);
      count = saturatingProduct(sharers);
    });
    emitFor(b, 0, count, [&](Index number) {
      AttentionStep shared = step;
      for (auto [at, extent, rest] : llvm::zip(shared.batch, sharers, delinearize(number, sharers)))
        at = at * extent + rest;
      body(shared);
    });
  }

  void emitKeyStep(const AttentionStep &own) const {
    Index depth = rows.widthOf(blocks.key), width = rows.widthOf(blocks.value);
    Buffer keyTotals = allocateTotals(blocks.key, own);
    Buffer valueTotals = allocateTotals(blocks.value, own);
    forEachSharer(own, [&](const AttentionStep &step) {
      Buffer keys = blocks.copyOwn(blocks.key, step), values = blocks.copyOwn(blocks.value, step);
      blocks.forEachChunk(step, [&](Tokens chunk) {
        Buffer queries = blocks.copyRows(blocks.query, step, chunk, /*scales=*/true);
        Buffer grads = blocks.copyRows(op.getGrad(), step, chunk);
        Buffer scores = blocks.scores(step, chunk, queries, keys);
        Buffer slopes = blocks.dots(step, chunk, grads, values, width);
        differentiateSoftmax(step, chunk, scores, slopes, [&](Note note, Index row, Index) {
          return notes.loadReal(noteIndex(step, chunk.first + row, note));
        });
        blocks.accumulate(step, chunk, scores, grads, width, valueTotals, /*adds=*/true);
        blocks.accumulate(step, chunk, slopes, queries, depth, keyTotals, /*adds=*/true);
        if (scoreGrads)
          writeScoreGrads(step, chunk, slopes);
      });
    });
    writeTotals(keyGrad, own, keyTotals, depth, 1);
    writeTotals(valueGrad, own, valueTotals, width, 1);
  }

  void clearScoreGrads() const {
    Value all = op.getScoreGrads();
    Index width = rows.widthOf(all);
    blocks.kernels.launch(ArrayRef(rows.shapeOf(all)).drop_back(), rows.bytesOf(all),
                          [&](ArrayRef<Index> at) {
                            writeSpan(b, scoreGrads->row(at), 0, width,
                                      Row::splat(b, width, emitZero(b, blocks.type)));
                          });
  }

  /// A mask that adds the same to all of a query's scores has a gradient of 0.
  void writeScoreGrads(const AttentionStep &step, Tokens chunk, const Buffer &slopes) const {
    Index width = rows.widthOf(blocks.mask);
    emitFor(b, 0, select(width > 1, chunk.count, 0), [&](Index row) {
      Indices position = step.batch;
      if (blocks.offsets)
        position.insert(position.begin(), step.sequence);
      position.push_back(chunk.first + row);
      writeSpan(b, scoreGrads->row(position), step.own.first, step.own.count,
                slopes.row(row).asRow(b, step.own.count).shifted(0 - step.own.first, width));
    });
  }

  mutable AttentionBlocks blocks;
  RowBuilder &rows;
  Emitter &b;
  mutable AttentionGradOp op;
  Buffer queryGrad, keyGrad, valueGrad, notes;
  std::optional<Buffer> scoreGrads;
};

struct AttentionGradLowering : BlockLowering<AttentionGradLowering, AttentionGradOp> {
  using BlockLowering::BlockLowering;

  static RowCost cost(Op) { return RowCost::Whole; }

  void emitKernels(KernelBuilder &kernels) { GradientKernels(kernels, op).emit(); }
};

} // namespace

void registerAttentionRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, AttentionGradLowering, AttentionLowering>(registry);
}

} // namespace sluice
