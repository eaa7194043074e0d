#pragma once

#include "Rows/KernelBuilder.h"

namespace sluice {

/// One pass of a radix sort: it moves `size` words to `target`, in the order of one digit.
struct SortPass {
  Index size, digits;
  llvm::function_ref<Index(Index position)> wordAt;
  llvm::function_ref<Index(Index word)> digitOf;
  Buffer target;
};

/// On a GPU. A block takes a chunk, and each of its warps counts a part of that in shared memory.
void emitSortInBlocks(KernelBuilder &kernels, const SortPass &pass);

} // namespace sluice
