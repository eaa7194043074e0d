// Any bytes, as a file or as the value of a flag, give tensors or an error.
#include "Files/Archive.h"
#include "Files/Npy.h"
#include "Files/TensorText.h"

#include "sluice/error.h"

#include "llvm/ADT/Hashing.h"

#include <cstdlib>

using namespace sluice;

template <typename Action>
static void attempt(Action action) {
  try {
    action();
  } catch (const Error &error) {
    if (*error.what() == '\0')
      abort();
  }
}

/// Reads every byte, and shows the tensor as `sluice run` would.
static void use(const Tensor &tensor) {
  static volatile size_t sink;
  sink = llvm::hash_value(tensor.bytes());
  // An empty tensor of high rank prints a few items along every axis.
  if (tensor.shape.size() <= 4)
    sink = sink + toText(tensor).size();
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  llvm::StringRef bytes(reinterpret_cast<const char *>(data), size);
  // In a folder that does not exist, so that an index finds no shards.
  MappedFile file("absent/file", bytes, nullptr);
  attempt([&] {
    if (isNpy(file))
      return use(readNpy(file));
    if (std::unique_ptr<Archive> archive = Archive::open(file))
      for (const std::string &key : archive->keys())
        attempt([&] { use(archive->read(key)); });
  });
  if (looksLikeTensorText(bytes))
    attempt(
        [&] { use(parseTensorText(bytes, elementTypes[size % std::size(elementTypes)].dtype)); });
  return 0;
}
