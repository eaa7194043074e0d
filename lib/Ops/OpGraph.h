#pragma once

#include "sluice/compiler.h"
#include "sluice/ops.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <deque>

namespace sluice {

/// The op list of one call (`Graph/OpList.h`), and the arguments to call it with. Sizes stay open,
/// so the list says what would need compiling anew.
class OpGraph {
public:
  enum class Width : bool { Open, Fixed };

  /// An argument of a node, as JSON. It is written by hand, since every call makes its list again.
  struct Item {
    Item() : text("null") {}
    Item(bool truth) : text(truth ? "true" : "false") {}
    Item(int64_t number) : text(std::to_string(number)) {}
    Item(double number);
    template <typename Kind>
    Item(const std::optional<Kind> &given) : Item(given ? Item(*given) : Item()) {}
    static Item word(llvm::StringRef word);
    static Item list(llvm::ArrayRef<Item> items);
    static Item integers(llvm::ArrayRef<int64_t> numbers);
    static Item object(llvm::ArrayRef<std::pair<llvm::StringRef, Item>> fields);

    std::string text;
  };
  using Attributes = llvm::ArrayRef<std::pair<llvm::StringRef, Item>>;

  explicit OpGraph(llvm::StringRef op) : op(op) {}
  OpGraph(const OpGraph &) = delete;
  OpGraph(OpGraph &&) = default;

  // Each of these adds an argument.
  Item tensor(llvm::StringRef name, const DLTensor &tensor, Width width = Width::Open);
  Item optional(llvm::StringRef name, const OptionalInput &tensor, Width width = Width::Open);
  Item scalar(llvm::StringRef name, DLDataType dtype, Number value);
  Item index(llvm::StringRef name, int64_t value);
  /// A tensor of which the graph gets only the shape.
  Item shape(llvm::StringRef name, int32_t rank, const int64_t *extents);

  Item add(llvm::StringRef kind, llvm::ArrayRef<Item> arguments);
  /// Returns the first results of the last node, under these names.
  OpGraph finish(llvm::ArrayRef<llvm::StringRef> results = {"result"});
  /// The same after the dialect's op of this name, with operands in the order of its definition.
  OpGraph finishWithOp(llvm::ArrayRef<Item> operands, Attributes attributes,
                       llvm::ArrayRef<llvm::StringRef> results = {"result"});

  const Graph &graph() const { return source; }
  /// Their data may be null if the graph is only compiled.
  const std::vector<DLTensor> &inputs() const { return arguments; }
  /// That of the first tensor that is not on the CPU.
  DLDevice device() const;

  /// A process keeps what it has compiled, up to a bound.
  Library compiled() const;

private:
  std::string op;
  std::vector<Item> nodes;
  std::vector<DLTensor> arguments;
  /// What `arguments` point to, beside the caller's memory.
  std::deque<std::vector<int64_t>> storage;
  Graph source;
};

/// Runs a finished graph on its inputs.
Results run(const OpGraph &graph, const Launch &launch);

} // namespace sluice
