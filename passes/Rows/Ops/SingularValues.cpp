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

/// Two rows after the matrix's own hold the vector that reflects its columns, and the product of
/// the matrix with the vector that reflects its rows.
Index vectorRow(const WorkMatrix &matrix) { return matrix.height; }
Index productRow(const WorkMatrix &matrix) { return matrix.height + 1; }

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
  emitFor(matrix.b, k + 1, matrix.height, [&](Index row) {
    Real ofProduct = -(matrix.at(row, max(k - 1, 0)) * pending.scale * pending.weight);
    Real ofVector = -(fma(ofProduct, overlap, dotWithVector(row)) * reflector.weight);
    matrix.assign(row, k, [&](Index column) {
      Real reflected = addRow(ofProduct, product, column, matrix.at(row, column));
      return addRow(ofVector, vector, column, reflected);
    });
  });
  return reflector.length;
}

/// Finds the reflection that clears column `k` below the subdiagonal.
Reflector prepareRowReflection(WorkMatrix &matrix, Index k) {
  Emitter &b = matrix.b;
  Index next = k + 1, last = matrix.height - 1;
  Reflector reflector = findReflector(matrix.at(next, k), [&](auto step) {
    return emitFold(next, matrix.height, zeroOf(b),
                    [&](Index row, Real total) { return step(matrix.at(row, k), total); });
  });
  // Goes from the last row up, since the last rows are still in cache. That leaves the first rows
  // in cache for the next pass.
  matrix.assign(productRow(matrix), next, [&](Index column) {
    return emitFold(0, matrix.height - next, zeroOf(b), [&](Index step, Real total) {
      Index row = last - step;
      Real factor = select(equal(row, next), reflector.head, matrix.at(row, k) * reflector.scale);
      return fma(factor, matrix.at(row, column), total);
    });
  });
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
  matrix.assign(productRow(matrix), 0, [&](Index) { return zeroOf(b); });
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
