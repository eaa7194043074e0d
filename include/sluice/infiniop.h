/* The embedding calls of InfiniCore's C API, on CPUs and NVIDIA GPUs. Link libsluice_infiniop.
   It stands in for InfiniCore's own header and library, and cannot be used beside them. Strict C99.
 */
#ifndef SLUICE_INFINIOP_H
#define SLUICE_INFINIOP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  INFINI_STATUS_SUCCESS = 0,
  INFINI_STATUS_INTERNAL_ERROR = 1,
  INFINI_STATUS_NOT_IMPLEMENTED = 2,
  INFINI_STATUS_BAD_PARAM = 3,
  INFINI_STATUS_NULL_POINTER = 4,
  INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED = 5,
  INFINI_STATUS_DEVICE_NOT_FOUND = 6,
  INFINI_STATUS_DEVICE_NOT_INITIALIZED = 7,
  INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED = 8,
  INFINI_STATUS_BAD_TENSOR_DTYPE = 10,
  INFINI_STATUS_BAD_TENSOR_SHAPE = 11,
  INFINI_STATUS_BAD_TENSOR_STRIDES = 12,
  INFINI_STATUS_INSUFFICIENT_WORKSPACE = 13
} infiniStatus_t;

typedef enum {
  INFINI_DTYPE_INVALID = 0,
  INFINI_DTYPE_BYTE = 1,
  INFINI_DTYPE_BOOL = 2,
  INFINI_DTYPE_I8 = 3,
  INFINI_DTYPE_I16 = 4,
  INFINI_DTYPE_I32 = 5,
  INFINI_DTYPE_I64 = 6,
  INFINI_DTYPE_U8 = 7,
  INFINI_DTYPE_U16 = 8,
  INFINI_DTYPE_U32 = 9,
  INFINI_DTYPE_U64 = 10,
  INFINI_DTYPE_F8 = 11,
  INFINI_DTYPE_F16 = 12,
  INFINI_DTYPE_F32 = 13,
  INFINI_DTYPE_F64 = 14,
  INFINI_DTYPE_C16 = 15,
  INFINI_DTYPE_C32 = 16,
  INFINI_DTYPE_C64 = 17,
  INFINI_DTYPE_C128 = 18,
  INFINI_DTYPE_BF16 = 19
} infiniDtype_t;

typedef enum {
  INFINI_DEVICE_CPU = 0,
  INFINI_DEVICE_NVIDIA = 1,
  INFINI_DEVICE_CAMBRICON = 2,
  INFINI_DEVICE_ASCEND = 3,
  INFINI_DEVICE_METAX = 4,
  INFINI_DEVICE_MOORE = 5,
  INFINI_DEVICE_ILUVATAR = 6,
  INFINI_DEVICE_KUNLUN = 7,
  INFINI_DEVICE_HYGON = 8,
  INFINI_DEVICE_QY = 9,
  INFINI_DEVICE_ALI = 10,
  INFINI_DEVICE_TYPE_COUNT
} infiniDevice_t;

typedef struct InfiniopHandle *infiniopHandle_t;
typedef struct InfiniopTensorDescriptor *infiniopTensorDescriptor_t;
typedef struct InfiniopDescriptor *infiniopEmbeddingDescriptor_t;
typedef struct InfiniopDescriptor *infiniopScaledEmbeddingDescriptor_t;

/* Why this thread's last failed call failed. Sluice adds it to the API. */
const char *sluice_infiniop_message(void);

infiniStatus_t infinirtInit(void);
/* For this thread. The first device is the CPU. For NVIDIA, the primary context becomes current. */
infiniStatus_t infinirtSetDevice(infiniDevice_t device, int id);

/* For this thread's device. Any thread may use it. */
infiniStatus_t infiniopCreateHandle(infiniopHandle_t *handle);
infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle);

/* Copies the arrays. Strides count elements, and null means contiguous. */
infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t *descriptor, size_t ndim,
                                              const size_t *shape, const ptrdiff_t *strides,
                                              infiniDtype_t dtype);
infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t descriptor);

infiniStatus_t infiniopGetDescriptorDeviceType(const struct InfiniopDescriptor *descriptor,
                                               infiniDevice_t *device);
infiniStatus_t infiniopGetDescriptorDeviceId(const struct InfiniopDescriptor *descriptor, int *id);

/* Creating a descriptor checks and compiles. It keeps nothing of its arguments. A run on a GPU
   waits for its stream, so that a bad id is its own status, unless that stream is being captured.
 */

/* output[p..., :] = weight[ids[p...], :], for ids of I32 or I64 and a weight of F16, BF16 or F32.
 */
infiniStatus_t infiniopCreateEmbeddingDescriptor(infiniopHandle_t handle,
                                                 infiniopEmbeddingDescriptor_t *descriptor,
                                                 infiniopTensorDescriptor_t output,
                                                 infiniopTensorDescriptor_t ids,
                                                 infiniopTensorDescriptor_t weight);
infiniStatus_t infiniopEmbedding(infiniopEmbeddingDescriptor_t descriptor, void *output,
                                 const void *ids, const void *weight, void *stream);
infiniStatus_t infiniopDestroyEmbeddingDescriptor(infiniopEmbeddingDescriptor_t descriptor);

/* y[n, :] = alpha1 * table1[i1[n], :] + alpha2 * table2[i2[n], :], for any float or integer tables
   and any integer ids. For one table, table2 and i2 are null and alpha2 is 0. */
infiniStatus_t infiniopCreateScaledEmbeddingDescriptor(
    infiniopHandle_t handle, infiniopScaledEmbeddingDescriptor_t *descriptor,
    infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t table1,
    infiniopTensorDescriptor_t table2, infiniopTensorDescriptor_t i1, infiniopTensorDescriptor_t i2,
    float alpha1, float alpha2);
infiniStatus_t infiniopScaledEmbedding(infiniopScaledEmbeddingDescriptor_t descriptor, void *y,
                                       const void *table1, const void *table2, const void *i1,
                                       const void *i2, void *stream);
infiniStatus_t
infiniopDestroyScaledEmbeddingDescriptor(infiniopScaledEmbeddingDescriptor_t descriptor);

#ifdef __cplusplus
}
#endif
#endif
