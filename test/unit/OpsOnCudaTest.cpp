#include "Files/MemoryFile.h"
#include "Ops/Lookups.h"
#include "Run/Device.h"

#include "sluice/device.h"

#include <gtest/gtest.h>

#include <dlfcn.h>

namespace {

TEST(OpsOnCuda, AllocatesResultsOnTheDevice) {
  // Once loaded, the simulator is what the runtime finds under the driver's name.
  ASSERT_NE(dlopen(SLUICE_SIMULATOR, RTLD_NOW), nullptr) << dlerror();
  sluice::Device device("test");
  std::vector<int64_t> values{1, 0};
  sluice::Tensor host{{kDLInt, 64, 1}, {2}, reinterpret_cast<char *>(values.data()), nullptr};
  const int64_t column[] = {2, 1};
  void *memory = std::bit_cast<void *>(device.upload(host));
  DLTensor ids = sluice_cuda_tensor(memory, kDLInt, 64, 1, column, 0);
  DLTensor table = sluice_cuda_tensor(memory, kDLInt, 64, 2, column, 0);

  // The simulator runs IR, and not PTX.
  sluice::MemoryFile ir(sluice::emit(sluice::build::embedding(ids, table, {}).graph(),
                                     sluice::Stage::Llvm, {.target = "cuda"}));
  setenv("SLUICE_SIM_IR", ir.path().c_str(), 1);

  sluice::Results rows = sluice::embedding(ids, table);
  ASSERT_EQ(rows[0].device.device_type, kDLCUDA);
  device.download(std::bit_cast<sluice::Device::Address>(rows[0].data), host);
  EXPECT_EQ(values, (std::vector<int64_t>{0, 1}));

  // Id 1 is past a table of one row. Without a context the call waits for that, and with one it
  // does not.
  const int64_t single[] = {1, 1};
  table.shape = const_cast<int64_t *>(single);
  EXPECT_THROW(sluice::embedding(ids, table), sluice::Error);
  SluiceContext context = SLUICE_CONTEXT_INIT;
  rows = sluice::embedding(ids, table, {}, {.context = &context});
  EXPECT_EQ(sluice_context_synchronize(&context), SLUICE_OUT_OF_RANGE);
  sluice_context_release(&context);
}

} // namespace
