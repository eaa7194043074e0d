#include "Passes.h"
#include "Support/GraphShapes.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CHECKSHAPESPASS
#include "Passes.h.inc"

namespace {

struct CheckShapesPass : impl::CheckShapesPassBase<CheckShapesPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    Emitter b(function.getLoc(), &getContext());
    if (failed(GraphShapes(b, GraphShapes::Checks::Emit).resolve(function)))
      signalPassFailure();
  }
};

} // namespace
} // namespace sluice
