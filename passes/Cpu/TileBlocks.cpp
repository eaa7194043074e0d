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
  for (; isa<MemRefType>(rest[0].getType()); rest = rest.drop_front(3)) {
    arguments.push_back(emitAddress(b, {rest[0], {}, {b, rest[1]}}).toValue(b));
    arguments.push_back((Index(b, rest[2]) * elementBytes(elementTypeOf(rest[0]))).toValue(b));
  }
  if (auto product = dyn_cast<MultiplyBlockOp>(op)) {
    for (Value buffer : {product.getLhs(), product.getRhs(), product.getAhead()}) {
      arguments.push_back((Index(b, rest[0]) * elementBytes(elementTypeOf(buffer))).toValue(b));
      rest = rest.drop_front();
    }
  }
  llvm::append_range(arguments, rest);
  return arguments;
}

/// Among the arguments of a product: the steps of its two sides. Known ones are compiled in.
constexpr std::array<size_t, 2> stepPositions = {8, 9};

struct CpuTileBlocksPass : impl::CpuTileBlocksPassBase<CpuTileBlocksPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!requireCpuTarget(getOperation(), vectorBits))
      return signalPassFailure();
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
      for (size_t position :
           isa<MultiplyBlockOp>(op) ? ArrayRef(stepPositions) : ArrayRef<size_t>())
        name += "." + std::to_string(getConstantIntValue(arguments[position]).value_or(-1));
      func::FuncOp &function = functions[name];
      if (!function) {
        function = createInternalFunction(symbols, name,
                                          b.getFunctionType(ValueRange(arguments).getTypes(), {}));
        emitBody(function, arguments, isa<MultiplyBlockOp>(op), first, second);
      }
      func::CallOp::create(b, function, arguments);
      op->erase();
    }
  }

  void emitBody(func::FuncOp function, ValueRange given, bool multiplies, Type first, Type second) {
    auto b = Emitter::atBlockEnd(function.getLoc(), function.addEntryBlock());
    ValueRange arguments = function.getArguments();
    Indices x = toIndices(b, arguments.drop_back(multiplies ? 1 : 0));
    if (multiplies) {
      for (size_t position : stepPositions)
        if (std::optional<int64_t> step = getConstantIntValue(given[position]))
          x[position] = *step;
      BlockAddress lhs{x[0], x[1]}, rhs{x[2], x[3]}, sums{x[4], x[5]}, ahead{x[6], x[7]};
      Condition adds(b, arguments.back());
      emitTiles(b, {lhs, rhs, sums, ahead, x[8], x[9], x[10], x[11], x[12], x[13], adds}, first,
                second, *findCpuTargetOfWidth(vectorBits), byteDots);
    } else {
      emitTransposition(b, {x[0], x[1]}, {x[2], x[3]}, x[4], x[5], first);
    }
    func::ReturnOp::create(b);
  }
};

} // namespace
} // namespace sluice
