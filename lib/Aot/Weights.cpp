#include "Aot/Weights.h"
#include "Fail.h"
#include "Files/Safetensors.h"

#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace sluice {

[[noreturn]] static void refuseToReplace(const std::string &path) {
  fail(path + " would be replaced, but Sluice did not write it; move it, or use another folder");
}

void requireOwnFile(const std::string &path, StringRef mark) {
  if (!sys::fs::is_regular_file(path))
    return;
  if (MappedFile file(path); !file.bytes().empty() && !file.bytes().contains(mark))
    refuseToReplace(path);
}

/// Tools keep a file's metadata when they save other weights into it, so a plain mark would not do.
static std::string checksumOf(ArrayRef<NamedTensor> tensors) {
  uint64_t sum = 0;
  for (const NamedTensor &each : tensors)
    sum += xxh3_64bits(each.name) * xxh3_64bits(each.tensor.bytes());
  return std::to_string(sum);
}

static const char *const checksumField = "sluice.checksum";

static bool areOwnWeights(const MappedFile &file) {
  try {
    SafetensorsIndex index(file.name(), file.bytes());
    if (!index.metadata.contains(checksumField))
      return false;
    Safetensors archive(file);
    std::vector<NamedTensor> tensors;
    for (const std::string &key : archive.keys())
      tensors.push_back({key, archive.read(key)});
    return index.metadata[checksumField] == checksumOf(tensors);
  } catch (const Error &) {
    return false;
  }
}

void stageWeights(StagedFiles &files, const std::string &path, Weights weights) {
  requireNoInput(path, weights.sources);
  if (sys::fs::is_regular_file(path))
    if (MappedFile earlier(path); !earlier.bytes().empty() && !areOwnWeights(earlier))
      refuseToReplace(path);
  std::string header =
      Safetensors::header(weights.tensors, {{checksumField, checksumOf(weights.tensors)}});
  SmallVector<StringRef> parts{header};
  for (const NamedTensor &each : weights.tensors)
    parts.push_back(each.tensor.bytes());
  files.add(path, parts);
}

} // namespace sluice
