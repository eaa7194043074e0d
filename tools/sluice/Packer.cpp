#include "Packer.h"

#include "sluice/compiler.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace sluice {

/// Gives the packed rows, then for each row its largest error, the norm of its errors, and its
/// norm.
static Graph packingGraph(StringRef type, int bits) {
  constexpr const char *text = R"(
!rows = tensor<?x?x{0}>
!bytes = tensor<?x?xui8>
!wide = tensor<?x?xf64>
!each = tensor<?xf64>
func.func @quantize(%table: !rows) -> (!bytes, !each, !each, !each) {{
  %packed = sluice.quantize %table bits {1} : !rows -> !bytes
  %kept = sluice.dequantize %packed bits {1} : !bytes -> tensor<?x?xf32>
  %after = arith.extf %kept : tensor<?x?xf32> to !wide
  %before = {2} %table : !rows to !wide
  %errors = arith.subf %after, %before : !wide
  %largest = sluice.vector_norm %errors {{p = 0x7FF0000000000000 : f64, axes = array<i64: 1>} : !wide -> !each
  %error = sluice.vector_norm %errors {{axes = array<i64: 1>} : !wide -> !each
  %norm = sluice.vector_norm %before {{axes = array<i64: 1>} : !wide -> !each
  return %packed, %largest, %error, %norm : !bytes, !each, !each, !each
})";
  return {formatv(text, type, bits, type == "f64" ? "tensor.cast" : "arith.extf").str(), "-"};
}

std::string PackingError::describe(StringRef name, DLDataType dtype, ArrayRef<int64_t> shape,
                                   ArrayRef<int64_t> packedShape) const {
  return formatv("{0}: {1}{2} -> ui8{3}, largest error {4:e2}, relative RMS error {5:e2}\n", name,
                 typeName(dtype), shapeText(shape), shapeText(packedShape), largest,
                 valueSquares > 0 ? std::sqrt(errorSquares / valueSquares) : 0.0);
}

std::string Packer::reword(StringRef message, StringRef name, int64_t firstRow, StringRef unit) {
  auto [before, after] = message.split(": ").second.rsplit(" (").first.split("'table'");
  std::string place = before.str();
  if (int64_t row = 0; before.consume_front("row ") && !before.consumeInteger(10, row))
    place = (unit + " " + Twine(firstRow + row) + before).str();
  return (place + "'" + name + "'" + after).str();
}

Invocation Packer::prepare(const Tensor &rows) {
  StringRef type = typeName(rows.dtype);
  if (!libraryOfType.contains(type))
    libraryOfType.emplace(type, compile(packingGraph(type, bits)));
  return {libraryOfType.at(type).entry(), {rows}, 0};
}

int64_t Packer::packedWidth(DLDataType dtype, int64_t width) {
  return prepare(Tensor::allocate(dtype, {0, width})).outputs()[0].tensor.shape[1];
}

Tensor Packer::pack(const Tensor &rows, PackingError &error) {
  Invocation packing = prepare(rows);
  packing.start();
  std::vector<NamedTensor> results = packing.outputs();
  for (int64_t row = 0; row < rows.shape[0]; ++row) {
    auto figure = [&](int number) {
      return reinterpret_cast<const double *>(results[number].tensor.data)[row];
    };
    error.largest = std::max(error.largest, figure(1));
    error.errorSquares += figure(2) * figure(2);
    error.valueSquares += figure(3) * figure(3);
  }
  return results[0].tensor;
}

} // namespace sluice
