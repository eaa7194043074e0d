/* Calls a compiled library for `emulated.py`, which runs this under qemu. Both talk in 64-bit words
   and counted bytes. Each buffer ends at a page that faults. */
#define _DEFAULT_SOURCE
#include <dlfcn.h>
#include <sluice/abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DESCRIBE, CALL, OUTPUT_SHAPES, WORKSPACE_SIZE };

typedef struct {
  char *mapping, *start;
  size_t mapped, size;
} Memory;

static void receive(void *target, size_t size) {
  if (size && fread(target, size, 1, stdin) != 1)
    exit(0);
}

static int64_t receiveWord(void) {
  int64_t word = 0;
  receive(&word, sizeof word);
  return word;
}

static void sendWord(int64_t word) { fwrite(&word, sizeof word, 1, stdout); }

static void sendBytes(const void *bytes, size_t size) {
  sendWord((int64_t)size);
  if (size)
    fwrite(bytes, size, 1, stdout);
}

static void sendText(const char *text) { sendBytes(text, strlen(text)); }

static Memory receiveBytes(void) {
  size_t size = receiveWord(), page = sysconf(_SC_PAGESIZE), usable = (size / page + 1) * page;
  char *mapping =
      mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping + usable, page, PROT_NONE) != 0)
    abort();
  Memory memory = {mapping, mapping + usable - size, usable + page, size};
  receive(memory.start, size);
  return memory;
}

static void release(Memory memory) { munmap(memory.mapping, memory.mapped); }

static void describe(const SluiceLibrary *library) {
  sendWord(library->num_entries);
  for (int32_t number = 0; number < library->num_entries; ++number) {
    const SluiceEntry *entry = library->entries[number];
    sendText(entry->name);
    sendBytes(entry, sizeof *entry);
    for (int32_t index = 0; index < entry->num_inputs + entry->num_outputs; ++index) {
      sendText(entry->arguments[index].name);
      sendBytes(&entry->arguments[index], sizeof(SluiceArgument));
    }
  }
}

static SluiceStatus sendShapes(const SluiceEntry *entry, SluiceContext *context,
                               const DLTensor *const *inputs, int32_t count) {
  int64_t **shapes = (int64_t **)calloc(entry->num_outputs + 1, sizeof *shapes);
  const SluiceArgument *results = entry->arguments + entry->num_inputs;
  for (int32_t index = 0; index < entry->num_outputs; ++index)
    shapes[index] = calloc(results[index].rank + 1, sizeof(int64_t));
  SluiceStatus status = entry->output_shapes(context, inputs, count, shapes);
  for (int32_t index = 0; index < entry->num_outputs; ++index) {
    sendBytes(shapes[index], results[index].rank * sizeof(int64_t));
    free(shapes[index]);
  }
  free((void *)shapes);
  return status;
}

static void invoke(const SluiceEntry *entry, int64_t request) {
  enum { FIELDS, SHAPE, STRIDES, DATA, PARTS };
  SluiceContext context = SLUICE_CONTEXT_INIT;
  context.num_threads = (int32_t)receiveWord();
  Memory workspace = receiveBytes();
  context.workspace = workspace.size ? workspace.start : NULL;
  context.workspace_size = workspace.size;
  int32_t count = (int32_t)receiveWord();
  Memory(*parts)[PARTS] = calloc(count + 1, sizeof *parts);
  const DLTensor **tensors = (const DLTensor **)calloc(count + 1, sizeof *tensors);
  for (int32_t index = 0; index < count; ++index) {
    for (int part = 0; part < PARTS; ++part)
      parts[index][part] = receiveBytes();
    DLTensor *tensor = (DLTensor *)parts[index][FIELDS].start;
    tensor->shape = (int64_t *)parts[index][SHAPE].start;
    tensor->strides = (int64_t *)parts[index][STRIDES].start;
    tensor->data = parts[index][DATA].start;
    tensors[index] = tensor;
  }
  size_t size = 0;
  sendWord(request == CALL            ? entry->call(&context, tensors, count)
           : request == OUTPUT_SHAPES ? sendShapes(entry, &context, tensors, count)
                                      : entry->workspace_size(&context, tensors, count, &size));
  sendWord((int64_t)size);
  sendWord((int64_t)context.bad_ids);
  sendText(context.message);
  for (int32_t index = 0; index < count; ++index) {
    sendBytes(parts[index][DATA].start, request == CALL ? parts[index][DATA].size : 0);
    for (int part = 0; part < PARTS; ++part)
      release(parts[index][part]);
  }
  sluice_context_release(&context);
  release(workspace);
  free((void *)tensors);
  free(parts);
}

int main(void) {
  for (;;) {
    Memory path = receiveBytes();
    void *handle = dlopen(path.start, RTLD_NOW);
    release(path);
    if (!handle) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    const SluiceLibrary *library = dlsym(handle, "sluice_library");
    int64_t request = receiveWord();
    if (request == DESCRIBE)
      describe(library);
    else
      invoke(library->entries[receiveWord()], request);
    fflush(stdout);
  }
}
