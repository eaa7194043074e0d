#include "Llvm/Plan.h"
#include "Support/IdChecks.h"
#include "Support/Signature.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

PlanBuilder::PlanBuilder(func::FuncOp entry, SymbolTable &symbols)
    : entry(entry), symbols(symbols), b(entry.getLoc(), entry.getContext()),
      plan(createFunction("plan", {})), planFrame(b, plan.getArgument(0)) {
  Block &body = entry.front();
  plan.front().getOperations().splice(plan.front().begin(), body.getOperations(), body.begin(),
                                      body.getTerminator()->getIterator());
  layout.entryName = entry.getName();
  layout.temporaryBytesSlot = layout.allocate(1);
  if (badIdsIn(entry) == BadIds::SkipAndCount)
    layout.badIdsSlot = layout.allocate(1);
  for (Value argument : body.getArguments())
    layout.argumentSlots.push_back(slots[argument] = layout.allocateFor(argument.getType()));
  for (auto threads : llvm::make_early_inc_range(plan.getOps<ThreadsOp>())) {
    if (layout.threadsSlot < 0)
      layout.threadsSlot = layout.allocate(1);
    b.setInsertionPoint(threads);
    threads.replaceAllUsesWith(planFrame.loadScalar(layout.threadsSlot, b.getIndexType()));
    threads.erase();
  }
  placeOutputs();
  placeTemporaries();
}

func::FuncOp PlanBuilder::createFunction(const Twine &suffix, TypeRange moreArguments) {
  SmallVector<Type> arguments(2, LLVM::LLVMPointerType::get(b.getContext()));
  llvm::append_range(arguments, moreArguments);
  std::string name = (entry.getName() + "." + suffix).str();
  // LLVM keeps such names for its intrinsics.
  if (name.starts_with("llvm."))
    name.insert(0, "_");
  auto function =
      func::FuncOp::create(entry.getLoc(), name, b.getFunctionType(arguments, b.getI32Type()));
  symbols.insert(function, entry->getIterator());
  auto inside = Emitter::atBlockEnd(entry.getLoc(), function.addEntryBlock());
  func::ReturnOp::create(inside, emitZero(inside, b.getI32Type()));
  return function;
}

void PlanBuilder::placeOutputs() {
  auto outputs = llvm::to_vector(plan.getOps<OutputOp>());
  llvm::sort(outputs,
             [](OutputOp lhs, OutputOp rhs) { return lhs.getPosition() < rhs.getPosition(); });
  for (OutputOp output : outputs) {
    MemRefType type = output.getType();
    int64_t slot = slots[output] = layout.allocateFor(type);
    layout.argumentSlots.push_back(slot);
    b.setInsertionPoint(output);
    planFrame.storeIndices(slot + 1 + type.getRank(), extentsOf(b, type, output.getSizes()));
  }
}

/// The last top-level op that needs the memory of `buffer`.
static Operation *findLastUser(Value buffer, Block &body) {
  Operation *last = buffer.getDefiningOp();
  for (Operation *user : buffer.getUsers()) {
    Operation *end = user->getBlock() == &body && isa<ViewLikeOpInterface>(user)
                         ? findLastUser(user->getResult(0), body)
                         : body.findAncestorOpInBlock(*user);
    if (last->isBeforeInBlock(end))
      last = end;
  }
  return last;
}

void PlanBuilder::placeTemporaries() {
  // A shelf is a region of the workspace. Temporaries that are never alive together share one,
  // which is as large as the largest of them.
  struct Shelf {
    Index bytes;
    Operation *busyUntil;
    SmallVector<int64_t> slots;
  };
  SmallVector<Shelf> shelves;
  for (auto temporary : llvm::to_vector(plan.getOps<memref::AllocOp>())) {
    MemRefType type = temporary.getType();
    int64_t slot = slots[temporary] = layout.allocateFor(type);
    layout.temporarySlots.push_back(slot);
    b.setInsertionPoint(temporary);
    Indices extents = extentsOf(b, type, temporary.getDynamicSizes());
    planFrame.storeIndices(slot + 1, denseStrides(extents));
    planFrame.storeIndices(slot + 1 + type.getRank(), extents);

    Shelf *shelf = llvm::find_if(
        shelves, [&](const Shelf &each) { return each.busyUntil->isBeforeInBlock(temporary); });
    if (shelf == shelves.end())
      shelf = &shelves.emplace_back(Shelf{0, nullptr, {}});
    shelf->bytes = max(shelf->bytes, paddedBytes(extents, type.getElementType()));
    shelf->busyUntil = findLastUser(temporary, plan.front());
    shelf->slots.push_back(slot);
  }
  b.setInsertionPoint(plan.front().getTerminator());
  Index offset = 0;
  for (const Shelf &shelf : shelves) {
    for (int64_t slot : shelf.slots)
      planFrame.storeIndices(slot, offset);
    offset = saturatingSum({offset, shelf.bytes});
  }
  planFrame.storeIndices(layout.temporaryBytesSlot, offset);
}

Value PlanBuilder::passToKernel(Value value, Emitter &inside, const Words &frame) {
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (auto slot = slots.find(value); slot != slots.end())
    return buffer ? frame.loadBuffer(slot->second, buffer)
                  : frame.loadScalar(slot->second, value.getType());
  Operation *definition = value.getDefiningOp();
  if (buffer || definition->hasTrait<OpTrait::ConstantLike>()) {
    IRMapping operands;
    for (Value operand : definition->getOperands())
      operands.map(operand, passToKernel(operand, inside, frame));
    return inside.clone(*definition, operands)->getResult(cast<OpResult>(value).getResultNumber());
  }
  int64_t slot = slots[value] = layout.allocate(1);
  planFrame.storeScalar(slot, value);
  return frame.loadScalar(slot, value.getType());
}

Index PlanBuilder::lookUp(ArrayRef<int64_t> table, Index position) {
  LLVM::GlobalOp &global = tables[b.getI64TensorAttr(table)];
  if (!global)
    global = createTable(symbols, plan, table);
  return Words(b, LLVM::AddressOfOp::create(b, global)).loadIndex(position);
}

int64_t PlanBuilder::storeChoices(const Indices &choices) {
  for (const auto &[slot, earlier] : storedChoices)
    if (llvm::equal(earlier, choices, std::mem_fn(&Index::sameAs)))
      return slot;
  int64_t slot = layout.allocate(std::ssize(choices));
  planFrame.storeIndices(slot, choices);
  return storedChoices.emplace_back(slot, choices).first;
}

void PlanBuilder::lowerPick(PickOp op, const Words &frame) {
  int64_t firstSlot = 0;
  if (!op.getChoices().empty())
    firstSlot =
        storeChoices(toIndices(b, getMixedValues(op.getStaticChoices(), op.getChoices(), b)));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  Index position(b, op.getPosition());
  Index picked = op.getChoices().empty() ? lookUp(op.getStaticChoices(), position)
                                         : frame.loadIndex(position + firstSlot);
  op.replaceAllUsesWith(picked.toValue(b));
  op.erase();
}

Index PlanBuilder::pickSlot(Value position, ValueRange buffers) {
  SmallVector<int64_t> bufferSlots;
  for (Value buffer : buffers) {
    while (auto cast = buffer.getDefiningOp<memref::CastOp>())
      buffer = cast.getSource();
    bufferSlots.push_back(slots.lookup(buffer));
  }
  return lookUp(bufferSlots, {b, position});
}

void PlanBuilder::lowerPickBuffer(PickBufferOp op, const Words &frame) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  op.replaceAllUsesWith(
      frame.loadBuffer(pickSlot(op.getPosition(), op.getBuffers()), op.getType()));
  op.erase();
}

void PlanBuilder::lowerPickRow(PickRowOp op, const Words &frame) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  Index slot = pickSlot(op.getPosition(), op.getBuffers());
  // If the picked buffer has fewer axes, the word loaded here is not a stride. That is harmless,
  // since the position on such an axis is 0.
  Index elements = 0, strideSlot = slot;
  for (Value position : op.getRow()) {
    strideSlot = strideSlot + 1;
    elements = elements + frame.loadIndex(strideSlot) * Index(b, position);
  }
  MemRefType type = op.getType();
  Value address =
      emitByteOffset(b, frame.loadScalar(slot, LLVM::LLVMPointerType::get(b.getContext())),
                     elements * elementBytes(type.getElementType()));
  op.replaceAllUsesWith(emitBuffer(b, type, address, Index(1), Index(b, op.getWidth())));
  op.erase();
}

void PlanBuilder::moveKernelInto(KernelOp kernel, FunctionOpInterface function,
                                 ArrayRef<Index> sizes) {
  b.setInsertionPoint(kernel);
  Words frame(b, function.getArgument(0));
  kernel.walk([&](PickOp op) { lowerPick(op, frame); });
  kernel.walk([&](PickRowOp op) { lowerPickRow(op, frame); });
  kernel.walk([&](PickBufferOp op) { lowerPickBuffer(op, frame); });

  Emitter inside = Emitter::atBlockBegin(kernel.getLoc(), &function.front());
  DenseMap<Value, Value> passed;
  kernel.getRegion().walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      Region *home = use.get().getParentRegion();
      if (kernel.getRegion().isAncestor(home) || home == &function.getFunctionBody())
        continue;
      Value &local = passed[use.get()];
      if (!local)
        local = passToKernel(use.get(), inside, Words(inside, function.getArgument(0)));
      use.set(local);
    }
  });
  function.front().getOperations().splice(function.front().getTerminator()->getIterator(),
                                          kernel.getBody()->getOperations());

  layout.kernelNames.emplace_back(function.getName());
  layout.kernelSlots.push_back(layout.allocate(std::ssize(sizes)));
  planFrame.storeIndices(layout.kernelSlots.back(), sizes);
  kernel.erase();
}

void PlanBuilder::finish() {
  // The plan reads only the extents of buffers, which the frame holds by then.
  auto replaceWithLoad = [&](Value value) {
    auto buffer = dyn_cast<MemRefType>(value.getType());
    if (!value.use_empty())
      value.replaceAllUsesWith(buffer ? planFrame.loadBuffer(slots.lookup(value), buffer)
                                      : planFrame.loadScalar(slots.lookup(value), value.getType()));
  };
  b.setInsertionPointToStart(&plan.front());
  llvm::for_each(entry.getArguments(), replaceWithLoad);
  for (Operation &op : llvm::make_early_inc_range(plan.front()))
    if (isa<OutputOp, memref::AllocOp>(op)) {
      b.setInsertionPoint(&op);
      replaceWithLoad(op.getResult(0));
      op.erase();
    }
  Signature::of(entry).recordOn(plan);
  layout.recordOn(plan);
  symbols.erase(entry);
}

} // namespace sluice
