#include "Support/IdChecks.h"

using namespace mlir;

namespace sluice {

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
