// A width is fixed where a model keeps it: in tables and norms, but not in masks and pads.
#include "Ops/Builders.h"
#include "Fail.h"
#include "Files/Tensor.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;

namespace sluice::build {
namespace {

using enum OpGraph::Width;
using enum OpGraph::Types;

constexpr DLDataType f32{kDLFloat, 32, 1}, f64{kDLFloat, 64, 1}, i64{kDLInt, 64, 1};

DLDataType accumulationType(const DLTensor &tensor) {
  return isSameType(tensor.dtype, f64) ? f64 : f32;
}
int64_t rankBefore(int64_t axis, const DLTensor &input) {
  return axis < 0 ? axis + input.ndim : axis;
}

std::string listOf(ArrayRef<int64_t> numbers) {
  return join(map_range(numbers, [](int64_t number) { return std::to_string(number); }), ", ");
}

template <typename Enum>
StringRef nameOf(Enum value, ArrayRef<StringRef> names) {
  if (static_cast<size_t>(value) >= names.size())
    fail("the mode " + Twine(static_cast<int>(value)) + " does not exist");
  return names[static_cast<size_t>(value)];
}

OpGraph &addLookup(OpGraph &graph, StringRef suffix, const DLTensor &ids, const DLTensor &table) {
  graph.tensor(("table" + suffix).str(), table, Fixed).text("[");
  return graph.tensor(suffix.empty() ? "ids" : ("i" + suffix).str(), ids).text("]");
}

template <typename Options>
OpGraph &addTableOptions(OpGraph &graph, const Options &options) {
  graph.integer("padding_idx", options.padding_idx).real("max_norm", options.max_norm);
  return graph.real("norm_type", options.norm_type);
}

template <typename Options>
OpGraph finishCentredNorm(OpGraph &graph, const DLTensor &input, const Options &options,
                          int64_t statisticsRank, OpGraph::Width width) {
  graph.tensor("input", input, width).named("scale", options.scale).named("bias", options.bias);
  graph.real("eps", options.eps)
      .flag("statistics", options.statistics)
      .flag("variance", options.variance);
  graph.result("result", input.dtype, input.ndim);
  for (StringRef name : {"mean", options.variance ? "variance" : "rstd"})
    if (options.statistics)
      graph.result(name, accumulationType(input), statisticsRank);
  return graph.finish();
}

template <typename Options>
OpGraph finishChannelNorm(OpGraph &graph, const DLTensor &input, const Options &options) {
  graph.flag("channels_last", options.channels_last);
  return finishCentredNorm(graph, input, options, 2, options.channels_last ? Fixed : Open);
}

} // namespace

OpGraph embedding(const DLTensor &ids, const DLTensor &table, const EmbeddingOptions &options) {
  OpGraph graph("embedding");
  addTableOptions(addLookup(graph, "", ids, table), options);
  graph.flag("zero_padding_output", options.zero_padding_output);
  return graph.result("result", table.dtype, ids.ndim + 1).finish();
}

OpGraph embeddingBag(const DLTensor &ids, const DLTensor &table,
                     const EmbeddingBagOptions &options) {
  OpGraph graph("embedding_bag");
  addTableOptions(
      addLookup(graph.text(nameOf(options.mode, {"sum", "mean", "max"})), "", ids, table), options);
  graph.named("offsets", options.offsets).named("weights", options.weights);
  return graph.flag("include_last_offset", options.include_last_offset)
      .result("result", table.dtype, 2)
      .finish();
}

OpGraph scaledEmbedding(const DLTensor &i1, const DLTensor &table1,
                        const ScaledEmbeddingOptions &options) {
  if (options.i2.has_value() != options.table2.has_value() || (options.alpha2 && !options.i2))
    fail("scaled_embedding: expects 'table2' and 'i2' together, and both with 'alpha2'");
  bool isReal = table1.dtype.code == kDLFloat || table1.dtype.code == kDLBfloat;
  Number alpha2 = options.alpha2.value_or(1);
  for (const Number &each : {options.alpha1, alpha2})
    if (const auto *real = std::get_if<double>(&each.value);
        !isReal && real && *real != std::trunc(*real))
      fail("scaled_embedding: integer tables need whole alphas, but got " + std::to_string(*real));
  DLDataType alpha = isReal ? accumulationType(table1) : i64;
  OpGraph graph("scaled_embedding");
  addLookup(graph, "1", i1, table1).text("times").scalar("alpha1", alpha, options.alpha1);
  if (options.i2)
    addLookup(graph.text("plus"), "2", *options.i2, *options.table2)
        .text("times")
        .scalar("alpha2", alpha, alpha2);
  return graph.result("result", table1.dtype, i1.ndim + 1).finish();
}

OpGraph pad(const DLTensor &input, const PadOptions &options) {
  OpGraph graph("pad");
  graph.text(nameOf(options.mode, {"constant", "reflect", "replicate", "circular"}))
      .tensor("input", input);
  for (auto [side, amounts] : {std::pair{"low", &options.low}, {"high", &options.high}}) {
    graph.text(side).text("[");
    for (auto [axis, amount] : enumerate(*amounts)) {
      graph.text(axis > 0 ? "," : "");
      if (amount == 0)
        graph.text("0");
      else
        graph.index(side + std::to_string(axis), amount);
    }
    graph.text("]");
  }
  if (options.fill)
    graph.text("fill")
        .scalar("fill", input.dtype, *options.fill)
        .text(":")
        .text(OpGraph::typeText(input.dtype));
  return graph.result("result", input.dtype, input.ndim).finish(InputToResult);
}

OpGraph zeroPad(int axes, const DLTensor &input, const ZeroPadOptions &options) {
  OpGraph graph("zero_pad" + std::to_string(axes) + "d");
  graph.tensor("input", input).text("padding [" + listOf(options.padding) + "]");
  graph.flag("channels_last", options.channels_last);
  return graph.result("result", input.dtype, input.ndim).finish(InputToResult);
}

OpGraph blockDiag(const std::vector<Input> &blocks) {
  OpGraph graph("block_diag");
  for (auto [number, block] : enumerate(blocks))
    graph.text(number > 0 ? "," : "").tensor("block" + std::to_string(number), block);
  return graph.result("result", blocks.empty() ? f32 : blocks.front().dtype, 2).finish();
}

OpGraph triangle(StringRef op, const DLTensor &input, const TriangleOptions &options) {
  OpGraph graph(op);
  graph.tensor("input", input).text("diagonal").index("diagonal", options.diagonal);
  return graph.result("result", input.dtype, input.ndim).finish(OfInput);
}

OpGraph causalSoftmax(const DLTensor &input, const CausalSoftmaxOptions &options) {
  OpGraph graph("causal_softmax");
  graph.tensor("input", input);
  if (options.diagonal)
    graph.text("diagonal").index("diagonal", *options.diagonal);
  return graph.result("result", input.dtype, input.ndim).finish(OfInput);
}

OpGraph layerNorm(const DLTensor &input, const LayerNormOptions &options) {
  OpGraph graph("layer_norm");
  return finishCentredNorm(graph.integer("axis", options.axis), input, options,
                           rankBefore(options.axis, input), Fixed);
}

OpGraph rmsNorm(const DLTensor &input, const RmsNormOptions &options) {
  OpGraph graph("rms_norm");
  graph.tensor("input", input, Fixed).named("scale", options.scale).integer("axis", options.axis);
  graph.real("eps", options.eps.value_or(isSameType(input.dtype, f64) ? 0x1p-52 : 0x1p-23));
  graph.flag("statistics", options.statistics).flag("cast_before_scale", options.cast_before_scale);
  graph.result("result", input.dtype, input.ndim);
  if (options.statistics)
    graph.result("rstd", accumulationType(input), rankBefore(options.axis, input));
  return graph.finish();
}

OpGraph groupNorm(const DLTensor &input, const GroupNormOptions &options) {
  OpGraph graph("group_norm");
  return finishChannelNorm(graph.integer("groups", options.groups), input, options);
}

OpGraph instanceNorm(const DLTensor &input, const InstanceNormOptions &options) {
  OpGraph graph("instance_norm");
  return finishChannelNorm(graph, input, options);
}

OpGraph vectorNorm(const DLTensor &input, const VectorNormOptions &options) {
  OpGraph graph("vector_norm");
  graph.tensor("input", input).real("p", options.p).flag("keepdim", options.keepdim);
  if (!options.axes.empty())
    graph.attribute("axes", "array<i64: " + listOf(options.axes) + ">");
  int64_t reduced = options.axes.empty() ? input.ndim : std::ssize(options.axes);
  return graph.result("result", input.dtype, input.ndim - (options.keepdim ? 0 : reduced))
      .finish(InputToResult);
}

OpGraph normalize(const DLTensor &input, const NormalizeOptions &options) {
  OpGraph graph("normalize");
  graph.tensor("input", input, rankBefore(options.axis, input) + 1 == input.ndim ? Fixed : Open);
  graph.real("p", options.p).integer("axis", options.axis).real("eps", options.eps);
  return graph.result("result", input.dtype, input.ndim).finish(OfInput);
}

OpGraph hsigmoidLoss(const DLTensor &input, const DLTensor &label, const DLTensor &weight,
                     const HSigmoidLossOptions &options) {
  OpGraph graph("hsigmoid_loss");
  graph.tensor("input", input, Fixed)
      .text(",")
      .tensor("label", label)
      .text(",")
      .tensor("weight", weight, Fixed);
  graph.named("bias", options.bias)
      .named("path_table", options.path_table)
      .named("path_code", options.path_code);
  graph.integer("num_classes", options.num_classes).flag("exact_path", options.exact_path);
  return graph.result("loss", input.dtype, 2)
      .result("pre_out", input.dtype, 2, options.pre_out)
      .finish();
}

OpGraph matrixRank(const DLTensor &input, const MatrixRankOptions &options) {
  OpGraph graph("matrix_rank");
  graph.tensor("input", input).flag("hermitian", options.hermitian);
  int32_t rank = input.ndim - 2;
  for (auto [name, tolerance] :
       {std::pair{"atol", options.atol}, {"rtol", options.rtol}, {"tol", options.tol}}) {
    if (!tolerance)
      continue;
    if (const auto *tensor = std::get_if<Input>(&tolerance->value)) {
      graph.named(name, *tensor);
      rank = std::max(rank, tensor->ndim);
    } else {
      graph.text(name).scalar(name, f64, std::get<double>(tolerance->value));
    }
  }
  return graph.result("rank", i64, rank).finish();
}

OpGraph isSameShape(const AnyTensor &lhs, const AnyTensor &rhs) {
  OpGraph graph("is_same_shape");
  auto add = [&](StringRef name, const AnyTensor &tensor) {
    if (const auto *dense = std::get_if<Input>(&tensor))
      graph.shape(name, dense->ndim, dense->shape);
    else
      graph.shape(name, std::get<SluiceSparseTensor>(tensor).rank,
                  std::get<SluiceSparseTensor>(tensor).shape);
  };
  add("lhs", lhs);
  graph.text(",");
  add("rhs", rhs);
  return graph.result("same", {SLUICE_DL_BOOL, 8, 1}, std::nullopt).finish(OfOperands);
}

} // namespace sluice::build
