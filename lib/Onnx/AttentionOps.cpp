// ONNX's own op for attention, without its cache of keys, its windows and its cap on scores.
#include "Onnx/Node.h"

using namespace mlir;

namespace sluice::importer {
namespace {

/// As `[batch, heads, tokens, width]`.
Tensor byHeads(Node &node, const Tensor &x, StringRef headsAttribute) {
  if (x.rank() != 3) {
    node.integer(headsAttribute, 0);
    return x;
  }
  Extent heads = node.integer(headsAttribute);
  const Shape &shape = x.shape();
  return transpose(reshape(x, {shape[0], shape[1], heads, floorDivide(shape[2], heads)}),
                   {0, 2, 1, 3});
}

/// A mask that is shorter than the keys hides the rest.
Tensor fullMask(Node &node, const Tensor &mask, const Extent &keys) {
  if (mask.rank() < 1 || mask.rank() > 4)
    fail("its mask must have rank 1 to 4");
  Shape shape = mask.shape(), low(4, 0), high(4, 0);
  shape.insert(shape.begin(), 4 - mask.rank(), 1);
  Tensor full = reshape(mask, shape);
  if (shape.back() == keys)
    return full;
  high.back() = keys - shape.back();
  node.builder.sizes.requireAtMost(-high.back(), 0, "the mask is longer than the keys");
  Element hidden =
      mask.type().isInteger(1) ? Element(Extent(0)) : -std::numeric_limits<double>::infinity();
  return pad(full, PadMode::Constant, low, high,
             Scalar::of(node.b, node.builder.sizes, hidden, mask.type()).value);
}

Tensor translateAttention(Node &node) {
  auto isUsed = [](const std::string &name) { return !name.empty(); };
  if (llvm::any_of(llvm::drop_begin(node.proto.output()), isUsed) || node.has(4) || node.has(5) ||
      node.has(6))
    fail("a cache of keys is not supported, nor is a result beside the first");
  if (node.real("softcap", 0) != 0 || node.integer("left_window_size", -1) != -1 ||
      node.integer("right_window_size", -1) != -1)
    fail("a window, or a cap on the scores, is not supported");
  // The softmax is in f32 at least, and no scores are a result.
  node.integer("softmax_precision", 0);
  node.integer("qk_matmul_output_mode", 0);
  Tensor query = byHeads(node, node[0], "q_num_heads"),
         key = byHeads(node, node[1], "kv_num_heads"),
         value = byHeads(node, node[2], "kv_num_heads");
  if (key.rank() != 4)
    fail("its operands must have rank 3 or 4");
  NamedAttrList settings({{"grouped_heads", node.b.getUnitAttr()}});
  if (node.attribute("scale", AttributeProto::FLOAT))
    settings.set("scale", node.b.getF64FloatAttr(node.real("scale", 0)));
  if (node.integer("is_causal", 0) != 0)
    settings.set("causal", node.b.getUnitAttr());
  Tensor mask = node.has(3) ? fullMask(node, node[3], key.shape()[2]) : Tensor();
  Tensor result = node.builder.add<AttentionOp>({query, key, value, mask, {}}, settings)[0];
  if (node[0].rank() != 3)
    return result;
  Shape shape = result.shape();
  return reshape(transpose(result, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

} // namespace

void addAttentionOps(Translations &table) {
  table.add("Attention", translateAttention).isPartial = true;
}

} // namespace sluice::importer
