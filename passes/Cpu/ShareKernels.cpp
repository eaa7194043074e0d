#include "Passes.h"
#include "Llvm/Frame.h"

#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_CPUSHAREKERNELSPASS
#include "Passes.h.inc"

namespace {

/// A kernel's function, with its constant offsets into the frame taken apart from the rest.
struct Form {
  explicit Form(func::FuncOp function) : function(function) {
    add(function->getDiscardableAttrDictionary());
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!op->hasTrait<OpTrait::ConstantLike>())
        describe(op);
    });
  }

  func::FuncOp function;
  /// The same for two functions that differ only in their offsets.
  std::vector<uintptr_t> code;
  SmallVector<OpOperand *> offsets;

private:
  template <typename Uniqued>
  void add(Uniqued thing) {
    code.push_back(reinterpret_cast<uintptr_t>(thing.getAsOpaquePointer()));
  }
  void addNumberOf(const void *thing) {
    code.push_back(numbers.try_emplace(thing, numbers.size()).first->second);
  }

  void describe(Operation *op) {
    add(op->getName());
    add(op->getAttrDictionary());
    addNumberOf(op->getBlock());
    // A check's message names its place.
    if (isa<RequireOp>(op))
      add(op->getLoc());
    for (OpOperand &operand : op->getOpOperands()) {
      Attribute constant;
      add(operand.get().getType());
      if (auto argument = dyn_cast<BlockArgument>(operand.get())) {
        addNumberOf(argument.getOwner());
        code.push_back(argument.getArgNumber());
      } else if (!matchPattern(operand.get(), m_Constant(&constant))) {
        addNumberOf(operand.get().getImpl());
      } else if (isa<LLVM::GEPOp>(op) && op->getOperand(0) == function.getArgument(0)) {
        offsets.push_back(&operand);
      } else {
        add(constant);
      }
    }
    for (Value result : op->getResults()) {
      add(result.getType());
      addNumberOf(result.getImpl());
    }
    for (Region &region : op->getRegions())
      addNumberOf(region.empty() ? nullptr : &region.front());
  }

  DenseMap<const void *, uintptr_t> numbers;
};

void share(ArrayRef<Form> alike, SymbolTable &symbols) {
  SmallVector<SmallVector<int64_t>> tables;
  for (const Form &form : alike)
    tables.push_back(llvm::map_to_vector(
        form.offsets, [](OpOperand *each) { return *getConstantIntValue(each->get()); }));

  func::FuncOp first = alike.front().function;
  Emitter b(first.getLoc(), first.getContext());
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  Words table(b, first.front().addArgument(pointer, first.getLoc()));
  for (int64_t number = 0; OpOperand *offset : alike.front().offsets) {
    b.setInsertionPoint(offset->getOwner());
    offset->set(table.loadScalar(number++, b.getI64Type()));
  }
  func::FuncOp shared = createInternalFunction(
      symbols, first.getName() + ".shared",
      b.getFunctionType(first.front().getArgumentTypes(), first.getResultTypes()));
  shared.getBody().takeBody(first.getBody());
  for (NamedAttribute attribute : first->getDiscardableAttrs())
    shared->setAttr(attribute.getName(), attribute.getValue());

  for (auto [form, offsets] : llvm::zip(alike, tables)) {
    func::FuncOp function = form.function;
    function.eraseBody();
    b.setInsertionPointToStart(function.addEntryBlock());
    Values arguments(function.getArguments());
    arguments.push_back(LLVM::AddressOfOp::create(b, createTable(symbols, function, offsets)));
    func::ReturnOp::create(b, func::CallOp::create(b, shared, arguments).getResults());
  }
}

struct CpuShareKernelsPass : impl::CpuShareKernelsPassBase<CpuShareKernelsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    std::map<std::vector<uintptr_t>, size_t> numbers;
    std::vector<std::vector<Form>> classes;
    for (auto plan : getOperation().getOps<func::FuncOp>())
      for (FrameLayout layout = FrameLayout::of(plan).value_or(FrameLayout());
           const std::string &name : layout.kernelNames) {
        Form form(symbols.lookup<func::FuncOp>(name));
        size_t number = numbers.try_emplace(std::move(form.code), classes.size()).first->second;
        classes.resize(numbers.size());
        classes[number].push_back(std::move(form));
      }
    for (ArrayRef<Form> alike : classes)
      if (alike.size() > 1 && !alike.front().offsets.empty())
        share(alike, symbols);
  }
};

} // namespace
} // namespace sluice
