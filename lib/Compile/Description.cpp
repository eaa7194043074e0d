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
              sizeof(SluiceLibrary) == 16 && sizeof(SluiceModelEntry) == 120);
static_assert(sizeof(runtime::Kernel) == 16 && sizeof(runtime::Variant) == 104 &&
              sizeof(runtime::Program) == 40 && sizeof(runtime::Opening) == 40 &&
              sizeof(runtime::StoredKey) == 32);
static_assert(runtime::sizeLimit == sizeLimit && runtime::stridesSlot(0) == 1 &&
              runtime::extentsSlot(0, 2) == 3);
static_assert(sizeof(runtime::cuda::Image) == 32 && sizeof(runtime::cuda::Module) == 32 &&
              sizeof(runtime::cuda::Program) == 56);
using runtime::cuda::ErrorRecord;
static_assert(runtime::cuda::maxFrameWords == gpu_kernel::maxFrameWords &&
              runtime::cuda::maxSharedBytes == gpu_kernel::maxSharedBytes &&
              offsetof(ErrorRecord, launch) / 8 == gpu_kernel::Launch &&
              offsetof(ErrorRecord, flag) / 8 == gpu_kernel::Flag &&
              offsetof(ErrorRecord, badIds) / 8 == gpu_kernel::BadIds &&
              offsetof(ErrorRecord, text) / 8 == gpu_kernel::Text &&
              sizeof(ErrorRecord::text) / 8 == gpu_kernel::textWords);

class DescriptionWriter {
public:
  DescriptionWriter(Module &module, Target target, ArrayRef<VariantInfo> variants,
                    int defaultThreads)
      : module(module), target(target), variants(variants), defaultThreads(defaultThreads),
        b(module.getContext()) {}

  void write(ArrayRef<EntryInfo> entries, ArrayRef<DeviceImage> images) {
    if (target == Target::Cuda)
      deviceModule = describeModule(variants.front(), images);
    for (const VariantInfo &variant : variants)
      messages.push_back(array(variant.checkMessages, [&](StringRef each) { return text(each); }));
    SmallVector<Constant *> described;
    for (size_t plan = 0; const EntryInfo &entry : entries) {
      described.push_back(describeEntry(entry, plan));
      plan += entry.prepared.empty() ? 1 : 2;
    }
    GlobalVariable *library =
        global(record({abiVersion(any_of(entries, std::mem_fn(&EntryInfo::isModel))),
                       b.getInt32(described.size()), array(described, std::identity())}));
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

  Constant *abiVersion(bool isModel) {
    return b.getInt32(isModel ? SLUICE_MODEL_ABI_VERSION : SLUICE_ABI_VERSION);
  }

  Constant *packedBitsOf(ArrayRef<ArgumentInfo> inputs) {
    auto bits = map_to_vector(inputs, std::mem_fn(&ArgumentInfo::packedBits));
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

  /// A model's first argument has the slot of its first weight.
  static SmallVector<int64_t> slotsOf(const EntryInfo &entry, const FrameLayout &layout) {
    SmallVector<int64_t> slots = layout.argumentSlots;
    if (entry.isModel()) {
      int64_t *weights = slots.begin() + entry.numInputs - 1;
      slots.erase(weights + 1, weights + entry.weights.size() + entry.prepared.size());
      std::rotate(slots.begin(), weights, weights + 1);
    }
    return slots;
  }

  Constant *describeProgram(const EntryInfo &entry, size_t plan, Constant *opening) {
    Constant *code = array(seq(variants.size()), [&](size_t index) {
      return describeVariant(entry, variants[index], variants[index].plans[plan], messages[index]);
    });
    SmallVector<Constant *> program{
        word(defaultThreads), word(std::ssize(variants)), code,
        packedBitsOf(ArrayRef(entry.arguments).take_front(entry.numInputs)), opening};
    if (deviceModule)
      append_values(program, deviceModule, placesOfKernels(variants.front().plans[plan].layout));
    return global(record(program));
  }

  Constant *describeVariant(const EntryInfo &entry, const VariantInfo &variant,
                            const VariantInfo::Plan &plan, Constant *checkMessages) {
    const FrameLayout &layout = plan.layout;
    Constant *kernels = array(seq(layout.kernelSlots.size()), [&](size_t index) {
      return record({target == Target::Cpu
                         ? internalFunction(layout.kernelNames[index] + variant.suffix)
                         : null(),
                     word(layout.kernelSlots[index])});
    });
    return record({word(variant.cpuLevel), word(variant.needsByteDots), word(layout.numWords),
                   words(slotsOf(entry, layout)), word(layout.temporaryBytesSlot),
                   word(layout.badIdsSlot), word(layout.threadsSlot),
                   word(std::ssize(layout.temporarySlots)), words(layout.temporarySlots),
                   internalFunction(plan.function + variant.suffix),
                   word(std::ssize(layout.kernelSlots)), kernels, checkMessages});
  }

  Constant *describeArgument(const ArgumentInfo &argument) {
    DLDataType type = argument.dtype;
    return record({text(argument.name), words(argument.shape), b.getInt32(argument.shape.size()),
                   record({b.getInt8(type.code), b.getInt8(type.bits), b.getInt16(type.lanes)}),
                   b.getInt32(argument.kind), b.getInt32(argument.isInOut)});
  }

  Constant *describeArguments(ArrayRef<ArgumentInfo> arguments) {
    return array(arguments, [&](const ArgumentInfo &each) { return describeArgument(each); });
  }

  /// The fields of a `SluiceEntry`.
  SmallVector<Constant *> fieldsOf(const EntryInfo &entry, Constant *arguments,
                                   ArrayRef<Constant *> functions, Constant *program) {
    SmallVector<Constant *> fields{abiVersion(entry.isModel()),
                                   b.getInt32(static_cast<uint32_t>(target)),
                                   b.getInt32(entry.numInputs),
                                   b.getInt32(entry.arguments.size() - entry.numInputs),
                                   text(entry.name),
                                   arguments};
    append_range(fields, functions);
    fields.push_back(program);
    return fields;
  }

  /// Its `runtime::Opening`, and the descriptions of its weights and of what is prepared.
  std::pair<Constant *, Constant *> describeOpening(const EntryInfo &model, size_t plan) {
    EntryInfo opener{model.name, model.weights, model.weights.size()};
    append_range(opener.arguments, model.prepared);
    Constant *arguments = describeArguments(opener.arguments), *prepare = null();
    if (SmallVector<Constant *> none(entryFunctions(target).size(), null());
        !model.prepared.empty())
      prepare = global(
          record(fieldsOf(opener, arguments, none, describeProgram(opener, plan + 1, null()))));
    Constant *keys = array(model.storedKeys, [&](const StoredKeyInfo &each) {
      return record(
          {text(each.key), word(each.weight), text(each.bytes), word(std::ssize(each.bytes))});
    });
    return {global(record({word(std::ssize(model.prepared)), prepare, packedBitsOf(model.weights),
                           word(std::ssize(model.storedKeys)), keys})),
            arguments};
  }

  Constant *describeEntry(const EntryInfo &entry, size_t plan) {
    SmallVector<std::pair<Function *, StringRef>> exported;
    auto declare = [&](const EntryFunction &function, Type *result,
                       ArrayRef<Type *> parameters) -> Constant * {
      Function *made = Function::Create(FunctionType::get(result, parameters, false),
                                        GlobalValue::ExternalLinkage,
                                        entry.symbol + "_" + function.name, module);
      return exported.emplace_back(made, function.runtimeSymbol).first;
    };
    Type *pointer = b.getPtrTy(), *number = b.getInt32Ty();
    std::array<Type *, 4> ofQuery{pointer, pointer, number, pointer};
    auto functions = map_to_vector(entryFunctions(target), [&](const EntryFunction &function) {
      return declare(function, number,
                     ArrayRef(ofQuery).drop_back(function.answer.empty() ? 1 : 0));
    });
    auto [opening, weights] =
        entry.isModel() ? describeOpening(entry, plan) : std::pair(null(), null());
    SmallVector<Constant *> fields = fieldsOf(entry, describeArguments(entry.arguments), functions,
                                              describeProgram(entry, plan, opening));
    if (ArrayRef<EntryFunction> own = modelFunctions(); entry.isModel())
      fields.append({word(std::ssize(entry.weights)), weights, text(entry.weightsFile),
                     declare(own[0], number, {pointer, pointer, pointer}),
                     declare(own[1], number, ofQuery), declare(own[2], b.getVoidTy(), pointer)});
    GlobalVariable *description = global(record(fields));
    description->setName(entry.symbol + "_entry");
    description->setLinkage(GlobalValue::ExternalLinkage);
    for (auto [function, symbol] : exported)
      forwardToRuntime(*function, symbol, description);
    addTypedCall(module, entry, *exported.front().first);
    return description;
  }

  void forwardToRuntime(Function &function, StringRef symbol, Constant *entry) {
    SmallVector<Value *> arguments{entry};
    append_range(arguments, make_pointer_range(function.args()));
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    b.SetInsertPoint(BasicBlock::Create(module.getContext(), "", &function));
    CallInst *call =
        b.CreateCall(module.getOrInsertFunction(
                         symbol, FunctionType::get(function.getReturnType(), types, false)),
                     arguments);
    call->setTailCall();
    b.CreateRet(call->getType()->isVoidTy() ? nullptr : call);
  }

  Module &module;
  Target target;
  ArrayRef<VariantInfo> variants;
  int defaultThreads;
  IRBuilder<> b;
  /// Of each variant's checks.
  SmallVector<Constant *> messages;
  Constant *deviceModule = nullptr;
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

ArrayRef<EntryFunction> modelFunctions() {
  static const EntryFunction all[] = {SLUICE_FUNCTION(sluice_runtime4_, open, ""),
                                      SLUICE_FUNCTION(sluice_runtime4_, open_tensors, ""),
                                      SLUICE_FUNCTION(sluice_runtime4_, close, "")};
  return all;
}

void addDescription(Module &module, ArrayRef<EntryInfo> entries, ArrayRef<VariantInfo> variants,
                    ArrayRef<DeviceImage> images, int defaultThreads) {
  DescriptionWriter(module, images.empty() ? Target::Cpu : Target::Cuda, variants, defaultThreads)
      .write(entries, images);
}

} // namespace sluice
