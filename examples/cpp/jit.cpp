// Compiles a graph in this process and calls it, then calls one op with no graph.
#include <sluice/compiler.h>
#include <sluice/ops.h>

#include <cstdio>

constexpr const char *graph = R"(
func.func @lower(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = sluice.tril %x : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
})";

int main() {
  float x[] = {1, 2, 3, 4}, y[4];
  int64_t shape[] = {2, 2};
  DLTensor input = sluice_tensor(x, kDLFloat, 32, 2, shape);
  DLTensor output = sluice_tensor(y, kDLFloat, 32, 2, shape);
  const DLTensor *arguments[] = {&input, &output};

  sluice::Library library = sluice::compile({.source = graph});
  if (library.entry().call(nullptr, arguments, 2) != SLUICE_OK)
    return 1;
  printf("tril: %g %g %g %g\n", y[0], y[1], y[2], y[3]);

  sluice::triu(input, {}, {.out = {output}});
  printf("triu: %g %g %g %g\n", y[0], y[1], y[2], y[3]);

  try {
    sluice::pad(input, {.low = {0, -3}, .high = {0, 0}});
  } catch (const sluice::Error &error) {
    printf("error: %s\n", error.what());
  }
}
