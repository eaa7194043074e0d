#include "Rows/Ops/AttentionBlocks.h"

using namespace mlir;

namespace sluice {

/// Each block copies the whole other side, so it takes enough tokens to hide that. Its scores with
/// a chunk should stay near the first-level cache.
constexpr int64_t tiledOwn = 2 * groupColumns, tiledChunk = 96;
/// Small enough for a GPU's shared memory.
constexpr int64_t plainOwn = 32, plainChunk = 32;
/// The multiply-adds that take about as long as moving a byte.
constexpr int64_t stepsPerByte = 4;

void AttentionBlocks::prepare(std::optional<double> givenScale) {
  ownRoom = isTiled ? tiledOwn : plainOwn;
  chunkRoom = isTiled ? tiledChunk : plainChunk;
  scale = givenScale ? Real::constant(b, type, *givenScale)
                     : (1 / sqrt(Real::fromIndex(b, b.getF64Type(), rows.widthOf(query)))).to(type);
}

Offsets AttentionBlocks::findOffsets(RowBuilder &rows, Value offsets, Value query) {
  return {rows, offsets, rows.usedPartOf(rows.shapeOf(query).end()[-2]),
          rows.nameOf({query, "query"})};
}

void AttentionBlocks::launch(Side side, function_ref<void(const AttentionStep &)> body) {
  Indices own = rows.shapeOf(side == Side::Queries ? query : key);
  Indices work = rows.shapeOf(query), steps(ArrayRef(own).drop_back(2));
  Index length = own.end()[-2], keys = rows.shapeOf(key).end()[-2];
  Index sequences = offsets ? rows.widthOf(offsets) - 1 : 1;
  work.back() = divideCeil(rows.widthOf(query) + rows.widthOf(value), stepsPerByte);
  work.push_back(keys / sequences);
  Index bytes = saturatingSum({kernels.groupBytes(), saturatingProduct(work)});
  // The heads of a sequence follow each other, since models keep them side by side in memory.
  if (offsets)
    steps.insert(steps.begin(), sequences + length / ownRoom);
  else
    steps.push_back(divideCeil(length, ownRoom));
  auto step = [&](ArrayRef<Index> at) {
    if (offsets)
      return enterSequence({.side = side, .batch = Indices(at.drop_front())}, at.front(), body);
    Index first = at.back() * ownRoom;
    body({.side = side,
          .batch = Indices(at.drop_back()),
          .others = rows.shapeOf(side == Side::Queries ? key : query).end()[-2],
          .own = {first, min(length - first, ownRoom)}});
  };
  if (isTiled)
    kernels.launchSerial(steps, bytes, step);
  else if (isForGpu)
    kernels.launchInBlocks(steps, bytes, step);
  else
    kernels.launch(steps, bytes, step);
}

/// The number of blocks is not known at launch. So sequence `n` gets the *slots* from
/// `n + offsets[n] / ownRoom` on, which are enough for it, and the spare ones do nothing.
void AttentionBlocks::enterSequence(AttentionStep step, Index slot,
                                    function_ref<void(const AttentionStep &)> body) const {
  Offsets cuts = findOffsets(rows, offsets, query);
  // Offsets that fall could hide a sequence from the search, so each is also checked by its number.
  emitWhen(b, slot < cuts.numBags(), [&] { cuts.find(slot); });
  auto firstSlotOf = [&](Index sequence) { return sequence + cuts.read(sequence) / ownRoom; };
  step.sequence =
      emitCountLeading(b, cuts.numBags(), [&](Index each) { return firstSlotOf(each) <= slot; }) -
      1;
  emitWhen(b, step.sequence >= 0, [&] {
    auto [begin, end] = cuts.find(step.sequence);
    step.start = begin;
    step.others = end - begin;
    for (Index extent : mask ? Indices(ArrayRef(rows.shapeOf(mask)).take_back(2)) : Indices())
      emitRequire(b, equal(extent, 1) | (step.others <= extent),
                  "sequence {} has {} rows, but " + rows.nameOf({mask, "mask"}) + " covers only {}",
                  {step.sequence, step.others, extent});
    Index first = (slot - firstSlotOf(step.sequence)) * ownRoom;
    step.own = {first, min(step.others - first, ownRoom)};
    emitWhen(b, inRange(first, step.others), [&] { body(step); });
  });
}

void AttentionBlocks::forEachChunk(const AttentionStep &step,
                                   function_ref<void(Tokens)> body) const {
  Index begin = 0, end = step.others;
  if (isCausal && step.side == Side::Queries)
    end = min(end, step.own.first + step.own.count);
  else if (isCausal)
    begin = step.own.first;
  emitFor(b, begin, end, chunkRoom, {}, [&](Index first, ValueRange) {
    body({first, min(end - first, chunkRoom)});
    return Values();
  });
}

Indices AttentionBlocks::positionOf(Value tensor, const AttentionStep &step, Index token) const {
  Indices position;
  for (auto [at, own, all] : llvm::zip(step.batch, rows.shapeOf(tensor), rows.shapeOf(query))) {
    Index sharers = 1;
    if (!own.sameAs(all))
      rows.atLaunch([&, &own = own, &all = all] { sharers = all / own; });
    position.push_back(at / sharers);
  }
  position.push_back(step.start + token);
  return position;
}

Index AttentionBlocks::paddedWidthOf(Value tensor) const {
  Index width = rows.widthOf(tensor);
  if (isTiled)
    rows.atLaunch([&] { width = roundUp(width, panelColumns); });
  return width;
}

Buffer AttentionBlocks::allocateRows(Value tensor, bool areOwn) const {
  return allocateScratchBlock(b, {areOwn ? ownRoom : chunkRoom, paddedWidthOf(tensor)}, type);
}

/// The row that lies `number` tokens after `position`.
Row AttentionBlocks::readRow(Value tensor, Indices position, Index number, bool scales) const {
  position.back() = position.back() + number;
  Row source = rows.row(tensor, position);
  return {b, source.width(), [=, this](Index column) {
            return scales ? source.realAt(column) * scale : source.realAt(column);
          }};
}

Buffer AttentionBlocks::copyRows(Value tensor, const AttentionStep &step,
                                 std::optional<Tokens> chunk, bool scales) const {
  Tokens tokens = chunk.value_or(step.own);
  Buffer copy = allocateRows(tensor, !chunk);
  Index width = rows.widthOf(tensor), padded = paddedWidthOf(tensor);
  Indices position = positionOf(tensor, step, tokens.first);
  emitApart(b, tokens.count, width, [&](Index number) {
    Row source = readRow(tensor, position, number, scales);
    // Whatever the memory held might be subnormal, and slow to multiply.
    emitWhen(b, isTiled ? padded > width : false, [&] {
      writeSpan(b, copy.row(number), padded - panelColumns, panelColumns,
                Row::splat(b, padded, emitZero(b, type)));
    });
    writeSpan(b, copy.row(number), 0, width, source);
  });
  return copy;
}

Buffer AttentionBlocks::copyOwn(Value tensor, const AttentionStep &step, bool scales) const {
  Index width = rows.widthOf(tensor);
  if (!isTiled) {
    Buffer turned = allocateTile(b, width, ownRoom, type);
    Indices position = positionOf(tensor, step, step.own.first);
    emitApart(b, step.own.count, width, [&](Index number) {
      writeColumn(b, turned, number, width, readRow(tensor, position, number, scales));
    });
    return turned;
  }
  Buffer copy = copyRows(tensor, step, std::nullopt, scales);
  Buffer panels = allocateScratchBlock(b, {ownRoom / panelColumns, width, panelColumns}, type);
  transposeBlock(b, Corner::ofRows(b, copy.value(), {0, 0}),
                 Corner::ofPanels(b, panels.value(), 0, 0), step.own.count, width);
  return panels;
}

Buffer AttentionBlocks::dots(const AttentionStep &step, Tokens chunk, const Buffer &others,
                             const Buffer &own, Index depth) const {
  // Rows that are a power of two apart would compete for the same sets of the cache.
  Buffer block = allocateScratchBlock(b, {chunkRoom, ownRoom + (isTiled ? panelColumns : 0)}, type);
  if (isTiled) {
    Corner panels = Corner::ofPanels(b, own.value(), 0, 0);
    multiplyBlock(b, Corner::ofRows(b, others.value(), {0, 0}), panels,
                  Corner::ofRows(b, block.value(), {0, 0}), chunk.count, depth,
                  divideCeil(step.own.count, panelColumns), /*adds=*/false, panels);
    return block;
  }
  TileProduct{block, chunk.count, ownRoom, depth, /*adds=*/false, /*rowsTogether=*/2}.emit(
      b, [&](Index row, Index link, Index column, Value sum) {
        Real factor = others.loadReal({row, link});
        return fma(factor, own.loadReal({link, column}), Real(b, sum));
      });
  return block;
}

void AttentionBlocks::accumulate(const AttentionStep &step, Tokens chunk, const Buffer &weights,
                                 const Buffer &others, Index width, const Buffer &totals,
                                 Condition adds) const {
  if (isTiled) {
    Corner panels = Corner::ofRows(b, others.value(), {0, 0}).asPanels();
    return multiplyBlock(b, Corner::ofRows(b, weights.value(), {0, 0}).transposed(), panels,
                         Corner::ofRows(b, totals.value(), {0, 0}), step.own.count, chunk.count,
                         divideCeil(width, panelColumns), adds, panels);
  }
  TileProduct{totals, step.own.count, width, chunk.count, adds}.emit(
      b, [&](Index row, Index link, Index column, Value sum) {
        Real weight = weights.loadReal({link, row});
        return fma(weight, others.loadReal({link, column}), Real(b, sum));
      });
}

/// In tiles a block is whole panels, whose spare columns repeat the last token. In sweeps it has
/// all its columns, and nothing reads the results of the spare ones.
void AttentionBlocks::forEachStripe(const AttentionStep &step,
                                    function_ref<void(Index, Index)> body) const {
  if (!isTiled)
    return body(0, ownRoom);
  emitFor(b, 0, step.own.count, panelColumns, {}, [&](Index start, ValueRange) {
    body(start, panelColumns);
    return Values();
  });
}

void AttentionBlocks::fillBlock(const AttentionStep &step, Tokens chunk, const Buffer &block,
                                function_ref<Real(Index, Index)> compute) const {
  forEachStripe(step, [&](Index start, Index length) {
    emitApart(b, chunk.count, length, [&](Index row) {
      writeSpan(b, block.row(row), start, length,
                {b, ownRoom, [&](Index column) { return compute(row, column); }});
    });
  });
}

void AttentionBlocks::fillColumns(const AttentionStep &step, const StoredRow &target,
                                  function_ref<Real(Index)> compute) const {
  forEachStripe(step, [&](Index start, Index length) {
    writeSpan(b, target, start, length,
              {b, ownRoom, [&](Index column) { return compute(column); }});
  });
}

/// A row for each query, with what is added to its scores.
Buffer AttentionBlocks::copyMask(const AttentionStep &step, Tokens queries, Tokens keys,
                                 Index height, Index width) const {
  Buffer copy = allocateScratchBlock(b, {height, width}, type);
  Indices extents = rows.shapeOf(mask), position = step.batch;
  if (offsets)
    position.insert(position.begin(), step.sequence);
  auto biasAt = [&](const Row &row, Index column) {
    Value element = row.at(column);
    return element.getType().isInteger(1)
               ? select({b, element}, Real::constant(b, type, 0), -infinity)
               : Real(b, element).to(type);
  };
  emitApart(b, queries.count, width, [&](Index number) {
    position.push_back(queries.first + number);
    for (auto [at, extent] : llvm::zip(position, extents))
      at = select(equal(extent, 1), 0, at);
    Row row = rows.row(mask, position);
    auto write = [&](const Row &biases) { writeSpan(b, copy.row(number), 0, keys.count, biases); };
    emitBranches(
        b, equal(extents.back(), 1), [&] { write(Row::splat(b, width, biasAt(row, 0))); },
        [&] { write({b, width, [&](Index column) { return biasAt(row, column + keys.first); }}); });
  });
  return copy;
}

void AttentionBlocks::applyMask(const AttentionStep &step, Tokens chunk, const Buffer &block,
                                function_ref<Real(Real, Real)> change) const {
  auto applyFrom = [&](function_ref<Real(Index, Index)> biasAt) {
    fillBlock(step, chunk, block, [&](Index row, Index column) {
      Real element = block.loadReal({row, column});
      return change(element, biasAt(row, column));
    });
  };
  if (step.side == Side::Keys) {
    Buffer biases = copyMask(step, chunk, step.own, chunkRoom, ownRoom);
    return applyFrom([&](Index row, Index column) { return biases.loadReal({row, column}); });
  }
  auto applyOneRow = [&] {
    Buffer biases = copyMask(step, {0, 1}, chunk, 1, chunkRoom);
    applyFrom([&](Index row, Index) { return biases.loadReal({0, row}); });
  };
  emitBranches(b, equal(rows.shapeOf(mask).end()[-2], 1), applyOneRow, [&] {
    Buffer biases = copyMask(step, step.own, chunk, ownRoom, chunkRoom);
    if (!isTiled)
      return applyFrom([&](Index row, Index column) { return biases.loadReal({column, row}); });
    Buffer turned = allocateScratchBlock(b, {chunkRoom, panelColumns}, type);
    forEachStripe(step, [&](Index start, Index length) {
      transposeBlock(b, Corner::ofRows(b, biases.value(), {start, 0}), {turned.value(), 0, 0},
                     min(step.own.count - start, length), chunk.count);
      emitFor(b, 0, chunk.count, [&](Index row) {
        writeSpan(b, block.row(row), start, length,
                  {b, ownRoom, [&](Index column) {
                     Real element = block.loadReal({row, column});
                     return change(element, turned.loadReal({row, column - start}));
                   }});
      });
    });
  });
}

/// The hidden scores of a row are one span, which only the rows near the diagonal have.
void AttentionBlocks::hideLaterKeys(const AttentionStep &step, Tokens chunk,
                                    const Buffer &block) const {
  Index diagonal = step.own.first - chunk.first;
  // A GPU's threads do not wait between two writes, so there the scores are read and written again.
  if (!isTiled)
    return fillBlock(step, chunk, block, [&](Index row, Index column) {
      Index own = column + diagonal;
      Condition isHidden = step.side == Side::Queries ? row > own : own > row;
      return select(isHidden, -infinity, block.loadReal({row, column}));
    });
  Row hidden = Row::splat(b, ownRoom, emitFloat(b, type, -infinity));
  if (step.side == Side::Queries)
    return emitFor(b, max(diagonal + 1, 0), chunk.count,
                   [&](Index row) { writeSpan(b, block.row(row), 0, row - diagonal, hidden); });
  emitFor(b, 0, min(chunk.count, diagonal + step.own.count - 1), [&](Index row) {
    Index seen = row - diagonal + 1;
    writeSpan(b, block.row(row), seen, step.own.count - seen, hidden);
  });
}

Buffer AttentionBlocks::scores(const AttentionStep &step, Tokens chunk, const Buffer &others,
                               const Buffer &own) const {
  Buffer block = dots(step, chunk, others, own, rows.widthOf(query));
  if (mask)
    applyMask(step, chunk, block, [&](Real score, Real bias) {
      Condition isHidden = equal(bias, -infinity);
      return select(isHidden, maskedScore, score + bias);
    });
  if (isCausal)
    hideLaterKeys(step, chunk, block);
  return block;
}

/// Each chunk may raise a query's largest score, which then shrinks all that was summed before.
Softmax AttentionBlocks::runSoftmax(const AttentionStep &step, const Buffer &queries) const {
  Softmax state{allocateColumns(), allocateColumns(), allocateRows(value, /*areOwn=*/true)};
  auto read = [&](const StoredRow &row, Index column) { return Real(b, row.load(b, column)); };
  fillColumns(step, state.largest, [&](Index) { return Real::constant(b, type, -infinity); });
  fillColumns(step, state.sums, [&](Index) { return Real::constant(b, type, 0); });
  Index width = rows.widthOf(value);
  forEachChunk(step, [&](Tokens chunk) {
    Buffer block = scores(step, chunk, copyRows(key, step, chunk), queries);
    StoredRow next = allocateColumns(), bases = allocateColumns(), shrinks = allocateColumns();
    // This passes over a NaN, which the powers then bring into the sum.
    fillColumns(step, next, [&](Index column) {
      return emitFold(0, chunk.count, read(state.largest, column), [&](Index row, Real largest) {
        Real score = block.loadReal({row, column});
        return select(score > largest, score, largest);
      });
    });
    fillColumns(step, bases, [&](Index column) { return baseOf(read(next, column)); });
    fillColumns(step, shrinks, [&](Index column) {
      Real before = read(state.largest, column);
      return exp(before - read(bases, column));
    });
    fillColumns(step, state.largest, [&](Index column) { return read(next, column); });
    fillBlock(step, chunk, block, [&](Index row, Index column) {
      Real score = block.loadReal({row, column});
      return exp(score - read(bases, column));
    });
    fillColumns(step, state.sums, [&](Index column) {
      Real sum = emitFold(0, chunk.count, Real::constant(b, type, 0),
                          [&](Index row, Real so) { return so + block.loadReal({row, column}); });
      Real before = read(state.sums, column);
      return fma(before, read(shrinks, column), sum);
    });
    Condition isLater = chunk.first > 0;
    emitApart(b, select(isLater, step.own.count, 0), width, [&](Index row) {
      Real shrink = read(shrinks, row);
      writeSpan(
          b, state.totals.row(row), 0, width,
          {b, width, [&](Index column) { return state.totals.loadReal({row, column}) * shrink; }});
    });
    accumulate(step, chunk, block, copyRows(value, step, chunk), width, state.totals, isLater);
  });
  return state;
}

Condition AttentionBlocks::givesZeros(const AttentionStep &step, Real sum) const {
  if (zeroRows == ZeroRows::None)
    return equal(step.others, 0);
  return zeroRows == ZeroRows::Blind ? equal(sum, 0) : !(sum > 0);
}

} // namespace sluice
