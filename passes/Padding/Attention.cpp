// Attention whose keys are tokens. Its mask is computed as before, and checked as the model runs:
// so it does not matter how the model spells it, or what else it holds.
#include "Padding/Tokens.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace sluice {
namespace {

/// Exporters hide a key with a bias of -10000 or less. Half as much still leaves it no weight.
constexpr double hidingGap = 5000;

/// The layout of keys and values that are tokens, under a mask that may hide the padding.
std::optional<Layout> findKeyLayout(Tokens &tokens, AttentionOp op) {
  Layout layout = tokens.layouts.lookup(op.getKey());
  int64_t rank = rankOf(op);
  bool suits = !layout.empty() && layout == tokens.layouts.lookup(op.getValue()) &&
               layout[rank - 2] == Factors{{Factor::Token, 0}} && layout.back().empty() &&
               !op.getOffsets() && tokens.guided.contains(op.getMask()) &&
               !tokens.isPacked(op.getMask());
  return suits ? std::optional(layout) : std::nullopt;
}

/// The axes with this one moved to position `to`.
Axes orderWith(int64_t rank, int64_t axis, int64_t to) {
  Axes order = llvm::to_vector(llvm::seq(rank));
  order.erase(order.begin() + axis);
  order.insert(order.begin() + to, axis);
  return order;
}

class MaskChecker {
public:
  /// `areTokens` says that the queries are the tokens too.
  MaskChecker(Tokens &tokens, AttentionOp op, const Layout &layout, bool areTokens)
      : tokens(tokens), graph(tokens.graph), b(tokens.b), op(op), areTokens(areTokens),
        mask(withBatchFirst(layout)), shape(graph.shapeOf(mask)), queries(rankOf(mask) - 2),
        keys(queries + 1) {}

  /// `[sequence, ..., query, key]`. Among tokens, the last two count a sequence's real ones.
  Value build() {
    SmallVector<Read> reads{Read::spread(findCheckedRows(), keys),
                            {tokens.found.getColumns(), Axes{0, keys}}};
    return graph.map(shape, reads, [&](const Elements &at) {
      Indices index;
      for (int64_t axis = 0; axis < queries; ++axis)
        index.push_back(at.position(axis));
      index.append({at.integer(0), areTokens ? at.integer(1) : at.position(keys)});
      return tensor::ExtractOp::create(b, mask, toValues(b, index));
    });
  }

private:
  Value withBatchFirst(Layout layout) {
    Value given = op.getMask();
    Indices full = tokens.shapes.shapeOf(op.getQuery()), own = tokens.shapes.shapeOf(given);
    int64_t rank = std::ssize(own);
    full.back() = tokens.shapes.shapeOf(op.getKey())[rank - 2];
    Axes axes = llvm::to_vector(llvm::seq(rank));
    for (int64_t axis : {layout.axisOf(Factor::Batch), rank - 2, rank - 1}) {
      if (own[axis].is(1) && axis == rank - 2 && !op.getCausal())
        continue;
      if (own[axis].is(1))
        axes[axis] = -1;
      else
        emitRequire(b, equal(own[axis], full[axis]),
                    "dimension " + Twine(axis) + " of the mask of attention is {}, but must be {}",
                    {own[axis], full[axis]});
      own[axis] = full[axis];
    }
    given = graph.copy(own, Read(given, axes));
    layout[rank - 2].clear();
    Layout apart = tokens.splitFactors(given, layout, /*isPacked=*/false);
    return tokens.permute(given, orderWith(std::ssize(apart), apart.axisOf(Factor::Batch), 0));
  }

  /// For each query, the most that is added to the score of a real key, or of a padding one.
  Value findLargestBias(bool ofReal) {
    Value biases = graph.map({mask, Read(tokens.isReal, Axes{0, keys})}, [&](const Elements &at) {
      Real masked = Real::constant(b, b.getF64Type(), op.getMaskedScore().value_or(-infinity));
      Real bias = elementTypeOf(mask).isInteger(1)
                      ? select({b, at.value(0)}, 0, masked.to(b.getF32Type()))
                      : select(equal(at[0], -infinity), masked.to(at[0].type()), at[0]);
      Condition isReal(b, at.value(1)), counts = ofReal ? isReal : !isReal;
      if (op.getCausal())
        counts = counts & (at.position(keys) <= at.position(queries));
      return select(counts, bias, -infinity);
    });
    return graph.reduce(Reduction::Max, biases, keys);
  }

  /// The row of the mask that each row of the result takes.
  Value findCheckedRows() {
    SmallVector<Read> reads{findLargestBias(true), findLargestBias(false),
                            graph.lengthsOf(tokens.found.getOffsets())};
    bool hasOwnRows = areTokens && !shape[queries].is(1);
    if (hasOwnRows)
      reads.append(
          {{tokens.isReal, Axes{0, queries}}, {tokens.found.getColumns(), Axes{0, queries}}});
    return graph.map(reads, [&](const Elements &at) {
      Condition isHidden = equal(at[1], -infinity) | (at[0] - at[1] >= hidingGap);
      if (hasOwnRows)
        isHidden = isHidden | !Condition(b, at.value(3));
      else if (areTokens)
        isHidden = isHidden | equal(at.integer(2), 0);
      emitRequire(b, isHidden,
                  "attention in sequence {} reads places where " + tokens.maskName() +
                      " is 0, which are not computed",
                  at.position(0));
      return toI64(b, hasOwnRows ? at.integer(4) : at.position(queries));
    });
  }

  Tokens &tokens;
  GraphBuilder &graph;
  Emitter &b;
  AttentionOp op;
  bool areTokens;
  Value mask;
  Indices shape;
  /// The mask's last two axes.
  int64_t queries, keys;
};

} // namespace

Value packAttention(Tokens &tokens, AttentionOp op) {
  std::optional<Layout> layout = findKeyLayout(tokens, op);
  if (!layout || layout != tokens.layouts.lookup(op.getQuery()))
    return nullptr;
  GraphBuilder &graph = tokens.graph;
  // The packed batch takes the place of the tokens, whose axis of extent 1 goes.
  Axes order;
  auto arrange = [&](Value operand) {
    Value packed = tokens.packed(operand, *layout);
    Layout apart = tokens.splitFactors(packed, *layout, /*isPacked=*/true);
    int64_t rank = std::ssize(apart);
    order = orderWith(rank, apart.axisOf(Factor::Batch), rank - 3);
    return graph.join(tokens.permute(packed, order), rank - 3, rank - 1);
  };
  Values operands = llvm::map_to_vector<6>(op.getOperands().take_front(3), arrange);
  operands.append({MaskChecker(tokens, op, *layout, true).build(), tokens.found.getOffsets()});
  AttentionOp::Properties settings = op.getProperties();
  settings.operandSegmentSizes = {1, 1, 1, 1, 1};
  Value result = AttentionOp::create(tokens.b, operands, settings);
  int64_t axis = rankOf(result) - 2;
  result = graph.split(result, axis, {graph.shapeOf(operands[0])[axis], 1});
  tokens.layouts[op] = *layout;
  return tokens.joinFactors(tokens.permute(result, invertPermutationVector(order)), *layout);
}

void shieldAttention(Tokens &tokens, AttentionOp op) {
  std::optional<Layout> layout = findKeyLayout(tokens, op);
  if (!layout || !layout->isPlain() || layout->axisOf(Factor::Batch) != 0)
    return;
  emitRequire(tokens.b,
              equal(tokens.shapes.shapeOf(op.getQuery())[0], tokens.shapes.shapeOf(op.getKey())[0]),
              "the queries and the keys of attention differ in their batch");
  op.getMaskMutable().assign(MaskChecker(tokens, op, *layout, false).build());
  op.getKeyMutable().assign(tokens.unpacked(op.getKey()));
  op.getValueMutable().assign(tokens.unpacked(op.getValue()));
}

} // namespace sluice
