#include "Vector/Footprint.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace sluice {

bool isResultOrTemporary(Value root) {
  return isa_and_present<OutputOp, memref::AllocOp>(root.getDefiningOp());
}

Footprint::Footprint(Operation *op) {
  auto addRead = [&](Value buffer) {
    Value root = rootOf(buffer);
    reads.insert(root);
    if (Operation *source = root.getDefiningOp(); isa_and_present<PickRowOp, PickBufferOp>(source))
      for (Value choice : source->getOperands())
        reads.insert(rootOf(choice));
  };
  op->walk([&](Operation *nested) {
    if (auto sweep = dyn_cast<linalg::GenericOp>(nested)) {
      for (OpOperand &operand : sweep->getOpOperands()) {
        if (sweep.payloadUsesValueFromOperand(&operand))
          addRead(operand.get());
        if (sweep.isDpsInit(&operand))
          writes.insert(rootOf(operand.get()));
      }
    } else if (auto product = dyn_cast<MultiplyBlockOp>(nested)) {
      addRead(product.getLhs());
      addRead(product.getRhs());
      writes.insert(rootOf(product.getSums()));
    } else if (auto transposition = dyn_cast<TransposeBlockOp>(nested)) {
      addRead(transposition.getSource());
      writes.insert(rootOf(transposition.getPanels()));
    } else if (isa<memref::StoreOp, vector::StoreOp>(nested)) {
      writes.insert(rootOf(nested->getOperand(1)));
    } else if (isa<memref::LoadOp, vector::LoadOp, LoadNibbleOp>(nested)) {
      addRead(nested->getOperand(0));
    }
  });
}

bool Footprint::isRepeatable() const {
  return llvm::all_of(writes, [&](Value root) {
    return (isResultOrTemporary(root) || root.getDefiningOp<memref::AllocaOp>()) &&
           !reads.contains(root);
  });
}

} // namespace sluice
