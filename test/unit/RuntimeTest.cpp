#include "NormJob.h"
#include "ThreadPool.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

constexpr int64_t manyRows = 2000;

/// Runs the tasks last to first on the caller's thread, and counts them.
void countingParallelFor(void *user, int32_t count, SluiceTask task, void *closure) {
  *static_cast<int32_t *>(user) += count;
  while (count-- > 0)
    task(closure, count);
}

/// Succeeds only if two tasks run at the same time.
bool poolRunsInParallel() {
  std::atomic<int> arrived = 0;
  std::atomic<bool> gaveUp = false;
  auto meet = [&] {
    auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    for (++arrived; arrived < 2 && !gaveUp; std::this_thread::yield())
      gaveUp = std::chrono::steady_clock::now() > deadline;
  };
  sluice::runtime::poolParallelFor(
      nullptr, 2, [](void *each, int32_t) { (*static_cast<decltype(meet) *>(each))(); }, &meet);
  return !gaveUp;
}

TEST(Pool, RunsEachTaskOnceWhetherWorkersSpinOrSleep) {
  for (int round = 0; round < 2000; ++round) {
    std::array<int, 7> runs = {}, expected = {};
    int32_t count = 1 + round % 7;
    std::fill_n(expected.begin(), count, 1);
    sluice::runtime::poolParallelFor(
        nullptr, count, [](void *all, int32_t index) { ++static_cast<int *>(all)[index]; },
        runs.data());
    ASSERT_EQ(runs, expected);
    if (round % 100 == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Pool, StartsAgainInAForkedChild) {
  ASSERT_TRUE(poolRunsInParallel());
  pid_t child = fork();
  if (child == 0)
    _exit(poolRunsInParallel() ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Call, IsReentrant) {
  std::vector<float> expected = NormJob(manyRows).resultOn(1);
  ASSERT_FALSE(expected.empty());
  std::vector<std::jthread> callers;
  for (int threads = 1; threads <= 4; ++threads)
    callers.emplace_back([&, threads] {
      NormJob job(manyRows);
      for (int round = 0; round < 30; ++round)
        ASSERT_TRUE(job.resultOn(threads) == expected);
    });
}

TEST(Call, UsesTheCallersParallelForUnlessItIsSmall) {
  for (auto [rows, expectedTasks] : {std::pair<int64_t, int32_t>{4, 0}, {manyRows, 5}}) {
    NormJob job(rows);
    int32_t tasks = 0;
    SluiceContext context = SLUICE_CONTEXT_INIT;
    context.num_threads = 5;
    context.parallel_for = countingParallelFor;
    context.parallel_for_user = &tasks;
    ASSERT_EQ(job.run(context), SLUICE_OK);
    sluice_context_release(&context);
    EXPECT_EQ(tasks, expectedTasks);
    EXPECT_TRUE(job.y == NormJob(rows).resultOn(1));
  }
}

TEST(Call, KeepsItsOwnWorkspaceOnlyIfGivenNone) {
  NormJob job(manyRows);
  SluiceContext context = SLUICE_CONTEXT_INIT;
  std::vector<char> workspace(job.workspaceSize(context));
  ASSERT_FALSE(workspace.empty());
  context.workspace = workspace.data();
  context.workspace_size = workspace.size();
  ASSERT_EQ(job.run(context), SLUICE_OK);
  EXPECT_EQ(context.own_workspace, nullptr);

  context.workspace = nullptr;
  ASSERT_EQ(job.run(context), SLUICE_OK);
  void *first = context.own_workspace;
  ASSERT_EQ(job.run(context), SLUICE_OK);
  EXPECT_TRUE(first != nullptr && context.own_workspace == first);
  sluice_context_release(&context);
  EXPECT_EQ(context.own_workspace, nullptr);
}

TEST(Call, WorkersTakeTheCallersRoundingMode) {
  NormJob job(10 * manyRows);
  std::vector<float> nearest = job.resultOn(2);
  std::fesetround(FE_UPWARD);
  std::vector<float> alone = job.resultOn(1), shared = job.resultOn(2);
  std::fesetround(FE_TONEAREST);
  EXPECT_FALSE(alone == nearest);
  EXPECT_TRUE(shared == alone);
}

} // namespace
