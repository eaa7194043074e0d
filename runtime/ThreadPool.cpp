#include "ThreadPool.h"
#include "Processor.h"

#include <atomic>
#include <csignal>
#include <ctime>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sluice::runtime {
namespace {

/// Long enough to bridge back-to-back calls, since a sleeping worker takes tens of microseconds to
/// wake; short enough to leave the core to the caller's other libraries.
constexpr int64_t spinNanoseconds = 100'000;

int64_t now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

template <typename Predicate>
bool spinUntil(Predicate ready) {
  int64_t deadline = 0;
  while (true) {
    for (int turn = 0; turn < 64; ++turn) {
      if (ready())
        return true;
      pauseBriefly();
    }
    if (deadline == 0)
      deadline = now() + spinNanoseconds;
    else if (now() > deadline)
      return false;
  }
}

void futex(std::atomic<int32_t> &word, int operation, int32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

class Pool {
public:
  /// Takes the pool for one caller. A forked child inherits the state but not the threads, and
  /// perhaps a claim that nobody will give up; both carry the parent's process id.
  bool tryAcquire() {
    pid_t self = getpid();
    if (holder.exchange(self, std::memory_order_acquire) == self)
      return false;
    if (workersProcess != self) {
      workersProcess = self;
      numWorkers = 0;
      numSleeping = 0;
      unclaimed = 0;
    }
    return true;
  }

  void release() { holder.store(0, std::memory_order_release); }

  void run(int32_t count, SluiceTask newTask, void *newClosure) {
    task = newTask;
    closure = newClosure;
    unfinished.store(count - 1, std::memory_order_relaxed);
    // This publishes the task. It and the load below are sequentially consistent, as is a worker's
    // count of itself, so that on any CPU the worker sees the task or is woken.
    unclaimed.store(count - 1);
    growTo(count - 1);
    if (numSleeping.load() > 0)
      futex(unclaimed, FUTEX_WAKE_PRIVATE, count - 1);
    task(closure, 0);
    runUnclaimed();
    while (!spinUntil([&] { return unfinished.load(std::memory_order_acquire) == 0; }))
      sched_yield();
  }

private:
  void runUnclaimed() {
    int32_t index = unclaimed.load(std::memory_order_relaxed);
    while (index > 0) {
      if (!unclaimed.compare_exchange_weak(index, index - 1, std::memory_order_acquire))
        continue;
      task(closure, index);
      unfinished.fetch_sub(1, std::memory_order_release);
      index = unclaimed.load(std::memory_order_relaxed);
    }
  }

  [[noreturn]] void work() {
    while (true) {
      runUnclaimed();
      if (spinUntil([&] { return unclaimed.load(std::memory_order_relaxed) > 0; }))
        continue;
      numSleeping.fetch_add(1);
      futex(unclaimed, FUTEX_WAIT_PRIVATE, 0);
      numSleeping.fetch_sub(1);
    }
  }

  void growTo(int32_t wanted) {
    if (numWorkers >= wanted)
      return;
    // Workers inherit this mask, so the program's signals go to its own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    auto start = [](void *pool) -> void * { static_cast<Pool *>(pool)->work(); };
    for (pthread_t thread;
         numWorkers < wanted && pthread_create(&thread, nullptr, start, this) == 0; ++numWorkers)
      pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  std::atomic<pid_t> holder{0};
  pid_t workersProcess = 0;
  int32_t numWorkers = 0;
  std::atomic<int32_t> numSleeping{0};

  /// Tasks 1 to `unclaimed` have yet to start.
  alignas(64) std::atomic<int32_t> unclaimed{0};
  SluiceTask task = nullptr;
  void *closure = nullptr;
  alignas(64) std::atomic<int32_t> unfinished{0};
};

constinit Pool pool;

} // namespace

void poolParallelFor(void * /*unused*/, int32_t count, SluiceTask task, void *closure) {
  if (count > 1 && pool.tryAcquire()) {
    pool.run(count, task, closure);
    pool.release();
    return;
  }
  for (int32_t index = 0; index < count; ++index)
    task(closure, index);
}

} // namespace sluice::runtime
