// Ops that mix tokens, such as a pooling. They stay padded, and so does what lies between them and
// a *shield*: a multiplication or a selection by which the model itself discards the padding. A
// shield gets zeros for what is not computed, and a check that it does discard them.
#include "Fusion/Notes.h"
#include "Padding/Tokens.h"

using namespace mlir;

namespace sluice {
namespace {

void requireComputed(Tokens &tokens, Condition condition, Operation *reader, Index sequence,
                     Index position) {
  emitRequire(tokens.b, condition,
              "'" + shortNameOf(reader) +
                  "' reads position {} of sequence {}, which is not computed "
                  "since " +
                  tokens.maskName() + " is 0 there",
              {position, sequence});
}

/// The axes of the batch and of the tokens, if `tensor` is packed and has such.
std::optional<std::array<int64_t, 2>> findPlainAxes(Tokens &tokens, Value tensor) {
  if (!tokens.isPacked(tensor) || !tokens.layouts.at(tensor).isPlain())
    return std::nullopt;
  const Layout &layout = tokens.layouts.at(tensor);
  return std::array{layout.axisOf(Factor::Batch), layout.axisOf(Factor::Token)};
}

/// A slice of one position, such as the first token, must find a real one.
void checkSlice(Tokens &tokens, tensor::ExtractSliceOp op) {
  Emitter &b = tokens.b;
  auto axes = findPlainAxes(tokens, op.getSource());
  if (!axes || op.getStaticSizes()[(*axes)[1]] != 1 || op.getDroppedDims().any())
    return;
  auto [batch, token] = *axes;
  Indices offsets = toIndices(b, op.getMixedOffsets()),
          strides = toIndices(b, op.getMixedStrides());
  op.getSourceMutable().assign(tokens.unpacked(op.getSource()));
  auto pick = [&](ArrayRef<OpFoldResult> all) { return SmallVector{all[batch], all[token]}; };
  Value areReal =
      tensor::ExtractSliceOp::create(b, tokens.isReal, pick(op.getMixedOffsets()),
                                     pick(op.getMixedSizes()), pick(op.getMixedStrides()));
  Value slice = b.clone(*op)->getResult(0);
  Value checked = tokens.graph.map({slice, Read(areReal, *axes)}, [&](const Elements &at) {
    requireComputed(tokens, {b, at.value(1)}, op,
                    offsets[batch] + at.position(batch) * strides[batch], offsets[token]);
    return at.value(0);
  });
  op.replaceAllUsesWith(tokens.graph.fit(checked, op.getType()));
}

/// So must a gather, such as that of each sequence's last token.
void checkGathers(Tokens &tokens, linalg::GenericOp op) {
  Emitter &b = tokens.b;
  op.walk([&](tensor::ExtractOp read) {
    auto axes = findPlainAxes(tokens, read.getTensor());
    if (!axes)
      return;
    read.getTensorMutable().assign(tokens.unpacked(read.getTensor()));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointAfter(read);
    Values place{read.getIndices()[(*axes)[0]], read.getIndices()[(*axes)[1]]};
    Condition isReal(b, tensor::ExtractOp::create(b, tokens.isReal, place).getResult());
    requireComputed(tokens, isReal, op, {b, place[0]}, {b, place[1]});
  });
}

LogicalResult reportLeak(Tokens &tokens, Operation *reader) {
  bool mayAttend = shortNameOf(reader) == "product";
  return reader->emitError("'")
         << shortNameOf(reader) << "' reads places where " << tokens.maskName()
         << " is 0, which are not computed; mask its input, or compile without padding"
         << (mayAttend ? ". If it is part of attention, that is recognised only in its usual form "
                         "in f32 or f64, or as scaled_dot_product_attention"
                       : "");
}

class Shield {
public:
  Shield(Tokens &tokens, linalg::GenericOp op) : tokens(tokens), b(tokens.b), op(op) {}

  /// True if some values of the op's other operands would keep the padding out of its result.
  bool mayHold() {
    if (!findPlace())
      return false;
    for (OpOperand &operand : op->getOpOperands()) {
      Value element = op.getMatchingBlockArgument(&operand);
      if (tokens.isPacked(operand.get()))
        leaking.insert(element);
      else if (tokens.guided.contains(operand.get()) &&
               op.getMatchingIndexingMap(&operand).isFunctionOfDim(place[1]))
        guides.insert(element);
    }
    DenseSet<Value> tainted = leaking;
    for (Operation &step : op.getBody()->without_terminator()) {
      auto readsAnyOf = [&](const DenseSet<Value> &values) {
        return llvm::any_of(readBy(&step), [&](Value each) { return values.contains(each); });
      };
      if (readsAnyOf(leaking) && !mayDiscard(step))
        leaking.insert_range(step.getResults());
      if (readsAnyOf(tainted))
        tainted.insert_range(step.getResults());
      else if (readsAnyOf(guides))
        guides.insert_range(step.getResults());
    }
    return llvm::none_of(op.getBody()->getTerminator()->getOperands(),
                         [&](Value result) { return leaking.contains(result); });
  }

  void install(Operation *reader) {
    Block &body = *op.getBody();
    SmallVector<Value> missing;
    for (OpOperand &operand : op->getOpOperands())
      if (tokens.isPacked(operand.get())) {
        missing.push_back(op.getMatchingBlockArgument(&operand));
        operand.set(tokens.unpacked(operand.get()));
      }
    unsigned number = op.getNumDpsInputs();
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.insert(maps.begin() + number,
                AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), place, b.getContext()));
    op.getInputsMutable().append(tokens.isReal);
    op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    Condition isReal(b, body.insertArgument(number, b.getI1Type(), op.getLoc()));

    auto steps = llvm::to_vector(llvm::make_pointer_range(body.without_terminator()));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&body);
    for (Value element : missing)
      reaches[element] = !isReal;
    for (Operation *step : steps) {
      b.setInsertionPoint(step);
      Condition reached = findReach(*step);
      for (Value result : step->getResults())
        reaches[result] = reached;
    }
    b.setInsertionPoint(body.getTerminator());
    Condition leaks = findReach(*body.getTerminator());
    Elements at(b, body);
    requireComputed(tokens, !leaks, reader, at.position(place[0]), at.position(place[1]));
  }

private:
  /// All packed operands must be read at one token.
  bool findPlace() {
    for (OpOperand &operand : op->getOpOperands()) {
      if (!tokens.isPacked(operand.get()))
        continue;
      auto axes = findPlainAxes(tokens, operand.get());
      SmallVector<unsigned, 2> own;
      for (int64_t axis : axes ? ArrayRef(*axes) : ArrayRef<int64_t>())
        if (auto loop =
                dyn_cast<AffineDimExpr>(op.getMatchingIndexingMap(&operand).getResult(axis)))
          own.push_back(loop.getPosition());
      if (own.size() != 2 || op.isDpsInit(&operand) || (!place.empty() && own != place))
        return false;
      place = own;
    }
    return !place.empty();
  }

  bool mayDiscard(Operation &step) const {
    if (auto choice = dyn_cast<arith::SelectOp>(step))
      return guides.contains(choice.getCondition()) &&
             !(leaking.contains(choice.getTrueValue()) && leaking.contains(choice.getFalseValue()));
    return isa<arith::MulFOp>(step) &&
           llvm::any_of(step.getOperands(), [&](Value each) { return guides.contains(each); });
  }

  Condition reachOf(Value value) const { return reaches.lookup_or(value, Condition(false)); }

  /// Whether a missing element reaches the step's result.
  Condition findReach(Operation &step) {
    if (auto choice = dyn_cast<arith::SelectOp>(step); choice && mayDiscard(step)) {
      Condition takesFirst(b, choice.getCondition());
      Condition first = takesFirst & reachOf(choice.getTrueValue());
      return first | (!takesFirst & reachOf(choice.getFalseValue()));
    }
    Condition any = false;
    for (Value operand : readBy(&step))
      any = any | reachOf(operand);
    if (!any.is(false) && mayDiscard(step))
      any = any & !equal(Real(b, step.getOperand(guides.contains(step.getOperand(0)) ? 0 : 1)), 0);
    return any;
  }

  Tokens &tokens;
  Emitter &b;
  linalg::GenericOp op;
  /// The loops of the batch and of the tokens.
  SmallVector<unsigned, 2> place;
  /// In the body: what the padding is sure to reach, and what only follows the mask.
  DenseSet<Value> leaking, guides;
  DenseMap<Value, Condition> reaches;
};

} // namespace

LogicalResult serveReader(Tokens &tokens, Operation *reader, DenseSet<Operation *> &served) {
  Emitter &b = tokens.b;
  b.setLoc(reader->getLoc());
  b.setInsertionPoint(reader);
  llvm::TypeSwitch<Operation *>(reader)
      .Case([&](tensor::ExtractSliceOp op) { checkSlice(tokens, op); })
      .Case([&](linalg::GenericOp op) { checkGathers(tokens, op); })
      .Case([&](AttentionOp op) { shieldAttention(tokens, op); });
  for (SmallVector<Operation *> waiting{reader}; !waiting.empty();) {
    Operation *op = waiting.pop_back_val();
    if (op != reader && (isa<AttentionOp>(op) || isProductOfTokens(tokens, op)))
      return reportLeak(tokens, reader);
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      if (Shield shield(tokens, generic); shield.mayHold()) {
        b.setInsertionPoint(op);
        shield.install(reader);
      }
    for (Value operand : readBy(op))
      if (tokens.isPacked(operand) && served.insert(operand.getDefiningOp()).second)
        waiting.push_back(operand.getDefiningOp());
  }
  return success();
}

} // namespace sluice
