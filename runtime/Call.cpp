#include "Call.h"
#include "Arguments.h"
#include "Machine.h"
#include "Model.h"
#include "Processor.h"
#include "Workspace.h"

#include "sluice/device.h"

#include <algorithm>

namespace sluice::runtime {

SluiceStatus startCall(const Errors &errors, const SluiceEntry &entry, const SluiceContext &context,
                       const DLTensor *const *arguments, int32_t count, int32_t expectedCount,
                       const Variant *&variant) {
  if (count != expectedCount || (count > 0 && !arguments))
    return errors.fail(SLUICE_INVALID_ARGUMENT, "expects %d arguments, but got %d", expectedCount,
                       arguments ? count : 0);
  if (context.num_threads < 0)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "num_threads must be 0 or more, but is %d",
                       context.num_threads);
  const auto &program = *static_cast<const Program *>(entry.program);
  const Variant *end = program.variants + program.numVariants;
  variant = std::find_if(program.variants, end, [](const Variant &each) {
    return each.cpuLevel <= cpuLevel() &&
           (!each.needsByteDots || hasByteDots(static_cast<int>(each.cpuLevel)));
  });
  if (variant == end)
    return errors.fail(SLUICE_UNSUPPORTED, "was compiled for %s-v%d%s%s, which this CPU lacks",
                       machineName, static_cast<int>(end[-1].cpuLevel),
                       end[-1].needsByteDots ? " with " : "",
                       end[-1].needsByteDots ? byteDotsName : "");
  return SLUICE_OK;
}

SluiceStatus endContext(SluiceContext &context, SluiceStatus status) {
  SluiceStatus later = sluice_context_synchronize(&context);
  sluice_context_release(&context);
  return status ? status : later;
}

int32_t Call::threads() const {
  int64_t count = context.num_threads        ? context.num_threads
                  : program().defaultThreads ? program().defaultThreads
                                             : defaultThreadCount();
  return static_cast<int32_t>(std::min<int64_t>(count, SLUICE_MAX_THREADS));
}

static SluiceStatus bindModel(const Call &call, const DLTensor *argument) {
  bool isModel = argument && argument->dtype.code == modelType.code && argument->data;
  const auto *model = isModel ? static_cast<const Model *>(argument->data) : nullptr;
  if (!model || model->entry != &call.entry)
    return call.errors.fail(SLUICE_INVALID_ARGUMENT,
                            "the first argument must be a model that this entry has opened");
  std::copy_n(model->words, model->numWords, call.wordsOf(0));
  return SLUICE_OK;
}

[[gnu::flatten]] SluiceStatus Call::plan(const DLTensor *const *inputs) const {
  // Checks the packing before the shapes: a table packed with the wrong number of bits also has the
  // wrong width, and this error names the cause.
  if (const int64_t *bits = program().packedBits)
    for (int32_t index = 0; index < entry.num_inputs; ++index)
      if (SluiceStatus status =
              checkPacking(errors, entry.arguments[index], inputs[index], bits[index]))
        return status;
  for (int32_t index = 0; index < entry.num_inputs; ++index)
    if (SluiceStatus status =
            entry.arguments[index].kind == SLUICE_MODEL
                ? bindModel(*this, inputs[index])
                : bindInputShape(errors, entry.arguments[index], inputs[index], wordsOf(index)))
      return status;
  if (variant.threadsSlot >= 0)
    frame[variant.threadsSlot] = threads();
  int64_t values[maxCheckValues];
  if (int32_t check = variant.plan(frame, values))
    return errors.failCheck(SLUICE_BAD_SHAPE, variant.checkMessages[check - 1], values);
  return SLUICE_OK;
}

SluiceStatus Call::reserveWorkspace(int64_t extraBytes) {
  workspaceBytes = temporaryBytes() + extraBytes;
  if (workspaceBytes >= sizeLimit)
    return errors.fail(SLUICE_BAD_SHAPE, "these shapes need a workspace of 2^56 bytes or more");
  return SLUICE_OK;
}

[[gnu::flatten]] SluiceStatus Call::bindAllMemory(const DLTensor *const *arguments) const {
  int32_t count = entry.num_inputs + entry.num_outputs;
  auto *ranges = static_cast<ByteRange *>(alloca(count * sizeof(ByteRange)));
  ByteRange workspace;
  if (context.workspace && workspaceBytes) {
    workspace.begin = reinterpret_cast<uintptr_t>(context.workspace);
    workspace.end =
        workspace.begin + std::min(context.workspace_size, paddedWorkspaceSize(workspaceBytes));
  }
  for (int32_t index = 0; index < count; ++index) {
    const SluiceArgument &argument = entry.arguments[index];
    if (index >= entry.num_inputs)
      if (SluiceStatus status =
              checkOutputShape(errors, argument, arguments[index], wordsOf(index)))
        return status;
    if (SluiceStatus status =
            bindMemory(errors, entry.device_type, argument, isWritten(entry, index),
                       *arguments[index], wordsOf(index), ranges[index]))
      return status;
    if (workspace.meets(ranges[index]))
      return errors.fail(SLUICE_BAD_LAYOUT, "the workspace overlaps '%s' in memory", argument.name);
  }
  return checkOverlap(errors, entry, variant, frame, ranges);
}

void Call::placeTemporaries(int64_t workspaceAddress) const {
  for (int64_t index = 0; index < variant.numTemporaries; ++index)
    frame[variant.temporarySlots[index]] += workspaceAddress;
}

SluiceStatus Call::answerOutputShapes(int64_t *const *shapes) const {
  for (int32_t output = 0; output < entry.num_outputs; ++output) {
    const SluiceArgument &argument = entry.arguments[entry.num_inputs + output];
    if (argument.rank == 0)
      continue;
    if (!shapes || !shapes[output])
      return errors.fail(SLUICE_INVALID_ARGUMENT, "the place for the shape of '%s' is null",
                         argument.name);
    std::copy_n(wordsOf(entry.num_inputs + output) + extentsSlot(0, argument.rank), argument.rank,
                shapes[output]);
  }
  return SLUICE_OK;
}

static SluiceStatus answer(const Errors &errors, size_t *place, size_t bytes) {
  if (!place)
    return errors.fail(SLUICE_INVALID_ARGUMENT, "the place for the answer is a null pointer");
  *place = bytes;
  return SLUICE_OK;
}

SluiceStatus Call::answerWorkspaceSize(size_t *bytes) const {
  return answer(errors, bytes, paddedWorkspaceSize(workspaceBytes));
}

SluiceStatus Call::answerBytesMoved(size_t *bytes) const {
  size_t total = 0;
  for (int64_t index = 0; index < variant.numKernels; ++index)
    total += sizesOf(index).bytesMoved;
  return answer(errors, bytes, total);
}

} // namespace sluice::runtime
