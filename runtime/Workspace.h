#pragma once

#include "Errors.h"

namespace sluice::runtime {

constexpr uint64_t workspaceAlignment = 64;

/// The size to ask of the caller, whose memory may have any alignment, for `bytes` of use.
constexpr size_t paddedWorkspaceSize(int64_t bytes) {
  return bytes ? bytes + workspaceAlignment - 1 : 0;
}
constexpr uint64_t alignWorkspace(uint64_t address) {
  return address + -address % workspaceAlignment;
}

/// Fails if the caller gave a workspace, and it is too small for `bytes` of use.
SluiceStatus checkCallersWorkspace(const Errors &errors, const SluiceContext &context,
                                   int64_t bytes);

/// Frees the host memory that the context has grown.
void releaseWorkspace(SluiceContext *context);

/// Finds `bytes` aligned to a cache line: in the caller's workspace, else in the context's own.
SluiceStatus acquireWorkspace(const Errors &errors, SluiceContext &context, int64_t bytes,
                              char *&memory);

} // namespace sluice::runtime
