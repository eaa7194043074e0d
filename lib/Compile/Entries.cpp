#include "Compile/Entries.h"
#include "Fail.h"
#include "Gradient/GradientOpInterface.h"
#include "Model.h"
#include "Support/Emit.h"
#include "Support/Signature.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace sluice {

DLDataType toDataType(Type type) {
  uint8_t code = kDLInt;
  if (type.isBF16())
    code = kDLBfloat;
  else if (isa<FloatType>(type))
    code = kDLFloat;
  else if (type.isInteger(1))
    code = SLUICE_DL_BOOL;
  else if (type.isUnsignedInteger())
    code = kDLUInt;
  return {code, static_cast<uint8_t>(8 * elementBytes(type)), 1};
}

static std::vector<StoredKeyInfo> storedKeysOf(Operation *function, size_t numWeights) {
  std::vector<StoredKeyInfo> keys;
  auto all = function->getAttrOfType<ArrayAttr>(Signature::storedKeysAttrName);
  for (Attribute each : all ? all.getValue() : ArrayRef<Attribute>()) {
    auto pair = dyn_cast<ArrayAttr>(each);
    auto key = pair && pair.size() == 2 ? dyn_cast<StringAttr>(pair[0]) : nullptr;
    std::optional<int64_t> weight = key ? getConstantIntValue(pair[1]) : std::nullopt;
    if (weight && static_cast<size_t>(*weight) < numWeights)
      keys.push_back({key.str(), *weight});
    else if (key && isa<StringAttr>(pair[1]))
      keys.push_back({key.str(), -1, cast<StringAttr>(pair[1]).str()});
    else
      fail("an entry of " + Signature::storedKeysAttrName +
           " is not a key with a weight or with bytes");
  }
  return keys;
}

EntryInfo EntryInfo::of(Operation *function, StringRef name) {
  Signature signature = Signature::of(function);
  EntryInfo entry{name.str(), {}, signature.numInputs};
  for (auto [argumentName, type] : llvm::zip(signature.names, signature.types)) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    ArgumentInfo argument{argumentName.str(),
                          toDataType(getElementTypeOrSelf(type)),
                          {},
                          !tensor             ? SLUICE_SCALAR
                          : isShapeOnly(type) ? SLUICE_SHAPE
                                              : SLUICE_TENSOR,
                          signature.isInOut(entry.arguments.size()),
                          signature.packedBits.lookup(argumentName)};
    if (llvm::is_contained(signature.transposed, argumentName))
      argument.transposedFrom = argumentName.drop_back(Signature::transposedSuffix.size());
    if (tensor)
      for (int64_t extent : tensor.getShape())
        argument.shape.push_back(ShapedType::isDynamic(extent) ? SLUICE_DYNAMIC : extent);
    entry.arguments.push_back(std::move(argument));
  }
  if (signature.numWeights == 0)
    return entry;
  ArrayRef<ArgumentInfo> bound =
      ArrayRef(entry.arguments).take_front(entry.numInputs).drop_front(signature.firstWeight());
  entry.weights = bound.take_front(signature.numWeights);
  entry.storedKeys = storedKeysOf(function, signature.numWeights);
  entry.prepared = bound.take_back(signature.numPrepared);
  auto first = entry.arguments.begin() + static_cast<ptrdiff_t>(signature.firstWeight());
  entry.arguments.erase(first, first + std::ssize(bound));
  entry.arguments.insert(entry.arguments.begin(),
                         {"model", runtime::modelType, {}, SLUICE_MODEL, false});
  entry.numInputs = signature.firstWeight() + 1;
  return entry;
}

static std::vector<ArgumentInfo> describeAll(ArrayRef<SluiceArgument> arguments) {
  std::vector<ArgumentInfo> all;
  for (const SluiceArgument &each : arguments)
    all.push_back({each.name,
                   each.dtype,
                   {each.shape, each.shape + each.rank},
                   each.kind,
                   each.is_inout != 0});
  return all;
}

EntryInfo EntryInfo::of(const SluiceEntry &entry) {
  EntryInfo info{entry.name,
                 describeAll(ArrayRef(entry.arguments, entry.num_inputs + entry.num_outputs)),
                 static_cast<size_t>(entry.num_inputs)};
  if (const SluiceModelEntry *model = sluice_model_entry(&entry)) {
    info.weights = describeAll(ArrayRef(model->weights, model->num_weights));
    info.weightsFile = model->weights_file;
  }
  return info;
}

std::string toIdentifier(StringRef text) {
  std::string identifier = text.empty() || llvm::isDigit(text.front()) ? "n" : "";
  for (char character : text) {
    // Names in other scripts must stay apart.
    if (llvm::isASCII(character))
      identifier += llvm::isAlnum(character) ? character : '_';
    else
      identifier += "x" + llvm::utohexstr(static_cast<uint8_t>(character), /*LowerCase=*/true);
  }
  return identifier;
}

void assignSymbols(std::vector<EntryInfo> &entries, StringRef stem, bool hasGradients) {
  llvm::StringSet<> taken;
  for (EntryInfo &entry : entries) {
    entry.symbol = toIdentifier(stem);
    if (hasGradients && toIdentifier(entry.name) == entry.symbol + backwardSuffix.str())
      entry.symbol += backwardSuffix;
    else if (toIdentifier(entry.name) != entry.symbol)
      entry.symbol = toIdentifier((stem + "_" + entry.name).str());
    // The runtime's own functions end as an entry's do.
    if (StringRef(entry.symbol).starts_with("sluice_runtime"))
      entry.symbol.insert(0, "n");
    while (!taken.insert(entry.symbol).second)
      entry.symbol += "_";
  }
}

} // namespace sluice
