// How a bad id is reported, forward and backward.
#pragma once

#include "Support/Emit.h"

namespace sluice {

/// Such as `ids[{}, {}]`, from a name in quotes.
std::string elementName(llvm::StringRef quotedName, int64_t rank);

/// Requires the id at `index` of the tensor `idsName` to be a row of the table `tableName`.
void requireIdInTable(Emitter &b, Index id, llvm::ArrayRef<Index> index, llvm::StringRef idsName,
                      Index height, llvm::StringRef tableName);

} // namespace sluice
