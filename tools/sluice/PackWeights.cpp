#include "PackWeights.h"

#include "Fail.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace sluice {

/// Rows are packed this many bytes at a time, so that a transposed weight is never copied whole.
constexpr int64_t chunkBytes = 256 << 10;

/// Some rows of `matrix`, or of its transpose.
static Tensor takeRows(const Tensor &matrix, bool transposes, int64_t first, int64_t count) {
  int64_t size = matrix.dtype.bits / 8, width = matrix.shape[transposes ? 0 : 1];
  if (!transposes)
    return {matrix.dtype, {count, width}, matrix.data + first * width * size, matrix.owner};
  Tensor rows = Tensor::allocate(matrix.dtype, {count, width});
  for (int64_t column = 0; column < width; ++column)
    for (int64_t row = 0; row < count; ++row)
      std::memcpy(rows.data + (row * width + column) * size,
                  matrix.data + (column * matrix.shape[1] + first + row) * size, size);
  return rows;
}

void WeightPacker::pack(Tensor &tensor, const ArgumentInfo &argument) {
  bool transposes = !argument.transposedFrom.empty();
  const std::string &name = floatNameOf(argument);
  if (transposes && !floatFormatOf(tensor.dtype))
    fail("the weight '" + name + "' must be floats, since it is packed by columns");
  if (argument.packedBits != 8 || !floatFormatOf(tensor.dtype))
    return;
  if (tensor.shape.size() != 2 || tensor.shape[transposes ? 1 : 0] != argument.shape[0] ||
      packer.packedWidth(tensor.dtype, tensor.shape[transposes ? 0 : 1]) != argument.shape[1])
    fail("the weight '" + name + "' has the shape " + shapeText(tensor.shape) +
         ", which is not the model's");
  Tensor packed = Tensor::allocate(argument.dtype, argument.shape);
  packed.packedBits = 8;
  PackingError error;
  int64_t height = argument.shape[0], step = std::max<int64_t>(chunkBytes / argument.shape[1], 1);
  for (int64_t first = 0; first < height; first += step) {
    Tensor rows = takeRows(tensor, transposes, first, std::min(step, height - first));
    try {
      copy(packer.pack(rows, error).bytes(), packed.data + first * argument.shape[1]);
    } catch (const Error &failure) {
      fail(Packer::reword(failure.what(), name, first, transposes ? "column" : "row"));
    }
  }
  report << error.describe(name, tensor.dtype, tensor.shape, packed.shape);
  tensor = packed;
}

void WeightPacker::packAll(std::vector<NamedTensor> &tensors) {
  StringMap<const ArgumentInfo *> byName;
  for (const StoredKeyInfo &other : entry.storedKeys)
    if (other.weight >= 0)
      byName[other.key] = &entry.weights[other.weight];
  for (const ArgumentInfo &argument : concat<const ArgumentInfo>(
           ArrayRef(entry.arguments).take_front(entry.numInputs), entry.weights))
    byName[floatNameOf(argument)] = &argument;
  size_t before = 0, after = 0;
  for (auto &[name, tensor] : tensors) {
    before += tensor.byteSize();
    if (const ArgumentInfo *argument = byName.lookup(name)) {
      pack(tensor, *argument);
      if (!argument->transposedFrom.empty())
        name = argument->name;
    }
    after += tensor.byteSize();
  }
  // Tied weights may have come under several names.
  llvm::StringSet<> seen;
  erase_if(tensors, [&](const NamedTensor &each) { return !seen.insert(each.name).second; });
  report << formatv("all weights: {0:N} bytes -> {1:N} bytes\n", before, after);
}

} // namespace sluice
