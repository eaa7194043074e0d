#pragma once

#include "Vector/Widen.h"

namespace sluice {

/// Emits one step of a sweep: its loads, its body and its stores, for a few vectors of columns.
class StepEmitter {
public:
  StepEmitter(Emitter &b, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
              int64_t lanes, int64_t stripRegisters);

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
  int64_t lanes, stripRegisters;
  /// Two adjacent vectors of bf16 may take the even and the odd columns. Each then widens or
  /// narrows by a shift or a mask, with no shuffle.
  bool takesPairs;
};

/// Reorders the loops of a pooling kernel so that all ops on one vector come before those on the
/// next. Widening emits each op for all vectors before the next op, which keeps more values alive,
/// and spills when the totals already fill most registers.
void finishEachVectorInTurn(KernelOp kernel);

} // namespace sluice
