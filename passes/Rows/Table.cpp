#include "Rows/Table.h"
#include "Rows/Parts.h"
#include "Support/Signature.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {

/// A smaller table stays in the second-level cache, where prefetching gains nothing.
constexpr int64_t minPrefetchedTableBytes = 256 << 10;
/// The hardware follows a longer packed row by itself.
constexpr int64_t maxPrefetchedRowBytes = 1024;

Table::Table(RowBuilder &rows, Value tensor)
    : rows(&rows), stored(tensor), columns(rows.widthOf(tensor)) {
  if (rows.bufferOf(tensor))
    return;
  if (auto packed = uncast(tensor).getDefiningOp<DequantizeOp>()) {
    stored = packed.getTable();
    bits = packed.getBits();
  }
}

Table Table::pick(RowBuilder &rows, Index part, ArrayRef<Value> tensors) {
  Table picked(rows, tensors.front());
  Values choices;
  Indices widths;
  for (Value tensor : tensors) {
    choices.push_back(Table(rows, tensor).stored);
    widths.push_back(rows.widthOf(tensor));
  }
  picked.stored = pickTensor(rows, part, choices);
  picked.columns = sluice::pick(rows.emitter(), part, widths);
  return picked;
}

bool Table::isLike(const Table &other) const {
  return bits == other.bits && canPickBetween(*rows, stored, other.stored);
}

Type Table::elementType() const {
  return bits ? rows->emitter().getF32Type() : elementTypeOf(stored);
}

Index Table::rowBytes() const {
  return rows->widthOf(stored) * elementBytes(elementTypeOf(stored));
}

Index Table::bytesRead(Index lookups) const {
  return saturatingProduct({min(lookups, height()), rowBytes()});
}

/// Loads both fields of a packed row at once; they need not be aligned. On x86 a lone f16 would be
/// loaded into part of a register, and so wait for that register's previous value.
std::pair<Real, Real> Table::loadScaleAndBias(Index id) const {
  Emitter &b = rows->emitter();
  int64_t size = packing().trailerBytes();
  Value bytes =
      vector::LoadOp::create(b, VectorType::get(size, b.getI8Type()), rows->bufferOf(stored),
                             toValues(b, {id, rowBytes() - size}));
  Value words = vector::BitCastOp::create(b, VectorType::get(2, b.getIntegerType(4 * size)), bytes);
  Value both = arith::BitcastOp::create(b, VectorType::get(2, packing().fieldType(b)), words);
  both = convertFloat(b, both, b.getF32Type());
  Real scale(b, vector::ExtractOp::create(b, both, 0));
  return {scale, Real(b, vector::ExtractOp::create(b, both, 1))};
}

Row Table::row(Index id) const {
  if (!bits)
    return rows->row(stored, id);
  Emitter &b = rows->emitter();
  auto [scale, bias] = loadScaleAndBias(id);
  return {b, width(), [*this, &b, id, scale, bias](Index column) {
            Value code;
            if (bits == 8)
              code = arith::ExtUIOp::create(b, b.getI32Type(), rows->element(stored, {id, column}));
            else
              code = LoadNibbleOp::create(b, rows->bufferOf(stored), toValues(b, {id, column}));
            return fma(scale, Real(b, arith::SIToFPOp::create(b, b.getF32Type(), code)), bias);
          }};
}

Row Table::keptRow(Index id) const {
  return bits ? rows->keep(row(id), elementType()) : rows->keptRow(stored, id);
}

bool Table::isWorthPrefetching() const {
  bool isSmall = height().constant() && rows->widthOf(stored).constant() &&
                 (rows->bytesOf(stored) < minPrefetchedTableBytes).is(true);
  return !isSmall && rows->bufferOf(stored);
}

Index Table::lookahead() const {
  Emitter &b = rows->emitter();
  return {b, LookaheadOp::create(b, rowBytes().toValue(b)).getResult()};
}

void Table::prefetch(Index id, Index column) const {
  Emitter &b = rows->emitter();
  Buffer buffer(b, rows->bufferOf(stored));
  if (!bits)
    return buffer.prefetch({id, column});
  // Prefetches the whole packed row, since even its first column needs the scale and bias at the
  // row's end.
  Index last = rowBytes() - 1;
  Index end = min(last, maxPrefetchedRowBytes);
  if (std::optional<int64_t> known = end.constant())
    for (int64_t byte = 0; byte < *known; byte += cacheLineBytes)
      buffer.prefetch({id, byte});
  else
    emitFor(b, 0, end, cacheLineBytes, {}, [&](Index byte, ValueRange) {
      buffer.prefetch({id, byte});
      return Values();
    });
  buffer.prefetch({id, last});
}

} // namespace sluice
