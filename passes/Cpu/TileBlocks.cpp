#include "Cpu/Buffers.h"
#include "Cpu/Tiles.h"
#include "Passes.h"
#include "Llvm/Frame.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUTILEBLOCKSPASS
#include "Passes.h.inc"

namespace {

/// The address and the stride of each of the op's blocks in bytes, and then its other operands.
Values findArguments(Emitter &b, Operation *op) {
  Values arguments;
  ValueRange rest = op->getOperands();
  int64_t bytes = 0;
  for (; isa<MemRefType>(rest[0].getType()); rest = rest.drop_front(3)) {
    bytes = elementBytes(elementTypeOf(rest[0]));
    arguments.push_back(emitAddress(b, {rest[0], {}, {b, rest[1]}}).toValue(b));
    arguments.push_back((Index(b, rest[2]) * bytes).toValue(b));
  }
  if (isa<MultiplyBlockOp>(op)) {
    arguments.push_back((Index(b, rest[0]) * bytes).toValue(b));
    rest = rest.drop_front();
  }
  llvm::append_range(arguments, rest);
  return arguments;
}

struct CpuTileBlocksPass : impl::CpuTileBlocksPassBase<CpuTileBlocksPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<Operation *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isa<MultiplyBlockOp, TransposeBlockOp>(op))
        blocks.push_back(op);
    });
    llvm::StringMap<func::FuncOp> functions;
    for (Operation *op : blocks) {
      Emitter b(op->getLoc(), op);
      Values arguments = findArguments(b, op);
      Type first = elementTypeOf(op->getOperand(0)), second = elementTypeOf(op->getOperand(3));
      std::string name = llvm::formatv("{0}.{1}.{2}", op->getName(), first, second);
      func::FuncOp &function = functions[name];
      if (!function) {
        function = createInternalFunction(symbols, name,
                                          b.getFunctionType(ValueRange(arguments).getTypes(), {}));
        emitBody(function, isa<MultiplyBlockOp>(op), first, second);
      }
      func::CallOp::create(b, function, arguments);
      op->erase();
    }
  }

  void emitBody(func::FuncOp function, bool multiplies, Type first, Type second) {
    auto b = Emitter::atBlockEnd(function.getLoc(), function.addEntryBlock());
    ValueRange arguments = function.getArguments();
    Indices x = toIndices(b, arguments.drop_back(multiplies ? 1 : 0));
    if (multiplies)
      emitTiles(b,
                {{x[0], x[1]},
                 {x[2], x[3]},
                 {x[4], x[5]},
                 {x[6], x[7]},
                 x[8],
                 x[9],
                 x[10],
                 x[11],
                 {b, arguments.back()}},
                first, second, vectorBits);
    else
      emitTransposition(b, {x[0], x[1]}, {x[2], x[3]}, x[4], x[5], first);
    func::ReturnOp::create(b);
  }
};

} // namespace
} // namespace sluice
