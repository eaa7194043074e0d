#include "Rows/GenericBody.h"
#include "Support/Sums.h"

using namespace mlir;

namespace sluice {
namespace {

class BodyCloner {
public:
  BodyCloner(RowBuilder &rows, ArrayRef<Index> loops)
      : rows(rows), b(rows.emitter()), loops(loops) {}

  Values run(Block &body, ValueRange arguments) {
    mapping.map(body.getArguments(), arguments);
    for (Operation &op : body.without_terminator())
      clone(op);
    return mapped(body.getTerminator()->getOperands());
  }

private:
  Values mapped(ValueRange values) {
    return llvm::map_to_vector<6>(values,
                                  [&](Value value) { return mapping.lookupOrDefault(value); });
  }

  void clone(Operation &op) {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return mapping.map(index.getResult(), loops[index.getDim()].toValue(b));
    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      Indices position = toIndices(b, mapped(extract.getIndices()));
      return mapping.map(extract.getResult(), rows.checkedElement(extract.getTensor(), position));
    }
    emitDivisionGuard(b, &op, mapped(op.getOperands()));
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return cloneLoop(loop);
    Operation *copy = b.cloneWithoutRegions(op, mapping);
    OpBuilder::InsertionGuard guard(b);
    for (auto [region, copiedRegion] : llvm::zip(op.getRegions(), copy->getRegions()))
      for (Block &block : region) {
        Block *copiedBlock = b.createBlock(&copiedRegion);
        for (BlockArgument argument : block.getArguments())
          mapping.map(argument, copiedBlock->addArgument(argument.getType(), argument.getLoc()));
        for (Operation &nested : block)
          clone(nested);
      }
  }

  void cloneLoop(scf::ForOp loop) {
    Values bounds = mapped({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    Index step = integerToIndex(b, bounds[2]);
    emitRequire(b, step > 0, "the step of a loop is {}, but must be above 0", step);
    LoopSums sums(b, *loop.getBody(), loop.getNumResults());
    auto copy = scf::ForOp::create(
        b, bounds[0], bounds[1], bounds[2], sums.startState(mapped(loop.getInitArgs())),
        [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(copy.getBody());
    Values next = sums.advance(copy.getRegionIterArgs(), [&](ValueRange carried) {
      Values arguments{copy.getInductionVar()};
      llvm::append_range(arguments, carried);
      return run(*loop.getBody(), arguments);
    });
    scf::YieldOp::create(b, next);
    mapping.map(loop.getResults(), sums.resultsOf(copy.getResults()));
  }

  RowBuilder &rows;
  Emitter &b;
  ArrayRef<Index> loops;
  IRMapping mapping;
};

} // namespace

Values emitBody(RowBuilder &rows, linalg::GenericOp op, ArrayRef<Index> loops,
                ValueRange arguments) {
  return BodyCloner(rows, loops).run(*op.getBody(), arguments);
}

} // namespace sluice
