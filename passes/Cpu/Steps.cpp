#include "Cpu/Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace sluice {

/// True if the columns may be split into even and odd ones: all memory that is accessed by column
/// holds bf16, and the column number is used only in addresses.
static bool isAllBfloat(linalg::GenericOp sweep, const LaneAnalysis &analysis) {
  auto isBfloat = [](Value buffer) {
    return rankOf(buffer) == 0 || elementTypeOf(buffer).isBF16();
  };
  WalkResult search = sweep.getBody()->walk([&](Operation *op) {
    auto isPosition = [&](Value value) { return analysis.stepOf(value).value_or(0) != 0; };
    bool fits = llvm::none_of(op->getOperands(), isPosition) || isa<memref::PrefetchOp>(op) ||
                (op->getNumResults() == 1 && isPosition(op->getResult(0)));
    if (auto read = dyn_cast<memref::LoadOp>(op); read && !fits)
      fits = read.getType().isBF16() && analysis.readsAdjacent(read.getIndices()) &&
             analysis.of(read.getIndices().back()) == Lanes::Rising;
    return fits ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !search.wasInterrupted() && llvm::all_of(sweep.getOperands(), isBfloat);
}

StepEmitter::StepEmitter(Emitter &b, linalg::GenericOp sweep, const LaneAnalysis &analysis,
                         int64_t lanes, int64_t stripRegisters)
    : b(b), sweep(sweep), analysis(analysis), lanes(lanes), stripRegisters(stripRegisters),
      takesPairs(isAllBfloat(sweep, analysis)) {}

int64_t StepEmitter::mapLanes() const {
  // Converting two registers of f32 into one of 16-bit floats takes fewer instructions than
  // converting each alone.
  bool narrows = analysis.narrowestStoredBytes() < analysis.widestBytes();
  return narrows && !takesPairs && !analysis.hasInnerLoop() ? 2 * lanes : lanes;
}

bool StepEmitter::isPaired(const Pieces &pieces, size_t number) const {
  if (!takesPairs || analysis.widestBytes() != 4 || (number | 1) >= pieces.size())
    return false;
  // A loaded pair needs an extra register. A gather can spare one only while its totals take at
  // most two thirds of a strip.
  if (analysis.hasInnerLoop() && 3 * std::ssize(pieces) > 2 * stripRegisters)
    return false;
  const Piece &even = pieces[number & ~size_t(1)], &odd = pieces[number | 1];
  return even.lanes == lanes && odd.lanes == lanes && (odd.offset - even.offset).is(lanes);
}

Value StepEmitter::load(const Pieces &pieces, size_t number, const Place &place, int64_t count) {
  auto type = VectorType::get(count, elementTypeOf(place.buffer));
  if (!isPaired(pieces, number))
    return vector::LoadOp::create(b, type, place.buffer, place.indices(b));
  bool isOdd = number % 2 == 1;
  Value both = vector::LoadOp::create(b, VectorType::get(2 * count, b.getBF16Type()), place.buffer,
                                      (place + (isOdd ? -count : 0)).indices(b));
  Value words = vector::BitCastOp::create(b, type.clone(b.getI32Type()), both);
  if (isOdd)
    words = arith::ShRUIOp::create(b, words, emitInteger(b, words.getType(), 16));
  return arith::BitcastOp::create(b, type,
                                  arith::TruncIOp::create(b, type.clone(b.getI16Type()), words));
}

static Value interleave(Emitter &b, Value even, Value odd) {
  auto type = cast<VectorType>(even.getType());
  auto widen = [&](Value halves) -> Value {
    Value bits = arith::BitcastOp::create(b, type.clone(b.getI16Type()), halves);
    return arith::ExtUIOp::create(b, type.clone(b.getI32Type()), bits);
  };
  Value low = widen(even), high = widen(odd);
  high = arith::ShLIOp::create(b, high, emitInteger(b, high.getType(), 16));
  return vector::BitCastOp::create(b, VectorType::get(2 * type.getNumElements(), b.getBF16Type()),
                                   arith::OrIOp::create(b, low, high));
}

void StepEmitter::store(const Pieces &pieces, const Place &first, ValueRange values,
                        int64_t alignment) {
  for (auto [number, piece, own] : llvm::enumerate(pieces, values)) {
    if (isPaired(pieces, number) && number % 2 == 1)
      continue;
    Value value = isPaired(pieces, number) ? interleave(b, own, values[number + 1]) : own;
    auto write = vector::StoreOp::create(b, value, first.buffer, (first + piece.offset).indices(b));
    if (alignment == 0)
      continue;
    auto type = cast<VectorType>(value.getType());
    write.setNontemporal(true);
    write.setAlignment(
        std::min(type.getNumElements() * elementBytes(type.getElementType()), alignment));
  }
}

Values StepEmitter::emit(Index column, const Pieces &pieces, ValueRange partials,
                         int64_t alignment) {
  auto loadPiece = [&](Operation *, size_t number, const Place &place, int64_t count) {
    return load(pieces, number, place, count);
  };
  SmallVector<Values> arguments(sweep->getNumOperands());
  for (auto [operand, argument, values] :
       llvm::zip(sweep.getOperands(), sweep.getBody()->getArguments(), arguments)) {
    if (rankOf(operand) == 0) {
      values = partials.take_front(pieces.size());
      partials = partials.drop_front(pieces.size());
    } else if (!argument.use_empty()) {
      Place first = Place::startOf(b, operand) + column;
      for (auto [number, piece] : llvm::enumerate(pieces))
        values.push_back(load(pieces, number, first + piece.offset, piece.lanes));
    }
  }
  Values results = widenBody(b, sweep, analysis, column, pieces, arguments, loadPiece), next;
  for (auto [number, destination] : llvm::enumerate(sweep.getOutputs())) {
    ValueRange values = ValueRange(results).slice(number * pieces.size(), pieces.size());
    if (rankOf(destination) == 0)
      llvm::append_range(next, values);
    else
      store(pieces, Place::startOf(b, destination) + column, values, number == 0 ? alignment : 0);
  }
  return next;
}

static void sinkToFirstUser(Operation *op) {
  Block *block = op->getBlock();
  Operation *first = block->getTerminator();
  for (Operation *user : op->getUsers())
    if (Operation *own = block->findAncestorOpInBlock(*user); own->isBeforeInBlock(first))
      first = own;
  // An op that only the terminator uses stays where it is. The totals then keep their order, and so
  // the loads go through the row at rising addresses.
  if (first != block->getTerminator())
    op->moveBefore(first);
}

void finishEachVectorInTurn(KernelOp kernel) {
  auto findStore = [](Operation *op) {
    return isa<memref::StoreOp, vector::StoreOp>(op) ? WalkResult::interrupt()
                                                     : WalkResult::advance();
  };
  kernel.walk([&](Block *block) {
    if (!isa<scf::ForOp, scf::IfOp>(block->getParentOp()) ||
        block->walk(findStore).wasInterrupted())
      return;
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
      if (op.getNumResults() == 1 && isa<VectorType>(op.getResultTypes()[0]) &&
          op.getNumRegions() == 0)
        sinkToFirstUser(&op);
  });
}

} // namespace sluice
