// Extents that may be known only at launch.
#pragma once

#include "Support/Emit.h"

#include <map>

namespace sluice::graph {

class Sizes;

/// A number times some open terms. Products stay in this form, so that a reshape can cancel them.
class Extent {
public:
  Extent(int64_t number = 0) : factor(number) {}

  std::optional<int64_t> constant() const {
    return terms.empty() ? std::optional(factor) : std::nullopt;
  }
  bool isOpen() const { return !terms.empty(); }
  /// True if the two are certain to be equal.
  bool operator==(const Extent &other) const;
  /// True if it is certain to be 0 or more.
  bool isCount() const;

  friend Extent operator*(const Extent &lhs, const Extent &rhs);
  friend Extent operator+(const Extent &lhs, const Extent &rhs);

private:
  friend class Sizes;

  /// With each term replaced by whatever it has since been found to equal.
  Extent resolved() const;

  int64_t factor;
  /// Rising numbers of `Sizes::terms`.
  llvm::SmallVector<unsigned, 2> terms;
  Sizes *sizes = nullptr;
};

using Shape = llvm::SmallVector<Extent, 4>;

Extent operator-(const Extent &extent);
Extent operator-(const Extent &lhs, const Extent &rhs);
Extent floorDivide(const Extent &dividend, const Extent &divisor);
Extent divideTowardsZero(const Extent &dividend, const Extent &divisor);
Extent smaller(const Extent &lhs, const Extent &rhs);
Extent larger(const Extent &lhs, const Extent &rhs);
Extent product(llvm::ArrayRef<Extent> extents);
bool areFixed(llvm::ArrayRef<Extent> extents);
/// As in a type.
llvm::SmallVector<int64_t> writtenShape(llvm::ArrayRef<Extent> extents);
/// Such as `[?, 128]`.
std::string shapeText(llvm::ArrayRef<Extent> extents);

/// The `index` values of one function. The same arithmetic on the same extents gives the same one.
class Sizes {
public:
  enum class Operator : uint8_t { Add, Multiply, FloorDivide, Divide, Min, Max };

  /// `b` must stay at the top level of the function.
  explicit Sizes(Emitter &b) : b(b) {}

  /// `isCount` says that the value is never negative.
  Extent extentOf(mlir::OpFoldResult index, bool isCount);
  mlir::Value valueOf(const Extent &extent);
  mlir::OpFoldResult mixed(const Extent &extent);
  llvm::SmallVector<mlir::OpFoldResult> mixed(llvm::ArrayRef<Extent> extents);

  /// Has the launch check that two extents agree, and from here on takes them for the same.
  void requireEqual(const Extent &first, const Extent &second, const llvm::Twine &message);
  void requireAtMost(const Extent &extent, int64_t most, const llvm::Twine &message);

  static Extent compute(Operator kind, const Extent &lhs, const Extent &rhs);

private:
  friend class Extent;

  struct Term {
    mlir::Value value;
    bool isCount;
    /// An earlier term that it is known to equal, or itself.
    unsigned sameAs;
  };

  mlir::Value emit(Operator kind, mlir::Value lhs, mlir::Value rhs);
  static std::optional<Extent> divideExactly(const Extent &dividend, const Extent &divisor);

  Emitter &b;
  std::vector<Term> terms;
  llvm::DenseMap<mlir::Value, Extent> extents;
  std::map<int64_t, mlir::Value> constants;
  llvm::DenseMap<std::tuple<int, mlir::Value, mlir::Value>, mlir::Value> results;
};

} // namespace sluice::graph
