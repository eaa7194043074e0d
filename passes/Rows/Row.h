#pragma once

#include "Support/Real.h"

namespace sluice {

/// A row that has not been computed yet: a recipe for the scalar code of any one column. Recipes
/// compose, and that is all there is to fusion. No loop exists until a row is written or reduced.
class Row {
public:
  using Recipe = std::function<mlir::Value(Index column)>;
  enum class Place : bool { Computed, InMemory };

  Row() = default;
  /// The recipe runs later, so it must capture by value all but the builders.
  Row(Emitter &b, Index width, Recipe recipe, Place place = Place::Computed);
  static Row splat(Emitter &b, Index width, mlir::Value value);

  Index width() const { return state->width; }
  /// True if reading a column is a plain load, and so as cheap as keeping it.
  bool isInMemory() const { return state->place == Place::InMemory; }
  /// Emits the code of one column, unless it is already at hand.
  mlir::Value at(Index column) const;
  /// The same, in its accumulation type.
  Real realAt(Index column) const { return Real::widened(state->b, at(column)); }
  /// Column `c` of the result is column `c + offset` of this row.
  Row shifted(Index offset, Index newWidth) const;

  explicit operator bool() const { return state != nullptr; }

private:
  struct Evaluation {
    Index column;
    mlir::Value value;
    mlir::Block *block;
  };
  struct State {
    Emitter &b;
    mlir::Location location;
    Index width;
    Recipe recipe;
    Place place;
    llvm::SmallVector<Evaluation, 2> evaluations;
  };
  std::shared_ptr<State> state;
};

/// One row for each result of an op.
using Rows = llvm::SmallVector<Row, 1>;

/// Receives one *span* of a row: columns `[start, start + length)`. `values` is indexed by the
/// column in the whole row, not from the span's start.
using SpanSink = llvm::function_ref<void(Index start, Index length, const Row &values)>;

/// True if values emitted earlier into `block` can be used at the insertion point of `b`.
bool isInScope(Emitter &b, mlir::Block *block);

/// Emits at the location of an op for as long as it lives.
class LocationScope {
public:
  LocationScope(Emitter &b, mlir::Location location) : b(b), outer(b.getLoc()) {
    b.setLoc(location);
  }
  LocationScope(const LocationScope &) = delete;
  ~LocationScope() { b.setLoc(outer); }

private:
  Emitter &b;
  mlir::Location outer;
};

} // namespace sluice
