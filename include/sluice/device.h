/* What a caller of a library for a GPU needs beside the C ABI. Strict C99. */
#ifndef SLUICE_DEVICE_H
#define SLUICE_DEVICE_H

#include "sluice/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The start of what a context keeps for a device. Its first reserved word points to it. */
typedef struct SluiceDeviceState {
  int64_t runtime_version;
  SluiceStatus (*synchronize)(SluiceContext *context);
} SluiceDeviceState;

static inline SluiceDeviceState *sluice_device_state(const SluiceContext *context) {
  return context ? (SluiceDeviceState *)(uintptr_t)context->reserved[0] : NULL;
}

/* Waits for the context's stream. Returns SLUICE_OUT_OF_RANGE, with its message, if a kernel has
   met a bad id or offset since the last report. A context that has used no device returns at once.
 */
static inline SluiceStatus sluice_context_synchronize(SluiceContext *context) {
  SluiceDeviceState *state = sluice_device_state(context);
  return state ? state->synchronize(context) : SLUICE_OK;
}

/* Describes a dense row-major array in the memory of a CUDA device. */
static inline DLTensor sluice_cuda_tensor(const void *data, uint8_t type_code, uint8_t bits,
                                          int32_t rank, const int64_t *shape, int32_t device_id) {
  DLTensor tensor = sluice_tensor(data, type_code, bits, rank, shape);
  tensor.device.device_type = kDLCUDA;
  tensor.device.device_id = device_id;
  return tensor;
}

#ifdef __cplusplus
}
#endif
#endif
