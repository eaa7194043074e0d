#pragma once

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/raw_ostream.h"

namespace sluice {

/// On standard error: one line that changes on a terminal, and a line for each tenth elsewhere.
class Progress {
public:
  explicit Progress(uint64_t totalBytes) : total(totalBytes) {}
  Progress(const Progress &) = delete;
  ~Progress() { clear(); }

  void advance(uint64_t bytes) {
    uint64_t step = llvm::errs().is_displayed() ? 1 : 10;
    uint64_t before = done * 100 / total / step;
    done += bytes;
    if (done * 100 / total / step > before)
      llvm::errs() << done * 100 / total << "% of " << llvm::formatv("{0:F1}", double(total) / 1e6)
                   << " MB" << (llvm::errs().is_displayed() ? "\r" : "\n");
  }

  static void clear() { llvm::errs() << (llvm::errs().is_displayed() ? "\033[K" : ""); }

private:
  uint64_t total, done = 0;
};

} // namespace sluice
