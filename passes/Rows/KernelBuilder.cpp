#include "Rows/KernelBuilder.h"
#include "Fusion/Notes.h"
#include "Rows/Parts.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {

void KernelBuilder::emitGroup() {
  for (auto member : group.getOps<RowOpInterface>())
    if (emitsKernels(member.getRowCost()))
      leader = member;
  if (leader) {
    LocationScope scope(b, leader.getLoc());
    return leader.emitKernels(*this);
  }
  if (emitAlone())
    return;
  Indices extents = rows.shapeOf(group.getResult(0));
  extents.truncate(group.getLoopRank());
  launch(extents, groupBytes(), [&](ArrayRef<Index> position) {
    Condition isUsed = true;
    for (auto [at, extent] : llvm::zip(position, extents))
      if (Index used = rows.usedPartOf(extent); !used.sameAs(extent))
        isUsed = isUsed & (at < used);
    emitWhen(b, isUsed, [&] { emitMembers(position); });
  });
}

/// Lets the group's last op choose its own loops, if the others only feed it.
bool KernelBuilder::emitAlone() {
  auto last = group.getYielded().front().getDefiningOp<RowOpInterface>();
  if (group.getNumResults() != 1 || !last || last->getParentOp() != group)
    return false;
  LocationScope scope(b, last.getLoc());
  return last.emitKernelsAlone(*this);
}

Index KernelBuilder::groupBytes() {
  Indices terms;
  for (Value result : group.getResults())
    terms.push_back(rows.bytesOf(result));
  for (Value yielded : group.getYielded())
    if (rows.bufferOf(yielded))
      terms.push_back(rows.bytesOf(yielded));
  llvm::MapVector<Value, Index> reads;
  for (auto member : group.getOps<RowOpInterface>())
    for (OpOperand &operand : member->getOpOperands()) {
      Value buffer = isTensor(operand.get()) ? rows.bufferOf(operand.get()) : nullptr;
      if (!buffer || rows.bufferOf(member->getResult(0)))
        continue;
      Index bytes = member.getBytesRead(rows, operand);
      if (auto [earlier, isNew] = reads.try_emplace(buffer, bytes); !isNew)
        earlier->second = max(earlier->second, bytes);
    }
  llvm::append_range(terms, llvm::make_second_range(reads));
  return saturatingSum(terms);
}

KernelOp KernelBuilder::emitKernel(ArrayRef<Index> extents, Index bytes, Step step) {
  auto bounds = llvm::map_to_vector(extents, [&](Index extent) { return extent.toFoldResult(b); });
  auto kernel = KernelOp::create(b, bytes.toValue(b), ValueRange(), nullptr);
  if (std::optional<GroupNote> note = GroupNote::of(group))
    note->recordOn(kernel);
  OpBuilder::InsertionGuard guard(b);
  rows.enter(kernel);
  b.createBlock(&kernel.getRegion());
  if (!std::exchange(hasKernel, true))
    for (auto member : group.getOps<RowOpInterface>()) {
      LocationScope scope(b, member.getLoc());
      member.emitPrologue(rows);
    }
  Indices position;
  if (!bounds.empty()) {
    auto loop = scf::ForallOp::create(b, bounds, ValueRange(), std::nullopt);
    b.setInsertionPointToStart(loop.getBody());
    position = toIndices(b, loop.getInductionVars());
  }
  step(position);
  rows.standIns.spellOutNames(b, kernel);
  return kernel;
}

void KernelBuilder::launch(ArrayRef<Index> extents, Index bytes, Step step) {
  emitKernel(extents, bytes, step);
}

void KernelBuilder::launchSerial(ArrayRef<Index> extents, Index bytes, Step step) {
  emitKernel(extents, bytes, step).setSerial(true);
}

void KernelBuilder::launchInBlocks(ArrayRef<Index> extents, Index bytes, Step step) {
  emitKernel(extents, bytes, step).setInBlocks(true);
}

Value KernelBuilder::allocate(ArrayRef<Index> extents, Type elementType) {
  auto type = MemRefType::get(staticShape(extents), storageType(elementType));
  return memref::AllocOp::create(b, type, dynamicSizes(b, extents));
}

Buffer KernelBuilder::temporary(ArrayRef<Index> extents, Type elementType) {
  return {b, allocate(extents, elementType)};
}

Value KernelBuilder::memoryOf(Value result) {
  if (homes.empty())
    for (auto [outer, yielded] : llvm::zip(group.getResults(), group.getYielded()))
      homes.try_emplace(yielded, buffers.lookup(outer));
  Value &home = homes[result];
  if (!home)
    home = allocate(rows.shapeOf(result), elementTypeOf(result));
  return home;
}

Buffer KernelBuilder::pickResult(Index part, ArrayRef<Value> results) {
  Values choices;
  rows.atLaunch([&] {
    for (Value result : results)
      choices.push_back(memoryOf(result));
  });
  return {b, pickBuffer(b, part, choices)};
}

void KernelBuilder::handOver(ArrayRef<Index> position, const Row &row) {
  rows.provide(leader, position, row);
  emitMembers(position);
}

/// Only what is written or hoisted is emitted here. The rest is emitted by whoever reads it.
void KernelBuilder::emitMembers(ArrayRef<Index> position) {
  for (Operation &member : group.getBody()->without_terminator()) {
    LocationScope scope(b, member.getLoc());
    if (member.hasAttr(GroupOp::hoistAttrName))
      rows.row(member.getResult(0), position);
    for (auto [result, yielded] : llvm::zip(group.getResults(), group.getYielded())) {
      if (yielded.getDefiningOp() != &member || isWrittenByOwner(yielded))
        continue;
      Value buffer = buffers.lookup(result);
      write(yielded, buffer, Indices(position));
      // Later members read it back while it is still in cache.
      buffers[yielded] = buffer;
    }
  }
  for (auto [result, yielded] : llvm::zip(group.getResults(), group.getYielded()))
    if (yielded.getParentBlock() != group.getBody())
      write(yielded, buffers.lookup(result), Indices(position));
}

/// Writes all of `tensor` that lies under `position`.
void KernelBuilder::write(Value tensor, Value buffer, const Indices &position) {
  bool perRow = !rows.bufferOf(tensor) && isPerRowResult(tensor);
  if (std::ssize(position) < (perRow ? rankOf(tensor) : rowRankOf(tensor)))
    return emitFor(b, 0, rows.shapeOf(tensor)[position.size()], [&](Index next) {
      Indices inner = position;
      inner.push_back(next);
      write(tensor, buffer, inner);
    });
  if (perRow)
    return Buffer(b, buffer).store(position, rows.element(tensor, position));
  StoredRow target{buffer, position, elementTypeOf(tensor)};
  auto sink = [&](Index start, Index length, const Row &values) {
    writeSpan(b, target, start, length, values);
  };
  // Asks the producer for spans even if the tensor has other readers. They will load it from
  // `buffer`, so the row need not be assembled in scratch first.
  auto producer = tensor.getDefiningOp<RowOpInterface>();
  if (producer && !rows.bufferOf(tensor) && producer.comesInSpans(rows))
    return producer.emitSpans(rows, position, sink);
  rows.spans(tensor, position, sink);
}

} // namespace sluice
