#include "Launch.h"

#include "Processor.h"
#include "ThreadPool.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

namespace sluice::runtime {
namespace {

/// A hand-off to another thread costs about as much as moving this many cached bytes.
constexpr int64_t minBytesPerTask = 64 << 10;
/// Enough chunks to even out ragged bags and late workers, few enough to keep prefetching warm.
constexpr int64_t chunksPerTask = 16;

/// The rows that a task starts on. Fixed shares keep a row in the same core's cache from call to
/// call; a task that is done takes chunks from the others.
struct alignas(64) Share {
  std::atomic<int64_t> nextRow;
  int64_t endRow;
};

struct Job {
  static void runTask(void *job, int32_t index) { static_cast<Job *>(job)->run(index); }

  void run(int32_t index) {
    // Rounding and denormal modes are the caller's on every thread, so that the bits agree.
    uint64_t ownFloatModes = readFloatModes();
    setFloatModes(floatModes);
    int64_t values[maxCheckValues] = {};
    for (int32_t step = 0; step < numTasks; ++step) {
      Share &share = shares[(index + step) % numTasks];
      while (share.nextRow.load(std::memory_order_relaxed) < share.endRow) {
        int64_t first = share.nextRow.fetch_add(chunkRows, std::memory_order_relaxed);
        if (first >= share.endRow)
          break;
        if (int32_t check = kernel(frame, values, first, std::min(first + chunkRows, share.endRow),
                                   scratch + index * scratchBytes))
          recordFailure(first, check, values);
      }
    }
    setFloatModes(ownFloatModes);
    finishStreamingStores();
  }

  void recordFailure(int64_t row, int32_t check, const int64_t *values) {
    while (failureLock.exchange(true, std::memory_order_acquire))
      pauseBriefly();
    if (failedCheck == 0 || row < failedRow) {
      failedRow = row;
      failedCheck = check;
      memcpy(checkValues, values, maxCheckValues * sizeof(int64_t));
    }
    failureLock.store(false, std::memory_order_release);
  }

  KernelFunction kernel;
  const int64_t *frame;
  char *scratch;
  int64_t scratchBytes;
  int32_t numTasks;
  int64_t chunkRows;
  Share *shares;
  uint64_t floatModes;

  int64_t *checkValues;
  std::atomic<bool> failureLock{false};
  int64_t failedRow = 0;
  int32_t failedCheck = 0;
};

} // namespace

int32_t taskCount(const KernelSizes &sizes, int32_t threads) {
  int64_t worthwhile = std::min(sizes.rows, sizes.bytesMoved / minBytesPerTask);
  return static_cast<int32_t>(std::clamp<int64_t>(worthwhile, 1, threads));
}

int32_t launch(const SluiceContext &context, KernelFunction kernel, const KernelSizes &sizes,
               int32_t threads, const int64_t *frame, char *scratch, int64_t *checkValues) {
  int32_t numTasks = taskCount(sizes, threads);
  // A kernel with nothing to move still runs, for the checks that it makes before its rows.
  if (numTasks == 1) {
    int32_t check = kernel(frame, checkValues, 0, sizes.bytesMoved ? sizes.rows : 0, scratch);
    finishStreamingStores();
    return check;
  }

  auto *shares = static_cast<Share *>(
      __builtin_alloca_with_align(numTasks * sizeof(Share), 8 * alignof(Share)));
  auto shareStart = [&](int64_t index) {
    return sizes.rows / numTasks * index + std::min(index, sizes.rows % numTasks);
  };
  for (int32_t index = 0; index < numTasks; ++index)
    new (&shares[index]) Share{{shareStart(index)}, shareStart(index + 1)};
  int64_t numChunks = std::min(numTasks * chunksPerTask, sizes.bytesMoved / minBytesPerTask);
  Job job{.kernel = kernel,
          .frame = frame,
          .scratch = scratch,
          .scratchBytes = sizes.scratchBytes,
          .numTasks = numTasks,
          .chunkRows = (sizes.rows + numChunks - 1) / numChunks,
          .shares = shares,
          .floatModes = readFloatModes(),
          .checkValues = checkValues};
  SluiceParallelFor parallelFor = context.parallel_for ? context.parallel_for : poolParallelFor;
  parallelFor(context.parallel_for_user, numTasks, Job::runTask, &job);
  return job.failedCheck;
}

} // namespace sluice::runtime
