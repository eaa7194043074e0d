#pragma once

#include "sluice/compiler.h"
#include "sluice/ops.h"

#include "llvm/ADT/StringRef.h"

#include <deque>

namespace sluice {

/// The graph of one op, and the arguments to call it with. Its methods add to the op's text in
/// turn, so a builder reads like that text. Sizes stay `?`, so the text says what would need
/// compiling anew.
class OpGraph {
public:
  enum class Width : bool { Open, Fixed };
  /// What follows the op's colon.
  enum class Types : uint8_t { Function, OfInput, InputToResult, OfOperands };

  explicit OpGraph(llvm::StringRef op) : op(op) {}
  OpGraph(const OpGraph &) = delete;
  OpGraph(OpGraph &&) = default;

  static llvm::StringRef typeText(DLDataType dtype);

  OpGraph &text(llvm::StringRef words);
  OpGraph &tensor(llvm::StringRef name, const DLTensor &tensor, Width width = Width::Open);
  /// `keyword %keyword`, if it is present.
  OpGraph &named(llvm::StringRef keyword, const OptionalInput &tensor, Width width = Width::Open);
  OpGraph &scalar(llvm::StringRef name, DLDataType dtype, Number value);
  OpGraph &index(llvm::StringRef name, int64_t value);
  /// A tensor of which the graph gets only the shape.
  OpGraph &shape(llvm::StringRef name, int32_t rank, const int64_t *extents);

  OpGraph &flag(llvm::StringRef name, bool isSet);
  OpGraph &integer(llvm::StringRef name, std::optional<int64_t> value);
  OpGraph &real(llvm::StringRef name, std::optional<double> value);
  OpGraph &attribute(llvm::StringRef name, llvm::StringRef value);

  /// With no rank it is a scalar. A negative rank is left for the op's verifier to explain.
  OpGraph &result(llvm::StringRef name, DLDataType dtype, std::optional<int64_t> rank,
                  bool isReturned = true);
  OpGraph finish(Types types = Types::Function);

  const Graph &graph() const { return source; }
  /// Their data may be null if the graph is only compiled.
  const std::vector<DLTensor> &inputs() const { return arguments; }
  /// That of the first tensor that is not on the CPU.
  DLDevice device() const;

  /// Compiles the graph once for each process and target.
  const SluiceEntry &compiled() const;

private:
  struct Result {
    std::string name, type;
    bool isReturned;
  };

  void addArgument(llvm::StringRef name, llvm::StringRef type, const DLTensor &tensor);
  DLTensor withRisingStrides(llvm::StringRef name, llvm::StringRef type, DLTensor tensor);

  std::string op, body, preamble;
  std::vector<std::string> parameters, operandTypes, attributes;
  std::vector<Result> results;
  std::vector<DLTensor> arguments;
  /// What `arguments` point to, beside the caller's memory.
  std::deque<std::vector<int64_t>> storage;
  Graph source;
};

/// Runs a finished graph on its inputs.
Results run(const OpGraph &graph, const Launch &launch);

} // namespace sluice
