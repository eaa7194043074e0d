#include "Rows/Ops/SingularValues.h"

using namespace mlir;

namespace sluice {
namespace {

constexpr double tiny = std::numeric_limits<double>::min();

Real zeroOf(Emitter &b) { return Real::constant(b, b.getF64Type(), 0); }

/// The power of two at or below a magnitude. Scaling by it is exact, and keeps squares in range.
Real unitOf(Real magnitude) {
  Emitter &b = magnitude.builder();
  Type word = b.getI64Type();
  Value exponent = arith::AndIOp::create(b, arith::BitcastOp::create(b, word, magnitude),
                                         emitInteger(b, word, int64_t(0x7ff) << 52));
  Real unit(b, arith::BitcastOp::create(b, magnitude.type(), exponent));
  return select(unit > tiny, unit, tiny);
}

/// `I - weight * v v^T` turns a vector into `length` times its first axis, up to sign. `v` is the
/// vector times `scale`, with `head` for its first element.
struct Reflector {
  Real scale, head, weight, length;
};

using Fold = function_ref<Real(function_ref<Real(Real element, Real total)>)>;

Reflector findReflector(Real first, Fold fold) {
  Real unit = unitOf(fold([](Real element, Real most) { return maximum(most, abs(element)); }));
  Real scale = 1 / unit;
  Real norm = sqrt(fold([&](Real element, Real total) {
    Real scaled = element * scale;
    return fma(scaled, scaled, total);
  }));
  Real head = first * scale + copysign(norm, first);
  return {scale, head, select(norm > 0, 1 / (norm * abs(head)), 0), norm * unit};
}

/// The spare rows hold the vector that reflects the matrix's columns, and the product of the matrix
/// with the vector that reflects its rows. In a large matrix they follow rows of zeros, and a sum
/// from which that product is found.
Index vectorRow(WorkMatrix &matrix) {
  return matrix.height + (matrix.asLarge() ? LargeMatrix::blockRows : 0);
}
Index productRow(WorkMatrix &matrix) { return vectorRow(matrix) + 1; }
Index sumRow(LargeMatrix &matrix) { return vectorRow(matrix) - 1; }

/// What two reflections add to a row, as multiples of the product and of the vector.
struct Change {
  Real applyAt(WorkMatrix &matrix, Index column) const {
    Real reflected = fma(ofProduct, matrix.at(productRow(matrix), column), matrix.at(row, column));
    return fma(ofVector, matrix.at(vectorRow(matrix), column), reflected);
  }

  Index row;
  Real ofProduct, ofVector;
};

/// Takes a row, and its dot product with the vector.
using FindChange = function_ref<Change(Index row, Real dot)>;

/// Changes the rows below `k`. It also adds each to the sum, times its element in column `k`, which
/// saves a second pass over the matrix.
void changeBlocks(LargeMatrix &matrix, Index k, FindChange findChange) {
  constexpr int64_t blockRows = LargeMatrix::blockRows;
  Index sum = sumRow(matrix), blocks = divideCeil(matrix.height - k - 1, blockRows);
  matrix.assign(sum, k, [&](Index) { return zeroOf(matrix.b); });
  // It goes down and up in turn, and so starts with the rows that are still in cache.
  Condition goesUp = equal(k % 2, 1);
  emitFor(matrix.b, 0, blocks, [&](Index step) {
    Index top = k + 1 + select(goesUp, blocks - 1 - step, step) * blockRows;
    Index ahead = select(goesUp, -blockRows, blockRows);
    Reals dots = matrix.foldBlock(k, [&](Index column, ArrayRef<Real> totals) {
      Reals next;
      for (Real factor = matrix.at(vectorRow(matrix), column); Real total : totals)
        next.push_back(fma(matrix.at(top + std::ssize(next), column), factor, total));
      return next;
    });
    SmallVector<Change> changes;
    Reals firsts;
    for (Real dot : dots)
      firsts.push_back(
          changes.emplace_back(findChange(top + std::ssize(changes), dot)).applyAt(matrix, k));
    matrix.assignBlock(sum, k, [&](Index column) {
      Reals changed = llvm::map_to_vector<4>(
          changes, [&](const Change &each) { return each.applyAt(matrix, column); });
      Real total = matrix.at(sum, column);
      for (auto [change, first, value] : llvm::zip(changes, firsts, changed)) {
        matrix.prefetch(change.row + ahead, column);
        matrix.store(change.row, column, value);
        total = fma(first, value, total);
      }
      return total;
    });
  });
}

/// Clears row `k` to the right of the diagonal. The same pass applies the last reflection of the
/// rows, which was left `pending`, so that each element is stored once for both.
Real reflectColumns(WorkMatrix &matrix, Index k, const Reflector &pending) {
  Index vector = vectorRow(matrix), product = productRow(matrix);
  auto addRow = [&](Real factor, Index row, Index column, Real sum) {
    return fma(factor, matrix.at(row, column), sum);
  };
  auto dotWithVector = [&](Index row) {
    return matrix.fold(k, [&](Index column, Real total) {
      return addRow(matrix.at(row, column), vector, column, total);
    });
  };
  Real ofHead = -(pending.head * pending.weight);
  matrix.assign(
      k, k, [&](Index column) { return addRow(ofHead, product, column, matrix.at(k, column)); });
  Reflector reflector = findReflector(matrix.at(k, k), [&](auto step) {
    return matrix.fold(k,
                       [&](Index column, Real total) { return step(matrix.at(k, column), total); });
  });
  matrix.assign(vector, k, [&](Index column) {
    return select(equal(column, k), reflector.head, matrix.at(k, column) * reflector.scale);
  });
  Real overlap = dotWithVector(product);
  auto findChange = [&](Index row, Real dot) {
    Real ofProduct = -(matrix.at(row, max(k - 1, 0)) * pending.scale * pending.weight);
    return Change{row, ofProduct, -(fma(ofProduct, overlap, dot) * reflector.weight)};
  };
  if (LargeMatrix *large = matrix.asLarge())
    changeBlocks(*large, k, findChange);
  else
    emitFor(matrix.b, k + 1, matrix.height, [&](Index row) {
      Change change = findChange(row, dotWithVector(row));
      matrix.assign(row, k, [&](Index column) { return change.applyAt(matrix, column); });
    });
  return reflector.length;
}

/// Finds the reflection that clears column `k` below the subdiagonal.
Reflector prepareRowReflection(WorkMatrix &matrix, Index k) {
  Emitter &b = matrix.b;
  Index next = k + 1;
  Reflector reflector = findReflector(matrix.at(next, k), [&](auto step) {
    return emitFold(next, matrix.height, zeroOf(b),
                    [&](Index row, Real total) { return step(matrix.at(row, k), total); });
  });
  auto multiplyRows = [&] {
    matrix.assign(productRow(matrix), next, [&](Index column) {
      return emitFold(next, matrix.height, zeroOf(b), [&](Index row, Real total) {
        Real factor = select(equal(row, next), reflector.head, matrix.at(row, k) * reflector.scale);
        return fma(factor, matrix.at(row, column), total);
      });
    });
  };
  auto useSum = [&] {
    Real rest = reflector.head - matrix.at(next, k) * reflector.scale;
    matrix.assign(productRow(matrix), next, [&](Index column) {
      Real scaled = matrix.at(sumRow(*matrix.asLarge()), column) * reflector.scale;
      return fma(rest, matrix.at(next, column), scaled);
    });
  };
  // The sum was taken before the scale was known, so the terms of a tiny column may have
  // underflowed.
  emitBranches(b, matrix.asLarge() ? reflector.scale < 0x1p100 : false, useSum, multiplyRows);
  return reflector;
}

} // namespace

Real scaleDown(WorkMatrix &matrix) {
  Real unit = unitOf(emitFold(0, matrix.height, zeroOf(matrix.b), [&](Index row, Real most) {
    return maximum(most, matrix.fold(0, [&](Index column, Real inRow) {
      return maximum(inRow, abs(matrix.at(row, column)));
    }));
  }));
  Real scale = 1 / unit;
  emitFor(matrix.b, 0, matrix.height, [&](Index row) {
    matrix.assign(row, 0, [&](Index column) { return matrix.at(row, column) * scale; });
  });
  return unit;
}

void bidiagonalize(WorkMatrix &matrix, function_ref<void(Index, Real)> storeBand) {
  Emitter &b = matrix.b;
  emitFor(b, matrix.height, productRow(matrix) + 1,
          [&](Index row) { matrix.assign(row, 0, [&](Index) { return zeroOf(b); }); });
  emitFor(b, 0, matrix.height, 1, Values(3, zeroOf(b)), [&](Index k, ValueRange last) {
    storeBand(2 * k, reflectColumns(matrix, k, {{b, last[0]}, {b, last[1]}, {b, last[2]}, 0}));
    auto prepare = [&] {
      Reflector next = prepareRowReflection(matrix, k);
      storeBand(2 * k + 1, next.length);
      return Values{next.scale, next.head, next.weight};
    };
    return emitIf(b, k + 1 < matrix.height, prepare, [&] { return Values(last); });
  });
}

/// A Sturm count. The symmetric tridiagonal matrix with a zero diagonal and the band beside it has
/// plus and minus the singular values as its eigenvalues. With `bound` subtracted from its
/// diagonal, it has one positive pivot for each eigenvalue above `bound`.
Real countAbove(const Band &band, Real bound) {
  Emitter &b = bound.builder();
  Real diagonal = -select(bound > tiny, bound, tiny);
  Values found =
      emitFor(b, 0, band.length, 1, Values{diagonal, zeroOf(b)}, [&](Index k, ValueRange so) {
        Real element = band.at(k), count(b, so[1]);
        Real pivot = diagonal - element * (element / Real(b, so[0]));
        // A zero counts as negative, which makes the comparison strict.
        return Values{select(equal(pivot, 0), -tiny, pivot), select(pivot > 0, count + 1, count)};
      });
  return {b, found[1]};
}

Real boundLargest(Emitter &b, const Band &band, int64_t bits) {
  Real least = emitFold(0, band.length, zeroOf(b),
                        [&](Index k, Real most) { return maximum(most, band.at(k)); });
  Values range = emitFor(b, 0, bits, 1, Values{least, least * 2}, [&](Index, ValueRange ends) {
    Real low(b, ends[0]), high(b, ends[1]), middle = (low + high) * 0.5;
    Condition isAbove = countAbove(band, middle) > 0;
    return Values{select(isAbove, middle, low), select(isAbove, high, middle)};
  });
  return {b, range[1]};
}

} // namespace sluice
