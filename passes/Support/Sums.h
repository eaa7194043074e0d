// Sums that stay accurate however long they are. One f32 chain does not: once its total is 2^24,
// adding 1 changes nothing.
#pragma once

#include "Support/Real.h"

namespace sluice {

/// The most terms that are added in one plain chain before their sum joins a more exact total.
constexpr int64_t maxChainLength = 256;

/// Kahan's summation: what one addition rounds away goes into the next.
struct CompensatedSum {
  CompensatedSum plus(Real term) const;

  Real total;
  /// By how much `total` is too large.
  Real excess;
};

/// Compensates the sums of a loop that a user wrote. A sum is a carried float that the loop's body
/// only adds to, such as `total + x`, `fma(x, y, total)` or `select(keep, total - x, total)`.
///
/// The loop then carries a *state*: its own values, followed by the excess of each sum.
class LoopSums {
public:
  /// `body` yields the next values of its last `numCarried` arguments.
  LoopSums(Emitter &b, mlir::Block &body, size_t numCarried);

  bool empty() const { return positions.empty(); }
  Values startState(mlir::ValueRange initial) const;
  /// `run` executes the body any number of times. It sees each sum start from zero, and what it
  /// adds up joins the state as one term.
  Values advance(mlir::ValueRange state, llvm::function_ref<Values(mlir::ValueRange)> run) const;
  Values resultsOf(mlir::ValueRange state) const { return state.drop_back(positions.size()); }

private:
  Emitter &b;
  /// Of the sums among the carried values.
  llvm::SmallVector<size_t, 2> positions;
};

} // namespace sluice
