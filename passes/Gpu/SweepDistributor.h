#pragma once

#include "Gpu/Accesses.h"
#include "Gpu/Slices.h"
#include "Gpu/Team.h"
#include "Vector/Totals.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace sluice {

/// What the sweeps of one kernel have in common.
struct TeamState {
  /// The vectors of a row's first step, which a thread holds in registers for later sweeps.
  struct HeldRow {
    Values vectors;
    mlir::Block *block;
    /// The row's first element, valid only in the team's first thread. Null unless it is a float.
    mlir::Value firstElement;
  };

  Emitter &b;
  /// The kernel's team, or within a span loop a part of it.
  const Team *team;
  const Accesses &accesses;
  GpuScheduleAttr schedule;
  /// True if the team is sized for the longest sweep, however long that is.
  bool coversRows;
  /// The held rows, by the view that they were read or written through.
  llvm::DenseMap<mlir::Value, HeldRow> held{0};
  /// For private scratch, by its view: a thread's own variable for each vector of the first step.
  llvm::DenseMap<mlir::Value, Values> variables{0};
  /// Shared memory for `Team::emitTranspose`, by element type.
  llvm::DenseMap<mlir::Type, mlir::Value> stages{0};
};

/// Emits one thread's part of a sweep. The row is cut into whole vectors, which the members take in
/// turn, and edge columns before and after them, which they take singly. A step is a few vectors
/// and one edge column, whose loads are all in flight together.
///
/// A thread adds up its vectors in order, in chains of a fixed length, and its edge columns apart
/// from them. So the bits of a reduction depend on the team and the lanes, but not on steps or
/// alignment.
class SweepDistributor {
public:
  SweepDistributor(TeamState &state, mlir::linalg::GenericOp sweep, const LaneAnalysis &analysis,
                   const Totals &totals);
  void run();

private:
  using Slices = llvm::SmallVector<Slice>;

  void cutRow();
  bool isCovered() const;
  bool shouldAlignDestination();
  void findGathers();
  void markBatches(bool isAligned);
  Condition emitGathersAreAligned();
  int64_t alignedLanesOf(mlir::Value table) const;
  Values variablesOf(mlir::Value view, const Slices &slices);
  void dropHeldScratch(mlir::Value view);

  Slices slicesAt(Index vector, Index edge) const;
  const Values *findHeld(mlir::Value view) const;
  bool onlyUsesHeldRows() const;
  Values emitStep(const Slices &slices, mlir::ValueRange partials, bool holds);
  llvm::SmallVector<Values> readOperands(const Slices &slices, bool holds);
  Values computeActive(const Slices &slices, llvm::ArrayRef<Values> arguments);
  Values emitZeros(const Slices &slices);
  Values compute(Slices slices, llvm::ArrayRef<Values> arguments);
  void write(mlir::Value view, const Slices &slices, mlir::ValueRange values, bool holds);
  void writeTurned(const Place &start, const Slice &slice, mlir::Value value);
  void hold(mlir::Value view, mlir::ValueRange values);
  Values accumulate(const Slices &slices, llvm::ArrayRef<Values> operands, Values partials);
  Values mergeIntoEdgeTotals(mlir::ValueRange partials);
  Values endLongChains(Index nextVector, mlir::ValueRange partials);
  void storeTotals(mlir::ValueRange partials);

  TeamState &state;
  Emitter &b;
  mutable mlir::linalg::GenericOp sweep;
  const LaneAnalysis &analysis;
  const Totals &totals;
  /// The first step stays in registers for other sweeps, or comes from theirs.
  bool isHeld;
  bool alignsDestination = false;
  int64_t lanes;
  /// The vectors that a thread takes in one step. 0 if the row is known to have no whole vector.
  int64_t stepVectors = 0;
  bool isOneStep = false;
  /// Where the held step is taken in parts: the start of the current one.
  std::optional<size_t> firstSlice;
  Index length, head = 0, vectors, edges;
  /// Loads in the body that read the sweep's own columns of some row.
  llvm::SmallVector<mlir::Operation *> gathers;
  /// The loads of a packed row's scale and bias, by their table.
  llvm::MapVector<mlir::Value, mlir::vector::LoadOp> trailers;
  /// For each loop in the body, how many loads it has that differ between columns.
  llvm::MapVector<mlir::scf::ForOp, int64_t> loadsIn;
};

} // namespace sluice
