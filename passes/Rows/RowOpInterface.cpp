#include "Rows/RowLowering.h"

#include "RowOpInterface.cpp.inc"

namespace sluice {

void registerRowModels(mlir::DialectRegistry &registry) {
  registerBlockDiagRows(registry);
  registerEmbeddingRows(registry);
  registerLinalgRows(registry);
  registerMaskRows(registry);
  registerNormRows(registry);
  registerPadRows(registry);
  registerReshapeRows(registry);
  registerSliceRows(registry);
  registerSourceRows(registry);
}

void populateRowDecompositions(mlir::RewritePatternSet &patterns) {
  populateNormDecompositions(patterns);
  populatePadDecompositions(patterns);
}

} // namespace sluice
