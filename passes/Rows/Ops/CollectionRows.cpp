// Many bags side by side. A row is one sample, and features that are alike share their code.
#include "Rows/Bag.h"
#include "Rows/Parts.h"
#include "Rows/RowLowering.h"

using namespace mlir;

namespace sluice {
namespace {

/// A class is a set of alike features that share one loop. If telling them apart by width gives
/// more classes than this, features of different widths share a loop, to limit code size.
constexpr size_t maxClassesByWidth = 32;

struct Feature {
  Value table, ids, offsets, weights;
  BagMode mode;
  bool includesLast;
  std::optional<int64_t> padding;
  /// The number of features whose bags come before this one's in `offsets`, each with one bag per
  /// sample.
  int64_t featuresBefore;
  /// The type that its bags are rounded to first.
  Type pooledType;
};

class Features {
public:
  Features(RowBuilder &rows, Value result, std::vector<Feature> all)
      : rows(rows), b(rows.emitter()), result(result), features(std::move(all)) {
    for (bool byWidth : {true, false}) {
      classes = classify(features.size(), [&](int64_t lhs, int64_t rhs) {
        return areAlike(features[lhs], features[rhs], byWidth);
      });
      if (classes.size() <= maxClassesByWidth)
        break;
    }
  }

  void checkEnds() {
    for (const PartClass &each : classes)
      if (first(each).offsets)
        emitFor(b, 0, std::ssize(each.members), [&](Index member) {
          pickOffsets(each, member, pickOperand(each, member, &Feature::ids))->checkEnds();
        });
  }

  void emitSpans(Index sample, SpanSink sink) {
    Indices starts = startsAtLaunch(rows, widths());
    for (const PartClass &each : classes)
      emitFor(b, 0, std::ssize(each.members), [&](Index member) {
        Member picked = pickMember(each, member, starts);
        Bag bag = picked.bagOf(sample);
        if (features.size() > 1)
          bag.limitLookahead();
        handOver(picked, bag.pool(), sink);
      });
  }

  /// Goes through all samples for one feature, then for the next. The frequent rows of a table then
  /// stay in cache, ids and offsets are read in order, and a table is picked once for many bags.
  void emitByFeature(KernelBuilder &kernels) {
    Indices starts = startsOf(widths());
    Buffer target = kernels.bufferFor(result);
    Index samples = rows.shapeOf(result)[0];
    Index chunkSize(b, GrainOp::create(b, Grain::Bags).getResult());
    Index chunks = divideCeil(samples, chunkSize);
    kernels.launch({std::ssize(features), chunks}, kernels.groupBytes(), [&](ArrayRef<Index> at) {
      Index begin = at[1] * chunkSize, end = min(begin + chunkSize, samples), before = 0;
      for (const PartClass &each : classes) {
        Index member = at[0] - before, size = std::ssize(each.members);
        before = before + size;
        emitWhen(b, classes.size() == 1 ? true : inRange(member, size), [&] {
          Member picked = pickMember(each, member, starts);
          emitFor(b, begin, end, [&](Index sample) {
            handOver(picked, picked.bagOf(sample).pool(),
                     [&](Index start, Index length, const Row &values) {
                       writeSpan(b, target.row(sample), start, length, values);
                     });
          });
        });
      }
    });
  }

private:
  /// A feature that is picked from its class at run time.
  struct Member {
    Bag bagOf(Index sample) const { return {lookup, offsets, firstBag + sample, mode, weights}; }

    Lookup lookup;
    std::optional<Offsets> offsets;
    Value weights;
    BagMode mode;
    Type pooledType;
    Index firstBag, firstColumn;
  };

  Indices widths() const {
    Indices all;
    for (const Feature &feature : features)
      all.push_back(rows.widthOf(feature.table));
    return all;
  }

  void handOver(const Member &member, const Row &pooled, SpanSink sink) const {
    sink(member.firstColumn, pooled.width(),
         {b, rows.widthOf(result),
          [&b = b, pooled, start = member.firstColumn, own = member.pooledType,
           shared = elementTypeOf(result)](Index column) {
            return convertFloat(b, convertFloat(b, pooled.at(column - start), own), shared);
          }});
  }

  bool areAlike(const Feature &lhs, const Feature &rhs, bool byWidth) const {
    return Table(rows, lhs.table).isLike(Table(rows, rhs.table)) &&
           (!byWidth || rows.widthOf(lhs.table).constant() == rows.widthOf(rhs.table).constant()) &&
           lhs.mode == rhs.mode && lhs.includesLast == rhs.includesLast &&
           lhs.padding.has_value() == rhs.padding.has_value() &&
           canPickBetween(rows, lhs.ids, rhs.ids) &&
           canPickBetween(rows, lhs.offsets, rhs.offsets) &&
           canPickBetween(rows, lhs.weights, rhs.weights);
  }

  const Feature &first(const PartClass &each) const { return features[each.members.front()]; }

  Value pickOperand(const PartClass &each, Index member, Value Feature::*field) const {
    return pickTensor(rows, member, each.map([&](int64_t at) { return features[at].*field; }));
  }

  Index pickNumber(const PartClass &each, Index member,
                   function_ref<int64_t(const Feature &)> get) const {
    return pick(b, member, each.map([&](int64_t at) { return Index(get(features[at])); }));
  }

  std::optional<Offsets> pickOffsets(const PartClass &each, Index member, Value ids) const {
    if (!first(each).offsets)
      return std::nullopt;
    return Offsets(rows, pickOperand(each, member, &Feature::offsets), ids,
                   first(each).includesLast);
  }

  Member pickMember(const PartClass &each, Index member, ArrayRef<Index> starts) const {
    Table table =
        Table::pick(rows, member, each.map([&](int64_t at) { return features[at].table; }));
    Lookup lookup(rows, table, pickOperand(each, member, &Feature::ids));
    if (first(each).padding) {
      Index written =
          pickNumber(each, member, [](const Feature &at) { return at.padding.value_or(0); });
      lookup.padding = select(written < 0, written + table.height(), written);
    }
    Index before = pickNumber(each, member, [](const Feature &at) { return at.featuresBefore; });
    return {lookup,
            pickOffsets(each, member, lookup.ids),
            pickOperand(each, member, &Feature::weights),
            first(each).mode,
            first(each).pooledType,
            before * rows.shapeOf(result)[0],
            pick(b, member, each.map([&](int64_t number) { return starts[number]; }))};
  }

  RowBuilder &rows;
  Emitter &b;
  Value result;
  std::vector<Feature> features;
  SmallVector<PartClass> classes;
};

template <typename Self, typename Op>
struct FeaturesLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  bool comesInSpans() { return true; }

  bool emitKernelsAlone(KernelBuilder &kernels) {
    static_cast<Self *>(this)->listFeatures().emitByFeature(kernels);
    return true;
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    static_cast<Self *>(this)->listFeatures().emitSpans(position[0], sink);
  }
};

struct PoolBagsLowering : FeaturesLowering<PoolBagsLowering, PoolBagsOp> {
  using FeaturesLowering::FeaturesLowering;

  /// The operands of a bag start with its table and its ids.
  Index bytesRead(OpOperand &operand) {
    unsigned start = 0;
    for (const int32_t *count = op.getOperandCounts().begin(); start < operand.getOperandNumber();)
      start += *count++;
    if (start != operand.getOperandNumber())
      return rows.bytesOf(operand.get());
    return Table(rows, operand.get()).bytesRead(rows.countOf(op->getOperand(start + 1)));
  }

  Features listFeatures() const {
    std::vector<Feature> features;
    for (EmbeddingBagOp::Adaptor &bag : bagsOf(op))
      features.push_back({bag.getTable(), bag.getIds(), bag.getOffsets(), bag.getWeights(),
                          bag.getMode(), bag.getIncludeLastOffset(), bag.getPaddingIdx(), 0,
                          elementTypeOf(bag.getTable())});
    return {rows, op, features};
  }

  void emitPrologue() {
    rows.markPooling();
    listFeatures().checkEnds();
  }
};

struct CollectionLowering : FeaturesLowering<CollectionLowering, EmbeddingBagCollectionOp> {
  using FeaturesLowering::FeaturesLowering;

  /// Takes each table to get an equal share of the ids.
  Index bytesRead(OpOperand &operand) {
    auto numTables = std::ssize(op.getTables());
    if (operand.getOperandNumber() >= numTables)
      return rows.bytesOf(operand.get());
    return Table(rows, operand.get()).bytesRead(divideCeil(rows.countOf(op.getIds()), numTables));
  }

  Features listFeatures() const {
    std::vector<Feature> features;
    for (int64_t table : tablesOfFeatures(op))
      features.push_back({op.getTables()[table], op.getIds(), op.getOffsets(), op.getWeights(),
                          modeOfFeature(op.getModes(), features.size()), /*includesLast=*/true,
                          std::nullopt, std::ssize(features), elementTypeOf(op)});
    return {rows, op, features};
  }

  void emitPrologue() {
    rows.markPooling();
    Offsets(rows, op.getOffsets(), op.getIds(), /*includesLast=*/true).checkEnds();
  }
};

} // namespace

void registerCollectionRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, CollectionLowering, PoolBagsLowering>(registry);
}

} // namespace sluice
