#include "Compile/Description.h"
#include "Compile/TypedCall.h"
#include "Cuda/Program.h"
#include "Gpu/Kernels.h"

#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace sluice {
namespace {

// The records below list the fields of these structures in order.
static_assert(sizeof(SluiceArgument) == 32 && sizeof(SluiceEntry) == 72 &&
              sizeof(SluiceLibrary) == 16);
static_assert(sizeof(runtime::Kernel) == 16 && sizeof(runtime::Variant) == 88 &&
              sizeof(runtime::Program) == 32);
static_assert(runtime::sizeLimit == sizeLimit && runtime::stridesSlot(0) == 1 &&
              runtime::extentsSlot(0, 2) == 3);
static_assert(sizeof(runtime::cuda::Image) == 32 && sizeof(runtime::cuda::Module) == 32 &&
              sizeof(runtime::cuda::Program) == 48);
using runtime::cuda::ErrorRecord;
static_assert(runtime::cuda::maxFrameWords == gpu_kernel::maxFrameWords &&
              offsetof(ErrorRecord, flag) / 8 == gpu_kernel::Flag &&
              offsetof(ErrorRecord, badIds) / 8 == gpu_kernel::BadIds &&
              offsetof(ErrorRecord, text) / 8 == gpu_kernel::Text &&
              sizeof(ErrorRecord::text) / 8 == gpu_kernel::textWords);

class DescriptionWriter {
public:
  DescriptionWriter(Module &module, Target target)
      : module(module), target(target), b(module.getContext()) {}

  void write(ArrayRef<EntryInfo> entries, ArrayRef<VariantInfo> variants,
             ArrayRef<DeviceImage> images, int defaultThreads) {
    Constant *deviceModule =
        target == Target::Cuda ? describeModule(variants.front(), images) : nullptr;
    SmallVector<Constant *> messages;
    for (const VariantInfo &variant : variants)
      messages.push_back(array(variant.checkMessages, [&](StringRef each) { return text(each); }));
    SmallVector<Constant *> described;
    for (auto [number, entry] : enumerate(entries)) {
      Constant *code = array(seq(variants.size()), [&, number = number](size_t index) {
        return describeVariant(variants[index], variants[index].plans[number], messages[index]);
      });
      SmallVector<Constant *> program{word(defaultThreads), word(std::ssize(variants)), code,
                                      packedBitsOf(entry)};
      if (deviceModule)
        append_values(program, deviceModule,
                      placesOfKernels(variants.front().plans[number].layout));
      described.push_back(describeEntry(entry, global(record(program))));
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

  Constant *null() { return ConstantPointerNull::get(b.getPtrTy()); }

  GlobalVariable *text(StringRef characters) {
    return global(ConstantDataArray::getString(module.getContext(), characters));
  }

  template <typename Range, typename Describe>
  Constant *array(const Range &range, Describe describe) {
    SmallVector<Constant *> elements;
    for (const auto &element : range)
      elements.push_back(describe(element));
    if (elements.empty())
      return null();
    return global(
        ConstantArray::get(ArrayType::get(elements[0]->getType(), elements.size()), elements));
  }

  Constant *words(ArrayRef<int64_t> values) {
    return array(values, [&](int64_t value) { return word(value); });
  }

  Constant *packedBitsOf(const EntryInfo &entry) {
    auto bits = map_to_vector(ArrayRef(entry.arguments).take_front(entry.numInputs),
                              std::mem_fn(&ArgumentInfo::packedBits));
    return any_of(bits, std::identity()) ? words(bits) : null();
  }

  Constant *internalFunction(const Twine &name) {
    Function *function = module.getFunction(name.str());
    function->setLinkage(GlobalValue::InternalLinkage);
    return function;
  }

  static SmallVector<StringRef> deviceKernelsOf(const FrameLayout &layout) {
    auto names = to_vector_of<StringRef>(layout.kernelNames);
    if (layout.numWords > gpu_kernel::maxFrameWords)
      names.push_back(gpu_kernel::frameStorerName);
    return names;
  }

  Constant *describeModule(const VariantInfo &variant, ArrayRef<DeviceImage> images) {
    for (const VariantInfo::Plan &plan : variant.plans)
      for (StringRef name : deviceKernelsOf(plan.layout))
        deviceKernels.try_emplace(name, deviceKernels.size());
    Constant *described = array(images, [&](const DeviceImage &image) {
      GlobalVariable *bytes = text(image.bytes), *loaded = global(null());
      bytes->setAlignment(Align(16));
      loaded->setConstant(false);
      return record({word(image.capability), word(image.isPtx), bytes, loaded});
    });
    Constant *names =
        array(make_first_range(deviceKernels), [&](StringRef name) { return text(name); });
    return global(
        record({word(std::ssize(images)), described, word(std::ssize(deviceKernels)), names}));
  }

  Constant *placesOfKernels(const FrameLayout &layout) {
    return array(deviceKernelsOf(layout),
                 [&](StringRef name) { return word(deviceKernels.lookup(name)); });
  }

  Constant *describeVariant(const VariantInfo &variant, const VariantInfo::Plan &plan,
                            Constant *messages) {
    const FrameLayout &layout = plan.layout;
    Constant *kernels = array(seq(layout.kernelSlots.size()), [&](size_t index) {
      return record({target == Target::Cpu
                         ? internalFunction(layout.kernelNames[index] + variant.suffix)
                         : null(),
                     word(layout.kernelSlots[index])});
    });
    return record({word(variant.cpuLevel), word(layout.numWords), words(layout.argumentSlots),
                   word(layout.temporaryBytesSlot), word(layout.badIdsSlot),
                   word(std::ssize(layout.temporarySlots)), words(layout.temporarySlots),
                   internalFunction(plan.function + variant.suffix),
                   word(std::ssize(layout.kernelSlots)), kernels, messages});
  }

  Constant *describeArgument(const ArgumentInfo &argument) {
    DLDataType type = argument.dtype;
    return record({text(argument.name), words(argument.shape), b.getInt32(argument.shape.size()),
                   record({b.getInt8(type.code), b.getInt8(type.bits), b.getInt16(type.lanes)}),
                   b.getInt32(argument.kind), b.getInt32(argument.isInOut)});
  }

  Constant *describeEntry(const EntryInfo &entry, Constant *program) {
    SmallVector<Constant *> fields{
        b.getInt32(SLUICE_ABI_VERSION),
        b.getInt32(static_cast<uint32_t>(target)),
        b.getInt32(entry.numInputs),
        b.getInt32(entry.arguments.size() - entry.numInputs),
        text(entry.name),
        array(entry.arguments, [&](const ArgumentInfo &each) { return describeArgument(each); })};
    SmallVector<Function *> exported;
    for (const EntryFunction &function : entryFunctions(target)) {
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
    for (auto [function, definition] : zip(entryFunctions(target), exported))
      forwardToRuntime(*definition, function.runtimeSymbol, description);
    addTypedCall(module, entry, *exported.front());
    return description;
  }

  void forwardToRuntime(Function &function, StringRef symbol, Constant *entry) {
    SmallVector<Value *> arguments{entry};
    append_range(arguments, make_pointer_range(function.args()));
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", &function));
    CallInst *call = b.CreateCall(
        module.getOrInsertFunction(symbol, FunctionType::get(b.getInt32Ty(), types, false)),
        arguments);
    call->setTailCall();
    b.CreateRet(call);
  }

  Module &module;
  Target target;
  IRBuilder<> b;
  /// Each name, and its place in the module's list.
  MapVector<StringRef, int64_t> deviceKernels;
};

} // namespace

ArrayRef<EntryFunction> entryFunctions(Target target) {
#define SLUICE_FUNCTION(prefix, name, answer)                                                      \
  {#name, answer, #prefix #name, reinterpret_cast<void *>(prefix##name)}
#define SLUICE_FUNCTIONS(prefix)                                                                   \
  {                                                                                                \
    SLUICE_FUNCTION(prefix, call, ""),                                                             \
        SLUICE_FUNCTION(prefix, output_shapes, "int64_t *const *shapes"),                          \
        SLUICE_FUNCTION(prefix, workspace_size, "size_t *bytes"),                                  \
        SLUICE_FUNCTION(prefix, bytes_moved, "size_t *bytes")                                      \
  }
  static const EntryFunction cpu[] = SLUICE_FUNCTIONS(sluice_runtime4_);
  static const EntryFunction cuda[] = SLUICE_FUNCTIONS(sluice_runtime4_cuda_);
  return target == Target::Cuda ? cuda : cpu;
}

void addDescription(Module &module, ArrayRef<EntryInfo> entries, ArrayRef<VariantInfo> variants,
                    ArrayRef<DeviceImage> images, int defaultThreads) {
  DescriptionWriter(module, images.empty() ? Target::Cpu : Target::Cuda)
      .write(entries, variants, images, defaultThreads);
}

} // namespace sluice
