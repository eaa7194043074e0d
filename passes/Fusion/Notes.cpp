#include "Fusion/Notes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <map>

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

/// A `linalg.generic` is named after the last op in its body that is not a conversion.
static StringRef shortNameOf(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return op->getName().stripDialect();
  StringRef name = "broadcast";
  for (Operation &step : generic.getBody()->without_terminator())
    if (name == "broadcast" || !isa<CastOpInterface>(step))
      name = step.getName().stripDialect();
  return name;
}

static unsigned lineOf(Operation *op) {
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return place ? place.getLine() : 0;
}

static std::string withLine(StringRef names, unsigned line) {
  return line ? llvm::formatv("{0} (line {1})", names, line).str() : names.str();
}

std::string describeOp(Operation *op) { return withLine(shortNameOf(op), lineOf(op)); }

std::string describeOps(ArrayRef<Operation *> ops) {
  constexpr size_t maxLines = 8;
  std::map<unsigned, SetVector<StringRef>> byLine;
  for (Operation *op : ops)
    if (!isa<tensor::CastOp, tensor::EmptyOp, KeepRowsOp>(op) || op == ops.back())
      byLine[lineOf(op)].insert(shortNameOf(op));
  SmallVector<std::string> parts;
  for (const auto &[line, names] : byLine)
    parts.push_back(withLine(llvm::join(names, " + "), line));
  if (parts.size() > maxLines) {
    parts.erase(parts.begin() + maxLines - 1, parts.end() - 1);
    parts.insert(parts.end() - 1, llvm::formatv("{0} more", byLine.size() - maxLines).str());
  }
  return llvm::join(parts, ", ");
}

} // namespace sluice
