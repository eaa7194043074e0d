#pragma once

#include "Support/Emit.h"

#include <deque>

namespace sluice {

/// Tensors and names that stand for one of many, picked by a number that only the kernel knows. The
/// lowering of an op can take them for its operands, and so serve many ops with one piece of code.
class StandIns {
public:
  struct Tensor {
    Index number;
    Values choices;
    mlir::Value buffer;
    Indices shape;
  };

  /// The result is in no function, so no op may use it.
  mlir::Value add(const Tensor &tensor);
  const Tensor *find(mlir::Value value) const;

  /// A name in quotes, for the message of a check. All in one message must have the same number.
  std::string addName(Index number, std::vector<std::string> quotedNames);
  /// Gives each check with such a name a wording for each of its meanings.
  void spellOutNames(Emitter &b, KernelOp kernel);

private:
  struct Name {
    std::string mark;
    Index number;
    std::vector<std::string> meanings;
  };

  mlir::Block holder;
  std::deque<Tensor> tensors;
  std::vector<Name> names;
};

} // namespace sluice
