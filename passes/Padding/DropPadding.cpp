#include "Padding/Tokens.h"
#include "Passes.h"
#include "Prepare/Destinations.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_DROPPADDINGPASS
#include "Passes.h.inc"

namespace {

/// Gives the op a layout and a twin if it should have them. False if it mixes packed tokens.
bool visit(Tokens &tokens, Operation *op, const EqualExtents &areEqual) {
  bool readsPacked = llvm::any_of(readBy(op), [&](Value each) { return tokens.isPacked(each); });
  Value twin;
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    twin = packAttention(tokens, attention);
  } else if (std::optional<Layout> layout = findPerTokenLayout(tokens, op, areEqual)) {
    tokens.layouts[op->getResult(0)] = *layout;
    if (readsPacked || isProductOfTokens(tokens, op))
      twin = packPerToken(tokens, op, *layout);
  }
  if (twin)
    tokens.twins[op->getResult(0)] = twin;
  return twin || !readsPacked;
}

/// Those that a result depends on. The others cannot be erased yet, since extents may be among
/// them.
SmallVector<Operation *> findNeededOps(Block &body) {
  DenseSet<Value> needed(llvm::from_range, body.getTerminator()->getOperands());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (op.getNumResults() == 0 ||
        llvm::any_of(op.getResults(), [&](Value each) { return needed.contains(each); })) {
      needed.insert_range(readBy(&op));
      ops.push_back(&op);
    }
  std::ranges::reverse(ops);
  return ops;
}

struct DropPaddingPass : impl::DropPaddingPassBase<DropPaddingPass> {
  using Base::Base;

  FailureOr<BlockArgument> findMask(const Signature &signature) {
    func::FuncOp entry = getOperation();
    auto inputs = ArrayRef(signature.names).take_front(signature.firstWeight());
    const StringRef *name = llvm::find(inputs, StringRef(mask).ltrim('%'));
    if (name == inputs.end())
      return LogicalResult(entry.emitError("the padding mask '")
                           << mask.getValue() << "' is no input of '" << entry.getName()
                           << "', which has: " << llvm::join(inputs.take_front(20), ", "));
    BlockArgument argument = entry.getArgument(name - inputs.begin());
    if (!isTensor(argument) || rankOf(argument) != 2)
      return LogicalResult(entry.emitError("the padding mask '")
                           << *name << "' must be [batch, tokens], but is " << argument.getType());
    return argument;
  }

  LogicalResult run() {
    func::FuncOp entry = getOperation();
    Signature signature = Signature::of(entry);
    Emitter b(entry.getLoc(), &getContext());
    GraphShapes shapes(b, GraphShapes::Checks::AlreadyEmitted);
    FailureOr<BlockArgument> argument = findMask(signature);
    if (failed(argument) || failed(shapes.resolve(entry)))
      return failure();
    for (auto generic : entry.getOps<linalg::GenericOp>())
      dropUnreadDestinations(b, generic, [&](Value tensor) { return shapes.shapeOf(tensor); });
    GraphBuilder graph(b);
    auto ops = findNeededOps(entry.front());
    Tokens tokens(graph, shapes, *argument);
    EqualExtents areEqual(entry);
    Operation *exit = entry.front().getTerminator();
    b.setInsertionPoint(exit);
    b.setLoc(entry.getLoc());
    if (failed(findInputs(tokens, entry.getArguments().take_front(signature.firstWeight()), ops,
                          areEqual)))
      return failure();

    SmallVector<Operation *> readers;
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (!visit(tokens, op, areEqual))
        readers.push_back(op);
    }
    b.setInsertionPoint(exit);
    for (OpOperand &result : exit->getOpOperands())
      if (tokens.layouts.contains(result.get()))
        result.set(tokens.unpacked(result.get()));
    DenseSet<Operation *> served;
    for (Operation *reader : readers)
      if (failed(serveReader(tokens, reader, served)))
        return failure();
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, entry.getBody());
    return success();
  }

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace sluice
