/* The embedding and runtime calls of InfiniCore's C API, on CPUs and NVIDIA GPUs. Link
   libsluice_infiniop. It stands in for InfiniCore's own header and library, and cannot be used
   beside them. Strict C99.
 */
#ifndef SLUICE_INFINIOP_H
#define SLUICE_INFINIOP_H

#include <stddef.h>
#include <stdint.h>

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
/* Either pointer may be null. */
infiniStatus_t infinirtGetDevice(infiniDevice_t *device, int *id);
infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int *count);
/* Fills INFINI_DEVICE_TYPE_COUNT numbers. */
infiniStatus_t infinirtGetAllDeviceCount(int *counts);

/* The rest of the runtime acts on this thread's device. The CPU's stream is null, and its events
   and graphs are NOT_IMPLEMENTED. */
typedef void *infinirtStream_t, *infinirtEvent_t;
typedef void *infinirtGraph_t, *infinirtGraphNode_t, *infinirtGraphExec_t;

infiniStatus_t infinirtStreamCreate(infinirtStream_t *stream);
infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream);
infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event);
/* These two give BAD_PARAM, once, if a run on the device has met a bad id. */
infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream);
infiniStatus_t infinirtDeviceSynchronize(void);

typedef enum { INFINIRT_EVENT_COMPLETE, INFINIRT_EVENT_NOT_READY } infinirtEventStatus_t;
typedef enum {
  INFINIRT_EVENT_DEFAULT = 0,
  INFINIRT_EVENT_DISABLE_TIMING = 1,
  INFINIRT_EVENT_BLOCKING_SYNC = 2
} infinirtEventFlags_t;

infiniStatus_t infinirtEventCreate(infinirtEvent_t *event);
infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t *event, uint32_t flags);
infiniStatus_t infinirtEventDestroy(infinirtEvent_t event);
infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream);
infiniStatus_t infinirtEventQuery(infinirtEvent_t event, infinirtEventStatus_t *status);
infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event);
infiniStatus_t infinirtEventElapsedTime(float *milliseconds, infinirtEvent_t start,
                                        infinirtEvent_t end);

typedef enum {
  INFINIRT_MEMCPY_H2H,
  INFINIRT_MEMCPY_H2D,
  INFINIRT_MEMCPY_D2H,
  INFINIRT_MEMCPY_D2D
} infinirtMemcpyKind_t;

infiniStatus_t infinirtMalloc(void **memory, size_t bytes);
infiniStatus_t infinirtFree(void *memory);
infiniStatus_t infinirtMallocHost(void **memory, size_t bytes);
infiniStatus_t infinirtFreeHost(void *memory);
infiniStatus_t infinirtMallocAsync(void **memory, size_t bytes, infinirtStream_t stream);
infiniStatus_t infinirtFreeAsync(void *memory, infinirtStream_t stream);
infiniStatus_t infinirtMemcpy(void *target, const void *source, size_t bytes,
                              infinirtMemcpyKind_t kind);
infiniStatus_t infinirtMemcpyAsync(void *target, const void *source, size_t bytes,
                                   infinirtMemcpyKind_t kind, infinirtStream_t stream);

typedef enum {
  INFINIRT_STREAM_CAPTURE_MODE_GLOBAL,
  INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL,
  INFINIRT_STREAM_CAPTURE_MODE_RELAXED
} infinirtStreamCaptureMode_t;

infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t stream,
                                          infinirtStreamCaptureMode_t mode);
infiniStatus_t infinirtStreamEndCapture(infinirtStream_t stream, infinirtGraph_t *graph);
infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph);
/* It writes no node and no log. */
infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t *runnable, infinirtGraph_t graph,
                                        infinirtGraphNode_t *node, char *log, size_t log_size);
infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t runnable);
/* InfiniCore spells it so. */
infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t runnable, infinirtStream_t stream);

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
   does not wait. A bad id is then the status of the next synchronize, or of a later run, which
   launches nothing. */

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
