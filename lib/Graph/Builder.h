// The one way from a front end into the dialect. A front end says which op and which operands, and
// the builder finds the result's type. Whatever does not fit throws `sluice::Error`.
#pragma once

#include "Graph/Extent.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

#include <variant>

namespace sluice::graph {

/// One element: an integer or a bool as an extent, or a float.
using Element = std::variant<Extent, double>;
using Axes = llvm::SmallVector<int64_t>;

/// The most elements that the builder works out itself. Such tensors mostly hold shapes and axes.
constexpr int64_t maxKnownElements = 1024;

class Builder;

/// A tensor of the graph. Copies share it. One whose elements are known gets IR only if an op needs
/// it.
class Tensor {
public:
  Tensor() = default;
  explicit operator bool() const { return state != nullptr; }

  Builder &builder() const { return *state->builder; }
  /// An unsigned integer type says so.
  mlir::Type type() const { return state->type; }
  const Shape &shape() const { return state->shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// In row-major order. Null unless they are known.
  const std::vector<Element> *elements() const {
    return state->elements ? &*state->elements : nullptr;
  }
  /// Null unless all elements are known to be this one.
  const Element *uniformElement() const { return state->uniform ? &*state->uniform : nullptr; }
  /// Set if it is `0, step, 2 * step` and so on.
  const std::optional<Extent> &evenStep() const { return state->evenStep; }
  mlir::Value value() const;

private:
  friend class Builder;
  friend Tensor arange(Builder &, mlir::Type, const Extent &, const Element &, const Element &);

  struct State {
    Builder *builder;
    mlir::Type type;
    Shape shape;
    mlir::Value value = {};
    std::function<mlir::Value()> emit = {};
    std::optional<std::vector<Element>> elements = {};
    std::optional<Element> uniform = {};
    std::optional<Extent> evenStep = {};
  };
  explicit Tensor(State given) : state(std::make_shared<State>(std::move(given))) {}

  std::shared_ptr<State> state;
};

using Tensors = llvm::SmallVector<Tensor, 2>;

/// One operand of an op of the dialect, in the order of its definition: no value if it is absent,
/// and any number if it is variadic.
struct OperandGroup : Values {
  OperandGroup() = default;
  OperandGroup(mlir::Value scalar) : Values(scalar ? 1 : 0, scalar) {}
  OperandGroup(const Tensor &tensor) : OperandGroup(tensor ? tensor.value() : nullptr) {}
};

/// Builds one function at the end of a module.
class Builder {
public:
  Builder(mlir::ModuleOp module, llvm::StringRef name);
  Builder(const Builder &) = delete;

  /// An extent that is absent is open. `encoding` makes it sparse.
  Tensor addArgument(llvm::StringRef name, mlir::Type type,
                     llvm::ArrayRef<std::optional<Extent>> extents, mlir::Attribute encoding = {});
  mlir::Value addScalarArgument(llvm::StringRef name, mlir::Type type);
  void markWrittenOver(const Tensor &argument);
  /// The last `count` arguments are weights.
  void markWeights(size_t count);
  /// A file of weights may hold the weight of this number under `key`.
  void noteOtherName(llvm::StringRef key, int64_t weight);
  /// If a file of weights has `key`, that must hold these bytes, since they are in the code.
  void noteCompiledIn(llvm::StringRef key, llvm::StringRef bytes);
  void addResult(llvm::StringRef name, mlir::Value value);
  /// Ends the function, and drops what no result needs.
  mlir::func::FuncOp finish();

  /// What an argument is called. That is its given name, made unique and fit for C and for files.
  llvm::StringRef nameOf(mlir::Value argument);

  /// For what an op has given.
  Tensor wrap(mlir::Value value, llvm::ArrayRef<Extent> shape);
  Tensor known(mlir::Type type, llvm::ArrayRef<Extent> shape, std::vector<Element> elements);
  Tensor full(mlir::Type type, llvm::ArrayRef<Extent> shape, const Element &element);
  /// `emit` is called if an op needs the tensor, and may add an argument.
  Tensor deferred(mlir::Type type, llvm::ArrayRef<Extent> shape, std::function<mlir::Value()> emit,
                  std::optional<std::vector<Element>> elements);

  /// Adds an op of Sluice's, whose own shape rules give its results.
  Tensors add(llvm::StringRef name, llvm::ArrayRef<OperandGroup> operands,
              llvm::ArrayRef<mlir::NamedAttribute> attributes);
  template <typename Op>
  Tensors add(llvm::ArrayRef<OperandGroup> operands,
              llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return add(Op::getOperationName(), operands, attributes);
  }

  /// Fails for extents that no tensor has.
  mlir::RankedTensorType typeOf(mlir::Type type, llvm::ArrayRef<Extent> shape);

  /// At the end of the function. Its location goes on each new op.
  Emitter b;
  Sizes sizes{b};

private:
  class Rules;

  mlir::Value addNamedArgument(llvm::StringRef name, mlir::Type type);
  mlir::StringAttr claim(llvm::StringRef name);
  void verifyOperands(mlir::Operation *op);

  mlir::func::FuncOp function;
  llvm::SmallVector<mlir::NamedAttrList, 0> argumentAttributes;
  llvm::SmallVector<mlir::Attribute> storedKeys;
  llvm::SmallVector<mlir::DictionaryAttr> resultAttributes;
  Values results;
  /// How often each name has been asked for.
  llvm::StringMap<int> names;
  llvm::DenseMap<mlir::Value, Shape> shapes;
};

/// Anything but ASCII letters, digits and `.` becomes `_`, and it starts with no digit.
std::string toGraphName(llvm::StringRef text);
/// Counted from the front.
int64_t axisOf(int64_t axis, int64_t rank);
/// Such as `f32`.
std::string typeText(mlir::Type type);

} // namespace sluice::graph
