#include "Ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {

LogicalResult CpuScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                      int64_t vectorBits, int64_t stripRegisters,
                                      int64_t prefetchLines, int64_t streamingBytes,
                                      int64_t gatherCache) {
  if (vectorBits != 128 && vectorBits != 256 && vectorBits != 512)
    return emitError() << "expects vector_bits to be 128, 256 or 512, but got " << vectorBits;
  if (stripRegisters < 1 || stripRegisters > 32)
    return emitError() << "expects strip_registers in [1, 32], but got " << stripRegisters;
  if (prefetchLines < 0 || prefetchLines > 4096)
    return emitError() << "expects prefetch_lines in [0, 4096], but got " << prefetchLines;
  if (streamingBytes < 0)
    return emitError() << "expects streaming_bytes to be 0 or more, but got " << streamingBytes;
  if (gatherCache != 1 && gatherCache != 2)
    return emitError() << "expects gather_cache to be 1 or 2, but got " << gatherCache;
  return success();
}

LogicalResult GpuScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t lanes,
                                      int64_t vectors, int64_t inFlight, bool, int64_t maxThreads,
                                      int64_t registers) {
  for (auto [name, value] :
       {std::pair{"lanes", lanes}, {"vectors", vectors}, {"in_flight", inFlight}})
    if (value > 16 || !llvm::isPowerOf2_64(value) || value < 0)
      return emitError() << "expects " << name << " to be 1, 2, 4, 8 or 16, but got " << value;
  if (maxThreads < 1 || maxThreads > 1024)
    return emitError() << "expects max_threads in [1, 1024], but got " << maxThreads;
  if (registers != 0 && (registers < 32 || registers > 256))
    return emitError() << "expects registers in [32, 256], but got " << registers;
  return success();
}

LogicalResult GroupOp::verifyRegions() {
  if (!isa<YieldOp>(getBody()->back()) || getYielded().getTypes() != getResultTypes())
    return emitOpError("expects its body to yield ") << getResultTypes();
  for (Value value : getYielded()) {
    auto result = dyn_cast<OpResult>(value);
    int64_t rank = rankOf(result ? result.getOwner()->getResult(0) : value);
    if (getLoopRank() < 0 || getLoopRank() > rank)
      return emitOpError("loops over ")
             << getLoopRank() << " axes, but has a result of rank " << rank;
  }
  return success();
}

SmallVector<StringRef> RequireOp::getAllMessages() {
  if (ArrayAttr wordings = getWordingsAttr())
    return llvm::to_vector(wordings.getAsValueRange<StringAttr>());
  return {getMessage()};
}

LogicalResult RequireOp::verify() {
  if (!getChoice() != !getWordingsAttr() || getAllMessages().empty())
    return emitOpError("expects a choice and wordings together");
  for (StringRef message : getAllMessages())
    if (size_t places = message.count("{}"); places != getValues().size())
      return emitOpError("has ") << getValues().size() << " values for " << places << " places";
  return success();
}

LogicalResult RequireOp::canonicalize(RequireOp op, PatternRewriter &rewriter) {
  auto isEarlierTwin = [&](Operation *user) {
    return isa<RequireOp>(user) && user->getBlock() == op->getBlock() && user->isBeforeInBlock(op);
  };
  if (!matchPattern(op.getCondition(), m_One()) &&
      llvm::none_of(op.getCondition().getUsers(), isEarlierTwin))
    return rewriter.notifyMatchFailure(op, "the condition may be false here");
  rewriter.eraseOp(op);
  return success();
}

} // namespace sluice
