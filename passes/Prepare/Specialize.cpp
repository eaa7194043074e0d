#include "Passes.h"
#include "Support/Emit.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_SPECIALIZEPASS
#include "Passes.h.inc"

namespace {

/// Gives an argument a sharper type, and casts it back for the ops that use it.
LogicalResult specialize(func::FuncOp function, unsigned position, StringRef request,
                         SmallVector<int64_t> shape) {
  BlockArgument argument = function.getArgument(position);
  auto written = dyn_cast<RankedTensorType>(argument.getType());
  if (!written || failed(verifyCompatibleShape(written.getShape(), shape)))
    return emitError(argument.getLoc(), "the shape ")
           << request << " does not fit " << argument.getType();
  for (auto [extent, known] : llvm::zip(shape, written.getShape()))
    if (ShapedType::isStatic(known))
      extent = known;
  if (written.getShape() == ArrayRef(shape))
    return success();

  argument.setType(written.clone(shape));
  auto b = Emitter::atBlockBegin(argument.getLoc(), argument.getOwner());
  auto cast = tensor::CastOp::create(b, written, argument);
  argument.replaceAllUsesExcept(cast, cast);
  function.setType(
      b.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  Signature signature = Signature::of(function);
  signature.refineShape(position, shape);
  signature.recordOn(function);
  return success();
}

LogicalResult applyRequest(ModuleOp module, StringRef request, bool skipUnknown) {
  auto [name, dims] = request.split('=');
  Location nowhere = UnknownLoc::get(module.getContext());
  std::optional<SmallVector<int64_t>> shape = parseDims(dims);
  if (!shape)
    return emitError(nowhere, "a shape is NAME=DIMS, such as table=?x128, but got '")
           << request << "'";
  bool found = false;
  for (auto function : module.getOps<func::FuncOp>()) {
    Signature signature = Signature::of(function);
    size_t position = llvm::find(signature.names, name) - signature.names.begin();
    if (position >= signature.numInputs)
      continue;
    found = true;
    if (failed(specialize(function, position, request, *shape)))
      return failure();
  }
  if (!found && !skipUnknown)
    return emitError(nowhere, "the shape ") << request << " names no argument of the graph";
  return success();
}

struct SpecializePass : impl::SpecializePassBase<SpecializePass> {
  using Base::Base;

  void runOnOperation() override {
    for (const std::string &request : shapes)
      if (failed(applyRequest(getOperation(), request, skipUnknown)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace sluice
