#include "Rows/RowLowering.h"

#include "RowOpInterface.cpp.inc"

namespace sluice {

bool isWrittenByOwner(mlir::Value value) {
  auto op = value.getDefiningOp<RowOpInterface>();
  return op && (op.getRowCost() == RowCost::Whole ||
                (op.getRowCost() == RowCost::Leads && value != op->getResult(0)));
}

bool isPerRowResult(mlir::Value value) {
  auto result = mlir::dyn_cast<mlir::OpResult>(value);
  return result && rankOf(result) < rankOf(result.getOwner()->getResult(0));
}

void registerRowModels(mlir::DialectRegistry &registry) {
  registerAttentionRows(registry);
  registerBagRows(registry);
  registerBlockDiagRows(registry);
  registerCollectionRows(registry);
  registerEmbeddingRows(registry);
  registerGroupNormRows(registry);
  registerJaggedRows(registry);
  registerLinalgRows(registry);
  registerLookupListRows(registry);
  registerMaskRows(registry);
  registerMatrixRankRows(registry);
  registerNormRows(registry);
  registerPadRows(registry);
  registerPairRows(registry);
  registerProductRows(registry);
  registerQuantizedRows(registry);
  registerTableGradientRows(registry);
  registerTotalRows(registry);
  registerReshapeRows(registry);
  registerRunRows(registry);
  registerSliceRows(registry);
  registerSortRows(registry);
  registerSourceRows(registry);
  registerUpdateRows(registry);
}

} // namespace sluice
