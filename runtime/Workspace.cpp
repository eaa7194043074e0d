#include "Workspace.h"
#include "HugePages.h"

#include <cstdlib>

namespace sluice::runtime {

void releaseWorkspace(SluiceContext *context) {
  free(context->own_workspace);
  context->own_workspace = nullptr;
  context->own_workspace_size = 0;
  context->release = nullptr;
}

SluiceStatus checkCallersWorkspace(const Errors &errors, const SluiceContext &context,
                                   int64_t bytes) {
  if (size_t needed = paddedWorkspaceSize(bytes);
      context.workspace && context.workspace_size < needed)
    return errors.fail(SLUICE_WORKSPACE_TOO_SMALL,
                       "the workspace must have %zu bytes for these shapes, but has %zu", needed,
                       context.workspace_size);
  return SLUICE_OK;
}

SluiceStatus acquireWorkspace(const Errors &errors, SluiceContext &context, int64_t bytes,
                              char *&memory) {
  if (SluiceStatus status = checkCallersWorkspace(errors, context, bytes))
    return status;
  size_t needed = paddedWorkspaceSize(bytes);
  if (!context.workspace && context.own_workspace_size < needed) {
    free(context.own_workspace);
    context.own_workspace = allocateOnHugePages(needed);
    context.own_workspace_size = context.own_workspace ? needed : 0;
    if (!context.release)
      context.release = releaseWorkspace;
    if (!context.own_workspace)
      return errors.fail(SLUICE_OUT_OF_MEMORY, "cannot allocate a workspace of %zu bytes", needed);
  }
  memory = static_cast<char *>(context.workspace ? context.workspace : context.own_workspace);
  if (auto address = reinterpret_cast<uintptr_t>(memory); bytes)
    memory += alignWorkspace(address) - address;
  return SLUICE_OK;
}

} // namespace sluice::runtime
