#include "Compile/Description.h"
#include "Program.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace sluice {
namespace {

// The records below list the fields of these structures in order.
static_assert(sizeof(SluiceArgument) == 32 && sizeof(SluiceEntry) == 72 &&
              sizeof(SluiceLibrary) == 16);
static_assert(sizeof(runtime::Kernel) == 16 && sizeof(runtime::Variant) == 80 &&
              sizeof(runtime::Program) == 24);
static_assert(runtime::sizeLimit == sizeLimit && runtime::stridesSlot(0) == 1 &&
              runtime::extentsSlot(0, 2) == 3);

class DescriptionWriter {
public:
  explicit DescriptionWriter(Module &module) : module(module), b(module.getContext()) {}

  void write(ArrayRef<EntryInfo> entries, ArrayRef<VariantInfo> variants, int defaultThreads) {
    SmallVector<Constant *> messages;
    for (const VariantInfo &variant : variants)
      messages.push_back(array(variant.checkMessages, [&](StringRef each) { return text(each); }));
    SmallVector<Constant *> described;
    for (auto [number, entry] : enumerate(entries)) {
      Constant *code = array(seq(variants.size()), [&, number = number](size_t index) {
        return describeVariant(variants[index], variants[index].plans[number], messages[index]);
      });
      Constant *program = global(record({word(defaultThreads), word(std::ssize(variants)), code}));
      described.push_back(describeEntry(entry, program));
    }
    GlobalVariable *library =
        global(record({b.getInt32(SLUICE_ABI_VERSION), b.getInt32(described.size()),
                       array(described, std::identity())}));
    library->setName(librarySymbol);
    // Every static library in a program defines it.
    library->setLinkage(GlobalValue::WeakAnyLinkage);
  }

private:
  Constant *word(int64_t value) { return b.getInt64(value); }
  static Constant *record(ArrayRef<Constant *> fields) { return ConstantStruct::getAnon(fields); }

  GlobalVariable *global(Constant *contents) {
    return new GlobalVariable(module, contents->getType(), /*isConstant=*/true,
                              GlobalValue::PrivateLinkage, contents, "description");
  }

  Constant *text(StringRef characters) {
    return global(ConstantDataArray::getString(module.getContext(), characters));
  }

  template <typename Range, typename Describe>
  Constant *array(const Range &range, Describe describe) {
    SmallVector<Constant *> elements;
    for (const auto &element : range)
      elements.push_back(describe(element));
    if (elements.empty())
      return ConstantPointerNull::get(b.getPtrTy());
    return global(
        ConstantArray::get(ArrayType::get(elements[0]->getType(), elements.size()), elements));
  }

  Constant *words(ArrayRef<int64_t> values) {
    return array(values, [&](int64_t value) { return word(value); });
  }

  Constant *internalFunction(const Twine &name) {
    Function *function = module.getFunction(name.str());
    function->setLinkage(GlobalValue::InternalLinkage);
    return function;
  }

  Constant *describeVariant(const VariantInfo &variant, const VariantInfo::Plan &plan,
                            Constant *messages) {
    const FrameLayout &layout = plan.layout;
    Constant *kernels = array(seq(layout.kernelSlots.size()), [&](size_t index) {
      return record({internalFunction(layout.kernelNames[index] + variant.suffix),
                     word(layout.kernelSlots[index])});
    });
    return record({word(variant.cpuLevel), word(layout.numWords), words(layout.argumentSlots),
                   word(layout.temporaryBytesSlot), word(std::ssize(layout.temporarySlots)),
                   words(layout.temporarySlots), internalFunction(plan.function + variant.suffix),
                   word(std::ssize(layout.kernelSlots)), kernels, messages});
  }

  Constant *describeArgument(const ArgumentInfo &argument) {
    DLDataType type = argument.dtype;
    return record({text(argument.name), words(argument.shape), b.getInt32(argument.shape.size()),
                   record({b.getInt8(type.code), b.getInt8(type.bits), b.getInt16(type.lanes)}),
                   b.getInt32(argument.isScalar ? SLUICE_SCALAR : SLUICE_TENSOR), b.getInt32(0)});
  }

  Constant *describeEntry(const EntryInfo &entry, Constant *program) {
    SmallVector<Constant *> fields{
        b.getInt32(SLUICE_ABI_VERSION),
        b.getInt32(kDLCPU),
        b.getInt32(entry.numInputs),
        b.getInt32(entry.arguments.size() - entry.numInputs),
        text(entry.name),
        array(entry.arguments, [&](const ArgumentInfo &each) { return describeArgument(each); })};
    SmallVector<Function *> exported;
    for (const EntryFunction &function : entryFunctions()) {
      SmallVector<Type *> parameters{b.getPtrTy(), b.getPtrTy(), b.getInt32Ty()};
      if (!function.answer.empty())
        parameters.push_back(b.getPtrTy());
      exported.push_back(Function::Create(FunctionType::get(b.getInt32Ty(), parameters, false),
                                          GlobalValue::ExternalLinkage,
                                          entry.symbol + "_" + function.name, module));
    }
    append_range(fields, exported);
    fields.push_back(program);
    GlobalVariable *description = global(record(fields));
    description->setName(entry.symbol + "_entry");
    description->setLinkage(GlobalValue::ExternalLinkage);
    for (auto [function, definition] : zip(entryFunctions(), exported))
      forwardToRuntime(*definition, function.runtimeSymbol(), description);
    return description;
  }

  void forwardToRuntime(Function &function, StringRef target, Constant *entry) {
    SmallVector<Value *> arguments{entry};
    append_range(arguments, make_pointer_range(function.args()));
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", &function));
    CallInst *call = b.CreateCall(
        module.getOrInsertFunction(target, FunctionType::get(b.getInt32Ty(), types, false)),
        arguments);
    call->setTailCall();
    b.CreateRet(call);
  }

  Module &module;
  IRBuilder<> b;
};

} // namespace

ArrayRef<EntryFunction> entryFunctions() {
  static const EntryFunction functions[] = {
      {"call", "", reinterpret_cast<void *>(sluice_runtime1_call)},
      {"output_shapes", "int64_t *const *shapes",
       reinterpret_cast<void *>(sluice_runtime1_output_shapes)},
      {"workspace_size", "size_t *bytes", reinterpret_cast<void *>(sluice_runtime1_workspace_size)},
      {"bytes_moved", "size_t *bytes", reinterpret_cast<void *>(sluice_runtime1_bytes_moved)}};
  return functions;
}

void addDescription(Module &module, ArrayRef<EntryInfo> entries, ArrayRef<VariantInfo> variants,
                    int defaultThreads) {
  DescriptionWriter(module).write(entries, variants, defaultThreads);
}

} // namespace sluice
