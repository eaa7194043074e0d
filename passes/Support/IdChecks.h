// What becomes of a bad id, forward and backward.
#pragma once

#include "Support/Emit.h"

namespace sluice {

/// What a function does with an id outside its table. One that is skipped counts as padding.
enum class BadIds : uint8_t { Error, Skip, SkipAndCount };

/// `op` is a function, or inside one.
BadIds badIdsIn(mlir::Operation *op);
void setBadIds(mlir::Operation *function, BadIds policy);

/// Such as `ids[{}, {}]`, from a name in quotes.
std::string elementName(llvm::StringRef quotedName, int64_t rank);

/// Requires the id at `index` of the tensor `idsName` to be a row of the table `tableName`.
void requireIdInTable(Emitter &b, Index id, llvm::ArrayRef<Index> index, llvm::StringRef idsName,
                      Index height, llvm::StringRef tableName);

} // namespace sluice
