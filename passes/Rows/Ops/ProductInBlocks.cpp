#include "Rows/Ops/ProductInBlocks.h"
#include "Products/Contraction.h"
#include "Rows/BlockTiles.h"

using namespace mlir;

namespace sluice {
namespace {

/// A chunk takes one cache line of each row on the left.
constexpr int64_t tileColumns = 64, tileHeightBytes = 256, chunkBytes = 128;
/// The sums of this many chunks are added in the tile, and those of such *sections* in the result.
constexpr int64_t sectionChunks = 128;

class BlockProduct {
public:
  BlockProduct(KernelBuilder &kernels, ProductOp op)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), op(op), type(elementTypeOf(op)),
        hasBytes(!isa<FloatType>(type)), tileRows(tileHeightBytes / elementBytes(type)),
        chunkDepth(chunkBytes / elementBytes(type)), width(rows.widthOf(op)),
        depth(rows.shapeOf(op.getRhs()).end()[op.getTransposed() ? -1 : -2]),
        target(kernels.bufferFor(op)) {
    Indices shape = rows.shapeOf(op);
    batch.assign(ArrayRef(shape).take_front(op.getBatchRank()));
    rowExtents.assign(ArrayRef(shape).drop_back().drop_front(batch.size()));
    height = saturatingProduct(rowExtents);
  }

  void emit() {
    Indices steps = batch;
    steps.append({divideCeil(height, tileRows), divideCeil(width, tileColumns)});
    Index chunks = max(divideCeil(depth, chunkDepth), 1);
    Index sections = divideCeil(chunks, sectionChunks);
    kernels.launchInBlocks(steps, kernels.groupBytes(), [&](ArrayRef<Index> at) {
      Tile tile{Indices(at.drop_back(2)), at.end()[-2] * tileRows, at.back() * tileColumns, 0, 0};
      tile.rows = min(rows.usedPartOf(height) - tile.top, tileRows);
      tile.columns = min(width - tile.left, tileColumns);
      emitWhen(b, tile.rows > 0, [&] {
        emitFor(b, 0, sections, [&](Index section) {
          Buffer sums = allocateTile(b, tileRows, tileColumns, type);
          Index first = section * sectionChunks;
          emitFor(b, first, min(first + sectionChunks, chunks),
                  [&](Index chunk) { addChunk(tile, chunk * chunkDepth, sums, chunk > first); });
          emitBranches(
              b, section > 0, [&] { write(tile, sums, /*adds=*/true); },
              [&] { write(tile, sums, /*adds=*/false); });
        });
      });
    });
  }

private:
  struct Tile {
    Indices sample;
    Index top, left, rows, columns;
  };

  Indices positionOf(const Tile &tile, Index row) const {
    Indices position = tile.sample;
    position.append(delinearize(tile.top + row, rowExtents));
    return position;
  }

  /// A row from column `start` on, in the type that is multiplied.
  Row readFrom(Value tensor, ArrayRef<Index> position, Index start, int64_t length) const {
    Row row = rows.row(tensor, position).shifted(start, length);
    if (hasBytes)
      return row;
    return {b, length, [row, this](Index column) { return row.realAt(column).to(type); }};
  }

  Buffer copyLeft(const Tile &tile, Index start, Index links) const {
    int64_t each = hasBytes ? codesPerWord : 1, room = chunkDepth * each;
    Buffer copy = allocateTile(b, tileRows, room, hasBytes ? b.getI8Type() : type);
    emitApart(b, tile.rows, room, [&](Index row) {
      writeSpan(b, copy.row(row), 0, links * each,
                readFrom(op.getLhs(), positionOf(tile, row), start * each, room));
    });
    return copy;
  }

  Buffer copyRight(const Tile &tile, Index start, Index links) const {
    Buffer copy = allocateTile(b, chunkDepth, tileColumns, type);
    auto read = [&](Index row, Index column, int64_t length) {
      Indices position = tile.sample;
      position.push_back(row);
      return readFrom(op.getRhs(), position, column, length);
    };
    if (op.getTransposed())
      emitApart(b, tile.columns, chunkDepth, [&](Index column) {
        writeColumn(b, copy, column, links, read(tile.left + column, start, chunkDepth));
      });
    else
      emitApart(b, links, tileColumns, [&](Index link) {
        writeSpan(b, copy.row(link), 0, tile.columns, read(start + link, tile.left, tileColumns));
      });
    return copy;
  }

  /// It multiplies all columns of the tile, also those that are never written out.
  void addChunk(const Tile &tile, Index start, const Buffer &sums, Condition adds) const {
    Index links = min(depth - start, chunkDepth);
    Buffer left = copyLeft(tile, start, links), right = copyRight(tile, start, links);
    TileProduct{sums, tile.rows, tileColumns, links, adds}.emit(
        b, [&](Index row, Index link, Index column, Value sum) -> Value {
          if (!hasBytes) {
            Real factor = left.loadReal({row, link});
            return fma(factor, right.loadReal({link, column}), Real(b, sum));
          }
          Values codes;
          for (int64_t byte = 0; byte < codesPerWord; ++byte)
            codes.push_back(left.row(row).load(b, link * codesPerWord + byte));
          return addNumbers(b, sum, multiplyBytes(b, right.row(link).load(b, column), codes));
        });
  }

  void write(const Tile &tile, const Buffer &sums, bool adds) const {
    emitApart(b, tile.rows, tileColumns, [&](Index row) {
      StoredRow own = target.row(positionOf(tile, row));
      writeSpan(b, own, tile.left, tile.columns,
                {b, width, [&](Index column) {
                   Value sum = sums.row(row).load(b, column - tile.left);
                   return adds ? addNumbers(b, own.load(b, column), sum) : sum;
                 }});
    });
  }

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  mutable ProductOp op;
  Type type;
  bool hasBytes;
  int64_t tileRows, chunkDepth;
  Index width, depth, height;
  Buffer target;
  /// The rows are the positions along `rowExtents`, for each position along `batch`.
  Indices batch, rowExtents;
};

} // namespace

void emitProductInBlocks(KernelBuilder &kernels, ProductOp op) { BlockProduct(kernels, op).emit(); }

} // namespace sluice
