#pragma once

#include "mlir/Bytecode/BytecodeImplementation.h"

namespace sluice {

/// Writes the dialect's version into bytecode, so that later releases know how to read it.
struct BytecodeVersions : mlir::BytecodeDialectInterface {
  explicit BytecodeVersions(mlir::Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(mlir::DialectBytecodeWriter &writer) const override;
  std::unique_ptr<mlir::DialectVersion>
  readVersion(mlir::DialectBytecodeReader &reader) const override;
};

} // namespace sluice
