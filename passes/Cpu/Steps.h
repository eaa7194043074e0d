#pragma once

#include "Vector/Widen.h"

namespace sluice {

/// Emits one step of a sweep: its loads, its body and its stores, for a few vectors of columns.
class StepEmitter {
public:
  StepEmitter(Emitter &b, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
              int64_t lanes);

  /// `partials` holds a vector for each piece of each reduction in turn. Returns their next values.
  /// With an `alignment`, the stores to the first destination bypass the cache.
  Values emit(Index column, const Pieces &pieces, mlir::ValueRange partials = {},
              int64_t alignment = 0);

  /// The lanes of a piece in a sweep that does not reduce.
  int64_t mapLanes() const;

private:
  bool isPaired(const Pieces &pieces, size_t number) const;
  mlir::Value load(const Pieces &pieces, size_t number, const Place &place, int64_t count);
  void store(const Pieces &pieces, const Place &first, mlir::ValueRange values, int64_t alignment);

  Emitter &b;
  mlir::linalg::GenericOp sweep;
  const LaneAnalysis &analysis;
  int64_t lanes;
  /// Two adjacent vectors of bf16 may take the even and the odd columns. Each then widens or
  /// narrows by a shift or a mask, with no shuffle.
  bool takesPairs;
};

/// A step has each op for all vectors in turn, which spills where totals fill most registers. In
/// the loops of a pooling kernel, this puts the ops of one vector together.
void finishEachVectorInTurn(KernelOp kernel);

} // namespace sluice
