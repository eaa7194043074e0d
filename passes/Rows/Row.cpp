#include "Rows/Row.h"

using namespace mlir;

namespace sluice {

bool isInScope(Emitter &b, Block *block) {
  for (Block *enclosing = b.getInsertionBlock(); enclosing;
       enclosing = enclosing->getParentOp()->getBlock())
    if (enclosing == block)
      return true;
  return false;
}

Row::Row(Emitter &b, Index width, Recipe recipe, Place place)
    : state(std::make_shared<State>(State{b, b.getLoc(), width, std::move(recipe), place, {}})) {}

Row Row::splat(Emitter &b, Index width, Value value) {
  return {b, width, [value](Index) { return value; }};
}

Value Row::at(Index column) const {
  for (const Evaluation &earlier : state->evaluations)
    if (isInScope(state->b, earlier.block) && earlier.column.sameAs(column))
      return earlier.value;
  LocationScope scope(state->b, state->location);
  Value value = state->recipe(column);
  state->evaluations.push_back({column, value, state->b.getInsertionBlock()});
  return value;
}

Row Row::shifted(Index offset, Index newWidth) const {
  return {state->b, newWidth,
          [source = *this, offset](Index column) { return source.at(column + offset); },
          state->place};
}

} // namespace sluice
