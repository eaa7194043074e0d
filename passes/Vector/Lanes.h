#pragma once

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cstdint>

namespace sluice {

/// How a value in a sweep differs between neighbouring columns: not at all, by +1, by -1, by
/// another constant, or in any other way.
enum class Lanes : uint8_t { Uniform, Rising, Falling, Spaced, Varying };

/// What a target can widen, beyond loads of adjacent elements.
struct LaneAbilities {
  /// Stores in a body, as `runByColumns` emits.
  bool stores = false;
  /// Loads of elements that are evenly spaced along any axes.
  bool gaps = false;
};

/// Decides whether a sweep can be vectorised, and finds the `Lanes` of each value in its body.
class LaneAnalysis {
public:
  /// Fails if an access is beyond the target, or if control flow differs between columns.
  static std::optional<LaneAnalysis> run(mlir::linalg::GenericOp sweep,
                                         LaneAbilities abilities = {});

  /// The difference between neighbouring columns, unless the value is varying.
  std::optional<int64_t> stepOf(mlir::Value value) const;
  /// True if a load with these indices reads adjacent elements, in either direction.
  bool readsAdjacent(mlir::ValueRange indices) const;
  Lanes of(mlir::Value value) const { return lanes.lookup(value); }
  bool isUniform(mlir::Value value) const { return of(value) == Lanes::Uniform; }
  /// True if the op, with all inside it, runs once for all columns.
  bool isUniform(mlir::Operation *op) const { return !varyingOps.contains(op); }

  /// True if each column runs a loop of its own, as a bag does.
  bool hasInnerLoop() const { return innerLoop; }
  /// The sizes of the widest value computed and of the narrowest one in memory.
  int64_t widestBytes() const { return widest; }
  int64_t narrowestStoredBytes() const { return narrowestStored; }

private:
  bool analyze(mlir::Block &block);
  bool analyze(mlir::Operation *op);
  bool analyzeRegions(mlir::Operation *op, mlir::ValueRange controls, mlir::ValueRange carried);
  bool isContiguous(mlir::Value buffer, mlir::ValueRange indices);
  std::optional<int64_t> findStep(mlir::Operation *op) const;
  void mark(mlir::Value value, Lanes kind);

  llvm::DenseMap<mlir::Value, Lanes> lanes;
  llvm::DenseSet<mlir::Operation *> varyingOps;
  llvm::DenseMap<mlir::Value, int64_t> steps;
  LaneAbilities abilities;
  bool innerLoop = false;
  int64_t widest = 1;
  int64_t narrowestStored = 8;
};

} // namespace sluice
