// What a gradient rule works with, and the list of families.
#pragma once

#include "Gradient/GradientOpInterface.h"
#include "Support/GraphBuilder.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"

namespace sluice {

/// Rows to add to the gradient of a table.
struct RowUpdates {
  /// `[P]` of i64, and `[P, width]`. An update whose id is negative is dropped. A 1-D table counts
  /// as one column.
  mlir::Value ids, rows;
  /// The gradient should be only the rows that have updates.
  bool isSparse = false;
  /// A row gets the mean of its updates.
  bool isMean = false;
  /// Given if the updates already have the form of a sparse gradient.
  mlir::Value count = nullptr;
  /// Another table of the same height. Tables that name the same one, and have the same ids, share
  /// a sort.
  mlir::Value asTallAs = nullptr;
};

/// The gradients found so far. That of a scalar is a tensor of rank 0.
class Backward {
public:
  /// `active` are the values that depend on an argument whose gradient is wanted.
  Backward(Emitter &b, const llvm::DenseSet<mlir::Value> &active)
      : graph(b), b(b), active(active) {}

  bool wants(mlir::Value value) const { return active.contains(value); }
  bool hasGradient(mlir::Value value) const { return parts.contains(value); }

  /// The sum of all that was added, in the value's type; zeros if nothing was.
  mlir::Value gradOf(mlir::Value value);
  /// The sorted ids, their rows and their count; nothing unless all that was added is sparse.
  Values sparseGradOf(mlir::Value table);

  /// `grad` may have a wider float type, and is then rounded once, after all is summed.
  void add(mlir::Value value, mlir::Value grad);
  void addRows(mlir::Value table, const RowUpdates &updates);

  GraphBuilder graph;
  Emitter &b;

private:
  struct Parts {
    Values dense;
    llvm::SmallVector<RowUpdates, 0> updates;
  };

  /// Gives the sums, and the sort that they follow.
  std::pair<mlir::Value, SortIdsOp> sumUpdates(mlir::Value table, const RowUpdates &updates,
                                               bool isDense);

  const llvm::DenseSet<mlir::Value> &active;
  llvm::DenseMap<mlir::Value, Parts> parts;
};

template <auto rule,
          typename Op = typename llvm::function_traits<decltype(rule)>::template arg_t<1>>
struct GradientModel : GradientOpInterface::ExternalModel<GradientModel<rule, Op>, Op> {
  using Concrete = Op;

  llvm::LogicalResult addGradients(mlir::Operation *op, Backward &backward) const {
    if constexpr (std::is_void_v<decltype(rule(backward, Op()))>) {
      rule(backward, mlir::cast<Op>(op));
      return llvm::success();
    } else {
      return rule(backward, mlir::cast<Op>(op));
    }
  }

  /// Only the first result carries a gradient, as the others are statistics such as a norm's mean.
  /// In a destination-style op, every result does.
  bool carriesGradient(mlir::Operation *op, mlir::OpResult result) const {
    return result.getResultNumber() == 0 || mlir::isa<mlir::DestinationStyleOpInterface>(op);
  }
};

/// Each rule is a function of a `Backward &` and its op. It runs if a result has a gradient, and
/// may return a `LogicalResult`.
template <typename Dialect, auto... rules>
void attachRules(mlir::DialectRegistry &registry) {
  registry.addExtension(+[](mlir::MLIRContext *context, Dialect *) {
    (GradientModel<rules>::Concrete::template attachInterface<GradientModel<rules>>(*context), ...);
  });
}

void registerEmbeddingRules(mlir::DialectRegistry &registry);
void registerLinalgRules(mlir::DialectRegistry &registry);
void registerLossRules(mlir::DialectRegistry &registry);
void registerMoveRules(mlir::DialectRegistry &registry);
void registerNormRules(mlir::DialectRegistry &registry);

} // namespace sluice
