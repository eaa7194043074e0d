// Each matrix is reduced to a bidiagonal band. Each element of the result then counts the band's
// singular values above its own tolerance.
#include "Rows/Ops/SingularValues.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// Small matrices go side by side, each in a lane or a thread. This many hide each other's latency.
constexpr int64_t lanes = 16;
/// The largest matrix that counts as small. A set of larger ones would not fit the second-level
/// cache, and their rows are long enough to fill vectors anyway.
constexpr int64_t maxSmallElements = int64_t(48) * 48;

/// The rows of the summary, which has a column for each matrix.
enum SummaryRow : int64_t { Unit, Largest, FirstOfBand };

/// One of several interleaved matrices, inside the sweep that runs across them.
class LaneMatrix final : public WorkMatrix {
public:
  LaneMatrix(Emitter &b, Index height, Index width, Buffer storage, Index lane)
      : WorkMatrix(b, height, width), storage(storage), lane(lane) {}

  Real at(Index row, Index column) override { return storage.loadReal({row, column, lane}); }
  void assign(Index row, Index first, function_ref<Real(Index)> value) override {
    emitFor(b, first, width,
            [&](Index column) { storage.store({row, column, lane}, value(column)); });
  }
  Real fold(Index first, function_ref<Real(Index, Real)> step) override {
    return emitFold(first, width, Real::constant(b, b.getF64Type(), 0), step);
  }

private:
  Buffer storage;
  Index lane;
};

/// A matrix on its own, with sweeps along its rows. They are stored backwards, so that the columns
/// from any one on start at a cache line.
class SweptMatrix final : public LargeMatrix {
public:
  SweptMatrix(Emitter &b, Index height, Index width, Buffer storage)
      : LargeMatrix(b, height, width), storage(storage), last(width - 1) {}

  /// The row stride: an odd number of cache lines, so that a column is spread over all sets of the
  /// cache.
  static Index pitchFor(Index width) { return roundUp(width, 16) + 8; }

  Real at(Index row, Index column) override { return storage.loadReal({row, mirrored(column)}); }
  void assign(Index row, Index first, function_ref<Real(Index)> value) override {
    writeSpan(b, storage.row(row), 0, width - first,
              {b, width, [&](Index place) { return value(last - place); }});
  }
  Real fold(Index first, function_ref<Real(Index, Real)> step) override {
    return sumColumns(b, width - first, b.getF64Type(),
                      [&](Index place, Real total) { return step(last - place, total); });
  }
  Reals foldBlock(Index first, function_ref<Reals(Index, ArrayRef<Real>)> step) override {
    return reduceColumns(
        b, width - first, Reals(blockRows, Real::emptySum(b, b.getF64Type())),
        [&](Index place, ArrayRef<Real> totals) { return step(last - place, totals); });
  }
  void assignBlock(Index row, Index first, function_ref<Real(Index)> value) override {
    runByColumns(b, storage.row(row), 0, width - first,
                 [&](Index place) { return value(last - place); });
  }
  void store(Index row, Index column, Real value) override {
    storage.store({row, mirrored(column)}, value);
  }
  void prefetch(Index row, Index column) override { storage.prefetch({row, mirrored(column)}); }

private:
  /// `last - column`, with `last - (last - x)` simplified to `x`. Otherwise a sweep would not
  /// recognise the access as contiguous.
  Index mirrored(Index column) const {
    auto earlier = column.toValue(b).getDefiningOp<arith::SubIOp>();
    return earlier && last.sameAs({b, earlier.getLhs()}) ? Index(b, earlier.getRhs())
                                                         : last - column;
  }

  Buffer storage;
  Index last;
};

struct MatrixRankLowering : RowLowering<MatrixRankLowering, MatrixRankOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Leads; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Indices batch() const { return Indices(ArrayRef(rows.shapeOf(op.getInput())).drop_back(2)); }
  Index numRows() const { return rows.shapeOf(op.getInput())[rankOf(op.getInput()) - 2]; }
  Index numColumns() const { return rows.widthOf(op.getInput()); }
  Index shorter() const { return min(numRows(), numColumns()); }
  Index longer() const { return max(numRows(), numColumns()); }

  /// Transposed if that makes its rows the longer side.
  void load(WorkMatrix &matrix, Index number) const {
    Indices leading = delinearize(number, batch());
    Condition isTall = numRows() > numColumns();
    emitFor(b, 0, matrix.height, [&](Index row) {
      matrix.assign(row, 0, [&](Index column) {
        Condition swaps = op.getHermitian() ? column > row : isTall;
        Indices index = leading;
        index.append({select(swaps, column, row), select(swaps, row, column)});
        Real value = Real(b, rows.element(op.getInput(), index)).to(b.getF64Type());
        emitRequire(b, abs(value) < infinity,
                    "matrix {} of " + rows.nameOf({op.getInput(), "input"}) +
                        " holds a NaN or an infinity",
                    number);
        return value;
      });
    });
  }

  /// Fills in a matrix's column of the summary, except for the `Unit` row. It returns that value:
  /// the power of two that the matrix was divided by.
  Real summarize(WorkMatrix &matrix, const Buffer &summary, Index number) const {
    Real unit = scaleDown(matrix);
    bidiagonalize(matrix,
                  [&](Index k, Real value) { summary.store({k + FirstOfBand, number}, value); });
    auto bandAt = [&](Index k) { return summary.loadReal({k + FirstOfBand, number}); };
    // Without `rtol`, 20 bits of the largest singular value are enough, since the default tolerance
    // is itself only an estimate of the noise.
    int64_t bits = op.getRtol() ? 53 : 20;
    summary.store({Largest, number}, boundLargest(b, {bandLength(matrix.height), bandAt}, bits));
    return unit;
  }

  Buffer allocateStorage(Index height, int64_t spareRows, ArrayRef<Index> row) const {
    Indices extents(row);
    rows.atLaunch([&] { extents.insert(extents.begin(), height + spareRows); });
    return allocateScratchBlock(b, extents, b.getF64Type());
  }

  void summarizeSideBySide(const Buffer &summary, Index height, Index width, Index first,
                           Index count) const {
    Buffer storage = allocateStorage(height, LaneMatrix::spareRows, {width, lanes});
    // Only the second sweep has contiguous accesses, and so runs in vectors.
    runByColumns(b, summary.row(Index(Unit)), first, lanes, [&](Index lane) {
      LaneMatrix matrix(b, height, width, storage, lane);
      load(matrix, min(lane + first, count - 1));
      return emitZero(b, b.getF64Type());
    });
    runByColumns(b, summary.row(Index(Unit)), first, lanes, [&](Index lane) {
      LaneMatrix matrix(b, height, width, storage, lane);
      return summarize(matrix, summary, lane + first);
    });
  }

  void summarizeAlone(const Buffer &summary, Index height, Index width, Index number) const {
    Index pitch;
    rows.atLaunch([&] { pitch = SweptMatrix::pitchFor(width); });
    SweptMatrix matrix(b, height, width, allocateStorage(height, SweptMatrix::spareRows, pitch));
    load(matrix, number);
    summary.store({Unit, number}, summarize(matrix, summary, number));
  }

  /// The element of a tensor with these extents that broadcasts to `index`.
  static Indices broadcastIndex(ArrayRef<Index> extents, ArrayRef<Index> index) {
    Indices own;
    for (auto [extent, position] : llvm::zip(extents, index.take_back(extents.size())))
      own.push_back(select(equal(extent, 1), 0, position));
    return own;
  }

  Real readTolerance(Operand tolerance, ArrayRef<Index> index) const {
    Indices own;
    Value value = tolerance.value;
    if (isTensor(value)) {
      own = broadcastIndex(rows.shapeOf(value), index);
      value = rows.element(value, own);
    }
    Real wide = Real(b, value).to(b.getF64Type());
    emitRequire(b, wide >= 0,
                elementName(rows.nameOf(tolerance), std::ssize(own)) +
                    " is negative or NaN, but a tolerance must be 0 or more",
                own);
    return wide;
  }

  Value countAt(const Buffer &summary, ArrayRef<Index> index) const {
    Real zero = Real::constant(b, b.getF64Type(), 0), absolute = zero, relative = zero;
    if (op.getTol())
      absolute = readTolerance({op.getTol(), "tol"}, index);
    if (op.getAtol())
      absolute = readTolerance({op.getAtol(), "atol"}, index);
    if (op.getRtol()) {
      relative = readTolerance({op.getRtol(), "rtol"}, index);
    } else if (!op.getTol()) {
      double eps = elementTypeOf(op.getInput()).isF64() ? 0x1p-52 : 0x1p-23;
      relative = select(absolute > 0, zero, Real::fromIndex(b, zero.type(), longer()) * eps);
    }
    Index number = linearize(broadcastIndex(batch(), index), batch());
    absolute = absolute / summary.loadReal({Unit, number});
    relative = relative * summary.loadReal({Largest, number});
    auto bandAt = [&](Index k) { return summary.loadReal({k + FirstOfBand, number}); };
    // The bound is raised slightly, so that rounding errors cannot make a singular value that
    // equals it count as above it.
    Real bound = select(relative > absolute, relative, absolute) * (1 + 0x1p-48);
    Real count = countAbove({bandLength(shorter()), bandAt}, bound);
    return arith::FPToSIOp::create(b, b.getI64Type(), count);
  }

  void emitKernels(KernelBuilder &kernels) {
    Index count = saturatingProduct(batch()), height = shorter();
    Index length = select(height > 0, longer(), 0);
    Buffer summary = kernels.temporary({bandLength(height) + FirstOfBand, roundUp(count, lanes)},
                                       b.getF64Type());
    Index summaryBytes = saturatingProduct({bandLength(height) + FirstOfBand, count, 8});
    Index bytes = saturatingSum({rows.bytesOf(op.getInput()), summaryBytes});
    Condition isSmall = saturatingProduct({height, length}) <= maxSmallElements;
    // If the size is known only at launch, both forms are emitted, and the one not taken gets no
    // rows and no scratch.
    for (bool isSideBySide : {true, false}) {
      Condition isTaken = isSideBySide ? isSmall : !isSmall;
      if (isTaken.is(false))
        continue;
      auto ifTaken = [&](Index size) { return select(isTaken, size, 0); };
      Index ownHeight = ifTaken(height), ownLength = ifTaken(length);
      kernels.launch(ifTaken(divideCeil(count, isSideBySide ? lanes : 1)), ifTaken(bytes),
                     [&](ArrayRef<Index> step) {
                       if (isSideBySide)
                         summarizeSideBySide(summary, ownHeight, ownLength, step[0] * lanes, count);
                       else
                         summarizeAlone(summary, ownHeight, ownLength, step[0]);
                     });
    }
    Indices leading = rows.shapeOf(op);
    leading.truncate(rowRankOf(op));
    bytes = min(saturatingSum({summaryBytes, rows.bytesOf(op), 1}), kernels.groupBytes());
    kernels.launch(leading, bytes, [&](ArrayRef<Index> position) {
      kernels.handOver(position, {b, width(), [&](Index column) {
                                    Indices index(position);
                                    index.push_back(column);
                                    return countAt(summary, index);
                                  }});
    });
  }
};

} // namespace

void registerMatrixRankRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, MatrixRankLowering>(registry);
}

} // namespace sluice
