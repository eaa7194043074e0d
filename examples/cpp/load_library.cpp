// Opens what `sluice compile examples/mean_bags.mlir` wrote, with no compiler in the program.
#include <sluice/library.h>

#include <cstdio>

int main(int argc, char **argv) try {
  sluice::Library library = sluice::Library::load(argc > 1 ? argv[1] : "libmean_bags.so");
  int64_t ids[] = {0, 2}, offsets[] = {0}, two = 2, one = 1;
  int64_t tableShape[] = {3, 2}, meanShape[] = {1, 2};
  float table[] = {1, 2, 3, 4, 5, 6}, mean[2];
  DLTensor tensors[] = {sluice_tensor(ids, kDLInt, 64, 1, &two),
                        sluice_tensor(offsets, kDLInt, 64, 1, &one),
                        sluice_tensor(table, kDLFloat, 32, 2, tableShape),
                        sluice_tensor(mean, kDLFloat, 32, 2, meanShape)};
  const DLTensor *arguments[] = {tensors, tensors + 1, tensors + 2, tensors + 3};

  SluiceContext context = SLUICE_CONTEXT_INIT;
  SluiceStatus status = library.entry().call(&context, arguments, 4);
  if (status == SLUICE_OK)
    printf("mean: %g %g\n", mean[0], mean[1]);
  else
    fprintf(stderr, "error: %s\n", context.message);
  sluice_context_release(&context);
  return status;
} catch (const sluice::Error &error) {
  fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
