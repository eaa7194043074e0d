#include "Support/Signature.h"

#include "mlir/Dialect/SparseTensor/IR/SparseTensor.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Builders.h"

using namespace mlir;

namespace sluice {

constexpr StringLiteral namesAttrName = SluiceDialect::NamesAttrHelper::getNameStr();
constexpr StringLiteral typesAttrName = SluiceDialect::TypesAttrHelper::getNameStr();
constexpr StringLiteral packedBitsAttrName = SluiceDialect::PackedBitsAttrHelper::getNameStr();
constexpr StringLiteral transposedAttrName = SluiceDialect::TransposedAttrHelper::getNameStr();

Signature Signature::of(Operation *function) {
  Signature signature;
  auto names = function->getAttrOfType<ArrayAttr>(namesAttrName);
  auto types = function->getAttrOfType<TypeAttr>(typesAttrName);
  auto type = types ? dyn_cast<FunctionType>(types.getValue()) : nullptr;
  if (!names || !type || names.size() != type.getNumInputs() + type.getNumResults() ||
      !llvm::all_of(names, llvm::IsaPred<StringAttr>))
    return signature;
  llvm::append_range(signature.names, names.getAsValueRange<StringAttr>());
  llvm::append_range(signature.types, type.getInputs());
  llvm::append_range(signature.types, type.getResults());
  signature.numInputs = type.getNumInputs();
  if (auto positions = function->getAttrOfType<DenseI64ArrayAttr>(inOutAttrName))
    llvm::append_range(signature.inOut, positions.asArrayRef());
  if (auto counts = function->getAttrOfType<DenseI64ArrayAttr>(weightAttrName);
      counts && counts.size() == 2)
    std::tie(signature.numWeights, signature.numPrepared) = std::pair(counts[0], counts[1]);
  if (auto tables = function->getAttrOfType<DictionaryAttr>(packedBitsAttrName))
    for (NamedAttribute table : tables)
      if (std::optional<int64_t> bits = getConstantIntValue(table.getValue()))
        signature.packedBits[table.getName()] = *bits;
  if (auto turned = function->getAttrOfType<ArrayAttr>(transposedAttrName);
      turned && llvm::all_of(turned, llvm::IsaPred<StringAttr>))
    llvm::append_range(signature.transposed, turned.getAsValueRange<StringAttr>());
  return signature;
}

void Signature::recordOn(Operation *function) const {
  Builder builder(function);
  ArrayRef<Type> all = types;
  function->setAttr(namesAttrName, builder.getStrArrayAttr(names));
  function->setAttr(typesAttrName, TypeAttr::get(builder.getFunctionType(
                                       all.take_front(numInputs), all.drop_front(numInputs))));
  if (inOut.empty())
    function->removeAttr(inOutAttrName);
  else
    function->setAttr(inOutAttrName, builder.getDenseI64ArrayAttr(inOut));
  if (numWeights > 0)
    function->setAttr(weightAttrName,
                      builder.getDenseI64ArrayAttr(
                          {static_cast<int64_t>(numWeights), static_cast<int64_t>(numPrepared)}));
  else
    function->removeAttr(weightAttrName);
  if (!transposed.empty())
    function->setAttr(transposedAttrName, builder.getStrArrayAttr(transposed));
  SmallVector<NamedAttribute> tables;
  for (auto [name, bits] : packedBits)
    tables.emplace_back(name, builder.getI64IntegerAttr(bits));
  if (!tables.empty())
    function->setAttr(packedBitsAttrName, builder.getDictionaryAttr(tables));
}

void Signature::refineShape(size_t position, ArrayRef<int64_t> shape) {
  if (position < types.size())
    types[position] = cast<RankedTensorType>(types[position]).clone(shape);
}

void Signature::erase(size_t position) {
  if (position >= types.size())
    return;
  names.erase(names.begin() + position);
  types.erase(types.begin() + position);
}

bool isOpener(Operation *function) {
  return function->getPrevNode() && Signature::of(function->getPrevNode()).numPrepared > 0;
}

bool isShapeOnly(Type type) {
  return static_cast<bool>(sparse_tensor::getSparseTensorEncoding(type));
}

Value uncast(Value tensor) {
  while (auto cast = tensor.getDefiningOp<tensor::CastOp>())
    tensor = cast.getSource();
  return tensor;
}

std::optional<SmallVector<int64_t>> parseDims(StringRef text) {
  SmallVector<int64_t> shape;
  std::string spelling = text.str();
  llvm::replace(spelling, ',', 'x');
  for (StringRef part : llvm::split(spelling, 'x')) {
    int64_t &extent = shape.emplace_back(ShapedType::kDynamic);
    if (part != "?" && (part.getAsInteger(10, extent) || extent < 0 || extent >= sizeLimit))
      return std::nullopt;
  }
  return shape;
}

std::optional<StringRef> sourceNameOf(Value value) {
  value = uncast(value);
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto names = argument.getOwner()->getParentOp()->getAttrOfType<ArrayAttr>(namesAttrName);
    if (names && argument.getArgNumber() < names.size())
      if (auto name = dyn_cast<StringAttr>(names[argument.getArgNumber()]))
        return name.getValue();
    return std::nullopt;
  }
  auto named = dyn_cast<NameLoc>(value.getLoc());
  if (named && cast<OpResult>(value).getResultNumber() == 0)
    return named.getName().getValue();
  return std::nullopt;
}

} // namespace sluice
