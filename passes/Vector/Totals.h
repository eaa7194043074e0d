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

private:
  struct Reduction {
    mlir::Value destination;
    bool isMaximum;

    mlir::Value merge(Emitter &b, mlir::Value lhs, mlir::Value rhs) const;
  };

  llvm::SmallVector<Reduction, 1> reductions;
};

} // namespace sluice
