// Gives the weights of a model that is compiled with `--weights int8` the form that its code takes.
#pragma once

#include "Packer.h"

#include "Compile/Entries.h"

#include "llvm/Support/raw_ostream.h"

namespace sluice {

inline const std::string &floatNameOf(const ArgumentInfo &argument) {
  return argument.transposedFrom.empty() ? argument.name : argument.transposedFrom;
}

class WeightPacker {
public:
  /// `report` gets a line for each weight that is packed.
  WeightPacker(const EntryInfo &entry, llvm::raw_ostream &report) : entry(entry), report(report) {}

  /// A table that is packed already, or a tensor that the argument does not take packed, stays as
  /// it is.
  void pack(Tensor &tensor, const ArgumentInfo &argument);
  /// Finds each tensor's argument by any of its names, and reports the total sizes too.
  void packAll(std::vector<NamedTensor> &tensors);

private:
  const EntryInfo &entry;
  llvm::raw_ostream &report;
  Packer packer{8};
};

} // namespace sluice
