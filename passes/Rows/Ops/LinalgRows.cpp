// Every `linalg.generic`: elementwise ops and broadcasts, and as plain loops everything else.
#include "Rows/GenericBody.h"
#include "Rows/RowLowering.h"
#include "Rows/StagedReduction.h"
#include "Rows/Transposition.h"
#include "Support/Sums.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace sluice {
namespace {

/// How an operand's element changes along a row of the result.
enum class Motion : uint8_t { AlongItsRow, Fixed, Other };

struct GenericLowering : RowLowering<GenericLowering, linalg::GenericOp> {
  using RowLowering::RowLowering;

  static AffineMap resultMap(Op op) { return op.getIndexingMapsArray().back(); }
  static bool reduces(Op op) { return !resultMap(op).isPermutation(); }

  static bool isRead(Op op, OpOperand &operand) {
    return op.payloadUsesValueFromOperand(&operand) || (op.isDpsInit(&operand) && reduces(op));
  }

  static Motion motionOf(Op op, OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand), result = resultMap(op);
    if (reduces(op) && !op.isDpsInit(&operand))
      return Motion::Other;
    if (result.getNumResults() == 0)
      return Motion::Fixed;
    unsigned column = result.getDimPosition(result.getNumResults() - 1);
    if (!map.isFunctionOfDim(column))
      return Motion::Fixed;
    bool isLast = map.getResults().back() == result.getResults().back();
    return isLast && !map.dropResult(map.getNumResults() - 1).isFunctionOfDim(column)
               ? Motion::AlongItsRow
               : Motion::Other;
  }

  void emitKernels(KernelBuilder &kernels) {
    if (op->hasAttr(tiledAttrName))
      emitTransposition(kernels, op);
    else if (reduces(op))
      emitStagedReduction(kernels, op);
    else
      emitTranspositionInBlocks(kernels, op);
  }

  static RowCost cost(Op op) {
    if (op->hasAttr(tiledAttrName) || op->hasAttr(forGpuAttrName))
      return RowCost::Whole;
    if (reduces(op))
      return RowCost::PerRow;
    bool onlyMoves = llvm::all_of(op.getBody()->without_terminator(), [](Operation &nested) {
      return isa<CastOpInterface, linalg::IndexOp, arith::ConstantOp>(nested);
    });
    return onlyMoves ? RowCost::Free : RowCost::PerElement;
  }

  /// True for an operand with one value for each row of the result, such as a row's sum.
  static bool hasOneValuePerRow(Op op, OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand), result = resultMap(op);
    return !reduces(op) && map.getNumResults() > 0 &&
           map.getNumResults() == result.getNumResults() && map.getResults().back() == 0 &&
           map.getResults().drop_back() == result.getResults().drop_back();
  }

  static RowAccess access(Op op, OpOperand &operand) {
    if (op->hasAttr(tiledAttrName) && isRead(op, operand))
      return {Reach::Buffer};
    if (op->hasAttr(forGpuAttrName))
      return {!reduces(op) || op.getMatchingIndexingMap(&operand).isPermutation()
                  ? Reach::Scattered
                  : Reach::Repeated};
    if (hasOneValuePerRow(op, operand) && isRead(op, operand))
      return {Reach::Rows, rowRankOf(operand.get())};
    AffineMap map = op.getMatchingIndexingMap(&operand), result = resultMap(op);
    // Each element is read once if the operand's index uses every loop of the result.
    bool readsOnce = map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
                     llvm::all_of(result.getResults(), [&](AffineExpr loop) {
                       return is_contained(map.getResults(), loop);
                     });
    if (!readsOnce || !isRead(op, operand))
      return {Reach::Repeated};
    if (motionOf(op, operand) != Motion::AlongItsRow)
      return {Reach::Scattered};
    auto leading = map.getResults().drop_back();
    return {Reach::Rows, llvm::mismatch(leading, result.getResults()).first - leading.begin(),
            true};
  }

  Index loopLength(unsigned loop) const {
    for (OpOperand &operand : op->getOpOperands())
      if (std::optional<unsigned> axis =
              op.getMatchingIndexingMap(&operand).getResultPosition(b.getAffineDimExpr(loop)))
        return rows.shapeOf(operand.get())[*axis];
    llvm_unreachable("the verifier requires an operand axis for every loop");
  }

  /// The loop indices at one element of the result. Those of reduction loops are left unknown.
  Indices loopsAt(ArrayRef<Index> position, Index column) const {
    Indices loops(op.getNumLoops());
    AffineMap result = resultMap(op);
    for (unsigned axis = 0; axis < result.getNumResults(); ++axis)
      loops[result.getDimPosition(axis)] = axis < position.size() ? position[axis] : column;
    return loops;
  }

  /// The first `count` coordinates of an operand's element.
  Indices indexInto(OpOperand &operand, ArrayRef<Index> loops, size_t count) const {
    Indices index;
    for (AffineExpr expr : op.getMatchingIndexingMap(&operand).getResults().take_front(count)) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        index.push_back(loops[loop.getPosition()]);
        continue;
      }
      Values known;
      for (Index loop : loops)
        known.push_back(loop.isUnknown() ? nullptr : loop.toValue(b));
      Index position(b, affine::expandAffineExpr(b, b.getLoc(), expr, known, {}));
      rows.requireInRange(operand.get(), index.size(), position);
      index.push_back(position);
    }
    return index;
  }

  Value readElement(OpOperand &operand, ArrayRef<Index> loops) const {
    return rows.element(operand.get(), indexInto(operand, loops, rankOf(operand.get())));
  }

  Indices rowPositionOf(OpOperand &operand, ArrayRef<Index> position) const {
    return indexInto(operand, loopsAt(position, Index()), rowRankOf(operand.get()));
  }

  /// A row for each operand that has one at this position of the result, except `skipped`.
  Rows readOperands(ArrayRef<Index> position, OpOperand *skipped = nullptr) const {
    Rows operands(op->getNumOperands());
    for (auto [operand, row] : llvm::zip(op->getOpOperands(), operands)) {
      if (&operand == skipped || !isRead(op, operand))
        continue;
      if (!isTensor(operand.get()))
        row = Row::splat(b, width(), operand.get());
      else if (motionOf(op, operand) == Motion::AlongItsRow)
        row = rows.row(operand.get(), rowPositionOf(operand, position));
      else if (motionOf(op, operand) == Motion::Fixed)
        row = Row::splat(b, width(), readElement(operand, loopsAt(position, Index())));
    }
    return operands;
  }

  /// Emits the reduction loops, which are the unknown entries of `loops`. If the body has sums, the
  /// innermost runs in chunks to bound the rounding error.
  Values runLoops(const Rows &operands, Index column, Indices loops, const LoopSums &sums,
                  ValueRange state) const {
    auto isOpen = std::mem_fn(&Index::isUnknown);
    Index *open = llvm::find_if(loops, isOpen);
    Index length = loopLength(open - loops.begin());
    bool isInnermost = llvm::count_if(loops, isOpen) == 1;
    auto runSteps = [&](Index begin, Index end, ValueRange initial) {
      return emitFor(b, begin, end, 1, initial, [&](Index step, ValueRange carried) {
        *open = step;
        return isInnermost ? runBody(operands, column, loops, carried)
                           : runLoops(operands, column, loops, sums, carried);
      });
    };
    if (!isInnermost || sums.empty())
      return runSteps(0, length, state);
    return emitFor(b, 0, length, maxChainLength, state, [&](Index first, ValueRange before) {
      return sums.advance(before, [&](ValueRange zeros) {
        return runSteps(first, min(first + maxChainLength, length), zeros);
      });
    });
  }

  /// One element of each result. `initial` are those of the destinations.
  Values evaluate(const Rows &operands, Index column, ArrayRef<Index> loops,
                  ValueRange initial) const {
    if (!reduces(op))
      return runBody(operands, column, loops, initial);
    LoopSums sums(b, *op.getBody(), initial.size());
    return sums.resultsOf(
        runLoops(operands, column, Indices(loops), sums, sums.startState(initial)));
  }

  Values runBody(const Rows &operands, Index column, ArrayRef<Index> loops,
                 ValueRange results) const {
    Values arguments;
    for (auto [operand, row] : llvm::zip(op.getDpsInputOperands(), operands))
      arguments.push_back(row                    ? row.at(column)
                          : isRead(op, *operand) ? readElement(*operand, loops)
                                                 : nullptr);
    llvm::append_range(arguments, results);
    return emitBody(rows, op, loops, arguments);
  }

  Row resultRow(unsigned number, const Rows &operands, ArrayRef<Index> position) const {
    return {b, width(), [*this, number, operands, position = Indices(position)](Index column) {
              Values initial;
              for (const Row &row : ArrayRef(operands).take_back(op.getNumDpsInits()))
                initial.push_back(row ? row.at(column) : nullptr);
              return evaluate(operands, column, loopsAt(position, column), initial)[number];
            }};
  }

  Rows emitRows(ArrayRef<Index> position) {
    Rows operands = readOperands(position), results;
    // A broadcast of whole rows leaves them where they are.
    auto copied = dyn_cast<BlockArgument>(op.getBody()->getTerminator()->getOperand(0));
    if (op->getNumResults() == 1 && !reduces(op) && copied && copied.getOwner() == op.getBody() &&
        op.getBody()->without_terminator().empty() && operands[copied.getArgNumber()])
      return {operands[copied.getArgNumber()].shifted(0, width())};
    for (unsigned number = 0; number < op->getNumResults(); ++number)
      results.push_back(resultRow(number, operands, position));
    return results;
  }

  /// An operand whose spans can pass straight through this op.
  OpOperand *findSpanSource() const {
    if (op->getNumResults() != 1 || reduces(op))
      return nullptr;
    for (OpOperand &operand : op->getOpOperands())
      if (isTensor(operand.get()) && access(op, operand).sameColumns &&
          rows.comesInSpans(operand.get()))
        return &operand;
    return nullptr;
  }

  bool comesInSpans() { return findSpanSource(); }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    OpOperand *source = findSpanSource();
    Rows operands = readOperands(position, source);
    rows.spans(source->get(), rowPositionOf(*source, position),
               [&](Index start, Index length, const Row &values) {
                 LocationScope scope(b, op.getLoc());
                 operands[source->getOperandNumber()] = values;
                 sink(start, length, resultRow(0, operands, position));
               });
  }
};

} // namespace

void registerLinalgRows(DialectRegistry &registry) {
  attachRowLowerings<linalg::LinalgDialect, GenericLowering>(registry);
}

} // namespace sluice
