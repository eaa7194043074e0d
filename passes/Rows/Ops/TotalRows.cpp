#include "Rows/ColumnTotals.h"
#include "Rows/RowLowering.h"
#include "Support/Rescaling.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace sluice {
namespace {

/// Below this, to sum in f64 costs less than to find out whether f32 would do.
constexpr int64_t minSingleColumns = 8;
constexpr int64_t minLongColumns = 1024;

struct TotalLowering : RowLowering<TotalLowering, TotalOp> {
  using RowLowering::RowLowering;

  static bool isAlongRows(Op op) { return llvm::is_contained(op.getAxes(), rowRankOf(op)); }

  static bool leads(Op op) { return !isAlongRows(op) && !op->hasAttr(tiledAttrName); }

  /// Inside a chunk, a few such rows would keep to one thread.
  static bool totalsLongRows(Value tensor) {
    auto inner = tensor.getDefiningOp<TotalOp>();
    int64_t width = inner ? cast<ShapedType>(inner.getInputs()[0].getType()).getShape().back() : 0;
    return (ShapedType::isDynamic(width) || width >= minLongColumns) && isAlongRows(inner);
  }

  static RowCost cost(Op op) { return leads(op) ? RowCost::Leads : RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &operand) {
    if (isAlongRows(op))
      return sameRowAccess(operand.get());
    if (leads(op) && totalsLongRows(operand.get()))
      return {Reach::Buffer};
    return {Reach::Rows, leads(op) ? 0 : op.getAxes().front()};
  }

  /// How the columns of a row come about.
  enum class Origin : uint8_t {
    /// It takes loops or branches, or is kept for other readers.
    Involved,
    /// Plain arithmetic, on no row that is in memory.
    Uniform,
    /// Plain arithmetic, on the same columns of rows that are in memory.
    Loaded
  };

  Origin originOf(Value tensor) const {
    if (rows.bufferOf(tensor))
      return rankOf(tensor) > 0 ? Origin::Loaded : Origin::Uniform;
    Operation *producer = tensor.getDefiningOp();
    auto isOnlyUser = [&](Operation *user) { return user == *tensor.user_begin(); };
    if (!llvm::all_of(tensor.getUsers(), isOnlyUser) || producer->hasAttr(GroupOp::keepAttrName))
      return Origin::Involved;
    if (isa<tensor::CastOp>(producer))
      return originOf(producer->getOperand(0));
    auto map = dyn_cast<linalg::GenericOp>(producer);
    if (!map || !map.getIndexingMapsArray().back().isIdentity() || map.getNumLoops() == 0 ||
        !llvm::all_of(map.getBody()->without_terminator(), [](Operation &each) {
          return isPure(&each) && OpTrait::hasElementwiseMappableTraits(&each);
        }))
      return Origin::Involved;
    Origin found = Origin::Uniform;
    for (OpOperand &operand : map->getOpOperands()) {
      if (!map.payloadUsesValueFromOperand(&operand) || !isTensor(operand.get()))
        continue;
      AffineMap index = map.getMatchingIndexingMap(&operand);
      unsigned column = map.getNumLoops() - 1;
      bool moves = index.isFunctionOfDim(column);
      if (!index.isProjectedPermutation(/*allowZeroInResults=*/true) ||
          (moves && !index.getResults().back().isFunctionOfDim(column)) ||
          (!isReshaped(operand.get(), moves) && originOf(operand.get()) == Origin::Involved))
        return Origin::Involved;
      if (moves && originOf(operand.get()) == Origin::Loaded)
        found = Origin::Loaded;
    }
    return found;
  }

  /// True for one element of a reshaped tensor that is in memory, such as a mask.
  bool isReshaped(Value tensor, bool moves) const {
    auto expansion = tensor.getDefiningOp<tensor::ExpandShapeOp>();
    return !moves && expansion && rows.bufferOf(expansion.getSrc());
  }

  /// Sums the squares in f32, and again in f64 if they are too large or too small for f32.
  Real sumSquares(const Row &x) const {
    Type single = b.getF32Type(), wide = b.getF64Type();
    auto sumIn = [&](Type type) {
      return sumColumns(b, x.width(), type, [&](Index column, Real total) {
        Real element = x.realAt(column).to(type);
        return fma(element, element, total);
      });
    };
    Condition isLong = x.width() >= minSingleColumns;
    if (isLong.is(false))
      return sumIn(wide);
    Real quick = sumIn(single);
    return redoUnless(b, isLong & Rescaling(single, 0).isInRange(quick), quick.to(wide),
                      [&] { return Reals{sumIn(wide)}; })[0];
  }

  Rows emitRows(ArrayRef<Index> position) {
    if (!isAlongRows(op))
      return {acrossRows().emitInTurn(terms(), position)};
    // A reduction takes its length from a row that it loads.
    Rows inputs;
    auto isLoaded = [&](Value input) { return originOf(input) == Origin::Loaded; };
    for (Value input : op.getInputs()) {
      bool isDirect = isLoaded(input) || (input.getDefiningOp<GatherRowsOp>() &&
                                          llvm::any_of(op.getInputs(), isLoaded));
      inputs.push_back(isDirect ? rows.row(input, position) : rows.keptRow(input, position));
    }
    if (op.getKind() == Reduction::Squares)
      return {Row::splat(b, 1, sumSquares(inputs[0]))};
    bool isMax = op.getKind() == Reduction::Max;
    Real total = reduceColumns(b, rows.widthOf(op.getInputs()[0]),
                               Real::constant(b, elementTypeOf(op), isMax ? -infinity : 0),
                               [&](Index column, ArrayRef<Real> so) {
                                 Real x = inputs[0].realAt(column);
                                 if (inputs.size() == 2)
                                   return Reals{fma(x, inputs[1].realAt(column), so[0])};
                                 return Reals{isMax ? maximum(so[0], x) : so[0] + x};
                               })[0];
    return {Row::splat(b, 1, total)};
  }

  Row termAt(ArrayRef<Index> position) const {
    Row first = rows.row(op.getInputs().front(), position);
    if (op.getKind() == Reduction::Squares)
      return {b, width(), [first, wide = b.getF64Type()](Index column) {
                Real x = first.realAt(column).to(wide);
                return x * x;
              }};
    if (op.getKind() != Reduction::Dot)
      return first;
    Row second = rows.row(op.getInputs().back(), position);
    return {b, width(), [first, second](Index column) {
              Real x = first.realAt(column);
              return x * second.realAt(column);
            }};
  }

  Indices reducedExtents() const {
    Indices extents = rows.shapeOf(op.getInputs()[0]);
    return llvm::map_to_vector<4>(op.getAxes(), [&](int64_t axis) { return extents[axis]; });
  }

  ColumnTotals acrossRows() const {
    Indices batch = rows.shapeOf(op), reduced = reducedExtents();
    batch.pop_back();
    bool isPlain = llvm::all_of(op.getInputs(),
                                [&](Value input) { return originOf(input) != Origin::Involved; });
    return {b,
            op.getKind(),
            elementTypeOf(op),
            {batch, saturatingProduct(reduced), width(), 1, reduced.size() < batch.size(), isPlain,
             op->hasAttr(forGpuAttrName)}};
  }

  std::function<Rows(ArrayRef<Index>, Index)> terms() const {
    return [this](ArrayRef<Index> position, Index row) {
      Indices source(position);
      for (auto [axis, index] : llvm::zip_equal(op.getAxes(), delinearize(row, reducedExtents())))
        source[axis] = index;
      return Rows{termAt(source)};
    };
  }

  void emitKernels(KernelBuilder &kernels) {
    acrossRows().emit(kernels, terms(), [&](ArrayRef<Index> position, const Rows &totals) {
      kernels.handOver(position, totals.front());
    });
  }
};

} // namespace

void registerTotalRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, TotalLowering>(registry);
}

} // namespace sluice
