// What the translation of one op sees, and the table of those translations.
#pragma once

#include "Fail.h"
#include "Graph/Formulas.h"
#include "Graph/Moves.h"
#include "Onnx/Importer.h"

namespace sluice::importer {

using graph::Scalar, graph::Scalars;

class Node {
public:
  Node(Importer &importer, const NodeProto &proto);

  bool has(int number) const { return number < proto.input_size() && !proto.input(number).empty(); }
  Tensor operator[](int number) const;
  /// Null if it is absent.
  Tensor optional(int number) const { return has(number) ? (*this)[number] : Tensor(); }
  /// One or more.
  Tensors inputs() const;

  /// Null if it is absent. One of another type is an error.
  const AttributeProto *attribute(llvm::StringRef name, AttributeProto::AttributeType type);
  /// Without a `fallback`, the attribute must be there.
  int64_t integer(llvm::StringRef name, std::optional<int64_t> fallback = {});
  double real(llvm::StringRef name, double fallback);
  llvm::StringRef text(llvm::StringRef name, llvm::StringRef fallback);
  std::optional<Axes> integers(llvm::StringRef name);
  void requireAllAttributesRead() const;

  /// The elements of an input that shapes the graph.
  std::vector<Element> elements(int number) const;
  /// Those of an input of integers, which older opsets have as the attribute `name`.
  std::optional<Shape> extents(int number, llvm::StringRef name = "");
  /// The same, none of which may be open.
  std::optional<Axes> numbers(int number, llvm::StringRef name = "");

  Importer &importer;
  graph::Builder &builder;
  Emitter &b;
  const NodeProto &proto;
  const int64_t opset;

private:
  llvm::StringSet<> read;
};

template <typename Given>
Given required(std::optional<Given> given, llvm::StringRef name) {
  if (!given)
    fail("it lacks '" + name + "'");
  return *given;
}

/// Counted from the front. They must be distinct.
Axes distinctAxes(llvm::ArrayRef<int64_t> axes, int64_t rank);

struct Translation {
  /// It serves every opset that has the op.
  std::function<Tensors(Node &)> translate;
  /// The inputs whose values shape the graph, and so must be known when it is built.
  std::vector<size_t> structural = {};
  bool readsOnlyShapes = false;
  /// Only some uses of the op are covered, so it is not listed as supported.
  bool isPartial = false;
};

class Translations : public llvm::StringMap<Translation> {
public:
  /// `translate` gives a tensor or several.
  template <typename Translate>
  Translation &add(llvm::StringRef op, Translate translate, std::vector<size_t> structural = {}) {
    return (*this)[op] = {[translate](Node &node) { return Tensors{translate(node)}; },
                          std::move(structural)};
  }
};

const Translations &translations();
void addAttentionOps(Translations &table);
void addBagLoops(Translations &table);
void addElementwiseOps(Translations &table);
void addGatherOps(Translations &table);
void addMoveOps(Translations &table);
void addNormOps(Translations &table);
void addReductionOps(Translations &table);
void addSourceOps(Translations &table);

} // namespace sluice::importer
