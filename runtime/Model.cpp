// Opens and closes models.
#include "Model.h"
#include "Arguments.h"
#include "HugePages.h"
#include "OldGlibc.h"
#include "WeightsFile.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <span>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace sluice::runtime {
namespace {

/// In whole cache lines.
size_t paddedBytesOf(const SluiceArgument &argument) {
  size_t bytes = argument.dtype.bits / 8;
  for (int64_t extent : std::span(argument.shape, argument.rank))
    bytes *= extent;
  return (bytes + 63) / 64 * 64;
}

class Opener {
public:
  Opener(const SluiceModelEntry &own, SluiceContext &context)
      : own(own), opening(*static_cast<const Program *>(own.entry.program)->opening),
        arguments(own.weights, own.num_weights + opening.numPrepared), context(context),
        errors(own.entry.name, context) {}
  Opener(const Opener &) = delete;
  ~Opener() { sluice_runtime4_close(&own, model ? &model.release()->handle : nullptr); }

  /// `findWeights` fills in the first of `pointers`.
  template <typename FindWeights>
  SluiceStatus open(SluiceModel **result, FindWeights findWeights) {
    if (!result)
      return errors.fail(SLUICE_INVALID_ARGUMENT, "the place for the model is a null pointer");
    *result = nullptr;
    if (!allocate())
      return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate memory for the weights");
    if (SluiceStatus status = findWeights())
      return status;
    if (SluiceStatus status = bindAll())
      return status;
    if (opening.prepare)
      if (SluiceStatus status = sluice_runtime4_call(opening.prepare, &context, pointers.get(),
                                                     static_cast<int32_t>(arguments.size())))
        return status;
    // The matrices that were packed are not read again, and need not stay in memory.
    if (model[0].mapping)
      madvise(model[0].mapping, model[0].mappingBytes, MADV_DONTNEED);
    *result = &model.release()->handle;
    return SLUICE_OK;
  }

  SluiceStatus takeTensors(const DLTensor *const *weights, int32_t count) {
    if (!weights || count != own.num_weights)
      return errors.fail(SLUICE_INVALID_ARGUMENT, "expects %d weights, but got %d",
                         static_cast<int>(own.num_weights), weights ? count : 0);
    std::copy_n(weights, count, pointers.get());
    return SLUICE_OK;
  }

  SluiceStatus readFile(const char *path) {
    if (!path)
      return errors.fail(SLUICE_INVALID_ARGUMENT, "the path of the weights is a null pointer");
    if (const char *reason = mapFile(path))
      return errors.fail(SLUICE_INVALID_ARGUMENT, "cannot read %.300s: %s", path, reason);
    std::string_view file(static_cast<const char *>(model[0].mapping), model[0].mappingBytes);
    return findWeights(errors, path, file, arguments.first(own.num_weights),
                       std::span(opening.keys, opening.numKeys), stored.get());
  }

private:
  bool allocate() {
    model = allocateArray<Model>(1);
    stored = allocateArray<StoredWeight>(arguments.size());
    pointers = allocateArray<const DLTensor *>(arguments.size());
    if (!model || !stored || !pointers)
      return false;
    Model &made = model[0];
    made.entry = &own.entry;
    made.handle.argument = sluice_tensor(&made, modelType.code, modelType.bits, 0, nullptr);
    size_t bytes = 0;
    for (const SluiceArgument &each : arguments.last(opening.numPrepared))
      bytes += paddedBytesOf(each);
    for (const SluiceArgument &each : arguments)
      made.numWords += bufferWords(each.rank);
    made.words = allocateArray<int64_t>(made.numWords).release();
    char *next = made.prepared = static_cast<char *>(allocateOnHugePages(bytes));
    if (!made.words || !made.prepared)
      return false;
    for (size_t number = 0; number < arguments.size(); ++number) {
      const SluiceArgument &each = arguments[number];
      pointers[number] = &stored[number].tensor;
      if (std::cmp_greater_equal(number, own.num_weights))
        stored[number].tensor =
            sluice_tensor(std::exchange(next, next + paddedBytesOf(each)), each.dtype.code,
                          each.dtype.bits, each.rank, each.shape);
    }
    return true;
  }

  /// Gives the reason if it cannot.
  const char *mapFile(const char *path) {
    // A pipe without a writer would block.
    int file = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
      return strerror(errno);
    struct stat facts = {};
    const char *reason = nullptr;
    if (describeFile(file, facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
      reason = S_ISREG(facts.st_mode) ? "the file is empty" : "it is not a regular file";
    else if (void *memory = mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
             memory == MAP_FAILED)
      reason = strerror(errno);
    else
      std::tie(model[0].mapping, model[0].mappingBytes) = std::pair(memory, facts.st_size);
    close(file);
    return reason;
  }

  SluiceStatus bindAll() {
    int64_t *words = model[0].words;
    for (size_t number = 0; number < arguments.size(); ++number) {
      const SluiceArgument &each = arguments[number];
      ByteRange unused;
      if (opening.packedBits && std::cmp_less(number, own.num_weights))
        if (SluiceStatus status =
                checkPacking(errors, each, pointers[number], opening.packedBits[number]))
          return status;
      if (SluiceStatus status = bindInputShape(errors, each, pointers[number], words))
        return status;
      if (SluiceStatus status = bindMemory(errors, kDLCPU, each, /*isWritten=*/false,
                                           *pointers[number], words, unused))
        return status;
      words += bufferWords(each.rank);
    }
    return SLUICE_OK;
  }

  const SluiceModelEntry &own;
  const Opening &opening;
  /// The weights, then what is prepared from them.
  std::span<const SluiceArgument> arguments;
  SluiceContext &context;
  Errors errors;
  Owned<Model> model;
  Owned<StoredWeight> stored;
  Owned<const DLTensor *> pointers;
};

template <typename FindWeights>
SluiceStatus openWith(const SluiceModelEntry &entry, SluiceContext *context, SluiceModel **model,
                      FindWeights findWeights) {
  SluiceContext temporary = SLUICE_CONTEXT_INIT;
  Opener opener(entry, context ? *context : temporary);
  SluiceStatus status = opener.open(model, [&] { return findWeights(opener); });
  sluice_context_release(&temporary);
  return status;
}

} // namespace
} // namespace sluice::runtime

using namespace sluice::runtime;

SluiceStatus sluice_runtime4_open(const SluiceModelEntry *entry, SluiceContext *context,
                                  const char *path, SluiceModel **model) {
  return openWith(*entry, context, model, [&](Opener &opener) { return opener.readFile(path); });
}

SluiceStatus sluice_runtime4_open_tensors(const SluiceModelEntry *entry, SluiceContext *context,
                                          const DLTensor *const *weights, int32_t count,
                                          SluiceModel **model) {
  return openWith(*entry, context, model,
                  [&](Opener &opener) { return opener.takeTensors(weights, count); });
}

void sluice_runtime4_close(const SluiceModelEntry *, SluiceModel *model) {
  auto *own = reinterpret_cast<Model *>(model);
  if (!own)
    return;
  if (own->mapping)
    munmap(own->mapping, own->mappingBytes);
  free(own->prepared);
  free(own->words);
  free(own);
}
