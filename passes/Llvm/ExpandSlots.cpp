#include "Passes.h"
#include "Rows/Tallies.h"

namespace sluice {
#define GEN_PASS_DEF_EXPANDSLOTSPASS
#include "Passes.h.inc"

namespace {

struct ExpandSlotsPass : impl::ExpandSlotsPassBase<ExpandSlotsPass> {
  void runOnOperation() override { getOperation().walk(expandTakeSlot); }
};

} // namespace
} // namespace sluice
