// What the kernels of attention and of its gradient are made of.
//
// A step takes a block of its *own* tokens, which are queries or keys, and walks the *other* side
// of their sequence in chunks. A block of scores has a row for each other token and a column for
// each own one. So a softmax runs down the columns, and needs no sum across a vector's lanes.
#pragma once

#include "Rows/BlockTiles.h"
#include "Rows/KernelBuilder.h"
#include "Rows/Offsets.h"
#include "Rows/Panels.h"

namespace sluice {

enum class Side : bool { Queries, Keys };

/// Some tokens, counted from the start of their sequence.
struct Tokens {
  Index first, count;
};

struct AttentionStep {
  Side side;
  /// The position along the leading axes of the query.
  Indices batch;
  /// With offsets: which sequence it is, and its first row.
  Index sequence = 0, start = 0;
  /// The tokens of the other side that the sequence has.
  Index others = 0;
  Tokens own = {};
};

/// The state of a softmax after all chunks: for each query its largest score, the sum of its
/// powers, and its row of values weighted by those.
struct Softmax {
  StoredRow largest, sums;
  Buffer totals;
};

class AttentionBlocks {
public:
  /// `op` is an attention or its gradient.
  template <typename Op>
  AttentionBlocks(KernelBuilder &kernels, Op op)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), query(op.getQuery()),
        key(op.getKey()), value(op.getValue()), mask(op.getMask()), offsets(op.getOffsets()),
        type(accumulationType(elementTypeOf(query))), isCausal(op.getCausal()),
        maskedScore(op.getMaskedScore().value_or(-infinity)), zeroRows(op.getZeroRows()),
        isTiled(op->hasAttr(tiledAttrName)), isForGpu(op->hasAttr(forGpuAttrName)) {
    prepare(op.getScale());
  }

  /// A kernel with a step for each block of this side. The `batch` of a block of keys is theirs.
  void launch(Side side, llvm::function_ref<void(const AttentionStep &)> body);
  static Offsets findOffsets(RowBuilder &rows, mlir::Value offsets, mlir::Value query);
  /// The chunks of the other side that the step's tokens can meet.
  void forEachChunk(const AttentionStep &step, llvm::function_ref<void(Tokens)> body) const;

  /// Where a token's row is in `tensor`, whose leading axes may be shared by several queries.
  Indices positionOf(mlir::Value tensor, const AttentionStep &step, Index token) const;
  /// Tiles read and write whole panels.
  Index paddedWidthOf(mlir::Value tensor) const;
  /// Scratch for the rows of a block or of a chunk, each as wide as those of `tensor`.
  Buffer allocateRows(mlir::Value tensor, bool areOwn) const;
  /// The rows of a chunk, or else the step's own. Queries are scaled on the way if `scales`.
  Buffer copyRows(mlir::Value tensor, const AttentionStep &step, std::optional<Tokens> chunk,
                  bool scales = false) const;
  /// The step's own rows of `tensor`, in the form that `dots` takes.
  Buffer copyOwn(mlir::Value tensor, const AttentionStep &step, bool scales = false) const;

  /// The dot product of each of a chunk's rows with each own one.
  Buffer dots(const AttentionStep &step, Tokens chunk, const Buffer &others, const Buffer &own,
              Index depth) const;
  /// The same for queries and keys, with the masks applied.
  Buffer scores(const AttentionStep &step, Tokens chunk, const Buffer &others,
                const Buffer &own) const;
  /// Gives each row of `totals` the rows of the chunk, weighted by its column of `weights`.
  void accumulate(const AttentionStep &step, Tokens chunk, const Buffer &weights,
                  const Buffer &others, Index width, const Buffer &totals, Condition adds) const;

  /// Sets each element of a block of scores to `compute(row, column)`.
  void fillBlock(const AttentionStep &step, Tokens chunk, const Buffer &block,
                 llvm::function_ref<Real(Index row, Index column)> compute) const;
  /// Sets a number for each own token.
  void fillColumns(const AttentionStep &step, const StoredRow &target,
                   llvm::function_ref<Real(Index column)> compute) const;
  StoredRow allocateColumns() const { return allocateScratch(b, ownRoom, type); }
  /// Changes each element by what the mask adds to it, which is -inf where it hides the key.
  void applyMask(const AttentionStep &step, Tokens chunk, const Buffer &block,
                 llvm::function_ref<Real(Real element, Real bias)> change) const;

  /// For a step of queries, which `copyOwn` has given.
  Softmax runSoftmax(const AttentionStep &step, const Buffer &queries) const;
  /// What the powers of a query's scores are taken relative to.
  static Real baseOf(Real largest) { return select(largest > -infinity, largest, 0); }
  /// True if a query with this sum of powers gives zeros.
  Condition givesZeros(const AttentionStep &step, Real sum) const;

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  const mlir::Value query, key, value, mask, offsets;
  const mlir::Type type;
  const bool isCausal;
  const double maskedScore;
  Real scale;

private:
  void prepare(std::optional<double> givenScale);
  void enterSequence(AttentionStep step, Index slot,
                     llvm::function_ref<void(const AttentionStep &)> body) const;
  Row readRow(mlir::Value tensor, Indices position, Index number, bool scales) const;
  void forEachStripe(const AttentionStep &step,
                     llvm::function_ref<void(Index start, Index length)> body) const;
  Buffer copyMask(const AttentionStep &step, Tokens queries, Tokens keys, Index height,
                  Index width) const;
  void hideLaterKeys(const AttentionStep &step, Tokens chunk, const Buffer &block) const;

  const ZeroRows zeroRows;
  /// A CPU multiplies in tiles. Otherwise all is sweeps, which any target can run.
  const bool isTiled, isForGpu;
  /// The most tokens of a block and of a chunk.
  int64_t ownRoom, chunkRoom;
};

} // namespace sluice
