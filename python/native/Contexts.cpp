#include "Contexts.h"
#include "Loans.h"
#include "Machine.h"
#include "ThreadPool.h"
#include "Workspace.h"

#include "sluice/device.h"

#include <algorithm>
#include <dlfcn.h>
#include <map>
#include <pthread.h>
#include <unistd.h>
#include <utility>

namespace sluice::python {
namespace {

namespace nb = nanobind;
namespace cuda = runtime::cuda;

/// GNU's entry points, which LLVM's and Intel's OpenMP runtimes have too.
struct OpenMp {
  void (*parallel)(void (*body)(void *), void *closure, unsigned threads, unsigned flags);
  int (*threadNumber)();
  int (*teamSize)();
} openMp;

int chosenThreads = 0;
uint64_t badIds = 0;
nb::handle hostThreads;

/// `team` points to the number of threads to start.
void openMpParallelFor(void *team, int32_t count, SluiceTask task, void *closure) {
  auto share = [&] {
    for (int index = openMp.threadNumber(); index < count; index += openMp.teamSize())
      task(closure, index);
  };
  // The whole team, since GNU's runtime ends the threads that a smaller one leaves out.
  openMp.parallel([](void *own) { (*static_cast<decltype(share) *>(own))(); }, &share,
                  *static_cast<int *>(team), 0);
}

/// Never destroyed, since the driver may be gone by then.
auto &cudaContexts = *new std::map<std::pair<int, void *>, SluiceContext>;

} // namespace

void setThreadCount(int count) { chosenThreads = count; }

/// How many threads to start, and how many of them get work. PyTorch takes no notice of a CPU
/// quota.
static std::pair<int, int> teamAndWorkers() {
  if (chosenThreads > 0 || !hostThreads) {
    int count = chosenThreads > 0 ? chosenThreads : runtime::defaultThreadCount();
    return {count, count};
  }
  int team = nb::cast<int>(hostThreads());
  return {team, std::min(team, runtime::threadLimit())};
}

int threadCount() { return teamAndWorkers().second; }

void shareThreads(const char *library, nb::object count) {
  hostThreads = count.is_none() ? nb::handle() : count.release();
  // As the loader did for that library, look first among the global symbols.
  void *own = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  auto find = [&]<typename Function>(Function &function, const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    function = reinterpret_cast<Function>(address || !own ? address : dlsym(own, name));
    return function != nullptr;
  };
  if (find(openMp.threadNumber, "omp_get_thread_num") &&
      find(openMp.teamSize, "omp_get_num_threads"))
    find(openMp.parallel, "GOMP_parallel");
  // GNU's runtime waits for ever for threads that a forked child lacks.
  pthread_atfork(nullptr, nullptr, [] { openMp.parallel = nullptr; });
}

void orThrow(SluiceStatus status, const SluiceContext &context) {
  if (status == SLUICE_OK)
    return;
  // A graph that a front end wrote reaches the compiler as the file `-`, which no user can open.
  std::string message = context.message;
  message = message.substr(0, message.rfind(" (-:"));
  if (status == SLUICE_BAD_SHAPE)
    throw ShapeError(message);
  if (status == SLUICE_OUT_OF_RANGE)
    throw OutOfRangeError(message);
  throw Error(message);
}

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // At exit Python ends a daemon thread by unwinding it, which would abort the process.
    while (true)
      pause();
  }
}

SluiceContext &cpuContext() {
  thread_local struct Owner {
    ~Owner() { sluice_context_release(&context); }
    SluiceContext context = SLUICE_CONTEXT_INIT;
    int team = 0;
  } own;
  std::tie(own.team, own.context.num_threads) = teamAndWorkers();
  // Each compiled library has a pool of its own, which must not start.
  own.context.parallel_for = openMp.parallel ? openMpParallelFor : runtime::poolParallelFor;
  own.context.parallel_for_user = &own.team;
  // A library would put its own function here, and may be unloaded before the thread ends.
  own.context.release = runtime::releaseWorkspace;
  return own.context;
}

cuda::Context primaryContext(int device) {
  static std::map<int, cuda::PrimaryContext> opened;
  const cuda::Driver &driver = cuda::driver();
  if (*driver.problem)
    throw Error(std::string("the call needs a GPU, but ") + driver.problem);
  cuda::PrimaryContext &primary = opened[device];
  if (cuda::Result result = primary.context ? 0 : primary.open(device))
    throw Error("cannot open CUDA device " + std::to_string(device) + ": " +
                driver.describe(result));
  return primary.context;
}

SluiceContext &cudaContext(int device, void *stream) {
  SluiceContext &context = cudaContexts[{device, stream}];
  context.stream = stream;
  return context;
}

void synchronize(int device, SluiceContext &context) {
  cuda::ContextScope scope(primaryContext(device));
  {
    WithoutGil others;
    cuda::driver().cuStreamSynchronize(static_cast<cuda::Stream>(context.stream));
  }
  orThrow(sluice_context_synchronize(&context), context);
}

void synchronizeAll() {
  for (auto &[place, context] : cudaContexts) {
    // A graph may be replayed on any stream, and the context's own may be gone.
    cuda::ContextScope scope(primaryContext(place.first));
    {
      WithoutGil others;
      cuda::driver().cuCtxSynchronize();
    }
    context.stream = nullptr;
    orThrow(sluice_context_synchronize(&context), context);
  }
  releaseFinishedLoans();
}

void collectBadIds(SluiceContext &context) { badIds += std::exchange(context.bad_ids, 0); }

uint64_t takeBadIds() {
  synchronizeAll();
  for (auto &[place, context] : cudaContexts)
    collectBadIds(context);
  return std::exchange(badIds, 0);
}

} // namespace sluice::python
