#include "Grid.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <ucontext.h>

namespace simulator {
namespace {

constexpr unsigned warpThreads = 32, maxBlockThreads = 1024;
constexpr size_t stackBytes = 256 << 10;

struct Thread {
  enum class State : uint8_t { Ready, Waiting, Done };

  ucontext_t fiber;
  State state;
  /// What it waits at.
  Rendezvous kind;
  int32_t site;
  uint32_t mask;
  int32_t offered, lane, received;
};

class Grid {
public:
  Grid(const Launch &launch, const Memory &memory, Counters &counters)
      : launch(launch), module(*launch.kernel.module), memory(memory),
        traffic(counters, launch.blockThreads, module.numSites), threads(launch.blockThreads),
        readable(module.constants), counters(counters), shared(module.shared) {
    if (!module.sizedAtLaunch.empty())
      shared.push_back(module.sizedAtLaunch.first(launch.sharedBytes));
    for (size_t number = 0; number < launch.kernel.valueBytes.size(); ++number) {
      auto *bytes = static_cast<char *>(launch.parameters[number]);
      if (size_t size = launch.kernel.valueBytes[number]) {
        readable.emplace_back(bytes, size);
        arguments.at(number) = reinterpret_cast<uint64_t>(bytes);
      } else {
        std::memcpy(&arguments.at(number), bytes, sizeof(uint64_t));
      }
    }
  }

  std::string run() {
    running = this;
    for (unsigned count = 0; count < launch.blocks && fault.empty(); ++count) {
      block = inOrder(count, launch.blocks);
      runBlock();
      traffic.endBlock();
    }
    running = nullptr;
    if (fault.empty() && traffic.wroteReadOnlyMemory())
      fault = "a kernel wrote memory that it loads as read-only";
    return fault;
  }

  int32_t read(Register which) const {
    return static_cast<int32_t>(std::array{current, block, launch.blockThreads, launch.blocks}.at(
        static_cast<size_t>(which)));
  }

  void *access(uint64_t address, int32_t bytes, int32_t alignment, AccessKind kind, int32_t site) {
    auto describe = [&](const char *what) {
      return what + std::string(kind == AccessKind::Store ? " store of " : " load of ") +
             std::to_string(bytes) + " bytes";
    };
    if (address % alignment != 0)
      abandon(describe("misaligned"));
    if (char *host = memory.find(address, bytes)) {
      traffic.add(current, site, kind, address, bytes);
      return host;
    }
    char *host = findAmong(shared, address, bytes);
    if (!host && kind != AccessKind::Store)
      host = findAmong(readable, address, bytes);
    if (!host)
      abandon(describe("out-of-bounds"));
    return host;
  }

  int32_t meet(Rendezvous kind, int32_t site, uint32_t mask, int32_t value, int32_t lane) {
    if (kind != Rendezvous::Barrier && !(mask >> current % warpThreads & 1))
      abandon("a lane is not in its own mask");
    Thread &thread = threads[current];
    thread.state = Thread::State::Waiting;
    thread.kind = kind;
    thread.site = site;
    thread.mask = mask;
    thread.offered = value;
    thread.lane = kind == Rendezvous::Butterfly ? lane ^ static_cast<int32_t>(current) : lane;
    swapcontext(&thread.fiber, &scheduler);
    return thread.received;
  }

  /// The card's result is not rounded exactly, so this one is a step too high or too low.
  float powerOfTwo(float exponent) {
    ++counters.powers;
    auto power = static_cast<float>(std::exp2(static_cast<double>(exponent)));
    if (!std::isnormal(power) || exponent == std::round(exponent))
      return std::fpclassify(power) == FP_SUBNORMAL ? 0 : power;
    return std::nextafter(power, std::bit_cast<uint32_t>(exponent) & 1 ? 0 : HUGE_VALF);
  }

  static inline Grid *running = nullptr;

private:
  static char *findAmong(const std::vector<std::span<char>> &regions, uint64_t address,
                         size_t bytes) {
    for (std::span<char> region : regions)
      if (uint64_t offset = address - reinterpret_cast<uint64_t>(region.data());
          offset < region.size() && offset + bytes <= region.size())
        return region.data() + offset;
    return nullptr;
  }

  static void startThread() {
    const auto &words = running->arguments;
    running->launch.kernel.function(words[0], words[1], words[2], words[3], words[4]);
    running->threads[running->current].state = Thread::State::Done;
  }

  unsigned inOrder(unsigned count, unsigned size) const {
    return launch.isReversed ? size - 1 - count : count;
  }

  void report(const std::string &what) {
    if (fault.empty())
      fault = what + " in thread " + std::to_string(current) + " of block " + std::to_string(block);
  }

  /// Never comes back to the fiber.
  void abandon(const std::string &what) {
    report(what);
    setcontext(&scheduler);
  }

  void runBlock() {
    // Untouched pages cost nothing.
    static const std::unique_ptr<char[]> stacks(new char[maxBlockThreads * stackBytes]);
    for (std::span<char> region : shared)
      std::ranges::fill(region, static_cast<char>(poisonByte));
    for (size_t number = 0; number < threads.size(); ++number) {
      ucontext_t &fiber = threads[number].fiber;
      if (!fiber.uc_link)
        getcontext(&fiber);
      fiber.uc_stack = {
          .ss_sp = &stacks[number * stackBytes], .ss_flags = 0, .ss_size = stackBytes};
      fiber.uc_link = &scheduler;
      makecontext(&fiber, startThread, 0);
      threads[number].state = Thread::State::Ready;
    }
    unsigned warps = (launch.blockThreads + warpThreads - 1) / warpThreads;
    do {
      for (unsigned count = 0; count < warps && fault.empty(); ++count)
        runWarp(inOrder(count, warps) * warpThreads);
    } while (fault.empty() && releaseBarrier());
  }

  void runWarp(unsigned first) {
    auto lanes =
        std::span(threads).subspan(first, std::min(warpThreads, launch.blockThreads - first));
    do {
      for (unsigned count = 0; count < lanes.size() && fault.empty(); ++count) {
        current = first + inOrder(count, lanes.size());
        if (threads[current].state == Thread::State::Ready)
          swapcontext(&scheduler, &threads[current].fiber);
      }
    } while (fault.empty() && releaseLanes(lanes));
  }

  /// As on the card, no one waits for a thread that has left, and its value is undefined.
  bool releaseLanes(std::span<Thread> lanes) {
    bool released = false;
    for (Thread &leader : lanes) {
      if (leader.state != Thread::State::Waiting || leader.kind == Rendezvous::Barrier)
        continue;
      std::vector<Thread *> group;
      for (size_t lane = 0; lane < lanes.size(); ++lane)
        if (leader.mask >> lane & 1 && lanes[lane].state != Thread::State::Done)
          group.push_back(&lanes[lane]);
      if (!std::ranges::all_of(group, [&](Thread *each) {
            return each->state == Thread::State::Waiting && each->site == leader.site &&
                   each->mask == leader.mask;
          }))
        continue;
      for (Thread *each : group) {
        each->state = Thread::State::Ready;
        size_t source = each->lane % warpThreads;
        if (each->kind == Rendezvous::WarpBarrier)
          continue;
        if (each->kind == Rendezvous::Match) {
          each->received = 0;
          for (Thread *other : group)
            each->received |= int32_t{other->offered == each->offered} << (other - lanes.data());
        } else if (source >= lanes.size() || !(each->mask >> source & 1))
          report("a shuffle reads a lane outside its mask");
        else
          each->received = lanes[source].state == Thread::State::Done ? -1 : lanes[source].offered;
      }
      released = true;
    }
    return released;
  }

  /// False once every thread has left.
  bool releaseBarrier() {
    const Thread *leader = nullptr;
    for (current = 0; current < threads.size(); ++current) {
      Thread &thread = threads[current];
      if (thread.state == Thread::State::Done)
        continue;
      leader = leader ? leader : &thread;
      if (thread.kind != Rendezvous::Barrier || thread.site != leader->site)
        report("deadlock: threads wait at different places, one of them");
      thread.state = Thread::State::Ready;
    }
    return leader != nullptr;
  }

  const Launch &launch;
  const Module &module;
  const Memory &memory;
  Traffic traffic;
  std::vector<Thread> threads;
  std::vector<std::span<char>> readable;
  Counters &counters;
  std::vector<std::span<char>> shared;
  std::array<uint64_t, Kernel::maxParameters> arguments = {};
  ucontext_t scheduler = {};
  unsigned block = 0, current = 0;
  std::string fault;
};

} // namespace

int32_t hooks::readRegister(int32_t which) {
  return Grid::running->read(static_cast<Register>(which));
}

void *hooks::access(uint64_t address, int32_t bytes, int32_t alignment, int32_t kind,
                    int32_t site) {
  return Grid::running->access(address, bytes, alignment, static_cast<AccessKind>(kind), site);
}

float hooks::powerOfTwo(float exponent) { return Grid::running->powerOfTwo(exponent); }

int32_t hooks::meet(int32_t kind, int32_t site, uint32_t mask, int32_t value, int32_t lane) {
  return Grid::running->meet(static_cast<Rendezvous>(kind), site, mask, value, lane);
}

std::string run(const Launch &launch, const Memory &memory, Counters &counters) {
  return Grid(launch, memory, counters).run();
}

} // namespace simulator
