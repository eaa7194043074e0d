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

/// The scale or the bias, which need not be aligned.
Real Table::loadField(Index id, int64_t number) const {
  Emitter &b = rows->emitter();
  int64_t size = packing().fieldBytes();
  Values index = toValues(b, {id, rowBytes() - packing().trailerBytes() + number * size});
  Value bytes = vector::LoadOp::create(b, VectorType::get(size, b.getI8Type()),
                                       rows->bufferOf(stored), index);
  Value word = vector::BitCastOp::create(b, VectorType::get(1, b.getIntegerType(8 * size)), bytes);
  return Real::widened(b, arith::BitcastOp::create(b, packing().fieldType(b),
                                                   vector::ExtractOp::create(b, word, 0)));
}

Row Table::row(Index id) const {
  if (!bits)
    return rows->row(stored, id);
  Emitter &b = rows->emitter();
  Real scale = loadField(id, 0), bias = loadField(id, 1);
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
  // The first column needs the end of the row too.
  Index last = rowBytes() - 1;
  emitFor(b, 0, min(last, maxPrefetchedRowBytes), cacheLineBytes, {}, [&](Index byte, ValueRange) {
    buffer.prefetch({id, byte});
    return Values();
  });
  buffer.prefetch({id, last});
}

} // namespace sluice
