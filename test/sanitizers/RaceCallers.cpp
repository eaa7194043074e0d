// Many callers of one library, each with its own context, some with a bad id.
#include "sluice/abi.h"

#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

extern "C" const SluiceEntry mean_bags_entry;

/// Large enough to be shared out among threads.
constexpr int64_t bags = 2000, tableShape[] = {1000, 64}, bagsShape[] = {bags, 64};

static bool callOften(int caller, const std::vector<float> &table) {
  std::vector<int64_t> ids(bags, caller), offsets(bags);
  for (int64_t bag = 0; bag < bags; ++bag)
    offsets[bag] = bag;
  std::vector<float> pooled(bags * bagsShape[1]);
  const DLTensor tensors[] = {sluice_tensor(ids.data(), kDLInt, 64, 1, &bags),
                              sluice_tensor(offsets.data(), kDLInt, 64, 1, &bags),
                              sluice_tensor(table.data(), kDLFloat, 32, 2, tableShape),
                              sluice_tensor(pooled.data(), kDLFloat, 32, 2, bagsShape)};
  const DLTensor *arguments[] = {tensors, tensors + 1, tensors + 2, tensors + 3};
  SluiceContext context = SLUICE_CONTEXT_INIT;
  bool isRight = true;
  for (int round = 0; round < 300; ++round) {
    bool isBad = round % 5 == 0;
    ids[700] = ids[1900] = isBad ? -1 : caller;
    context.num_threads = (caller + round) % 5;
    pooled.back() = -1;
    SluiceStatus status = mean_bags_entry.call(&context, arguments, 4);
    isRight &= isBad ? strstr(context.message, "ids[700] is -1") != nullptr
                     : status == SLUICE_OK && pooled.back() == 3;
  }
  sluice_context_release(&context);
  return isRight;
}

int main() {
  const std::vector<float> table(tableShape[0] * tableShape[1], 3);
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(16);
    for (int caller = 0; auto &thread : callers)
      thread = std::jthread([&, own = caller++] { failures += !callOften(own, table); });
  }
  return failures;
}
