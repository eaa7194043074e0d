#include "Run/Timing.h"
#include "Launch.h"
#include "Machine.h"

#include <chrono>
#include <cstring>

namespace sluice {
namespace {

/// Reading the clock, or waiting for a GPU, must be a small part of a sample.
constexpr double cpuSampleSeconds = 2e-6, gpuSampleSeconds = 1e-3;

/// Sorted seconds for one call. `finish` ends each sample.
std::vector<double> sample(llvm::function_ref<void()> call, llvm::function_ref<void()> finish,
                           double minSampleSeconds, double seconds) {
  auto time = [&](int64_t calls) {
    auto start = std::chrono::steady_clock::now();
    for (int64_t count = 0; count < calls; ++count)
      call();
    finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  constexpr size_t minSamples = 5;
  time(2);
  int64_t calls = 1;
  while (time(calls) < minSampleSeconds)
    calls *= 2;
  std::vector<double> samples;
  for (double spent = 0; spent < seconds || samples.size() < minSamples;) {
    double elapsed = time(calls);
    samples.push_back(elapsed / static_cast<double>(calls));
    spent += elapsed;
  }
  llvm::sort(samples);
  return samples;
}

double timeCopy(size_t bytesMoved, int threads, double seconds) {
  auto size = static_cast<int64_t>(bytesMoved / 2);
  Tensor source = Tensor::allocate({kDLUInt, 8, 1}, {size});
  Tensor target = Tensor::allocate({kDLUInt, 8, 1}, {size});
  std::memset(source.data, 1, size);
  // The copy is launched as a kernel is, with a byte for a row.
  char *buffers[] = {source.data, target.data};
  auto copy = [](const int64_t *, int64_t *, int64_t first, int64_t end, char *scratch) {
    char **addresses = reinterpret_cast<char **>(scratch);
    std::memcpy(addresses[1] + first, addresses[0] + first, end - first);
    return 0;
  };
  SluiceContext context = SLUICE_CONTEXT_INIT;
  std::vector<double> samples = sample(
      [&] {
        runtime::launch(context, copy, {size, 2 * size, 0}, threads, nullptr,
                        reinterpret_cast<char *>(buffers), nullptr);
      },
      [] {}, cpuSampleSeconds, seconds);
  return samples[samples.size() / 2];
}

double timeDeviceCopy(Device &device, size_t bytesMoved, double seconds) {
  size_t size = std::max<size_t>(bytesMoved / 2, 1);
  Device::Address source = device.allocate(size), target = device.allocate(size);
  std::vector<double> samples = sample([&] { device.copy(target, source, size); },
                                       [&] { device.wait(); }, gpuSampleSeconds, seconds);
  return samples[samples.size() / 2];
}

} // namespace

std::vector<double> measureKernels(Invocation &invocation, double seconds) {
  using Clock = std::chrono::steady_clock;
  struct Stopwatch final : runtime::KernelListener {
    void start() override { starts.push_back(Clock::now()); }
    std::vector<Clock::time_point> starts;
  } stopwatch;
  std::vector<std::vector<double>> samples;
  auto call = [&] {
    stopwatch.starts.clear();
    invocation.start(stopwatch);
    stopwatch.start();
    samples.resize(stopwatch.starts.size() - 1);
    for (auto [own, begin, end] :
         llvm::zip(samples, stopwatch.starts, llvm::drop_begin(stopwatch.starts)))
      own.push_back(std::chrono::duration<double>(end - begin).count());
  };
  sample(call, [] {}, cpuSampleSeconds, seconds);
  std::vector<double> medians;
  for (std::vector<double> &own : samples) {
    llvm::sort(own);
    medians.push_back(own[own.size() / 2]);
  }
  return medians;
}

int machineThreads() { return runtime::defaultThreadCount(); }

Timing measure(Invocation &invocation, int threads, double seconds) {
  Device *device = invocation.device();
  std::vector<double> samples = sample([&] { invocation.start(); }, [&] { invocation.finish(); },
                                       device ? gpuSampleSeconds : cpuSampleSeconds, seconds / 2);
  size_t bytes = invocation.bytesMoved();
  return {samples.size(), samples[samples.size() / 2], samples[samples.size() * 99 / 100], bytes,
          device ? timeDeviceCopy(*device, bytes, seconds / 2)
                 : timeCopy(bytes, threads, seconds / 2)};
}

} // namespace sluice
