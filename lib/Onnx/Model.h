// Reads a model and its tensors, and finds the part of it between named tensors.
#pragma once

#include "Files/MappedFile.h"

#include "onnx.pb.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace sluice::importer {

using onnx::AttributeProto, onnx::GraphProto, onnx::NodeProto, onnx::TensorProto;

/// In quotes, on one line, and not too long.
std::string quoted(llvm::StringRef name);
/// From a `TensorProto.DataType`.
DLDataType dtypeOf(int onnxType);
bool isStandard(const NodeProto &node);
/// A node's inputs, and all that its subgraphs read.
std::vector<llvm::StringRef> namesReadBy(const NodeProto &node);

class Model {
public:
  explicit Model(const MappedFile &file);

  const GraphProto &graph() const { return proto->graph(); }
  /// True for an initializer that is only the default of an input.
  bool isDefault(llvm::StringRef name) const { return defaults.contains(name); }
  /// Null unless a node of the main graph gives it.
  const NodeProto *producerOf(llvm::StringRef name) const { return producers.lookup(name); }
  bool hasTensor(llvm::StringRef name) const;
  /// In order, the nodes that give `outputs` from `inputs` and from the model's own inputs and
  /// weights. `needed` gets the names of all that they read.
  std::vector<const NodeProto *> nodesBetween(llvm::ArrayRef<std::string> inputs,
                                              llvm::ArrayRef<std::string> outputs,
                                              llvm::StringSet<> &needed) const;

  Tensor read(const TensorProto &tensor);
  /// Its own path, and those of its external data.
  std::vector<std::string> files() const;

  int64_t opset = 1;
  llvm::StringMap<const TensorProto *> initializers;

private:
  std::string pathOf(llvm::StringRef location) const;
  Tensor readExternal(const TensorProto &tensor, DLDataType dtype, std::vector<int64_t> shape);

  std::string path;
  std::shared_ptr<onnx::ModelProto> proto = std::make_shared<onnx::ModelProto>();
  llvm::StringMap<const NodeProto *> producers;
  llvm::StringSet<> defaults;
  llvm::StringMap<MappedFile> externalFiles;
};

} // namespace sluice::importer
