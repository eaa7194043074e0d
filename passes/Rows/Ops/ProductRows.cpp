// Matrix products on a CPU. A step takes a block of rows: their producers fill it, tiles multiply
// it by the whole matrix, and their readers run on each finished row while it is in cache.
//
// With too few rows for that to share out well, the threads share the matrix's columns instead, in
// kernels before that one. Either way each result has the same chains, and so the same bits.
#include "Rows/Ops/ProductInBlocks.h"
#include "Rows/Panels.h"
#include "Rows/RowLowering.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace sluice {
namespace {

/// A block and its results should stay in the second-level cache. But the matrix is read once for
/// each block, and that takes enough rows to hide; more, if it must also be packed.
constexpr int64_t blockBytes = 512 << 10, leastBlockRows = 66, mostBlockRows = 192;
/// Bounds the scratch of a thread when rows are very long.
constexpr int64_t mostBlockBytes = 16 << 20;
/// With fewer rows for each thread, they share the columns, unless the matrix is too small to
/// matter.
constexpr int64_t leastRowsOfThread = 48, leastSharedBytes = 128 << 10;
/// The sums of this many chunks are added in their own type, and those of such *sections* in f64.
constexpr int64_t sectionChunks = 64;
/// How far back to look for an earlier product.
constexpr size_t maxReaders = 64;

class ProductKernels {
public:
  ProductKernels(KernelBuilder &kernels, ProductOp op)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), op(op), lhs(op.getLhs()),
        type(elementTypeOf(op)), lhsType(isa<FloatType>(type) ? type : elementTypeOf(lhs)),
        rhs(rows, op.getRhs(), op.getTransposed(), op.getPackedColumns()),
        paddedWidth(roundUp(rhs.width, panelColumns)),
        threads(b, ThreadsOp::create(b).getResult()) {
    Indices shape = rows.shapeOf(lhs);
    batch.assign(ArrayRef(shape).take_front(op.getBatchRank()));
    rowExtents.assign(ArrayRef(shape).drop_back().drop_front(batch.size()));
    height = saturatingProduct(rowExtents);
    chooseBlocks();
  }

  void emit() {
    Index matrixBytes = rows.bytesOf(op.getRhs()), bytes = kernels.groupBytes();
    Condition mayShare = Condition(batch.empty()) & (rhs.groups > 1) &
                         (matrixBytes >= leastSharedBytes) & (threads > 1);
    Index enoughRows = threads * leastRowsOfThread;
    Condition sharesColumns = mayShare & (height < enoughRows);
    std::optional<Buffer> shared;
    if (!sharesColumns.is(false))
      shared = emitByColumns(select(sharesColumns, height, 0),
                             select(mayShare, min(height, enoughRows), 0),
                             select(sharesColumns, matrixBytes, 0));
    Indices steps = batch;
    steps.push_back(countBlocks(height));
    kernels.launchSerial(
        steps, select(sharesColumns, max(bytes - matrixBytes, 1), bytes), [&](ArrayRef<Index> at) {
          // If not all rows are in use, their fewer blocks are spread over the steps.
          Index used = rows.usedPartOf(height), block = at.back(), blocks = steps.back();
          Condition hasBlock = true;
          if (!used.sameAs(height)) {
            blocks = countBlocks(used);
            block = at.back() * blocks / steps.back();
            hasBlock = (at.back() + 1) * blocks / steps.back() > block;
          }
          Index each = min(roundUp(divideCeil(used, blocks), 2), used), first = block * each;
          emitWhen(b, hasBlock & (first < used), [&] {
            emitBlock(at.drop_back(), first, min(used - first, each), sharesColumns, shared);
          });
        });
  }

private:
  void chooseBlocks() {
    Index rowBytes = saturatingProduct({rhs.depth + paddedWidth, elementBytes(type)});
    mostRows = op.getPackedColumns() ? clamp(blockBytes / rowBytes, leastBlockRows, mostBlockRows)
                                     : mostBlockRows;
    mostRows = clamp(mostBlockBytes / rowBytes, 1, mostRows);
    blocksAtOnce = divideCeil(threads, saturatingProduct(batch));
    blockRoom = min(roundUp(mostRows, 2), height);
  }

  /// Blocks of one size, and for each thread as many.
  Index countBlocks(Index count) const {
    return min(divideCeil(divideCeil(count, mostRows), blocksAtOnce) * blocksAtOnce, count);
  }

  void emitBlock(ArrayRef<Index> sample, Index first, Index count, Condition sharesColumns,
                 const std::optional<Buffer> &shared) const {
    Buffer sums = allocateScratchBlock(b, {blockRoom, paddedWidth}, type);
    auto fetchShared = [&] {
      emitFor(b, 0, count, [&](Index row) {
        writeSpan(b, sums.row(row), 0, rhs.width, shared->row(first + row).asRow(b, rhs.width));
      });
    };
    emitBranches(b, sharesColumns, fetchShared, [&] { multiplyRows(sample, first, count, sums); });
    emitFor(b, 0, count, [&](Index row) {
      kernels.handOver(positionOf(sample, first + row), sums.row(row).asRow(b, rhs.width));
    });
  }

  Indices positionOf(ArrayRef<Index> sample, Index row) const {
    Indices position(sample);
    position.append(delinearize(row, rowExtents));
    return position;
  }

  /// True if the rows are in memory, in the type that tiles take, and evenly spaced.
  bool readsInPlace() const {
    Value buffer = rows.bufferOf(lhs);
    return buffer && elementTypeOf(lhs) == lhsType &&
           (rowExtents.size() == 1 || cast<MemRefType>(buffer.getType()).getLayout().isIdentity());
  }

  Corner findRows(ArrayRef<Index> sample, Index first) const {
    Indices index = positionOf(sample, first);
    index.emplace_back(0);
    return Corner::ofRows(b, rows.bufferOf(lhs), index);
  }

  void multiplyRows(ArrayRef<Index> sample, Index first, Index count, const Buffer &sums) const {
    std::optional<Buffer> filled;
    if (!readsInPlace()) {
      filled = allocateScratchBlock(b, {blockRoom, rows.widthOf(lhs)}, lhsType);
      emitFor(b, 0, count, [&](Index row) {
        copyRow(rows, lhs, positionOf(sample, first + row), filled->row(row));
      });
    }
    // A tile would do the work of a whole panel for one column.
    auto multiplyByColumn = [&] {
      Row column = rhs.keepColumn(sample);
      emitFor(b, 0, count, [&](Index row) {
        Row own = filled ? filled->row(row).asRow(b, rhs.depth)
                         : rows.row(lhs, positionOf(sample, first + row));
        Real sum = sumColumns(b, rhs.depth, type, [&](Index at, Real total) {
          Real factor = own.realAt(at);
          return fma(factor, column.realAt(at).to(type), total);
        });
        sums.store({row, 0}, sum + 0.0);
      });
    };
    emitBranches(b, Condition(type == lhsType) & equal(rhs.width, 1), multiplyByColumn, [&] {
      Corner corner = filled ? Corner::ofRows(b, filled->value(), {0, 0}) : findRows(sample, first);
      emitFor(b, 0, rhs.groups,
              [&](Index group) { multiplyGroup(sample, corner, count, group, sums, 0); });
    });
  }

  /// Gives all results. Its kernels have `count` rows, which is 0 if they are not to run.
  Buffer emitByColumns(Index count, Index room, Index matrixBytes) const {
    std::optional<Buffer> filled;
    if (!readsInPlace()) {
      filled = kernels.temporary({room, rows.widthOf(lhs)}, lhsType);
      kernels.launchSerial(count, saturatingProduct({count, rhs.depth, 2 * elementBytes(type)}),
                           [&](ArrayRef<Index> row) {
                             emitWhen(b, row[0] < rows.usedPartOf(height), [&] {
                               copyRow(rows, lhs, positionOf({}, row[0]), filled->row(row));
                             });
                           });
    }
    Buffer sums = kernels.temporary({room, paddedWidth}, type);
    kernels.launchSerial(
        {rhs.groups, divideCeil(count, mostBlockRows)}, matrixBytes, [&](ArrayRef<Index> at) {
          Index first = at[1] * mostBlockRows;
          Corner corner =
              filled ? Corner::ofRows(b, filled->value(), {first, 0}) : findRows({}, first);
          multiplyGroup({}, corner, clamp(rows.usedPartOf(height) - first, 0, mostBlockRows), at[0],
                        sums, first);
        });
    return sums;
  }

  /// Multiplies `count` rows by one group of columns, into `sums` from its row `first` on.
  void multiplyGroup(ArrayRef<Index> sample, Corner own, Index count, Index group,
                     const Buffer &sums, Index first) const {
    Index start = group * groupColumns, panels = divideCeil(rhs.columnsIn(group), panelColumns);
    Corner target = Corner::ofRows(b, sums.value(), {first, start});
    own.step = type == lhsType ? 1 : codesPerWord;
    Index sections = divideCeil(rhs.chunks, sectionChunks), length = panels * panelColumns;
    Type wide = b.getF64Type();
    std::optional<Buffer> totals;
    if (!sections.is(1))
      totals = allocateScratchBlock(b, {mostBlockRows, groupColumns}, wide);
    emitFor(b, 0, sections, [&](Index section) {
      Index begin = section * sectionChunks;
      emitFor(b, begin, min(begin + sectionChunks, rhs.chunks), [&](Index chunk) {
        auto [matrix, ahead] = rhs.fetch(sample, group, chunk);
        multiplyBlock(b, own + chunk * rhs.chunkDepth * own.step, matrix, target, count,
                      rhs.depthOf(chunk), panels, chunk > begin, ahead);
      });
      emitFor(b, 0, select(sections > 1, count, 0), [&](Index row) {
        runByColumns(b, totals->row(row), 0, length, [&](Index column) -> Value {
          Real before = totals->loadReal({row, column});
          Real total = sums.loadReal({first + row, start + column}).to(wide);
          total = select(section > 0, before + total, total);
          sums.store({first + row, start + column}, total.to(type));
          return total;
        });
      });
    });
  }

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  mutable ProductOp op;
  Value lhs;
  Type type, lhsType;
  RightSide rhs;
  Index paddedWidth, threads;
  /// The rows are the positions along `rowExtents`, for each position along `batch`.
  Indices batch, rowExtents;
  Index height, mostRows, blocksAtOnce;
  /// Memory is for the most rows that any batch up to this one needs, so that a smaller batch never
  /// needs a larger workspace.
  Index blockRoom;
};

/// True if the ops that give `tensor` can run on the rows of an earlier product.
bool followsProduct(Value tensor) {
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t next = 0; next < std::min(sources.size(), maxReaders); ++next) {
    auto op = sources[next].getDefiningOp<RowOpInterface>();
    if (op && isa<ProductOp>(*op))
      return true;
    for (OpOperand &operand :
         op && !emitsKernels(op.getRowCost()) ? op->getOpOperands() : MutableArrayRef<OpOperand>())
      if (isTensor(operand.get()) &&
          succeeded(verifyCompatibleShape(operand.get().getType(), tensor.getType())))
        if (RowAccess access = op.getRowAccess(operand);
            access.reach == Reach::Rows && access.sharedAxes == rowRankOf(tensor))
          sources.insert(operand.get());
  }
  return false;
}

struct ProductLowering : RowLowering<ProductLowering, ProductOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op op) {
    return op->hasAttr(forGpuAttrName) ? RowCost::Whole : RowCost::Leads;
  }

  /// What lies between two products joins the first, so that the second reads its rows in place.
  static RowAccess access(Op op, OpOperand &operand) {
    if (op->hasAttr(forGpuAttrName))
      return {Reach::Repeated};
    if (&operand == &op.getLhsMutable())
      return {!isa<FloatType>(elementTypeOf(op)) || followsProduct(operand.get()) ? Reach::Buffer
                                                                                  : Reach::Rows};
    return {op.getPackedColumns() ? Reach::Buffer : Reach::Scattered};
  }

  void emitKernels(KernelBuilder &kernels) {
    if (op->hasAttr(forGpuAttrName))
      emitProductInBlocks(kernels, op);
    else
      ProductKernels(kernels, op).emit();
  }
};

struct PackPanelsLowering : RowLowering<PackPanelsLowering, PackPanelsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Scattered}; }

  void emitKernels(KernelBuilder &kernels) {
    RightSide matrix(rows, op.getMatrix(), op.getTransposed(), std::nullopt);
    Buffer panels = kernels.bufferFor(op);
    kernels.launchSerial(
        {matrix.groups, matrix.chunks}, kernels.groupBytes(), [&](ArrayRef<Index> at) {
          matrix.pack({}, at[0], at[1], panels, at[0] * groupPanels, at[1] * matrix.chunkDepth);
        });
  }
};

} // namespace

void registerProductRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, PackPanelsLowering, ProductLowering>(registry);
}

} // namespace sluice
