#include "Gpu/SweepDistributor.h"
#include "Rows/Sweep.h"
#include "Support/Sums.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {

/// What a thread may keep of one row without spilling, in the largest block.
constexpr int64_t maxHeldColumns = 32, maxHeldVectors = 8;
constexpr int64_t restVectors = 2;
/// A sweep that only uses held rows takes this many columns of them at a time.
constexpr int64_t partColumns = 8;
/// Elements that are loaded singly take a register each, so fewer rows are in flight.
constexpr int64_t maxElementsInFlight = 16;

static std::optional<int64_t> widthOf(Value buffer) {
  int64_t width = cast<MemRefType>(buffer.getType()).getShape().back();
  return ShapedType::isStatic(width) ? std::optional(width) : std::nullopt;
}

static bool isForwardedScratch(const Accesses &accesses, Value view) {
  return rootOf(view).getDefiningOp<memref::AllocaOp>() && accesses.isForwarded(rootOf(view));
}

SweepDistributor::SweepDistributor(TeamState &state, linalg::GenericOp sweep,
                                   const LaneAnalysis &analysis, const Totals &totals)
    : state(state), b(state.b), sweep(sweep), analysis(analysis), totals(totals),
      isHeld(state.accesses.sharesRow(sweep)), lanes(state.schedule.getLanes()),
      length(b, lengthOf(b, sweep)) {
  // Registers are short in a team that is sized at launch, and such a row is quick to read again.
  auto isInSharedScratch = [&](Value view) {
    return rootOf(view).getDefiningOp<memref::AllocaOp>() &&
           state.accesses.isSharedBetweenThreads(rootOf(view));
  };
  if (!totals.empty() && !state.team->size().constant() &&
      llvm::all_of(sweep.getInputs(), isInSharedScratch))
    isHeld = false;
}

/// True if the first few columns should be peeled off to align the stores. Not for rows of a whole
/// number of vectors: those are expected to be aligned, and fall back to scalar accesses if not.
bool SweepDistributor::shouldAlignDestination() {
  if (isHeld || !totals.empty() || analysis.hasInnerLoop() || lanes == 1)
    return false;
  Place start = Place::startOf(b, sweep.getOutputs().front());
  return !start.column.constant() || !(start.column % lanes).is(0) ||
         widthOf(start.buffer).value_or(1) % lanes != 0;
}

void SweepDistributor::cutRow() {
  std::optional<int64_t> longest = length.constant();
  if (!isHeld && totals.empty()) {
    if (!longest)
      longest = widthOf(rootOf(sweep.getOutputs().front()));
    if (longest && *longest < 2 * lanes && *longest % lanes != 0)
      lanes = 1;
  }
  alignsDestination = shouldAlignDestination();
  if (alignsDestination) {
    Place start = Place::startOf(b, sweep.getOutputs().front());
    head = min(emitColumnsToAlignment(b, start, lanes), length);
  }
  vectors = (length - head) / lanes;
  edges = lanes == 1 ? 0 : length - vectors * lanes;

  stepVectors = state.schedule.getVectors();
  std::optional<int64_t> members = state.team->size().constant();
  // A team that is sized at launch may be the largest block, which has few registers, and each
  // vector of a step would need its own address.
  if (!members && !isHeld && state.schedule.getCooperative())
    stepVectors = 1;
  // No team has use for more, such as for the border of a pad.
  if (longest && !isHeld && *longest / lanes <= stepVectors)
    stepVectors = std::min<int64_t>(stepVectors, 1);
  if (!longest || !members)
    return;
  int64_t needed = llvm::divideCeilSigned(*longest / lanes, *members);
  int64_t most = isHeld ? std::min(maxHeldColumns / lanes, maxHeldVectors) : 0;
  if (needed > std::max(most, stepVectors))
    return;
  stepVectors = needed;
  isOneStep = edges.constant().value_or((alignsDestination ? 2 : 1) * (lanes - 1)) <= *members;
}

void SweepDistributor::findGathers() {
  sweep.walk([&](Operation *load) {
    auto isOfOuterBuffer = [&] {
      return !sweep.getRegion().isAncestor(load->getOperand(0).getParentRegion());
    };
    if (isTrailerLoad(load) && isOfOuterBuffer())
      trailers[load->getOperand(0)] = cast<vector::LoadOp>(load);
    if (!isa<memref::LoadOp, LoadNibbleOp>(load) || analysis.isUniform(load))
      return;
    if (load->getOperands().back().getDefiningOp<linalg::IndexOp>() && isOfOuterBuffer())
      gathers.push_back(load);
    if (auto loop = load->getParentOfType<scf::ForOp>(); loop && sweep->isAncestor(loop))
      ++loadsIn[loop];
  });
}

/// Marks the body for the form that is emitted next.
void SweepDistributor::markBatches(bool isAligned) {
  int64_t inFlight = state.schedule.getInFlight();
  if (!isAligned)
    inFlight = std::min(inFlight, maxElementsInFlight / lanes);
  for (auto [loop, loads] : loadsIn) {
    uint64_t batch = inFlight / std::max<int64_t>(stepVectors, 1) / loads;
    loop->setAttr(batchAttrName, b.getI64IntegerAttr(llvm::bit_floor(batch)));
  }
  sweep.walk([&](vector::LoadOp load) {
    if (trailers.contains(load.getBase()))
      load.setAlignment(isAligned ? std::optional(load.getType().getNumElements()) : std::nullopt);
  });
}

/// The rows of a packed table are aligned at best to the size of their scale and bias.
int64_t SweepDistributor::alignedLanesOf(Value table) const {
  vector::LoadOp trailer = trailers.lookup(table);
  return trailer ? trailer.getType().getNumElements() : lanes;
}

Condition SweepDistributor::emitGathersAreAligned() {
  Condition isAligned = true;
  for (Operation *read : gathers) {
    Value table = read->getOperand(0);
    isAligned = isAligned & emitRowsAreAligned(b, table, head, alignedLanesOf(table)) &
                (isa<LoadNibbleOp>(read) ? equal(head, 0) : true);
  }
  for (Value table : llvm::make_first_range(trailers))
    isAligned =
        isAligned & emitRowsAreAligned(b, table, {b, memref::getMixedSize(b, b.getLoc(), table, 1)},
                                       alignedLanesOf(table));
  return isAligned;
}

Values SweepDistributor::variablesOf(Value view, const Slices &slices) {
  Values &variables = state.variables[view];
  auto top = Emitter::atBlockBegin(b.getLoc(), sweep->getParentOfType<KernelOp>().getBody());
  for (const Slice &slice : ArrayRef(slices).drop_front(variables.size()))
    variables.push_back(memref::AllocaOp::create(
        top, MemRefType::get({}, VectorType::get(slice.piece.lanes, elementTypeOf(view)))));
  return variables;
}

/// Shrinks scratch of `?` width to nothing if the whole row fits into the first step, which is held
/// in registers.
void SweepDistributor::dropHeldScratch(Value view) {
  auto scratch = rootOf(view).getDefiningOp<memref::AllocaOp>();
  if (scratch.getDynamicSizes().empty())
    return;
  OpBuilder::InsertionGuard guard(b);
  auto kernel = scratch->getParentOfType<KernelOp>();
  b.setInsertionPoint(kernel);
  Index width(b, scratch.getDynamicSizes().front()), members(b, kernel.getThreads()[0]);
  Condition fits = (width <= members * (stepVectors * lanes)) & (min(width, lanes - 1) <= members);
  scratch.getDynamicSizesMutable().assign(select(fits, 0, width).toValue(b));
  scratch->setAttr(seldomAttrName, b.getUnitAttr());
}

/// A team that never waits is as large as its rows need, so one step takes all whole vectors.
bool SweepDistributor::isCovered() const {
  return state.coversRows && !state.accesses.findSpanLoop(sweep) && !analysis.hasInnerLoop() &&
         lanes == state.schedule.getLanes() && stepVectors == state.schedule.getVectors();
}

void SweepDistributor::run() {
  cutRow();
  if (length.is(0))
    return;
  findGathers();
  Values partials = totals.emitIdentities(b, Piece{0, lanes});
  partials.append(totals.emitIdentities(b, Piece{0, 1}));

  Index members = state.team->size(), vector = state.team->member(), edge = vector;
  if (isHeld || isOneStep) {
    partials = emitStep(slicesAt(vector, edge), partials, isHeld);
    vector = vector + members * stepVectors;
    edge = edge + members;
    // The held step leaves fewer registers for the rest.
    stepVectors = std::min(stepVectors, restVectors);
  }
  if (!isOneStep && !isHeld && isCovered()) {
    Slices whole = slicesAt(vector, edge);
    whole.truncate(stepVectors);
    emitStep(whole, {}, /*holds=*/false);
    stepVectors = 0;
    emitFor(b, edge, edges, members, {}, [&](Index next, ValueRange) {
      return emitStep(slicesAt(0, next), {}, /*holds=*/false);
    });
  } else if (!isOneStep) {
    int64_t spread = std::max<int64_t>(stepVectors, 1);
    Index end = edges.is(0) ? vectors : max(vectors, vector + (edges - edge) * spread);
    partials =
        emitFor(b, vector, end, members * spread, partials, [&](Index next, ValueRange carried) {
          Values stepped = emitStep(slicesAt(next, edge + (next - vector) / spread), carried,
                                    /*holds=*/false);
          return endLongChains(next + members * spread, stepped);
        });
  }
  if (!totals.empty())
    storeTotals(partials);
}

SweepDistributor::Slices SweepDistributor::slicesAt(Index vector, Index edge) const {
  Slices slices;
  for (int64_t number = 0; number < stepVectors; ++number) {
    Index index = vector + state.team->size() * number;
    bool isWhole = isOneStep && (state.team->size() * (number + 1) <= vectors).is(true);
    slices.push_back({{head + index * lanes, lanes}, isWhole ? true : index < vectors});
  }
  if (!edges.is(0)) {
    Index column = edge + vectors * lanes;
    slices.push_back({{head.is(0) ? column : select(edge < head, edge, column), 1}, edge < edges});
  }
  return slices;
}

const Values *SweepDistributor::findHeld(Value view) const {
  auto row = state.held.find(view);
  return row != state.held.end() && isInScope(b, row->second.block) ? &row->second.vectors
                                                                    : nullptr;
}

/// True if it reads a held row and leaves none. Its other rows, such as a norm's scale, then need
/// not all be in registers at once.
bool SweepDistributor::onlyUsesHeldRows() const {
  auto isHeldInput = [&](Value view) { return findHeld(view); };
  auto isOwn = [&](Value view) { return !state.accesses.isWalkedByOthers(view, sweep); };
  return totals.empty() && stepVectors * lanes > partColumns && !analysis.hasInnerLoop() &&
         llvm::any_of(sweep.getInputs(), isHeldInput) && llvm::all_of(sweep.getOutputs(), isOwn) &&
         llvm::all_of(sweep.getInputs(),
                      [&](Value view) { return isHeldInput(view) || isOwn(view); });
}

Values SweepDistributor::emitStep(const Slices &slices, ValueRange partials, bool holds) {
  if (slices.empty())
    return partials;
  if (holds && !firstSlice && onlyUsesHeldRows()) {
    size_t count = std::max<int64_t>(partColumns / lanes, 1);
    for (size_t first = 0; first < slices.size(); first += count) {
      firstSlice = first;
      emitStep(Slices(ArrayRef(slices).drop_front(first).take_front(count)), {}, /*holds=*/true);
    }
    firstSlice.reset();
    return {};
  }
  SmallVector<Values> operands = readOperands(slices, holds);
  if (!totals.empty())
    return accumulate(slices, operands, partials);
  Values results = computeActive(slices, operands);
  for (auto [number, view] : llvm::enumerate(sweep.getOutputs()))
    write(view, slices, ValueRange(results).slice(number * slices.size(), slices.size()), holds);
  return {};
}

SmallVector<Values> SweepDistributor::readOperands(const Slices &slices, bool holds) {
  SmallVector<Values> operands(sweep->getNumOperands());
  SmallVector<std::pair<size_t, Place>> unread;
  Condition isAligned = true;
  for (auto [number, view] : llvm::enumerate(sweep.getOperands())) {
    if (rankOf(view) == 0 || sweep.getBody()->getArgument(number).use_empty())
      continue;
    if (const Values *row = holds ? findHeld(view) : nullptr) {
      operands[number] = ValueRange(*row).slice(firstSlice.value_or(0), slices.size());
      continue;
    }
    if (holds && state.accesses.isPrivate(rootOf(view))) {
      for (Value variable : variablesOf(view, slices))
        operands[number].push_back(memref::LoadOp::create(b, variable, ValueRange()));
      continue;
    }
    unread.emplace_back(number, Place::startOf(b, view));
    isAligned = isAligned & emitIsAligned(b, unread.back().second + head, lanes);
  }
  if (unread.empty())
    return operands;

  auto loadAll = [&](bool aligned) {
    Values all;
    for (const Place &start : llvm::make_second_range(unread))
      for (const Slice &slice : slices)
        all.push_back(loadSlice(b, slice, start + slice.piece.offset, aligned));
    return all;
  };
  Values loaded = emitIf(
      b, stepVectors > 0 ? isAligned : false, [&] { return loadAll(true); },
      [&] { return loadAll(false); });
  for (auto [order, number] : llvm::enumerate(llvm::make_first_range(unread))) {
    operands[number] = ValueRange(loaded).slice(order * slices.size(), slices.size());
    if (holds)
      hold(sweep->getOperand(number), operands[number]);
  }
  return operands;
}

Values SweepDistributor::emitZeros(const Slices &slices) {
  Values zeros;
  for (Value output : sweep.getOutputs())
    for (const Slice &slice : slices)
      zeros.push_back(emitZero(b, VectorType::get(slice.piece.lanes, elementTypeOf(output))));
  return zeros;
}

/// Cheap arithmetic also runs on the zeros of inactive slices. An exponential is worth a branch.
Values SweepDistributor::computeActive(const Slices &slices, ArrayRef<Values> arguments) {
  if (sweep.getBody()->getOps<math::ExpOp>().empty() || analysis.hasInnerLoop())
    return compute(slices, arguments);
  Values results(sweep.getNumDpsInits() * slices.size());
  for (size_t number = 0; number < slices.size(); ++number) {
    SmallVector<Values> own;
    for (const Values &argument : arguments)
      own.push_back(argument.empty() ? Values() : Values{argument[number]});
    Slices one{slices[number]};
    Values found = emitIf(
        b, one[0].isActive, [&] { return compute({{one[0].piece, true}}, own); },
        [&] { return emitZeros(one); });
    for (auto [output, value] : llvm::enumerate(found))
      results[output * slices.size() + number] = value;
  }
  return results;
}

Values SweepDistributor::compute(Slices slices, ArrayRef<Values> arguments) {
  Pieces pieces = llvm::map_to_vector<2>(slices, std::mem_fn(&Slice::piece));
  auto emitBody = [&](const Slices &own, bool isAligned) {
    markBatches(isAligned);
    return widenBody(b, sweep, analysis, 0, pieces, arguments,
                     [&](Operation *read, size_t piece, const Place &place, int64_t count) {
                       Slice slice = own[piece];
                       slice.piece.lanes = count;
                       if (isAligned && llvm::is_contained(gathers, read))
                         return loadInParts(b, slice, place, alignedLanesOf(place.buffer));
                       return loadSlice(b, slice, place, /*isAligned=*/false);
                     });
  };
  auto emitForms = [&] {
    Condition isAligned =
        !gathers.empty() && slices.front().piece.lanes > 1 ? emitGathersAreAligned() : false;
    // Aligned rows seldom have edge columns, so the fast form is used only without them and needs
    // no code for them.
    Slices fast = slices;
    if (!edges.constant() && slices.size() > 1 && !isAligned.is(false)) {
      isAligned = isAligned & equal(edges, 0);
      fast.back().isActive = false;
      // The branch around both forms has then tested a lone vector.
      if (fast.size() == 2)
        fast.front().isActive = true;
    }
    return emitIf(
        b, isAligned, [&] { return emitBody(fast, true); },
        [&] { return emitBody(slices, false); });
  };
  if (llvm::all_of(sweep.getBody()->without_terminator(),
                   [](Operation &op) { return isPure(&op); }))
    return emitForms();

  // Loads and checks that are the same for all columns are valid only if there is a column.
  return emitIf(b, slices.front().isActive | slices.back().isActive, emitForms,
                [&] { return emitZeros(slices); });
}

void SweepDistributor::hold(Value view, ValueRange values) {
  if (firstSlice || !state.accesses.isStable(view))
    return;
  Value firstElement;
  if (isa<FloatType>(elementTypeOf(view))) {
    Value ofVector = vector::ExtractOp::create(b, values.front(), 0);
    Value ofEdge = vector::ExtractOp::create(b, values.back(), 0);
    firstElement =
        edges.is(0) ? ofVector
                    : b.createOrFold<arith::SelectOp>((vectors > 0).toValue(b), ofVector, ofEdge);
  }
  state.held[view] = {values, b.getInsertionBlock(), firstElement};
}

void SweepDistributor::write(Value view, const Slices &slices, ValueRange values, bool holds) {
  if (holds)
    hold(view, values);
  bool isPrivate = holds && state.accesses.isPrivate(rootOf(view));
  if (isPrivate)
    for (auto [variable, value] : llvm::zip_equal(variablesOf(view, slices), values))
      memref::StoreOp::create(b, value, variable, ValueRange());
  if (isPrivate || (holds && isForwardedScratch(state.accesses, view)))
    return dropHeldScratch(view);
  Place start = Place::startOf(b, view);
  auto storeAll = [&](bool aligned) {
    for (auto [slice, value] : llvm::zip(slices, values))
      // `writeTurned` needs every thread of the team, and only in the held step are all sure to
      // take part.
      if (!aligned && holds && slice.piece.lanes > 1 && isa<FloatType>(elementTypeOf(view)))
        writeTurned(start, slice, value);
      else
        storeSlice(b, slice, start + slice.piece.offset, value, aligned);
  };
  bool isSettled = stepVectors == 0 || (alignsDestination && view == sweep.getOutputs().front());
  emitBranches(
      b, isSettled ? true : emitIsAligned(b, start + head, lanes), [&] { storeAll(true); },
      [&] { storeAll(false); });
}

/// Stores an unaligned vector by first transposing it within the warp, so that neighbouring threads
/// write neighbouring elements. If each thread stored its own vector by elements, every memory
/// sector would be written once for each element.
void SweepDistributor::writeTurned(const Place &start, const Slice &slice, Value value) {
  Value &stage = state.stages[elementTypeOf(value)];
  if (!stage) {
    auto top = Emitter::atBlockBegin(b.getLoc(), sweep->getParentOfType<KernelOp>().getBody());
    stage = allocateShared(top, state.schedule.getMaxThreads() * lanes, elementTypeOf(value));
  }
  state.team->emitTranspose(value, stage, [&](Value element, Index distance) {
    Index column = slice.piece.offset + distance;
    Condition isInside = slice.isActive.is(true) ? true : column < vectors * lanes;
    guardWith(b, isInside,
              memref::StoreOp::create(b, element, start.buffer, (start + column).indices(b)));
  });
}

/// `partials` are a vector for each reduction, then an edge total for each.
Values SweepDistributor::accumulate(const Slices &slices, ArrayRef<Values> operands,
                                    Values partials) {
  size_t count = partials.size() / 2;
  for (auto [number, slice] : llvm::enumerate(slices)) {
    auto own =
        MutableArrayRef(partials).slice(std::cmp_less(number, stepVectors) ? 0 : count, count);
    SmallVector<Values> arguments;
    for (const Values &operand : operands.drop_back(count))
      arguments.push_back(operand.empty() ? Values() : Values{operand[number]});
    for (Value partial : own)
      arguments.push_back({partial});
    for (auto [partial, next] : llvm::zip(own, computeActive({slice}, arguments)))
      partial = b.createOrFold<arith::SelectOp>(slice.isActive.toValue(b), next, partial);
  }
  return partials;
}

Values SweepDistributor::mergeIntoEdgeTotals(ValueRange partials) {
  size_t count = partials.size() / 2;
  return totals.emitMerge(b, totals.emitFold(b, partials.take_front(count), 1),
                          partials.take_back(count));
}

/// Starts the vector totals afresh whenever this thread has added `maxChainLength` vectors to them.
Values SweepDistributor::endLongChains(Index nextVector, ValueRange partials) {
  Index members = state.team->size(), period = members * maxChainLength;
  if (totals.empty() || (vectors <= period).is(true))
    return partials;
  return emitIf(
      b, lowBits(b, nextVector, period) < members,
      [&] {
        Values fresh = totals.emitIdentities(b, Piece{0, lanes});
        fresh.append(mergeIntoEdgeTotals(partials));
        return fresh;
      },
      [&] { return Values(partials); });
}

void SweepDistributor::storeTotals(ValueRange partials) {
  Values own = mergeIntoEdgeTotals(partials);
  for (Value &total : own)
    total = vector::ExtractOp::create(b, total, 0);
  Values merged = state.team->emitMerge(
      own, [&](ValueRange lhs, ValueRange rhs) { return totals.emitMerge(b, lhs, rhs); });
  for (Value &total : merged)
    total = vector::BroadcastOp::create(b, VectorType::get(1, total.getType()), total);
  totals.emitStore(b, merged);
}

} // namespace sluice
