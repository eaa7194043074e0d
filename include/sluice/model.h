/* The C ABI of a model: a graph whose weights are bound once. Strict C99. */
#ifndef SLUICE_MODEL_H
#define SLUICE_MODEL_H

#include "sluice/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The `abi_version` of a library that has a model, and of that entry. */
#define SLUICE_MODEL_ABI_VERSION 2
/* The `kind` of a model's first argument. */
#define SLUICE_MODEL 3

/* An opened model. It is read-only, and serves any number of threads, each with a context of its
   own. In an array of arguments, `&model->argument` comes first. */
typedef struct SluiceModel {
  DLTensor argument;
} SluiceModel;

typedef struct SluiceModelEntry {
  SluiceEntry entry;
  int64_t num_weights;
  const SluiceArgument *weights;
  /* What `sluice compile` calls the file of weights that it writes beside the library. */
  const char *weights_file;
  /* Maps a .safetensors file, and runs all that depends on weights alone. While the model is open,
     replace the file only by renaming another over it. */
  SluiceStatus (*open)(SluiceContext *context, const char *path, SluiceModel **model);
  /* The same for tensors in the order of `weights`. Their memory must stay as it is until the model
     is closed. */
  SluiceStatus (*open_tensors)(SluiceContext *context, const DLTensor *const *weights,
                               int32_t count, SluiceModel **model);
  /* No call may be running on the model. Null is allowed. */
  void (*close)(SluiceModel *model);
} SluiceModelEntry;

/* Null unless the entry is a model's. */
static inline const SluiceModelEntry *sluice_model_entry(const SluiceEntry *entry) {
  return entry->num_inputs > 0 && entry->arguments[0].kind == SLUICE_MODEL
             ? (const SluiceModelEntry *)entry
             : NULL; /* NOLINT(modernize-use-nullptr): this is C too */
}

#ifdef __cplusplus
}
#endif
#endif
