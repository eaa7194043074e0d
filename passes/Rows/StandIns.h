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

  /// Returns a placeholder value for `tensor`. It belongs to no function, so no op may use it as an
  /// operand.
  mlir::Value add(const Tensor &tensor);
  const Tensor *find(mlir::Value value) const;

  /// A placeholder for `quotedNames[number]`, to put into the message of a check. All placeholders
  /// in one message must have the same `number`.
  std::string addName(Index number, std::vector<std::string> quotedNames);
  /// Gives each check whose message has such a placeholder one message for each name that it may
  /// stand for.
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
