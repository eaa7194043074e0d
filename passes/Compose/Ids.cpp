#include "Compose/Ids.h"
#include "Support/IdChecks.h"
#include "Support/Signature.h"

using namespace mlir;

namespace sluice {

Value widenIds(GraphBuilder &graph, Operand ids, bool isUnsigned) {
  Emitter &b = graph.b;
  unsigned bits = bitWidthOf(elementTypeOf(ids.value));
  if (bits == 64 || (bits == 32 && !isUnsigned))
    return ids.value;
  Value wide = graph.map({ids.value}, [&](const Elements &at) -> Value {
    if (isUnsigned)
      return arith::ExtUIOp::create(b, b.getI64Type(), at.value(0));
    return arith::ExtSIOp::create(b, b.getI64Type(), at.value(0));
  });
  wide.getDefiningOp()->setLoc(
      NameLoc::get(b.getStringAttr(sourceNameOf(ids.value).value_or(ids.role)), b.getLoc()));
  return wide;
}

Value listCheckedIds(GraphBuilder &graph, Value ids, Value table, std::optional<int64_t> padding) {
  Emitter &b = graph.b;
  Index height = graph.shapeOf(table)[0];
  bool skips = badIdsIn(b.getInsertionBlock()->getParentOp()) != BadIds::Error;
  Value checked = graph.map({ids}, [&](const Elements &at) {
    Indices index;
    for (int64_t axis = 0; axis < rankOf(ids); ++axis)
      index.push_back(at.position(axis));
    Index id = at.integer(0);
    if (skips)
      id = select(inRange(id, height), id, -1);
    else
      requireIdInTable(b, id, index, graph.nameOf({ids, "ids"}), height,
                       graph.nameOf({table, "table"}));
    return toI64(b, padding ? select(equal(id, fromEndIfNegative(*padding, height)), -1, id) : id);
  });
  return graph.join(checked, 0, rankOf(ids));
}

} // namespace sluice
