#include "Fusion/Notes.h"
#include "Products/Contraction.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace sluice {

std::optional<GroupNote> GroupNote::of(Operation *op) {
  auto fields = op->getAttrOfType<DictionaryAttr>(attrName);
  if (!fields)
    return std::nullopt;
  return GroupNote{fields.getAs<IntegerAttr>("number").getInt(),
                   fields.getAs<StringAttr>("ops").str(),
                   fields.getAs<StringAttr>("whyNotFused").str()};
}

void GroupNote::recordOn(Operation *op) const {
  Builder b(op);
  op->setAttr(attrName,
              b.getDictionaryAttr({b.getNamedAttr("number", b.getI64IntegerAttr(number)),
                                   b.getNamedAttr("ops", b.getStringAttr(ops)),
                                   b.getNamedAttr("whyNotFused", b.getStringAttr(whyNotFused))}));
}

StringRef shortNameOf(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return op->getName().stripDialect();
  if (Contraction::of(generic))
    return "product";
  StringRef name = "broadcast";
  for (Operation &step : generic.getBody()->without_terminator())
    if (!isa<RequireOp>(step) && (name == "broadcast" || !isa<CastOpInterface>(step)))
      name = step.getName().stripDialect();
  return name;
}

/// A line of a graph, or a node of a model.
static std::string placeOf(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return place.getLine() ? "line " + std::to_string(place.getLine()) : place.getFilename().str();
}

static std::string withPlace(StringRef names, StringRef place) {
  return place.empty() ? names.str() : llvm::formatv("{0} ({1})", names, place).str();
}

std::string describeOp(Operation *op) { return withPlace(shortNameOf(op), placeOf(op)); }

std::string describeOps(ArrayRef<Operation *> ops) {
  constexpr size_t maxLines = 8;
  llvm::MapVector<std::string, SetVector<StringRef>, llvm::StringMap<unsigned>> byPlace;
  auto lineOf = [](Operation *op) {
    auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
    return place ? place.getLine() : 0;
  };
  auto sorted = llvm::to_vector(ops);
  std::ranges::stable_sort(sorted, {}, lineOf);
  for (Operation *op : sorted)
    if (!isa<tensor::CastOp, tensor::EmptyOp, KeepRowsOp>(op) || op == ops.back())
      byPlace[placeOf(op)].insert(shortNameOf(op));
  SmallVector<std::string> parts;
  for (const auto &[place, names] : byPlace)
    parts.push_back(withPlace(llvm::join(names, " + "), place));
  if (parts.size() > maxLines) {
    parts.erase(parts.begin() + maxLines - 1, parts.end() - 1);
    parts.insert(parts.end() - 1, llvm::formatv("{0} more", byPlace.size() - maxLines).str());
  }
  return llvm::join(parts, ", ");
}

} // namespace sluice
