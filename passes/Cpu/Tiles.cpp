#include "Cpu/Tiles.h"
#include "Rows/Panels.h"
#include "Support/Sums.h"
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

/// How one link of a chain multiplies and adds.
enum class Link : uint8_t {
  Floats,
  /// Four bytes at once.
  ByteDots,
  /// The same, if the instruction takes only signed bytes. Those on the left then have 128 taken
  /// off, and one more row of the tile, whose bytes are all -128, sums up what that changes.
  SignedDots,
  /// The even bytes and then the odd ones, as pairs of i16, since x86's `vpmaddubsw` would
  /// saturate. The rows on the left are widened beforehand, by `widenRows`.
  BytePairs,
};

Value reinterpret(Emitter &b, Value vector, unsigned bits) {
  auto type = cast<VectorType>(vector.getType());
  int64_t count = type.getNumElements() * type.getElementTypeBitWidth() / bits;
  return vector::BitCastOp::create(b, VectorType::get(count, b.getIntegerType(bits)), vector);
}

/// On x86, LLVM makes one `vpmaddwd` of this.
Value multiplyPairs(Emitter &b, Value first, Value second) {
  int64_t count = cast<VectorType>(first.getType()).getNumElements();
  auto widen = [&](Value pairs) -> Value {
    return arith::ExtSIOp::create(b, VectorType::get(2 * count, b.getI32Type()),
                                  reinterpret(b, pairs, 16));
  };
  Value left = widen(first), products = arith::MulIOp::create(b, left, widen(second));
  auto halves = vector::DeinterleaveOp::create(b, products);
  return arith::AddIOp::create(b, halves.getRes1(), halves.getRes2());
}

/// A *tile* is the sums that stay in registers while a chain runs: a few rows by a few panels.
class Tiler {
public:
  Tiler(Emitter &b, const BlockProduct &block, Link link, Type sumType, Type panelType,
        const CpuTarget &target)
      : b(b), block(block), link(link), sumType(sumType), panelType(panelType), target(target),
        lanes(target.vectorBits / 8 / elementBytes(sumType)), registers(target.vectorRegisters) {}

  void emit() {
    Index done = 0;
    for (int64_t panels = groupPanels; panels > 0; panels /= 2) {
      int64_t most = mostRows(panels * panelColumns / lanes);
      if (most <= 0)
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

  int64_t extraRows() const { return link == Link::SignedDots ? 1 : 0; }

  /// Beside the sums, the registers hold the operands of the shorter side and one of the longer.
  int64_t mostRows(int64_t vectors) const {
    int64_t rows = std::min(registers * 3 / 4 / vectors, maxTileRows);
    int64_t passing = link == Link::BytePairs || link == Link::SignedDots ? 2 : 1;
    // NEON multiplies pairs in two halves, each into a register of its own.
    if (link == Link::BytePairs && target.vectorBits == 128)
      passing += 3;
    if (rows * vectors + std::min(rows, vectors) + passing > registers)
      --rows;
    return rows - extraRows();
  }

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

    int64_t allRows = height + extraRows();
    Values sums(allRows * vectors, emitZero(b, type));
    // In one loop, LLVM would mix the two halves and run out of registers.
    for (int64_t half = 0; half < (link == Link::BytePairs ? 2 : 1); ++half)
      sums = emitFor(b, 0, block.depth, 1, sums, [&](Index step, ValueRange before) {
        for (Value start : half == 0 ? upcoming : Values())
          LLVM::Prefetch::create(b, emitByteOffset(b, start, step * block.aheadStep), /*rw=*/0,
                                 llvm::to_underlying(CacheLevel::Second), /*cache=*/1);
        Values factors(allRows), columns(vectors), next(before);
        if (link == Link::SignedDots)
          factors.back() = emitSignBits(type);
        // The operands of the shorter side stay in registers, and those of the longer pass through
        // one.
        for (int64_t count = 0; count < allRows * vectors; ++count) {
          int64_t row = vectors <= allRows ? count / vectors : count % allRows;
          int64_t vector = vectors <= allRows ? count % vectors : count / allRows;
          if (!columns[vector])
            columns[vector] = loadColumns(
                panels[vector / perPanel],
                step * block.rhsStep + vector % perPanel * lanes * elementBytes(panelType), half);
          if (!factors[row])
            factors[row] =
                loadFactor(rows[row], step * block.lhsStep + half * elementBytes(sumType));
          Value &sum = next[row * vectors + vector];
          sum = addProduct(factors[row], columns[vector], sum);
        }
        return next;
      });
    if (link == Link::SignedDots) {
      for (int64_t number = 0; number < height * vectors; ++number)
        sums[number] =
            arith::SubIOp::create(b, sums[number], sums[height * vectors + number % vectors]);
      sums.truncate(height * vectors);
    }
    storeSums(tile, findRows(tile, known, height, block.sums), sums);
  }

  Value emitSignBits(Type words) { return emitInteger(b, words, static_cast<int32_t>(0x80808080)); }

  Value loadFactor(Value row, Index offset) {
    auto type = VectorType::get(lanes, sumType);
    Value factor = vector::BroadcastOp::create(b, type, load(b, sumType, row, offset));
    return link == Link::SignedDots ? arith::XOrIOp::create(b, factor, emitSignBits(type)) : factor;
  }

  Value loadColumns(Value panel, Index offset, int64_t half) {
    Value stored = load(b, VectorType::get(lanes, panelType), panel, offset);
    if (link != Link::BytePairs)
      return link == Link::Floats ? convertFloat(b, stored, sumType) : stored;
    Value words = reinterpret(b, stored, 16), eight = emitInteger(b, words.getType(), 8);
    if (half == 0)
      words = arith::ShLIOp::create(b, words, eight);
    return reinterpret(b, arith::ShRSIOp::create(b, words, eight), 32);
  }

  Value addProduct(Value factors, Value columns, Value sums) {
    if (link == Link::Floats)
      return math::FmaOp::create(b, factors, columns, sums);
    if (link == Link::BytePairs)
      return arith::AddIOp::create(b, sums, multiplyPairs(b, factors, columns));
    Value left = reinterpret(b, factors, 8), right = reinterpret(b, columns, 8);
    return LLVM::CallIntrinsicOp::create(b, sums.getType(),
                                         b.getStringAttr(target.byteDots.intrinsic),
                                         ValueRange{sums, left, right})
        .getResult(0);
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
      for (auto [number, sum] : llvm::enumerate(sums)) {
        Value earlier = load(b, sum.getType(), rows[number / vectors], offsetOf(number));
        totals.push_back(link == Link::Floats ? Value(arith::AddFOp::create(b, earlier, sum))
                                              : arith::AddIOp::create(b, earlier, sum));
      }
      return totals;
    };
    Values totals = emitIf(b, block.adds, addEarlier, [&] { return sums; });
    for (auto [number, total] : llvm::enumerate(totals))
      store(b, total, rows[number / vectors], offsetOf(number));
  }

  Emitter &b;
  const BlockProduct &block;
  Link link;
  Type sumType, panelType;
  const CpuTarget &target;
  int64_t lanes, registers;
};

/// Copies rows of bytes as i16, with each four in the order 0, 2, 1, 3.
void widenRows(Emitter &b, BlockAddress source, BlockAddress target, Index rows, Index words) {
  emitFor(b, 0, rows, [&](Index row) {
    Value from = toPointer(b, source.start + row * source.stride);
    Value to = toPointer(b, target.start + row * target.stride);
    auto copy = [&](Index begin, Index end, int64_t step) {
      SmallVector<int64_t> order;
      for (int64_t first = 0; first < step * codesPerWord; first += codesPerWord)
        order.append({first, first + 2, first + 1, first + 3});
      auto type = VectorType::get(step * codesPerWord, b.getI8Type());
      emitFor(b, begin, end, step, {}, [&](Index word, ValueRange) {
        Value bytes = load(b, type, from, word * codesPerWord);
        bytes = vector::ShuffleOp::create(b, bytes, bytes, order);
        store(b, arith::ExtUIOp::create(b, type.clone(b.getI16Type()), bytes), to,
              word * (2 * codesPerWord));
        return Values();
      });
    };
    Index whole = words / 4 * 4;
    copy(0, whole, 4);
    copy(whole, words, 1);
  });
}

/// Widens a few rows at a time on the stack, where all the panels then find them.
void emitPairTiles(Emitter &b, const BlockProduct &block, const CpuTarget &target) {
  constexpr int64_t sliceRows = 2 * goodTileRows, wordBytes = 2 * codesPerWord;
  // Rows that are a power of two apart would compete for the same sets of the cache.
  constexpr int64_t rowBytes = maxChainLength * wordBytes + cacheLineBytes;
  Value room = LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()), b.getI8Type(),
                                      toI64(b, sliceRows * rowBytes), cacheLineBytes);
  BlockProduct slice = block;
  slice.lhs = {integerToIndex(b, LLVM::PtrToIntOp::create(b, b.getI64Type(), room)), rowBytes};
  slice.lhsStep = wordBytes;
  emitFor(b, 0, block.rows, sliceRows, {}, [&](Index first, ValueRange) {
    slice.rows = min(block.rows - first, sliceRows);
    slice.sums.start = block.sums.start + first * block.sums.stride;
    widenRows(b, {block.lhs.start + first * block.lhs.stride, block.lhs.stride}, slice.lhs,
              slice.rows, block.depth);
    Tiler(b, slice, Link::BytePairs, b.getI32Type(), b.getI32Type(), target).emit();
    return Values();
  });
}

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

void emitTiles(Emitter &b, const BlockProduct &block, Type lhsType, Type panelType,
               const CpuTarget &target, bool hasByteDots) {
  Link dots = target.byteDots.isSigned ? Link::SignedDots : Link::ByteDots;
  if (isa<FloatType>(lhsType))
    Tiler(b, block, Link::Floats, lhsType, panelType, target).emit();
  else if (hasByteDots)
    Tiler(b, block, dots, panelType, panelType, target).emit();
  else
    emitPairTiles(b, block, target);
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
