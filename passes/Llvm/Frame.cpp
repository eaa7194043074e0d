#include "Llvm/Frame.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace sluice {

constexpr StringLiteral layoutAttrName = SluiceDialect::LayoutAttrHelper::getNameStr();

std::optional<FrameLayout> FrameLayout::of(Operation *function) {
  auto fields = function->getAttrOfType<DictionaryAttr>(layoutAttrName);
  if (!fields)
    return std::nullopt;
  auto slots = [&](StringRef name) {
    return SmallVector<int64_t>(fields.getAs<DenseI64ArrayAttr>(name).asArrayRef());
  };
  return FrameLayout{.entryName = fields.getAs<StringAttr>("entry").str(),
                     .numWords = fields.getAs<IntegerAttr>("words").getInt(),
                     .temporaryBytesSlot = fields.getAs<IntegerAttr>("temporary_bytes").getInt(),
                     .badIdsSlot = fields.getAs<IntegerAttr>("bad_ids").getInt(),
                     .threadsSlot = fields.getAs<IntegerAttr>("threads").getInt(),
                     .argumentSlots = slots("arguments"),
                     .temporarySlots = slots("temporaries"),
                     .kernelSlots = slots("kernel_sizes"),
                     .kernelNames = llvm::to_vector_of<std::string>(
                         fields.getAs<ArrayAttr>("kernels").getAsValueRange<StringAttr>())};
}

void FrameLayout::recordOn(Operation *function) const {
  Builder b(function);
  function->setAttr(
      layoutAttrName,
      b.getDictionaryAttr(
          {{"entry", b.getStringAttr(entryName)},
           {"words", b.getI64IntegerAttr(numWords)},
           {"temporary_bytes", b.getI64IntegerAttr(temporaryBytesSlot)},
           {"bad_ids", b.getI64IntegerAttr(badIdsSlot)},
           {"threads", b.getI64IntegerAttr(threadsSlot)},
           {"arguments", b.getDenseI64ArrayAttr(argumentSlots)},
           {"temporaries", b.getDenseI64ArrayAttr(temporarySlots)},
           {"kernel_sizes", b.getDenseI64ArrayAttr(kernelSlots)},
           {"kernels", b.getStrArrayAttr(llvm::to_vector_of<StringRef>(kernelNames))}}));
}

int64_t FrameLayout::allocateFor(Type type) {
  auto buffer = dyn_cast<ShapedType>(type);
  return allocate(buffer ? 1 + 2 * buffer.getRank() : 1);
}

Value emitByteOffset(Emitter &b, Value address, Index bytes) {
  return LLVM::GEPOp::create(b, address.getType(), b.getI8Type(), address, toI64(b, bytes));
}

Value Words::addressOf(Index slot) const { return emitByteOffset(b, pointer, slot * 8); }

Value Words::loadScalar(Index slot, Type type) const {
  if (type.isIndex())
    return arith::IndexCastOp::create(b, type, loadScalar(slot, b.getI64Type()));
  if (!type.isInteger(1))
    return LLVM::LoadOp::create(b, type, addressOf(slot));
  Value byte = loadScalar(slot, b.getI8Type());
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, byte, emitZero(b, byte.getType()));
}

void Words::storeScalar(Index slot, Value value) const {
  if (value.getType().isIndex())
    value = toI64(b, {b, value});
  else if (value.getType().isInteger(1))
    value = arith::ExtUIOp::create(b, b.getI8Type(), value);
  LLVM::StoreOp::create(b, value, addressOf(slot));
}

void Words::storeIndices(int64_t firstSlot, ArrayRef<Index> indices) const {
  for (Index index : indices)
    storeScalar(firstSlot++, index.toValue(b));
}

void Words::add(Index slot, Index amount, StringRef scope) const {
  Value address = addressOf(slot);
  LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, address, toI64(b, amount),
                            LLVM::AtomicOrdering::monotonic, scope);
}

Value Words::loadBuffer(Index slot, MemRefType type) const {
  Value address = loadScalar(slot, LLVM::LLVMPointerType::get(b.getContext()));
  auto loadUnknown = [&](ArrayRef<int64_t> known) {
    Indices indices;
    for (int64_t number : known) {
      slot = slot + 1;
      indices.push_back(ShapedType::isDynamic(number) ? loadIndex(slot) : Index(number));
    }
    return indices;
  };
  Indices strides = loadUnknown(type.getStridesAndOffset().first);
  return emitBuffer(b, type, address, strides, loadUnknown(type.getShape()));
}

Value emitBuffer(Emitter &b, MemRefType type, Value address, ArrayRef<Index> strides,
                 ArrayRef<Index> extents) {
  Location loc = b.getLoc();
  auto descriptor =
      MemRefDescriptor::poison(b, loc, LLVMTypeConverter(b.getContext()).convertType(type));
  descriptor.setAllocatedPtr(b, loc, address);
  descriptor.setAlignedPtr(b, loc, address);
  descriptor.setConstantOffset(b, loc, 0);
  for (auto [axis, stride, extent] : llvm::enumerate(strides, extents)) {
    descriptor.setStride(b, loc, axis, toI64(b, stride));
    descriptor.setSize(b, loc, axis, toI64(b, extent));
  }
  return UnrealizedConversionCastOp::create(b, type, Value(descriptor)).getResult(0);
}

LLVM::GlobalOp createTable(SymbolTable &symbols, Operation *neighbour, ArrayRef<int64_t> words) {
  OpBuilder b(neighbour->getContext());
  auto global = LLVM::GlobalOp::create(b, neighbour->getLoc(),
                                       LLVM::LLVMArrayType::get(b.getI64Type(), words.size()),
                                       /*isConstant=*/true, LLVM::Linkage::Private, "sluice.table",
                                       b.getI64TensorAttr(words), /*alignment=*/8);
  symbols.insert(global, neighbour->getIterator());
  return global;
}

func::FuncOp createInternalFunction(SymbolTable &symbols, const Twine &name, FunctionType type) {
  auto function = func::FuncOp::create(symbols.getOp()->getLoc(), name.str(), type);
  function.setPrivate();
  function->setAttr("llvm.linkage",
                    LLVM::LinkageAttr::get(type.getContext(), LLVM::Linkage::Internal));
  symbols.insert(function);
  return function;
}

Indices extentsOf(Emitter &b, MemRefType type, ValueRange dynamicSizes) {
  return toIndices(b, getMixedValues(type.getShape(), dynamicSizes, b));
}

Index paddedBytes(ArrayRef<Index> extents, Type elementType) {
  Indices factors(extents);
  factors.emplace_back(elementBytes(elementType));
  return roundUp(saturatingProduct(factors), 64);
}

} // namespace sluice
