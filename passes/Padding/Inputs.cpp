// Which inputs have tokens.
#include "Padding/Tokens.h"

using namespace mlir;

namespace sluice {

static void giveLayout(Tokens &tokens, Value input) {
  Indices extents = tokens.shapes.shapeOf(tokens.mask);
  Layout &layout = tokens.layouts[input] = Layout(rankOf(input));
  for (Factor::Kind kind : {Factor::Batch, Factor::Token})
    layout[kind] = {{kind, extents[kind]}};
}

/// Fixed extents may be equal by chance. So of the `candidates`, this keeps those whose tokens meet
/// the mask's: in an op that works on each token, or as the keys of attention under that mask.
static Values findRelated(Tokens &tokens, ValueRange candidates, ArrayRef<Operation *> ops,
                          EqualExtents areEqual) {
  llvm::EquivalenceClasses<Value> related;
  // As if all were packed, so that an op's operands must agree on where their tokens are.
  for (Value input : candidates) {
    giveLayout(tokens, input);
    tokens.twins[input] = input;
    for (int64_t axis : {0, 1})
      areEqual.note(tokens.shapes.shapeOf(input)[axis], tokens.shapes.shapeOf(tokens.mask)[axis]);
  }
  for (Operation *op : ops) {
    std::optional<Layout> layout = findPerTokenLayout(tokens, op, areEqual);
    ValueRange sources = op->getOperands();
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      if (tokens.guided.contains(attention.getMask()) && tokens.isPacked(attention.getKey()))
        related.unionSets(attention.getKey(), tokens.mask);
      if (tokens.isPacked(attention.getQuery()))
        layout = tokens.layouts.at(attention.getQuery());
      sources = sources.take_front();
    }
    if (!layout)
      continue;
    Value result = op->getResult(0);
    for (Value source : sources)
      if (tokens.isPacked(source))
        related.unionSets(source, result);
    tokens.layouts[result] = *layout;
    tokens.twins[result] = result;
  }
  tokens.layouts.clear();
  tokens.twins.clear();
  return llvm::filter_to_vector<6>(
      candidates, [&](Value input) { return related.isEquivalent(input, tokens.mask); });
}

LogicalResult findInputs(Tokens &tokens, ValueRange inputs, ArrayRef<Operation *> ops,
                         EqualExtents &areEqual) {
  Indices wanted = tokens.shapes.shapeOf(tokens.mask);
  auto findAlike = [&](auto matches) {
    return llvm::filter_to_vector<6>(inputs, [&](Value input) {
      Indices shape = isTensor(input) ? tokens.shapes.shapeOf(input) : Indices();
      return shape.size() >= 2 && matches(shape[0], wanted[0]) && matches(shape[1], wanted[1]);
    });
  };
  Values alike = findAlike(std::cref(areEqual)), found = findRelated(tokens, alike, ops, areEqual);
  // A model that indexes its mask, as Hugging Face's do, never compares its extents with others.
  if (found.size() == 1) {
    Values possible =
        findAlike([](Index own, Index other) { return own.constant() == other.constant(); });
    found = findRelated(tokens, possible, ops, areEqual);
    if (alike.size() == 1)
      alike = possible;
  }
  // A model may never bring its mask and its tokens together. Then only one input may fit.
  if (found.size() == 1 && alike.size() > 2) {
    llvm::erase(alike, tokens.mask);
    return tokens.b.emitError("cannot tell whether ")
           << tokens.maskName() << " marks the padding of "
           << GraphBuilder::nameOf({alike[0], "input"}) << " or of "
           << GraphBuilder::nameOf({alike[1], "input"})
           << ", since the model applies it to neither";
  }
  if (found.size() == 1)
    found = alike;
  for (Value input : found) {
    giveLayout(tokens, input);
    for (auto [axis, own, extent] : llvm::zip(llvm::seq(2), tokens.shapes.shapeOf(input), wanted)) {
      if (!areEqual(own, extent))
        emitRequire(tokens.b, equal(own, extent),
                    "dimension " + Twine(axis) + " of " + GraphBuilder::nameOf({input, "input"}) +
                        " is {}, but that of " + tokens.maskName() + " is {}",
                    {own, extent});
      areEqual.note(own, extent);
    }
  }
  return success();
}

} // namespace sluice
