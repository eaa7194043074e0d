// The LLVM IR that was bound for NVPTX, compiled for the host with a hook at each memory access and
// each GPU intrinsic.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace simulator {

enum class Register : uint8_t { Thread, Block, BlockThreads, Blocks };
enum class AccessKind : uint8_t { Load, ReadOnlyLoad, Store };
enum class Rendezvous : uint8_t { Barrier, WarpBarrier, Butterfly, Indexed, Match };

/// What the rewritten code calls. A site numbers the instruction within its module.
namespace hooks {
int32_t readRegister(int32_t which);
/// Returns the host's address.
void *access(uint64_t address, int32_t bytes, int32_t alignment, int32_t kind, int32_t site);
float powerOfTwo(float exponent);
int32_t meet(int32_t kind, int32_t site, uint32_t mask, int32_t value, int32_t lane);
} // namespace hooks

class Module;

/// What the smallest card allows a block.
constexpr unsigned mostSharedBytes = 99 << 10;

struct Kernel {
  static constexpr size_t maxParameters = 5;

  const Module *module;
  /// Every parameter is one word. One that is passed by value is a pointer to its bytes.
  void (*function)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
  /// For each parameter, its size if it is passed by value, and 0 if not.
  std::vector<size_t> valueBytes;
  unsigned maxThreads;
  unsigned maxSharedBytes = 48 << 10;
};

class Module {
public:
  /// Returns why the file cannot be run, or nothing.
  std::string load(const std::string &path);

  std::map<std::string, Kernel> kernels;
  std::vector<std::span<char>> shared, constants;
  /// Shared memory of which each launch says how much is there.
  std::span<char> sizedAtLaunch;
  int32_t numSites = 0;

private:
  std::shared_ptr<void> code;
};

} // namespace simulator
