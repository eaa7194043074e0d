// What is known about a graph's entries once MLIR is done with them.
#pragma once

#include "sluice/model.h"

#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace mlir {
class Operation;
class Type;
} // namespace mlir

namespace sluice {

enum class Target : uint8_t { Cpu = kDLCPU, Cuda = kDLCUDA };

DLDataType toDataType(mlir::Type type);

struct ArgumentInfo {
  std::string name;
  DLDataType dtype;
  std::vector<int64_t> shape; ///< With SLUICE_DYNAMIC for `?`.
  /// A `SluiceArgumentKind`, or `SLUICE_MODEL`.
  int32_t kind;
  bool isInOut;
  /// See `Signature::packedBits`. 0 if it is not known.
  int64_t packedBits = 0;
  /// If it is in `Signature::transposed`: the name of the floats that it is made from.
  std::string transposedFrom = {};
};

/// See `runtime::StoredKey`.
struct StoredKeyInfo {
  std::string key;
  int64_t weight;
  std::string bytes = {};
};

struct EntryInfo {
  /// Reads the signature that is recorded on `function`.
  static EntryInfo of(mlir::Operation *function, llvm::StringRef name);
  static EntryInfo of(const SluiceEntry &entry);

  bool isModel() const { return !weights.empty(); }

  std::string name;
  /// As its caller sees them. The first of a model's stands for the next two lists.
  std::vector<ArgumentInfo> arguments;
  size_t numInputs;
  std::vector<ArgumentInfo> weights = {}, prepared = {};
  std::string weightsFile = {};
  std::vector<StoredKeyInfo> storedKeys = {};
  /// What every exported C name of the entry starts with.
  std::string symbol = {};
};

/// Sets each entry's symbol: the stem of the graph's file, then the entry's name if that differs.
/// Libraries of differently named files can therefore link into one program. With `hasGradients`, a
/// backward function's symbol follows that of its entry.
void assignSymbols(std::vector<EntryInfo> &entries, llvm::StringRef stem, bool hasGradients);

/// `text` with all that a C name cannot hold replaced.
std::string toIdentifier(llvm::StringRef text);

} // namespace sluice
