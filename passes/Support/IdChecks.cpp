#include "Support/IdChecks.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sluice {

constexpr StringLiteral policyAttrName = SluiceDialect::BadIdsAttrHelper::getNameStr();

BadIds badIdsIn(Operation *op) {
  Operation *function = isa<func::FuncOp>(op) ? op : op->getParentOfType<func::FuncOp>();
  auto policy = function->getAttrOfType<StringAttr>(policyAttrName);
  return !policy ? BadIds::Error : policy == "count" ? BadIds::SkipAndCount : BadIds::Skip;
}

void setBadIds(Operation *function, BadIds policy) {
  if (policy == BadIds::Error)
    function->removeAttr(policyAttrName);
  else
    function->setAttr(policyAttrName, StringAttr::get(function->getContext(),
                                                      policy == BadIds::Skip ? "skip" : "count"));
}

std::string elementName(StringRef quotedName, int64_t rank) {
  std::string name = quotedName.trim('\'').str();
  return rank == 0 ? name : name + "[" + llvm::join(SmallVector<StringRef>(rank, "{}"), ", ") + "]";
}

void requireIdInTable(Emitter &b, Index id, ArrayRef<Index> index, StringRef idsName, Index height,
                      StringRef tableName) {
  Indices shown(index);
  shown.append({id, height});
  emitRequire(b, inRange(id, height),
              elementName(idsName, std::ssize(index)) + " is {}, but " + tableName + " has {} rows",
              shown);
}

} // namespace sluice
