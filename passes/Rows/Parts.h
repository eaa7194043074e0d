#pragma once

#include "Rows/RowBuilder.h"

namespace sluice {

/// Many like operands, of which the code picks one by number. Its size does not depend on how many
/// there are. Each must be read as `Reach::Buffer`.
class Parts {
public:
  Parts(RowBuilder &rows, mlir::ValueRange tensors)
      : rows(rows), b(rows.emitter()), tensors(tensors) {}

  /// Where each part starts if parts of these sizes are laid end to end.
  Indices startsOf(llvm::ArrayRef<Index> sizes) const;
  /// One of `choices`, which are known at launch.
  Index pick(Index part, llvm::ArrayRef<Index> choices) const;
  /// The last part that starts at or before `position`.
  Index find(Index position, llvm::ArrayRef<Index> starts) const;
  Row row(Index part, llvm::ArrayRef<Index> position, Index width) const;

private:
  RowBuilder &rows;
  Emitter &b;
  mlir::ValueRange tensors;
};

} // namespace sluice
