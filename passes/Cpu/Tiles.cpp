#include "Cpu/Tiles.h"
#include "Rows/Panels.h"
#include "Llvm/Frame.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {
namespace {

/// Each row of a tile takes a general register for its address.
constexpr int64_t maxTileRows = 8;
/// A lower tile loads too much for each multiply-add. It is used only if it holds all the rows.
constexpr int64_t goodTileRows = 6;

Value toPointer(Emitter &b, Index address) {
  return LLVM::IntToPtrOp::create(b, LLVM::LLVMPointerType::get(b.getContext()), toI64(b, address));
}

Value load(Emitter &b, Type type, Value start, Index bytes) {
  return LLVM::LoadOp::create(b, type, emitByteOffset(b, start, bytes), /*alignment=*/1);
}

void store(Emitter &b, Value value, Value start, Index bytes) {
  LLVM::StoreOp::create(b, value, emitByteOffset(b, start, bytes), /*alignment=*/1);
}

/// A *tile* is the sums that stay in registers while a chain runs: a few rows by a few panels.
class Tiler {
public:
  Tiler(Emitter &b, const BlockProduct &block, Type sumType, Type panelType, int64_t vectorBits)
      : b(b), block(block), sumType(sumType), panelType(panelType),
        lanes(vectorBits / 8 / elementBytes(sumType)),
        // A quarter of the registers are for the operands.
        sumRegisters(vectorBits == 512 ? 24 : 12) {}

  void emit() {
    Index done = 0;
    for (int64_t panels = groupPanels; panels > 0; panels /= 2) {
      int64_t most = std::min(sumRegisters / (panels * panelColumns / lanes), maxTileRows);
      if (most == 0)
        continue;
      Condition suits = Condition(panels == 1 || most >= goodTileRows) | (block.rows <= most);
      Index end = select(suits, done + (block.panels - done) / panels * panels, done);
      forEach(std::exchange(done, end), end, panels, [&](Index panel) {
        forEach(0, block.rows, most,
                [&](Index row) { emitLowestTile({row, panel, panels, row / most}, 0, most); });
      });
    }
  }

private:
  struct Tile {
    Index firstRow, firstPanel;
    int64_t panels;
    /// Among the tiles of these panels.
    Index number;
  };

  void forEach(Index begin, Index end, int64_t step, function_ref<void(Index)> body) {
    emitFor(b, begin, end, step, {}, [&](Index at, ValueRange) {
      body(at);
      return Values();
    });
  }

  /// Of the heights 1, 2, 4 and `most`, takes the first that holds the rest. That is above `known`.
  void emitLowestTile(const Tile &tile, int64_t known, int64_t most) {
    int64_t height = std::clamp<int64_t>(2 * known, 1, most);
    emitBranches(
        b, Condition(height == most) | (block.rows - tile.firstRow <= height),
        [&] { emitTile(tile, known, height); }, [&] { emitLowestTile(tile, height, most); });
  }

  /// A tile that is higher than the rest repeats the last row.
  Values findRows(const Tile &tile, int64_t known, int64_t height, BlockAddress of) {
    Values starts;
    for (int64_t number = 0; number < height; ++number) {
      Index row = tile.firstRow + number;
      starts.push_back(
          toPointer(b, of.start + (number <= known ? row : min(row, block.rows - 1)) * of.stride));
    }
    return starts;
  }

  /// The tiles of the same panels take turns, so that the prefetches are spread over all their
  /// time.
  Values findUpcomingPanels(const Tile &tile, int64_t height) {
    Values starts;
    for (int64_t number = 0; height > 2 && number < std::min<int64_t>(tile.panels, 2); ++number) {
      Index panel = tile.firstPanel + (tile.number * 2 + number) % tile.panels;
      starts.push_back(toPointer(b, block.ahead.start + panel * block.ahead.stride));
    }
    return starts;
  }

  void emitTile(const Tile &tile, int64_t known, int64_t height) {
    auto type = VectorType::get(lanes, sumType);
    int64_t perPanel = panelColumns / lanes, vectors = tile.panels * perPanel;
    Values rows = findRows(tile, known, height, block.lhs),
           upcoming = findUpcomingPanels(tile, height), panels;
    for (int64_t number = 0; number < tile.panels; ++number)
      panels.push_back(
          toPointer(b, block.rhs.start + (tile.firstPanel + number) * block.rhs.stride));

    Values zeros(height * vectors, emitZero(b, type));
    Values sums = emitFor(b, 0, block.depth, 1, zeros, [&](Index step, ValueRange before) {
      for (Value start : upcoming)
        LLVM::Prefetch::create(b, emitByteOffset(b, start, step * block.aheadStep), /*rw=*/0,
                               llvm::to_underlying(CacheLevel::Second), /*cache=*/1);
      Values factors(height), columns(vectors), next(before);
      // The operands of the shorter side stay in registers, and those of the longer pass through
      // one.
      for (int64_t count = 0; count < height * vectors; ++count) {
        int64_t row = vectors <= height ? count / vectors : count % height;
        int64_t vector = vectors <= height ? count % vectors : count / height;
        if (!columns[vector])
          columns[vector] = convertFloat(
              b,
              load(b, type.clone(panelType), panels[vector / perPanel],
                   (step * panelColumns + vector % perPanel * lanes) * elementBytes(panelType)),
              sumType);
        if (!factors[row])
          factors[row] = vector::BroadcastOp::create(
              b, type, load(b, sumType, rows[row], step * elementBytes(sumType)));
        Value &sum = next[row * vectors + vector];
        sum = math::FmaOp::create(b, factors[row], columns[vector], sum);
      }
      return next;
    });
    storeSums(tile, findRows(tile, known, height, block.sums), sums);
  }

  /// All loads come first, so a repeated row is added only once.
  void storeSums(const Tile &tile, ValueRange rows, const Values &sums) {
    size_t vectors = sums.size() / rows.size();
    auto offsetOf = [&](size_t number) {
      return (tile.firstPanel * panelColumns + static_cast<int64_t>(number % vectors) * lanes) *
             elementBytes(sumType);
    };
    auto addEarlier = [&] {
      Values totals;
      for (auto [number, sum] : llvm::enumerate(sums))
        totals.push_back(arith::AddFOp::create(
            b, load(b, sum.getType(), rows[number / vectors], offsetOf(number)), sum));
      return totals;
    };
    Values totals = emitIf(b, block.adds, addEarlier, [&] { return sums; });
    for (auto [number, total] : llvm::enumerate(totals))
      store(b, total, rows[number / vectors], offsetOf(number));
  }

  Emitter &b;
  const BlockProduct &block;
  Type sumType, panelType;
  int64_t lanes, sumRegisters;
};

/// Takes the elements that `pattern` names from each half of two vectors of 8.
Value shuffleHalves(Emitter &b, Value first, Value second, std::array<int64_t, 4> pattern) {
  SmallVector<int64_t> mask;
  for (int64_t half : {0, 4})
    for (int64_t place : pattern)
      mask.push_back(place + half);
  return vector::ShuffleOp::create(b, first, second, mask);
}

/// Four columns of eight rows. A vector is loaded from two rows, so no shuffle crosses its halves.
Values transposeEightByFour(Emitter &b, ValueRange rows, Index offset, Type type) {
  auto half = VectorType::get(4, type);
  Values given, pairs, columns;
  for (size_t row = 0; row < 4; ++row) {
    Value low = load(b, half, rows[row], offset), high = load(b, half, rows[row + 4], offset);
    given.push_back(
        vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq<int64_t>(8))));
  }
  for (int64_t column : {0, 2})
    for (size_t row : {0, 2})
      pairs.push_back(shuffleHalves(b, given[row], given[row + 1],
                                    {column, column + 8, column + 1, column + 9}));
  for (size_t pair : {0, 2})
    for (int64_t place : {0, 2})
      columns.push_back(
          shuffleHalves(b, pairs[pair], pairs[pair + 1], {place, place + 1, place + 8, place + 9}));
  return columns;
}

} // namespace

void emitTiles(Emitter &b, const BlockProduct &block, Type sumType, Type panelType,
               int64_t vectorBits) {
  Tiler(b, block, sumType, panelType, vectorBits).emit();
}

/// Eight rows at a time: more could all fall into one set of the cache, and evict each other.
void emitTransposition(Emitter &b, BlockAddress source, BlockAddress panels, Index rows,
                       Index depth, Type type) {
  int64_t bytes = elementBytes(type);
  type = b.getIntegerType(8 * bytes);
  emitFor(b, 0, roundUp(rows, panelColumns), 8, {}, [&](Index first, ValueRange) {
    Values starts;
    for (int64_t row = 0; row < 8; ++row)
      starts.push_back(toPointer(b, source.start + min(first + row, rows - 1) * source.stride));
    Value target = toPointer(b, panels.start + first / panelColumns * panels.stride +
                                    first % panelColumns * bytes);
    Index whole = depth / 4 * 4;
    emitFor(b, 0, whole, 4, {}, [&](Index column, ValueRange) {
      for (Value vector : transposeEightByFour(b, starts, column * bytes, type))
        store(b, vector, target, std::exchange(column, column + 1) * (panelColumns * bytes));
      return Values();
    });
    emitFor(b, whole, depth, [&](Index column) {
      for (int64_t row = 0; row < 8; ++row)
        store(b, load(b, type, starts[row], column * bytes), target,
              (column * panelColumns + row) * bytes);
    });
    return Values();
  });
}

} // namespace sluice
