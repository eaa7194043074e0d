#pragma once

#include "Vector/Widen.h"

namespace sluice {

/// The reductions of a sweep, and the order in which their partial totals merge. Partial totals are
/// a flat list: a vector for each piece of each reduction in turn.
class Totals {
public:
  /// Fails if a reduction is neither a sum nor a maximum.
  static std::optional<Totals> of(mlir::linalg::GenericOp sweep);

  size_t size() const { return reductions.size(); }
  bool empty() const { return reductions.empty(); }

  Values emitIdentities(Emitter &b, llvm::ArrayRef<Piece> pieces) const;
  Values emitMerge(Emitter &b, mlir::ValueRange lhs, mlir::ValueRange rhs) const;
  /// Merges the upper half into the lower until each reduction has `columns` lanes in all.
  Values emitFold(Emitter &b, mlir::ValueRange partials, int64_t columns) const;
  /// Merges one vector of one lane for each reduction into its destination.
  void emitStore(Emitter &b, mlir::ValueRange partials) const;

  /// A CPU reduces a row in chunks, and merges what each gives in order. It adds those in f64.
  static constexpr int64_t chunkColumns = 4096;
  /// `emitChunk` gives a scalar for each reduction. The results are merged into `destinations`.
  void emitChunks(Emitter &b, Index length, mlir::ValueRange destinations,
                  llvm::function_ref<Values(Index first)> emitChunk) const;
  mlir::Value emitIdentity(Emitter &b, size_t number, mlir::Type type) const;

private:
  struct Reduction {
    mlir::Value destination;
    bool isMaximum;

    mlir::Value merge(Emitter &b, mlir::Value lhs, mlir::Value rhs) const;
    void mergeInto(Emitter &b, mlir::Value buffer, mlir::Value total) const;
  };

  llvm::SmallVector<Reduction, 1> reductions;
};

} // namespace sluice
