// The functions of `ops.h`. A width is fixed where a model keeps it: in tables and norms, but not
// in masks and pads.
#include "Fail.h"
#include "Files/Tensor.h"
#include "Ops/Lookups.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

using namespace llvm;

namespace sluice {
namespace {

using Item = OpGraph::Item;
using enum OpGraph::Width;

constexpr DLDataType f32{kDLFloat, 32, 1}, f64{kDLFloat, 64, 1}, i64{kDLInt, 64, 1};

template <typename Enum>
Item nameOf(Enum value, ArrayRef<StringRef> names) {
  if (static_cast<size_t>(value) >= names.size())
    fail("the mode " + Twine(static_cast<int>(value)) + " does not exist");
  return Item::word(names[static_cast<size_t>(value)]);
}

Results zeroPad(StringRef op, const DLTensor &input, const ZeroPadOptions &options,
                const Launch &launch) {
  OpGraph graph(op);
  return run(graph.finishWithOp({graph.tensor("input", input)},
                                {{"padding", Item::integers(options.padding)},
                                 {"channels_last", options.channels_last}}),
             launch);
}

Results mask(StringRef op, const DLTensor &input, std::optional<int64_t> diagonal,
             const Launch &launch) {
  OpGraph graph(op);
  return run(graph.finishWithOp({graph.tensor("input", input),
                                 diagonal ? graph.index("diagonal", *diagonal) : Item()},
                                {}),
             launch);
}

/// `own` are the attributes that only this norm has.
template <typename Options>
Results centredNorm(StringRef op, const DLTensor &input, const Options &options,
                    OpGraph::Attributes own, OpGraph::Width width, const Launch &launch) {
  SmallVector<std::pair<StringRef, Item>, 5> attributes{
      {"eps", options.eps}, {"statistics", options.statistics}, {"variance", options.variance}};
  append_range(attributes, own);
  StringRef results[] = {"result", "mean", options.variance ? "variance" : "rstd"};
  OpGraph graph(op);
  return run(graph.finishWithOp({graph.tensor("input", input, width),
                                 graph.optional("scale", options.scale),
                                 graph.optional("bias", options.bias)},
                                attributes, ArrayRef(results, options.statistics ? 3 : 1)),
             launch);
}

Item bagMode(Pooling mode) {
  return Item::object({{"bag_mode", nameOf(mode, {"sum", "mean", "max"})}});
}

} // namespace

OpGraph build::embedding(const DLTensor &ids, const DLTensor &table,
                         const EmbeddingOptions &options) {
  OpGraph graph("embedding");
  return graph.finishWithOp({graph.tensor("table", table, Fixed), graph.tensor("ids", ids)},
                            {{"padding_idx", options.padding_idx},
                             {"zero_padding_output", options.zero_padding_output},
                             {"max_norm", options.max_norm},
                             {"norm_type", options.norm_type}});
}

OpGraph build::scaledEmbedding(const DLTensor &i1, const DLTensor &table1,
                               const ScaledEmbeddingOptions &options) {
  if (options.i2.has_value() != options.table2.has_value() || (options.alpha2 && !options.i2))
    fail("scaled_embedding: expects 'table2' and 'i2' together, and both with 'alpha2'");
  bool isReal = floatFormatOf(table1.dtype) != nullptr;
  Number alpha2 = options.alpha2.value_or(1);
  for (const Number &each : {options.alpha1, alpha2})
    if (const auto *real = std::get_if<double>(&each.value);
        !isReal && real && *real != std::trunc(*real))
      fail("scaled_embedding: integer tables need whole alphas, but got " + std::to_string(*real));
  DLDataType alpha = !isReal ? i64 : isSameType(table1.dtype, f64) ? f64 : f32;
  OpGraph graph("scaled_embedding");
  return graph.finishWithOp({graph.tensor("table1", table1, Fixed), graph.tensor("i1", i1),
                             graph.scalar("alpha1", alpha, options.alpha1),
                             graph.optional("table2", options.table2, Fixed),
                             graph.optional("i2", options.i2),
                             options.i2 ? graph.scalar("alpha2", alpha, alpha2) : Item()},
                            {});
}

Results embedding(const Input &ids, const Input &table, const EmbeddingOptions &options,
                  const Launch &launch) {
  return run(build::embedding(ids, table, options), launch);
}

Results scaled_embedding(const Input &i1, const Input &table1,
                         const ScaledEmbeddingOptions &options, const Launch &launch) {
  return run(build::scaledEmbedding(i1, table1, options), launch);
}

Results embedding_bag(const Input &ids, const Input &table, const EmbeddingBagOptions &options,
                      const Launch &launch) {
  OpGraph graph("embedding_bag");
  return run(graph.finishWithOp({graph.tensor("table", table, Fixed), graph.tensor("ids", ids),
                                 graph.optional("offsets", options.offsets),
                                 graph.optional("weights", options.weights)},
                                {{"mode", bagMode(options.mode)},
                                 {"include_last_offset", options.include_last_offset},
                                 {"padding_idx", options.padding_idx},
                                 {"max_norm", options.max_norm},
                                 {"norm_type", options.norm_type}}),
             launch);
}

Results pad(const Input &input, const PadOptions &options, const Launch &launch) {
  OpGraph graph("pad");
  auto amounts = [&](const std::string &side, ArrayRef<int64_t> given) {
    SmallVector<Item, 4> items;
    for (auto [axis, amount] : enumerate(given))
      items.push_back(amount == 0 ? Item(amount)
                                  : graph.index(side + std::to_string(axis), amount));
    return Item::list(items);
  };
  graph.add("pad", {graph.tensor("input", input),
                    nameOf(options.mode, {"constant", "reflect", "replicate", "circular"}),
                    amounts("low", options.low), amounts("high", options.high),
                    options.fill ? graph.scalar("fill", input.dtype, *options.fill) : Item()});
  return run(graph.finish(), launch);
}

Results zero_pad1d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return zeroPad("zero_pad1d", input, options, launch);
}

Results zero_pad2d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return zeroPad("zero_pad2d", input, options, launch);
}

Results zero_pad3d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return zeroPad("zero_pad3d", input, options, launch);
}

Results block_diag(const std::vector<Input> &blocks, const BlockDiagOptions &,
                   const Launch &launch) {
  OpGraph graph("block_diag");
  std::vector<Item> items;
  for (auto [number, block] : enumerate(blocks))
    items.push_back(graph.tensor("block" + std::to_string(number), block));
  return run(graph.finishWithOp({Item::list(items)}, {}), launch);
}

Results tril(const Input &input, const TriangleOptions &options, const Launch &launch) {
  return mask("tril", input, options.diagonal, launch);
}

Results triu(const Input &input, const TriangleOptions &options, const Launch &launch) {
  return mask("triu", input, options.diagonal, launch);
}

Results causal_softmax(const Input &input, const CausalSoftmaxOptions &options,
                       const Launch &launch) {
  return mask("causal_softmax", input, options.diagonal, launch);
}

Results softmax(const Input &input, const SoftmaxOptions &options, const Launch &launch) {
  OpGraph graph("softmax");
  return run(graph.finishWithOp({graph.tensor("input", input)}, {{"axis", options.axis}}), launch);
}

Results attention(const Input &query, const Input &key, const Input &value,
                  const AttentionOptions &options, const Launch &launch) {
  OpGraph graph("attention");
  return run(
      graph.finishWithOp({graph.tensor("query", query, Fixed), graph.tensor("key", key, Fixed),
                          graph.tensor("value", value, Fixed), graph.optional("mask", options.mask),
                          graph.optional("offsets", options.offsets)},
                         {{"scale", options.scale},
                          {"causal", options.causal},
                          {"grouped_heads", options.grouped_heads}}),
      launch);
}

Results jagged_to_padded_dense(const Input &values, const Input &offsets,
                               const JaggedToPaddedOptions &options, const Launch &launch) {
  OpGraph graph("jagged_to_padded_dense");
  return run(
      graph.finishWithOp({graph.tensor("values", values, Fixed), graph.tensor("offsets", offsets),
                          graph.index("length", options.length),
                          graph.scalar("fill", values.dtype, options.fill)},
                         {}),
      launch);
}

Results dense_to_jagged(const Input &dense, const Input &offsets,
                        const DenseToJaggedOptions &options, const Launch &launch) {
  OpGraph graph("dense_to_jagged");
  return run(graph.finishWithOp(
                 {graph.tensor("dense", dense, dense.ndim > 2 ? Fixed : OpGraph::Width::Open),
                  graph.tensor("offsets", offsets), graph.index("total", options.total)},
                 {}),
             launch);
}

Results pool_segments(const Input &values, const Input &offsets, const PoolSegmentsOptions &options,
                      const Launch &launch) {
  OpGraph graph("pool_segments");
  return run(
      graph.finishWithOp({graph.tensor("values", values, Fixed), graph.tensor("offsets", offsets)},
                         {{"mode", bagMode(options.mode)}}),
      launch);
}

Results reduce(const Input &input, const ReduceOptions &options, const Launch &launch) {
  OpGraph graph("reduce");
  Item kind = nameOf(options.kind, {"sum", "mean", "max", "min", "prod"});
  return run(graph.finishWithOp({graph.tensor("input", input)},
                                {{"kind", Item::object({{"reduce_kind", kind}})},
                                 {"axes", Item::integers(options.axes)},
                                 {"keepdim", options.keepdim}}),
             launch);
}

Results layer_norm(const Input &input, const LayerNormOptions &options, const Launch &launch) {
  return centredNorm("layer_norm", input, options, {{"axis", options.axis}}, Fixed, launch);
}

Results rms_norm(const Input &input, const RmsNormOptions &options, const Launch &launch) {
  OpGraph graph("rms_norm");
  StringRef results[] = {"result", "rstd"};
  return run(graph.finishWithOp(
                 {graph.tensor("input", input, Fixed), graph.optional("scale", options.scale)},
                 {{"axis", options.axis},
                  {"eps", options.eps.value_or(isSameType(input.dtype, f64) ? 0x1p-52 : 0x1p-23)},
                  {"statistics", options.statistics},
                  {"cast_before_scale", options.cast_before_scale}},
                 ArrayRef(results, options.statistics ? 2 : 1)),
             launch);
}

Results group_norm(const Input &input, const GroupNormOptions &options, const Launch &launch) {
  return centredNorm("group_norm", input, options,
                     {{"groups", options.groups}, {"channels_last", options.channels_last}},
                     options.channels_last ? Fixed : Open, launch);
}

Results instance_norm(const Input &input, const InstanceNormOptions &options,
                      const Launch &launch) {
  return centredNorm("instance_norm", input, options, {{"channels_last", options.channels_last}},
                     options.channels_last ? Fixed : Open, launch);
}

Results vector_norm(const Input &input, const VectorNormOptions &options, const Launch &launch) {
  OpGraph graph("vector_norm");
  return run(
      graph.finishWithOp(
          {graph.tensor("input", input)},
          {{"p", options.p}, {"axes", Item::integers(options.axes)}, {"keepdim", options.keepdim}}),
      launch);
}

Results normalize(const Input &input, const NormalizeOptions &options, const Launch &launch) {
  OpGraph graph("normalize");
  bool isAlongRows = options.axis == -1 || options.axis == input.ndim - 1;
  return run(graph.finishWithOp({graph.tensor("input", input, isAlongRows ? Fixed : Open)},
                                {{"p", options.p}, {"axis", options.axis}, {"eps", options.eps}}),
             launch);
}

Results hsigmoid_loss(const Input &input, const Input &label, const Input &weight,
                      const HSigmoidLossOptions &options, const Launch &launch) {
  OpGraph graph("hsigmoid_loss");
  StringRef results[] = {"loss", "pre_out"};
  return run(graph.finishWithOp(
                 {graph.tensor("input", input, Fixed), graph.tensor("label", label),
                  graph.tensor("weight", weight, Fixed), graph.optional("bias", options.bias),
                  graph.optional("path_table", options.path_table),
                  graph.optional("path_code", options.path_code)},
                 {{"num_classes", options.num_classes}, {"exact_path", options.exact_path}},
                 ArrayRef(results, options.pre_out ? 2 : 1)),
             launch);
}

Results matrix_rank(const Input &input, const MatrixRankOptions &options, const Launch &launch) {
  OpGraph graph("matrix_rank");
  auto tolerance = [&](StringRef name, const std::optional<Tolerance> &given) {
    if (!given)
      return Item();
    const auto *tensor = std::get_if<Input>(&given->value);
    return tensor ? graph.tensor(name, *tensor)
                  : graph.scalar(name, f64, std::get<double>(given->value));
  };
  return run(graph.finishWithOp({graph.tensor("input", input), tolerance("atol", options.atol),
                                 tolerance("rtol", options.rtol), tolerance("tol", options.tol)},
                                {{"hermitian", options.hermitian}}, {"rank"}),
             launch);
}

bool is_same_shape(const AnyTensor &lhs, const AnyTensor &rhs) {
  OpGraph graph("is_same_shape");
  auto shapeOf = [&](StringRef name, const AnyTensor &tensor) {
    if (const auto *dense = std::get_if<Input>(&tensor))
      return graph.shape(name, dense->ndim, dense->shape);
    const auto &sparse = std::get<SluiceSparseTensor>(tensor);
    return graph.shape(name, sparse.rank, sparse.shape);
  };
  graph.add("is_same_shape", {shapeOf("lhs", lhs), shapeOf("rhs", rhs)});
  Results same = run(graph.finish({"same"}), {});
  return *static_cast<const uint8_t *>(same[0].data) != 0;
}

} // namespace sluice
