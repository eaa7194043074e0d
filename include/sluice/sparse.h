/* How a caller describes a sparse argument. Strict C99. */
#ifndef SLUICE_SPARSE_H
#define SLUICE_SPARSE_H

#include "sluice/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum SluiceSparseFormat { SLUICE_COO = 0, SLUICE_CSR = 1 } SluiceSparseFormat;

/* Graphs use only the shape, so the arrays may be null, and on any device. */
typedef struct SluiceSparseTensor {
  int32_t format; /* a SluiceSparseFormat */
  int32_t rank;
  const int64_t *shape; /* that of the dense tensor */
  const DLTensor *values;
  const DLTensor *indices;     /* COO: [rank, stored]; CSR: the column of each value */
  const DLTensor *row_offsets; /* CSR only */
} SluiceSparseTensor;

/* Fills in `place` as an argument of the kind SLUICE_SHAPE, and returns it. Null gives null. */
static inline const DLTensor *sluice_sparse_argument(const SluiceSparseTensor *tensor,
                                                     DLTensor *place) {
  if (!tensor)
    return NULL;
  *place = sluice_tensor(NULL, kDLFloat, 32, tensor->rank, tensor->shape);
  return place;
}

#ifdef __cplusplus
}
#endif
#endif
