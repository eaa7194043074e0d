/* Opens the model of "model.h", and calls it once. It prints the milliseconds that both took, the
   bytes of workspace, and the most bytes that the process has had in memory.

   usage: serve_once WEIGHTS FILE...
   The files are the inputs, then the results, which it overwrites. Each has its extents as 64-bit
   integers, then its elements. */
#include "model.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum { most_arguments = 64 };

static double milliseconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

static DLTensor map_tensor(const char *path, const SluiceArgument *argument) {
  struct stat facts = {0};
  int file = open(path, O_RDWR);
  if (file >= 0)
    fstat(file, &facts);
  int64_t *shape = mmap(NULL, facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  return sluice_tensor(shape + argument->rank, argument->dtype.code, argument->dtype.bits,
                       argument->rank, shape);
}

/* `getrusage` would count what the parent had when it forked. */
static void print_peak_memory(void) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  for (long kilobytes = 0; status && fgets(line, sizeof line, status);)
    if (sscanf(line, "VmHWM: %ld", &kilobytes) == 1)
      printf("%ld\n", 1024 * kilobytes);
  if (status)
    fclose(status);
}

int main(int count, char **words) {
  if (count - 1 != model_entry.num_inputs + model_entry.num_outputs || count > most_arguments)
    return 2;
  DLTensor tensors[most_arguments];
  const DLTensor *arguments[most_arguments];
  for (int k = 1; k < count - 1; ++k) {
    tensors[k] = map_tensor(words[k + 1], &model_entry.arguments[k]);
    arguments[k] = &tensors[k];
  }
  SluiceContext context = SLUICE_CONTEXT_INIT;
  SluiceModel *model = NULL;
  size_t workspace = 0;
  double start = milliseconds_now();
  SluiceStatus status = model_open(&context, words[1], &model);
  arguments[0] = model ? &model->argument : NULL;
  if (status || model_call(&context, arguments, count - 1) ||
      model_workspace_size(&context, arguments, (int32_t)model_entry.num_inputs, &workspace)) {
    fprintf(stderr, "%s\n", context.message);
    return 1;
  }
  printf("%.1f %zu ", milliseconds_now() - start, workspace);
  print_peak_memory();
  model_close(model);
  sluice_context_release(&context);
  return 0;
}
