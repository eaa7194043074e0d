// A server loop on what `sluice compile examples/serve.mlir --bad-ids skip` wrote. Several threads
// call one library and allocate nothing for a request, while the tables are swapped under them.
#include <sluice/library.h>
#include <sluice/tables.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <future>
#include <mutex>
#include <random>

namespace {

using Clock = std::chrono::steady_clock;
using Tables = std::array<sluice::SharedTensor, 3>;

/// The table of each of the graph's features, and the most ids that its bags have.
struct Feature {
  int table, longest;
};
constexpr Feature features[] = {{0, 1}, {1, 1}, {1, 50}, {2, 8}};
constexpr int64_t samples = 16, resultWidth = 352;

class Model {
public:
  /// Requests that are under way keep the tables that they have.
  void load(const std::string &path) {
    sluice::TensorFile file(path);
    auto open = [&](const char *name) { return file.open(name, sluice::Placement::HugePages); };
    Tables next = {open("users"), open("items"), open("tags")};
    std::scoped_lock lock(mutex);
    std::swap(tables, next);
  }

  Tables current() {
    std::scoped_lock lock(mutex);
    return tables;
  }

private:
  std::mutex mutex;
  Tables tables;
};

class Worker {
public:
  /// Takes all the memory that its requests will need.
  Worker(const SluiceEntry &entry, Model &model, unsigned seed)
      : entry(entry), model(model), random(seed), result(samples * resultWidth) {
    for (Feature feature : features)
      ids.resize(ids.size() + samples * feature.longest);
    offsets.reserve(std::size(features) * samples + 1);
    context.num_threads = 1;
    Tables tables = model.current();
    receive(tables);
    describe(tables);
    orThrow(entry.workspace_size(&context, arguments.data(), entry.num_inputs,
                                 &context.workspace_size));
    workspace.resize(context.workspace_size);
    context.workspace = workspace.data();
  }
  Worker(const Worker &) = delete;
  ~Worker() { sluice_context_release(&context); }

  /// Gives the time of the call, in microseconds.
  double serveOne() {
    Tables tables = model.current();
    receive(tables);
    Clock::time_point start = Clock::now();
    describe(tables);
    orThrow(entry.call(&context, arguments.data(), static_cast<int32_t>(arguments.size())));
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }

  uint64_t badIds() const { return context.bad_ids; }

private:
  void orThrow(SluiceStatus status) const {
    if (status != SLUICE_OK)
      throw sluice::Error(context.message);
  }

  /// Makes up a request. One id in a thousand is newer than its table.
  void receive(const Tables &tables) {
    auto below = [&](int64_t end) {
      return static_cast<int64_t>(random() % std::max<int64_t>(end, 1));
    };
    offsets.assign(1, 0);
    for (Feature feature : features)
      for (int64_t sample = 0; sample < samples; ++sample) {
        const DLTensor &table = *tables[feature.table];
        int64_t height = table.ndim > 0 ? table.shape[0] : 0, begin = offsets.back();
        offsets.push_back(begin + 1 + below(feature.longest));
        for (int64_t slot = begin; slot < offsets.back(); ++slot)
          ids[slot] = below(1000) == 0 ? height : below(height);
      }
  }

  void describe(const Tables &tables) {
    sizes = {offsets.back(), std::ssize(offsets), samples, resultWidth};
    views = {sluice_tensor(ids.data(), kDLInt, 64, 1, &sizes[0]),
             sluice_tensor(offsets.data(), kDLInt, 64, 1, &sizes[1]),
             sluice_tensor(result.data(), kDLFloat, 32, 2, &sizes[2])};
    arguments = {tables[0].get(), tables[1].get(), tables[2].get(),
                 &views[0],       &views[1],       &views[2]};
  }

  const SluiceEntry &entry;
  Model &model;
  std::mt19937_64 random;
  SluiceContext context = SLUICE_CONTEXT_INIT;
  std::vector<int64_t> ids, offsets;
  std::vector<float> result;
  std::vector<char> workspace;
  std::array<int64_t, 4> sizes;
  std::array<DLTensor, 3> views;
  std::array<const DLTensor *, 6> arguments;
};

} // namespace

int main(int argc, char **argv) try {
  long threads = argc > 3 ? strtol(argv[3], nullptr, 10) : 2;
  long requests = argc > 4 ? strtol(argv[4], nullptr, 10) : 50000;
  if (argc < 3 || threads < 1 || requests < 1)
    throw sluice::Error(
        "usage: serve libserve.so TABLES.safetensors [THREADS [REQUESTS FOR EACH]]");
  sluice::Library library = sluice::Library::load(argv[1]);
  Model model;
  model.load(argv[2]);

  std::vector<double> times(threads * requests);
  std::vector<std::future<uint64_t>> workers(threads);
  for (long number = 0; number < threads; ++number)
    workers[number] = std::async(std::launch::async, [&, number] {
      Worker worker(library.entry(), model, number);
      std::generate_n(times.begin() + number * requests, requests,
                      [&] { return worker.serveOne(); });
      return worker.badIds();
    });
  // A server would do this when a new file has taken the old one's name.
  model.load(argv[2]);
  uint64_t badIds = 0;
  for (std::future<uint64_t> &worker : workers)
    badIds += worker.get();

  std::ranges::sort(times);
  printf("%zu requests of %ld samples on %ld threads: p50 %.1f us, p99 %.1f us, %lu bad ids\n",
         times.size(), samples, threads, times[times.size() / 2], times[times.size() * 99 / 100],
         badIds);
  return 0;
} catch (const std::exception &error) {
  fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
