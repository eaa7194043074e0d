/* The C ABI of every graph that Sluice compiles. Strict C99. */
#ifndef SLUICE_ABI_H
#define SLUICE_ABI_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SLUICE_ABI_VERSION 1
#define SLUICE_MAX_RANK 32
#define SLUICE_MAX_THREADS 256
#define SLUICE_MESSAGE_SIZE 512
/* An extent that is known only at launch. */
#define SLUICE_DYNAMIC (-1)
/* kDLBool, which DLPack headers before 0.8 lack. A bool has 8 bits. */
#define SLUICE_DL_BOOL 6
/* Host memory has no use for `device.device_id`, so a packed table may put this there. A call then
   refuses the table if the graph reads it with other bits. */
#define SLUICE_PACKED_TAG(bits) (0x51000000 + (bits))

typedef enum SluiceStatus {
  SLUICE_OK = 0,
  SLUICE_INVALID_ARGUMENT = 1, /* a null pointer, or a wrong count of arguments or threads */
  SLUICE_BAD_TYPE = 2,
  SLUICE_BAD_SHAPE = 3,
  SLUICE_BAD_LAYOUT = 4, /* a stride, an alignment or an overlap */
  SLUICE_BAD_DEVICE = 5,
  SLUICE_OUT_OF_RANGE = 6, /* an id, an offset or other data; the outputs are unspecified */
  SLUICE_WORKSPACE_TOO_SMALL = 7,
  SLUICE_OUT_OF_MEMORY = 8,
  SLUICE_UNSUPPORTED = 9,  /* this machine cannot run the library */
  SLUICE_DEVICE_ERROR = 10 /* the driver of a GPU refused a request */
} SluiceStatus;

typedef void (*SluiceTask)(void *closure, int32_t index);
/* Must call task(closure, i) once for each i in [0, count), in any order and on any threads, and
   return when all have returned. */
typedef void (*SluiceParallelFor)(void *user, int32_t count, SluiceTask task, void *closure);

/* The state of a caller. Start from SLUICE_CONTEXT_INIT or all zero bytes, and end with
   sluice_context_release. It serves any library, one call at a time. */
typedef struct SluiceContext {
  /* 0 picks the default: `sluice compile --threads`, else $SLUICE_NUM_THREADS, else all cores
     that the process's CPU quota allows. */
  int32_t num_threads;
  /* Replaces the built-in thread pool when set. */
  SluiceParallelFor parallel_for;
  void *parallel_for_user;
  /* The stream of a device target. The CPU target ignores it. */
  void *stream;
  /* When set, calls use this memory and allocate none. Any alignment will do. A device target needs
     it on the device. */
  void *workspace;
  size_t workspace_size;
  /* Why the last call failed; empty if it did not. */
  char message[SLUICE_MESSAGE_SIZE];

  /* The runtime owns these four. */
  void (*release)(struct SluiceContext *context);
  void *own_workspace;
  size_t own_workspace_size;
  uint64_t reserved[15];

  /* A library compiled with `--bad-ids skip` adds each id that it skips. The caller may reset it.
     For a GPU it grows in sluice_context_synchronize. */
  uint64_t bad_ids;
} SluiceContext;

/* clang-format off */
#define SLUICE_CONTEXT_INIT {0, 0, 0, 0, 0, 0, {0}, 0, 0, 0, {0}, 0}
/* clang-format on */

/* Frees what the context has grown. It stays usable. */
static inline void sluice_context_release(SluiceContext *context) {
  if (context && context->release)
    context->release(context);
}

typedef enum SluiceArgumentKind {
  SLUICE_TENSOR = 0,
  SLUICE_SCALAR = 1, /* passed as a tensor of rank 0 in host memory */
  SLUICE_SHAPE = 2   /* a sparse tensor; only `ndim` and `shape` are read */
} SluiceArgumentKind;

typedef struct SluiceArgument {
  const char *name;
  const int64_t *shape; /* `rank` extents, each a size or SLUICE_DYNAMIC */
  int32_t rank;
  DLDataType dtype;
  int32_t kind;     /* a SluiceArgumentKind */
  int32_t is_inout; /* 1 for an input that the call writes over */
} SluiceArgument;

/* One function of a graph. A null context is allowed; the message is then lost. */
typedef struct SluiceEntry {
  int32_t abi_version;
  int32_t device_type; /* a DLDeviceType */
  int32_t num_inputs;
  int32_t num_outputs;
  const char *name;
  const SluiceArgument *arguments; /* the inputs, then the outputs */
  /* Checks the arguments and runs the function. The caller allocates the outputs. */
  SluiceStatus (*call)(SluiceContext *context, const DLTensor *const *arguments, int32_t count);
  /* Writes the extents of output i to shapes[i]. Reads no data but that of scalars. */
  SluiceStatus (*output_shapes)(SluiceContext *context, const DLTensor *const *inputs,
                                int32_t count, int64_t *const *shapes);
  /* The bytes of workspace that a call with this context and these input shapes needs. */
  SluiceStatus (*workspace_size)(SluiceContext *context, const DLTensor *const *inputs,
                                 int32_t count, size_t *bytes);
  /* About how many bytes such a call reads and writes, for figures of bandwidth. */
  SluiceStatus (*bytes_moved)(SluiceContext *context, const DLTensor *const *inputs, int32_t count,
                              size_t *bytes);
  const void *program; /* private to the runtime */
} SluiceEntry;

/* What a shared library exports as `sluice_library`, for callers that use dlopen. */
typedef struct SluiceLibrary {
  int32_t abi_version;
  int32_t num_entries;
  const SluiceEntry *const *entries;
} SluiceLibrary;

/* Describes a dense row-major array in host memory. `shape` is borrowed, not copied. */
static inline DLTensor sluice_tensor(const void *data, uint8_t type_code, uint8_t bits,
                                     int32_t rank, const int64_t *shape) {
  DLTensor tensor;
  tensor.data = (void *)data;
  tensor.device.device_type = kDLCPU;
  tensor.device.device_id = 0;
  tensor.ndim = rank;
  tensor.dtype.code = type_code;
  tensor.dtype.bits = bits;
  tensor.dtype.lanes = 1;
  tensor.shape = (int64_t *)shape;
  tensor.strides = NULL;
  tensor.byte_offset = 0;
  return tensor;
}

#ifdef __cplusplus
}
#endif
#endif
