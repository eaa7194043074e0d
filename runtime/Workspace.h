#pragma once

#include "Errors.h"

namespace sluice::runtime {

/// The size to ask of the caller, whose memory may have any alignment, for `bytes` of use.
size_t paddedWorkspaceSize(int64_t bytes);

/// Finds `bytes` aligned to a cache line: in the caller's workspace, else in the context's own.
SluiceStatus acquireWorkspace(const Errors &errors, SluiceContext &context, int64_t bytes,
                              char *&memory);

} // namespace sluice::runtime
