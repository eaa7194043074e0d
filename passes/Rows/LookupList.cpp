#include "Rows/LookupList.h"
#include "Rows/Table.h"

using namespace mlir;

namespace sluice {

LookupList::LookupList(RowBuilder &rows, ValueRange tables, ArrayRef<int64_t> featureTables)
    : rows(rows), b(rows.emitter()), tables(tables),
      sampleStride(placesPerSample(featureTables.size())) {
  for (Value table : tables)
    heights.push_back(rows.shapeOf(table)[0]);
  firstKeys = startsOf(heights);
  Indices widths;
  for (int64_t table : featureTables) {
    featureKeys.push_back(firstKeys[table]);
    widths.push_back(rows.widthOf(tables[table]));
  }
  firstColumns = startsOf(widths);
}

Index LookupList::keyOf(Index feature, Index id) const {
  return pick(b, feature, featureKeys) + id;
}

std::pair<Index, Index> LookupList::findBag(Index place) const {
  Index sample = place / sampleStride;
  return {sample, pick(b, place % sampleStride, firstColumns)};
}

SmallVector<PartClass> LookupList::classifyTables() const {
  return classify(tables.size(), [&](int64_t first, int64_t second) {
    Table lhs(rows, tables[first]), rhs(rows, tables[second]);
    return lhs.isLike(rhs) && lhs.width().sameAs(rhs.width());
  });
}

LookupList::Found LookupList::findTable(const PartClass &among, Index key) const {
  auto starts = among.map([&](int64_t table) { return firstKeys[table]; });
  Index member = findPart(b, key, starts), first = pick(b, member, starts);
  Index height = pick(b, member, among.map([&](int64_t table) { return heights[table]; }));
  return {inRange(key - first, height), member, first};
}

} // namespace sluice
