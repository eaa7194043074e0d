/* A program written against version 1 of the C ABI, with that version's header. */
#include "abi.h"

#include <stdio.h>
#include <string.h>

extern const SluiceEntry mean_bags_entry;
SluiceStatus mean_bags_call(SluiceContext *context, const DLTensor *const *arguments,
                            int32_t count);

static int failures = 0;

static void expect(int holds, const char *what) {
  if (!holds)
    failures += fprintf(stderr, "broken: %s\n", what) != 0;
}

int main(void) {
  int64_t ids[] = {0, 1, 1}, offsets[] = {0, 2}, three = 3, square[] = {2, 2}, shape[2] = {0, 0};
  float table[] = {1, 2, 3, 6}, bags[4] = {0};
  DLTensor tensors[4];
  const DLTensor *arguments[] = {&tensors[0], &tensors[1], &tensors[2], &tensors[3]};
  int64_t *shapes[] = {shape};
  size_t bytes = 1;
  const SluiceEntry *entry = &mean_bags_entry;
  SluiceContext context = SLUICE_CONTEXT_INIT;
  tensors[0] = sluice_tensor(ids, kDLInt, 64, 1, &three);
  tensors[1] = sluice_tensor(offsets, kDLInt, 64, 1, square);
  tensors[2] = sluice_tensor(table, kDLFloat, 32, 2, square);
  tensors[3] = sluice_tensor(bags, kDLFloat, 32, 2, square);

  expect(entry->num_inputs == 3 && entry->num_outputs == 1, "the counts");
  expect(strcmp(entry->name, "mean_bags") == 0 && entry->device_type == kDLCPU, "the entry");
  expect(strcmp(entry->arguments[2].name, "table") == 0 && entry->arguments[2].rank == 2 &&
             entry->arguments[2].shape[0] == SLUICE_DYNAMIC && entry->arguments[2].dtype.bits == 32,
         "an argument");
  expect(entry->output_shapes(&context, arguments, 3, shapes) == SLUICE_OK && shape[1] == 2,
         "output_shapes");
  expect(entry->workspace_size(&context, arguments, 3, &bytes) == SLUICE_OK, "workspace_size");
  expect(entry->bytes_moved(&context, arguments, 3, &bytes) == SLUICE_OK && bytes, "bytes_moved");
  expect(mean_bags_call(&context, arguments, 4) == SLUICE_OK && bags[1] == 4 && bags[3] == 6,
         "the call");
  ids[2] = 2;
  expect(entry->call(&context, arguments, 4) == SLUICE_OUT_OF_RANGE &&
             strstr(context.message, "ids[2] is 2") != NULL,
         "a bad id");
  expect(entry->call(&context, arguments, 3) == SLUICE_INVALID_ARGUMENT, "a wrong count");
  sluice_context_release(&context);
  return failures;
}
