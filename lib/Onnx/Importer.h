// Goes through a model's nodes, and keeps the tensor of each name.
#pragma once

#include "Graph/Builder.h"
#include "Onnx/Import.h"
#include "Onnx/Model.h"

namespace sluice::importer {

using graph::Axes, graph::Element, graph::Extent, graph::Shape, graph::Tensor, graph::Tensors;
using OpenShape = llvm::SmallVector<std::optional<Extent>>;

/// A node can be translated only once the extents or the values of the model's inputs are known.
struct NeedsInputs : Error {
  using Error::Error;
};

/// An input of the part that is translated.
struct Input {
  std::string name;
  /// Null if it is not known.
  mlir::Type type = {};
  /// Nothing if even the rank is not known.
  std::optional<OpenShape> shape = {};
  int onnxType = 0;
};

/// It goes on past a node that it cannot translate, so that `problems` names them all.
class Importer {
public:
  /// `nodes` are all that `translate` will get.
  Importer(Model &model, graph::Builder &builder, llvm::ArrayRef<const NodeProto *> nodes,
           bool readsWeights, OnnxImport &result);

  void addInput(const Input &input);
  void translate(const NodeProto &node);
  void addOutput(const std::string &name);
  /// Translates a subgraph in place, and gives its outputs.
  Tensors inlineGraph(const GraphProto &subgraph);

  /// True if its values give a shape, axes or amounts.
  bool isStructural(llvm::StringRef name) const { return structural.contains(name); }
  bool isLost(llvm::StringRef name) const { return lost.contains(name); }
  bool hasTranslated(const NodeProto &node) const { return translated.contains(&node); }
  Tensor tensorNamed(llvm::StringRef name);
  /// A small one becomes known elements, and any other an argument of the graph.
  Tensor addWeight(llvm::StringRef name, const TensorProto &proto, bool isLiteral);
  /// As doubles or as integers. The tensor must be small.
  std::vector<Element> elementsOf(const TensorProto &proto);
  mlir::Type typeOf(int onnxType);

  Model &model;
  graph::Builder &builder;
  /// The sequences of rows that loops have given, each as a matrix.
  llvm::StringMap<Tensor> sequences;

private:
  void attempt(const llvm::Twine &label, llvm::ArrayRef<std::string> outputs,
               llvm::function_ref<void()> action);
  void run(const NodeProto &node);

  bool readsWeights;
  OnnxImport &result;
  llvm::StringMap<Tensor> tensors;
  llvm::DenseSet<const NodeProto *> translated;
  llvm::StringSet<> structural, lost, inputs;
};

} // namespace sluice::importer
