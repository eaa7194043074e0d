#pragma once

#include "Cuda/Driver.h"
#include "Errors.h"

#include "sluice/device.h"

namespace sluice::runtime::cuda {

/// What a `SluiceContext` keeps for the one CUDA context that it serves. Libraries of one
/// `runtimeVersion` share it.
struct State {
  /// Finds the state of `context`, and makes it on first use. That is for `current`, or if that is
  /// null for the primary context of `fallbackDevice`.
  static SluiceStatus acquire(const Errors &errors, SluiceContext &context, Context current,
                              int fallbackDevice, State *&state);

  /// True if a kernel has recorded a failed check. It does not wait.
  bool hasFailure() const { return *static_cast<volatile int64_t *>(flag) != 0; }
  /// Waits for the context's stream, then reports and clears any record.
  SluiceStatus report(const Errors &errors, SluiceContext &context);

  /// Finds the word that a failed check sets, and that calls off the updates after it. A stream's
  /// stays set until the failure is reported. No call reports anything while a graph is replayed,
  /// so a capture gets a word of its own, which the graph clears first. `capture` is its id, or 0.
  SluiceStatus findStop(const Errors &errors, Stream stream, uint64_t capture, Address &stop);

  /// Finds `bytes` of device memory: the caller's workspace, else the context's own.
  SluiceStatus acquireWorkspace(const Errors &errors, const SluiceContext &context, int64_t bytes,
                                Address &memory);

  SluiceDeviceState header;
  void (*earlierRelease)(SluiceContext *);
  Context cudaContext;
  int device;
  int capability;
  bool retainsPrimary;
  /// Set once an entry that counts bad ids has run. It stays set, since a captured graph may run
  /// that entry again.
  bool countsBadIds;
  Address record;
  int64_t *flag;
  int64_t launches;
  /// How many of them are known to have ended.
  int64_t launchesAwaited;
  /// Each is at least twice the one before. The older ones stay, as a running kernel may use them.
  Address workspaces[62];
  /// For `findStop`. Earlier releases leave these two at 0.
  Address stops;
  uint64_t lastCapture;
  int numWorkspaces;
  size_t workspaceSize;
};

} // namespace sluice::runtime::cuda
