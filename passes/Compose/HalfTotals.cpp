#include "Compose/HalfTotals.h"
#include "Support/GraphBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace sluice {
namespace {

bool isHalf(Value scalar) { return isa<Float16Type, BFloat16Type>(scalar.getType()); }

/// The ops in `body` that read one of its carried values, directly or through other ops.
SetVector<Operation *> findReaders(Block &body, ValueRange carried) {
  SetVector<Operation *> readers;
  auto addReadersOf = [&](ValueRange values) {
    for (Value value : values)
      readers.insert_range(value.getUsers());
  };
  addReadersOf(carried);
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation *reader = readers[next];
    addReadersOf(reader->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(reader))
      addReadersOf(loop.getRegionIterArgs());
    if (isa<scf::YieldOp>(reader) && reader->getBlock() != &body)
      readers.insert(reader->getParentOp());
  }
  return readers;
}

/// False for a search, such as a maximum or its position, which is exact in any type.
bool roundsItsTotals(Block &body, ValueRange carried) {
  return llvm::any_of(carried, isHalf) &&
         llvm::any_of(findReaders(body, carried), [](Operation *op) {
           return llvm::any_of(op->getResults(), isHalf) &&
                  !isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
                       arith::SelectOp, scf::IfOp>(op);
         });
}

/// Changes the halves among `carried`, and the arithmetic on halves in `body`, to f32. A conversion
/// to a half still rounds a term, but no longer a total.
void computeInF32(Emitter &b, Block &body, ValueRange carried) {
  SetVector<Operation *> readers = findReaders(body, carried);
  auto takesAnyFloat = [&](Operation *op) {
    if (isa<arith::TruncFOp>(op))
      return readers.contains(op);
    return isa<arith::ExtFOp>(op) ||
           !isa<CastOpInterface, arith::ConstantOp, tensor::ExtractOp>(op);
  };

  Type single = b.getF32Type();
  Values widened = carried;
  SmallVector<std::pair<OpOperand *, Type>> wantedTypes;
  body.walk([&](Operation *op) {
    bool isWidened = takesAnyFloat(op);
    for (OpOperand &operand : op->getOpOperands())
      if (isHalf(operand.get()))
        wantedTypes.emplace_back(&operand, isWidened ? single : operand.get().getType());
    if (isWidened)
      llvm::append_range(widened, op->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(op))
      llvm::append_range(widened, loop.getRegionIterArgs());
  });
  for (Value value : llvm::make_filter_range(widened, isHalf))
    value.setType(single);
  for (auto [operand, type] : wantedTypes) {
    b.setInsertionPoint(operand->getOwner());
    operand->set(convertFloat(b, operand->get(), type));
  }
  body.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) && op->getOperandTypes() == op->getResultTypes()) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
}

/// `convert` changes the element type of one of the op's initial values, or of a result.
void widen(Emitter &b, Operation *op, MutableOperandRange initial,
           function_ref<Value(Value, Type)> convert) {
  Block &body = op->getRegion(0).front();
  ValueRange carried = body.getArguments().take_back(initial.size());
  if (!roundsItsTotals(body, carried))
    return;
  b.setLoc(op->getLoc());
  for (auto [start, total, result] : llvm::zip_equal(initial, carried, op->getResults())) {
    if (!isHalf(total))
      continue;
    b.setInsertionPoint(op);
    start.set(convert(start.get(), b.getF32Type()));
    Type narrow = result.getType();
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(start.get().getType());
    b.setInsertionPointAfter(op);
    Value rounded = convert(result, getElementTypeOrSelf(narrow));
    for (OpOperand *use : uses)
      use->set(rounded);
  }
  computeInF32(b, body, carried);
}

} // namespace

void widenHalfTotals(func::FuncOp function) {
  Emitter b(function.getLoc(), function.getContext());
  GraphBuilder graph(b);
  auto convertTensor = [&](Value tensor, Type type) {
    return graph.fit(tensor, cast<ShapedType>(tensor.getType()).clone(type));
  };
  auto convertScalar = [&](Value scalar, Type type) { return convertFloat(b, scalar, type); };
  for (auto op : llvm::to_vector(function.getOps<linalg::GenericOp>()))
    if (!op.getIndexingMapsArray().back().isPermutation())
      widen(b, op, op.getOutputsMutable(), convertTensor);
  // Outer loops come first, so that their inner ones do not round either.
  function.walk<WalkOrder::PreOrder>(
      [&](scf::ForOp loop) { widen(b, loop, loop.getInitArgsMutable(), convertScalar); });
}

} // namespace sluice
