#include "Ops.h"

using namespace mlir;

namespace sluice {

static LogicalResult applyPackingRules(ShapeRules &rules, Value table, int64_t bits) {
  if (rankOf(table) != 2) // quantize_c1, dequantize_c1
    return rules.fail("expects 'table' to have rank 2, but got rank " + Twine(rankOf(table)));
  if (bits != 8 && bits != 4) // quantize_c2, dequantize_c2
    return rules.fail("expects 8 or 4 bits, but got " + Twine(bits));
  return success();
}

ResultShapes DequantizeOp::inferShapes(ShapeRules &rules, Adaptor op) {
  if (failed(applyPackingRules(rules, op.getTable(), op.getBits())))
    return failure();
  Indices table = rules.shapeOf(op.getTable());
  Packing packing{op.getBits()};
  rules.require(table[1] >= packing.trailerBytes(), // dequantize_c3
                "the rows of " + rules.nameOf({op.getTable(), "table"}) +
                    " have {} bytes, but a scale and a bias take {}",
                {table[1], packing.trailerBytes()});
  return oneResult({table[0], packing.widthOf(table[1])},
                   Float32Type::get(op.getTable().getContext()));
}

ResultShapes QuantizeOp::applyShapeRules(ShapeRules &rules) {
  if (failed(applyPackingRules(rules, getTable(), getBits())))
    return failure();
  Indices table = rules.shapeOf(getTable());
  Packing packing{getBits()};
  rules.require((table[1] > 0) & equal(table[1] % packing.codesPerByte(), 0), // quantize_c3
                "the rows of " + rules.nameOf({getTable(), "table"}) +
                    " have {} elements, but need " +
                    (getBits() == 4 ? "an even number above 0" : "1 or more"),
                table[1]);
  return oneResult({table[0], table[1] / packing.codesPerByte() + packing.trailerBytes()},
                   elementTypeOf(*this));
}

LogicalResult QuantizeOp::verify() {
  return verifyShapes(*this, [&](ShapeRules &rules) { return applyShapeRules(rules); });
}

} // namespace sluice
