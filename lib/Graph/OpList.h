// The form in which the Python package and the C++ op calls hand the builder a graph. It is private
// to them, and may change in any release.
//
// It is a JSON object with a `name`, `nodes`, `results`, and perhaps a count of `weights`, which
// are its last arguments. A node is a list: what to add, then its arguments. `OpList.cpp` has a
// table of them. No node states the type or the shape of its result.
//
//   {"node": 3, "result": 0}   what an earlier node has given
//   {"real": "0x1.8p+1"}       a float, as C reads it; JSON's own have no infinity
//   {"bag_mode": "sum"}        as an attribute, a case of one of the dialect's enums
#pragma once

#include "llvm/Support/JSON.h"

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace sluice::graph {

/// Starts a `Graph::source` that is an op list, and no text or bytecode.
constexpr llvm::StringRef opListMark{"\0ops", 4};

/// Adds a function to the module, or throws.
void buildOpList(mlir::ModuleOp module, const llvm::json::Value &list);

} // namespace sluice::graph
