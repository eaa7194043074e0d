#pragma once

#include "Rows/Parts.h"

namespace sluice {

/// Encodes and decodes the results of a `sluice.list_lookups`. A *key* numbers a row among all
/// tables laid end to end, and a *place* names the sample and feature that looked it up. Construct
/// it outside any kernel.
class LookupList {
public:
  template <typename Op>
  LookupList(RowBuilder &rows, Op op) : LookupList(rows, op.getTables(), tablesOfFeatures(op)) {}

  Index keyOf(Index feature, Index id) const;
  Index firstKeyOf(Index table) const { return pick(b, table, firstKeys); }
  Index placeOf(Index sample, Index feature) const { return sample * sampleStride + feature; }
  /// The row and the first column of a place among the pooled features.
  std::pair<Index, Index> findBag(Index place) const;

  /// Sorts the tables into classes that can share code: tables that are alike and equally wide.
  llvm::SmallVector<PartClass> classifyTables() const;

  struct Found {
    Condition isInClass;
    Index member, firstKey;
  };
  Found findTable(const PartClass &among, Index key) const;

private:
  LookupList(RowBuilder &rows, mlir::ValueRange tables, llvm::ArrayRef<int64_t> featureTables);

  RowBuilder &rows;
  Emitter &b;
  mlir::ValueRange tables;
  int64_t sampleStride;
  /// Of each table.
  Indices heights, firstKeys;
  /// Of each feature.
  Indices featureKeys, firstColumns;
};

} // namespace sluice
