#include "Loans.h"
#include "Contexts.h"

#include <bit>
#include <deque>

namespace sluice::python {
namespace {

namespace cuda = runtime::cuda;

void require(cuda::Result result) {
  if (result != 0)
    throw Error(std::string("cannot order the GPU's work: ") + cuda::driver().describe(result));
}

cuda::Event markDefaultStream() {
  cuda::Event event = nullptr;
  require(cuda::driver().cuEventCreate(&event, cuda::untimedEvent));
  require(cuda::driver().cuEventRecord(event, nullptr));
  return event;
}

/// Never destroyed, since Python may be gone by then.
auto &loans = *new std::deque<std::pair<cuda::Event, nanobind::object>>;

} // namespace

void keepWhileRunning(nanobind::object borrowed) {
  loans.emplace_back(markDefaultStream(), std::move(borrowed));
}

void releaseFinishedLoans() {
  while (!loans.empty() && cuda::driver().cuEventQuery(loans.front().first) != cuda::notReady) {
    // To release it may run Python, and so another call.
    auto [event, borrowed] = std::move(loans.front());
    loans.pop_front();
    cuda::driver().cuEventDestroy(event);
  }
}

void followDefaultStream(int device, uintptr_t stream) {
  cuda::ContextScope scope(primaryContext(device));
  cuda::Event event = markDefaultStream();
  cuda::Result result =
      cuda::driver().cuStreamWaitEvent(std::bit_cast<cuda::Stream>(stream), event, 0);
  cuda::driver().cuEventDestroy(event);
  require(result);
}

} // namespace sluice::python
