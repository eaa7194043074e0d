/* A user of InfiniCore's API. With an argument it runs on the first NVIDIA device. */
#include "sluice/infiniop.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define GIVES(status, call) EXPECT((call) == INFINI_STATUS_##status)

static void expect(int holds, const char *text, int line) {
  if (holds)
    return;
  fprintf(stderr, "line %d: %s (%s)\n", line, text, sluice_infiniop_message());
  exit(1);
}

static infiniopHandle_t handle;

static void *placed(const void *host, size_t bytes) {
  void *device = NULL;
  GIVES(SUCCESS, infinirtMalloc(&device, bytes));
  GIVES(SUCCESS, infinirtMemcpy(device, host, bytes, INFINIRT_MEMCPY_H2D));
  return device;
}

static void fetch(void *host, void *device, size_t bytes) {
  GIVES(SUCCESS, infinirtMemcpyAsync(host, device, bytes, INFINIRT_MEMCPY_D2H, NULL));
  GIVES(SUCCESS, infinirtDeviceSynchronize());
}

static infiniopTensorDescriptor_t strided(infiniDtype_t dtype, size_t rows, size_t columns,
                                          ptrdiff_t row_stride, ptrdiff_t column_stride) {
  const size_t shape[] = {rows, columns};
  const ptrdiff_t strides[] = {row_stride, column_stride};
  infiniopTensorDescriptor_t tensor;
  GIVES(SUCCESS, infiniopCreateTensorDescriptor(&tensor, 2, shape, strides, dtype));
  return tensor;
}

static infiniopTensorDescriptor_t matrix(infiniDtype_t dtype, size_t rows, size_t columns) {
  return strided(dtype, rows, columns, (ptrdiff_t)columns, 1);
}

static infiniopTensorDescriptor_t vector(infiniDtype_t dtype, size_t size) {
  infiniopTensorDescriptor_t tensor;
  GIVES(SUCCESS, infiniopCreateTensorDescriptor(&tensor, 1, &size, NULL, dtype));
  return tensor;
}

static void refuse_bad_descriptors(void) {
  const infiniDtype_t F32 = INFINI_DTYPE_F32, I32 = INFINI_DTYPE_I32, BOOL = INFINI_DTYPE_BOOL;
  infiniopTensorDescriptor_t y = matrix(F32, 3, 2), table = matrix(F32, 4, 2), ids = vector(I32, 3);
  infiniopScaledEmbeddingDescriptor_t op;
#define CREATE(...) infiniopCreateScaledEmbeddingDescriptor(handle, &op, __VA_ARGS__)
  GIVES(NULL_POINTER,
        infiniopCreateScaledEmbeddingDescriptor(NULL, &op, y, table, 0, ids, 0, 1, 0));
  GIVES(NULL_POINTER,
        infiniopCreateScaledEmbeddingDescriptor(handle, 0, y, table, 0, ids, 0, 1, 0));
  GIVES(NULL_POINTER, CREATE(NULL, table, NULL, ids, NULL, 1, 1));
  GIVES(NULL_POINTER, CREATE(y, NULL, NULL, ids, NULL, 1, 0));
  GIVES(NULL_POINTER, CREATE(y, table, NULL, NULL, NULL, 1, 0));
  GIVES(DEVICE_TYPE_NOT_SUPPORTED, infinirtSetDevice(INFINI_DEVICE_ASCEND, 0));
  GIVES(DEVICE_NOT_FOUND, infinirtSetDevice(INFINI_DEVICE_NVIDIA, 999));
  GIVES(BAD_PARAM, CREATE(y, table, table, ids, ids, 1, 0));
  GIVES(BAD_PARAM, CREATE(y, table, NULL, ids, NULL, 1, 1));
  GIVES(BAD_PARAM, CREATE(matrix(I32, 9, 9), table, table, ids, NULL, 1, 1));
  GIVES(BAD_TENSOR_DTYPE, CREATE(matrix(I32, 9, 9), table, NULL, ids, NULL, 1, 0));
  GIVES(BAD_TENSOR_DTYPE, CREATE(matrix(BOOL, 3, 2), matrix(BOOL, 4, 2), NULL, ids, NULL, 1, 0));
  GIVES(BAD_TENSOR_DTYPE, CREATE(y, table, NULL, vector(F32, 3), NULL, 1, 0));
  GIVES(BAD_TENSOR_DTYPE, CREATE(y, table, table, ids, vector(INFINI_DTYPE_U32, 3), 1, 1));
  GIVES(BAD_TENSOR_SHAPE, CREATE(y, vector(F32, 2), NULL, ids, NULL, 1, 0));
  GIVES(BAD_TENSOR_SHAPE, CREATE(y, table, table, ids, vector(I32, 4), 1, 1));
  GIVES(BAD_TENSOR_SHAPE, CREATE(y, strided(F32, 4, 5, 1, 4), NULL, ids, NULL, 1, 0));
  GIVES(BAD_TENSOR_STRIDES, CREATE(y, strided(F32, 4, 2, 1, 4), NULL, ids, NULL, 1, 0));
  GIVES(BAD_TENSOR_STRIDES, CREATE(strided(F32, 3, 2, 1, 1), table, NULL, ids, NULL, 1, 0));
  GIVES(BAD_PARAM, CREATE(matrix(I32, 3, 2), matrix(I32, 4, 2), NULL, ids, NULL, 0.5F, 0));
  GIVES(BAD_TENSOR_DTYPE,
        infiniopCreateEmbeddingDescriptor(handle, &op, y, vector(INFINI_DTYPE_U8, 3), table));
  GIVES(BAD_TENSOR_SHAPE, infiniopCreateEmbeddingDescriptor(handle, &op, table, ids, table));
  GIVES(NULL_POINTER, infiniopDestroyScaledEmbeddingDescriptor(NULL));
}

static void run_two_tables(infiniDevice_t device) {
  float words[] = {1, 10, 0, 2, 20, 0, 4, 40}, places[] = {100, 200, 300, 400}, y[6] = {0};
  uint8_t i1[] = {2, 0, 1}, i2[] = {1, 1, 0}, bad[] = {0, 200, 0};
  const float expected[] = {-142, -120, -148, -180, -46, -60};
  const infiniDtype_t F32 = INFINI_DTYPE_F32;
  infiniopTensorDescriptor_t ids = vector(INFINI_DTYPE_U8, 3);
  infiniopScaledEmbeddingDescriptor_t op;
  GIVES(SUCCESS,
        CREATE(matrix(F32, 3, 2), strided(F32, 3, 2, 3, 1), matrix(F32, 2, 2), ids, ids, 2, -0.5F));
  GIVES(SUCCESS, infiniopDestroyTensorDescriptor(ids));
  infiniDevice_t found;
  int id = -1;
  GIVES(SUCCESS, infiniopGetDescriptorDeviceType(op, &found));
  GIVES(SUCCESS, infiniopGetDescriptorDeviceId(op, &id));
  EXPECT(found == device && id == 0);

  void *out = placed(y, sizeof y), *table1 = placed(words, sizeof words);
  void *table2 = placed(places, sizeof places), *first = placed(i1, 3), *second = placed(i2, 3);
  GIVES(NULL_POINTER, infiniopScaledEmbedding(NULL, out, table1, table2, first, second, NULL));
  GIVES(NULL_POINTER, infiniopScaledEmbedding(op, out, table1, NULL, first, second, NULL));
  infiniStatus_t started =
      infiniopScaledEmbedding(op, out, table1, table2, first, placed(bad, 3), NULL);
  EXPECT((started == INFINI_STATUS_SUCCESS) == (device == INFINI_DEVICE_NVIDIA));
  GIVES(BAD_PARAM, started ? started : infinirtStreamSynchronize(NULL));
  EXPECT(strstr(sluice_infiniop_message(), "i2[1] is 200, but 'table2' has 2 rows") != NULL);
  GIVES(SUCCESS, infiniopScaledEmbedding(op, out, table1, table2, first, second, NULL));
  fetch(y, out, sizeof y);
  for (int i = 0; i < 6; ++i)
    EXPECT(y[i] == expected[i]);
  /* An address that is not the device's is beyond any check, and the driver fails. */
  if (device == INFINI_DEVICE_NVIDIA)
    GIVES(INTERNAL_ERROR,
          infiniopScaledEmbedding(op, (void *)256, table1, table2, first, second, NULL));
  GIVES(SUCCESS, infiniopDestroyScaledEmbeddingDescriptor(op));
}

/* Captures the run in a graph, and times its replay. */
static void replay(infiniopEmbeddingDescriptor_t op, void *out, void *ids, void *weight,
                   infinirtStream_t stream) {
  infinirtGraph_t graph;
  infinirtGraphExec_t runnable;
  GIVES(SUCCESS, infinirtStreamBeginCapture(stream, INFINIRT_STREAM_CAPTURE_MODE_GLOBAL));
  GIVES(SUCCESS, infiniopEmbedding(op, out, ids, weight, stream));
  GIVES(SUCCESS, infinirtStreamEndCapture(stream, &graph));
  GIVES(SUCCESS, infinirtGraphInstantiate(&runnable, graph, NULL, NULL, 0));
  infinirtEvent_t event;
  infinirtEventStatus_t status = INFINIRT_EVENT_NOT_READY;
  float milliseconds = -1;
  GIVES(SUCCESS, infinirtEventCreate(&event));
  GIVES(SUCCESS, infinirtGraphLuanch(runnable, stream));
  GIVES(SUCCESS, infinirtEventRecord(event, stream));
  GIVES(SUCCESS, infinirtStreamWaitEvent(NULL, event));
  GIVES(SUCCESS, infinirtEventSynchronize(event));
  GIVES(SUCCESS, infinirtEventQuery(event, &status));
  GIVES(SUCCESS, infinirtEventElapsedTime(&milliseconds, event, event));
  EXPECT(status == INFINIRT_EVENT_COMPLETE && milliseconds == 0);
  EXPECT(!infinirtEventDestroy(event) && !infinirtGraphExecDestroy(runnable) &&
         !infinirtGraphDestroy(graph));
}

static void run_one_table(infiniDevice_t device) {
  float weight[] = {1, 10, 2, 20, 4, 40}, *y = NULL;
  int64_t ids[] = {2, 0};
  const infiniDtype_t F32 = INFINI_DTYPE_F32;
  infiniopEmbeddingDescriptor_t op;
  GIVES(SUCCESS, infiniopCreateEmbeddingDescriptor(handle, &op, matrix(F32, 2, 2),
                                                   vector(INFINI_DTYPE_I64, 2), matrix(F32, 3, 2)));
  void *out = NULL, *table = placed(weight, sizeof weight);
  infinirtStream_t stream;
  GIVES(SUCCESS, infinirtStreamCreate(&stream));
  GIVES(SUCCESS, infinirtMallocAsync(&out, 4 * sizeof *y, stream));
  GIVES(SUCCESS, infinirtMallocHost((void **)&y, 4 * sizeof *y));
  if (device == INFINI_DEVICE_NVIDIA)
    replay(op, out, placed(ids, sizeof ids), table, stream);
  else
    GIVES(SUCCESS, infiniopEmbedding(op, out, ids, table, stream));
  fetch(y, out, 4 * sizeof *y);
  EXPECT(y[0] == 4 && y[1] == 40 && y[2] == 1 && y[3] == 10);
  EXPECT(!infinirtFreeAsync(out, stream) && !infinirtFreeHost(y) && !infinirtFree(table));
  GIVES(SUCCESS, infinirtStreamDestroy(stream));
  GIVES(SUCCESS, infiniopDestroyEmbeddingDescriptor(op));
}

static void run_integers_backwards(void) {
  uint8_t table[] = {1, 2, 100, 200, 5, 6}, y[4] = {0};
  int16_t ids[] = {1, 0};
  const infiniDtype_t U8 = INFINI_DTYPE_U8;
  infiniopScaledEmbeddingDescriptor_t op;
  GIVES(SUCCESS, CREATE(strided(U8, 2, 2, -2, 1), strided(U8, 3, 2, -2, 1), NULL,
                        vector(INFINI_DTYPE_I16, 2), NULL, 3, 0));
  GIVES(SUCCESS, infiniopScaledEmbedding(op, y + 2, table + 4, NULL, ids, NULL, NULL));
  EXPECT(y[0] == 15 && y[1] == 18 && y[2] == 44 && y[3] == 88);
  GIVES(SUCCESS, infiniopDestroyScaledEmbeddingDescriptor(op));
}

int main(int argc, char **argv) {
  infiniDevice_t device = argc > 1 ? INFINI_DEVICE_NVIDIA : INFINI_DEVICE_CPU;
  GIVES(SUCCESS, infinirtInit());
  GIVES(SUCCESS, infinirtSetDevice(device, 0));
  GIVES(SUCCESS, infiniopCreateHandle(&handle));
  refuse_bad_descriptors();
  infiniDevice_t current;
  int counts[INFINI_DEVICE_TYPE_COUNT], count = 0;
  EXPECT(!infinirtGetDevice(&current, NULL) && current == device);
  EXPECT(!infinirtGetAllDeviceCount(counts) && !infinirtGetDeviceCount(device, &count));
  EXPECT(count > 0 && counts[device] == count && counts[INFINI_DEVICE_ASCEND] == 0);
  if (argc == 1)
    run_integers_backwards();
  if (argc == 1 || strcmp(argv[1], "one") == 0)
    run_one_table(device);
  if (argc == 1 || strcmp(argv[1], "two") == 0)
    run_two_tables(device);
  GIVES(SUCCESS, infiniopDestroyHandle(handle));
  puts("done");
  return 0;
}
