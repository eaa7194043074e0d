// What a loop computes, as expressions that can be held against patterns.
#pragma once

#include "Onnx/Importer.h"

namespace sluice::importer {

/// An op and its arguments. Equal terms are the same object.
struct Term {
  /// The op with those attributes that are not at their defaults, as in `Cast<to=1>`; or a number
  /// for a constant whose elements are all that; or a name such as `step`.
  std::string head;
  std::vector<const Term *> arguments;
  /// A name in the main graph that has this value, if there is one.
  std::string tensor;
};

/// The parts of a match, by the names that the pattern gave them.
using Captures = llvm::StringMap<const Term *>;

/// A pattern is `head(pattern, ...)`, a lone head, or `$name` for any term, the same one each time.
/// `captures` changes only if it matches.
bool matches(const Term *term, llvm::StringRef pattern, Captures &captures);

class Terms {
public:
  explicit Terms(Importer &importer) : importer(importer) {}

  /// `Loop(count, condition, initial values..., outputs of the body...)`. In the body, the inputs
  /// are `step`, `true` and `carried0`, `carried1` and so on; a nested loop's have a `'` more.
  const Term *ofLoop(const NodeProto &loop);
  /// What gives a tensor of the main graph, one node deep. Its arguments are tensors too.
  const Term *producerOf(const Term *tensor);

private:
  using Scope = llvm::StringMap<const Term *>;

  const Term *make(std::string head, std::vector<const Term *> arguments = {},
                   std::string tensor = {});
  const Term *lookUp(const std::string &name, const Scope &scope);
  const Term *ofConstant(const TensorProto &tensor);
  const Term *ofNode(const NodeProto &node, const Scope &scope, size_t depth);
  std::vector<const Term *> outputsOf(const GraphProto &graph, Scope scope, size_t depth);

  Importer &importer;
  std::map<std::pair<std::string, std::vector<const Term *>>, Term> known;
  size_t nodesSeen = 0;
};

} // namespace sluice::importer
