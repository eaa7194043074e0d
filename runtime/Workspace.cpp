#include "Workspace.h"

#include <cstdlib>

namespace sluice::runtime {
namespace {

constexpr size_t lineBytes = 64;

void releaseWorkspace(SluiceContext *context) {
  free(context->own_workspace);
  context->own_workspace = nullptr;
  context->own_workspace_size = 0;
  context->release = nullptr;
}

} // namespace

size_t paddedWorkspaceSize(int64_t bytes) { return bytes ? bytes + lineBytes - 1 : 0; }

SluiceStatus acquireWorkspace(const Errors &errors, SluiceContext &context, int64_t bytes,
                              char *&memory) {
  size_t needed = paddedWorkspaceSize(bytes);
  if (context.workspace && context.workspace_size < needed)
    return errors.fail(SLUICE_WORKSPACE_TOO_SMALL,
                       "the workspace must have %zu bytes for these shapes, but has %zu", needed,
                       context.workspace_size);
  if (!context.workspace && context.own_workspace_size < needed) {
    free(context.own_workspace);
    context.own_workspace = malloc(needed);
    context.own_workspace_size = context.own_workspace ? needed : 0;
    if (!context.release)
      context.release = releaseWorkspace;
    if (!context.own_workspace)
      return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate a workspace of %zu bytes", needed);
  }
  memory = static_cast<char *>(context.workspace ? context.workspace : context.own_workspace);
  if (bytes)
    memory += -reinterpret_cast<uintptr_t>(memory) % lineBytes;
  return SLUICE_OK;
}

} // namespace sluice::runtime
