// Holds the runtime's own declarations of the driver against the toolkit's header.
#include "Cuda/Driver.h"

#include <gtest/gtest.h>

#include <string>
#include <type_traits>
#include <vector>

namespace {

namespace ours = sluice::runtime::cuda;

// Before the header, whose macros rename the functions.
#define SYMBOL_WE_OPEN(name, suffix, ...) #name #suffix,
const std::vector<std::string> symbolsWeOpen = {SLUICE_CUDA_FUNCTIONS(SYMBOL_WE_OPEN)};

} // namespace

#include <cuda.h>

namespace {

/// The runtime passes each of the driver's enumerations as an int.
template <typename Type>
struct Plain {
  using Is = std::conditional_t<std::is_enum_v<Type>, int, Type>;
  static_assert(!std::is_enum_v<Type> ||
                sizeof(std::conditional_t<std::is_enum_v<Type>, Type, int>) == sizeof(int));
};
template <typename Type>
struct Plain<Type *> {
  using Is = typename Plain<Type>::Is *;
};
template <typename Result, typename... Parameters>
struct Plain<Result(Parameters...)> {
  using Is = typename Plain<Result>::Is(typename Plain<Parameters>::Is...);
};

TEST(CudaHeader, GivesTheSameSymbols) {
#define TEXT_OF(symbol) #symbol
#define SYMBOL_OF_HEADER(name, ...) TEXT_OF(name),
  EXPECT_EQ(symbolsWeOpen, (std::vector<std::string>{SLUICE_CUDA_FUNCTIONS(SYMBOL_OF_HEADER)}));
}

TEST(CudaHeader, GivesTheSameSignatures) {
  using namespace ours;
#define EXPECT_SIGNATURE(name, suffix, ...)                                                        \
  EXPECT_TRUE((std::is_same_v<Plain<decltype(name)>::Is, Result(__VA_ARGS__)>)) << #name;
  SLUICE_CUDA_FUNCTIONS(EXPECT_SIGNATURE)
}

TEST(CudaHeader, GivesTheSameConstants) {
  EXPECT_EQ(ours::outOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(ours::invalidDevice, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(ours::notReady, CUDA_ERROR_NOT_READY);
  EXPECT_EQ(ours::blockingEvent, CU_EVENT_BLOCKING_SYNC);
  EXPECT_EQ(ours::untimedEvent, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(ours::capabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(ours::capabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(ours::devicePointerAttribute, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  EXPECT_EQ(ours::sharedBytesAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(ours::relaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(ours::nonBlockingStream, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(ours::mappedHostMemory, CU_MEMHOSTALLOC_DEVICEMAP);
}

} // namespace
