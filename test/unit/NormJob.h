#pragma once

#include "sluice/compiler.h"

#include <vector>

/// A norm of `rows` rows whose width is `?`, so that it needs threads and a workspace.
class NormJob {
public:
  static const SluiceEntry &entry() {
    static const sluice::Library library = sluice::compile({.source = R"(
      func.func @norm(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
        %squares = arith.mulf %x, %x : tensor<?x?xf32>
        %y = sluice.layer_norm %squares : (tensor<?x?xf32>) -> tensor<?x?xf32>
        return %y : tensor<?x?xf32>
      })"});
    return library.entry();
  }

  explicit NormJob(int64_t rows) : shape{rows, 200}, x(rows * 200), y(x.size()) {
    for (size_t index = 0; index < x.size(); ++index)
      x[index] = static_cast<float>(index % 977) / 100;
    entry();
  }

  SluiceStatus run(SluiceContext &context) {
    DLTensor input = view(x), output = view(y);
    const DLTensor *arguments[] = {&input, &output};
    return entry().call(&context, arguments, 2);
  }

  size_t workspaceSize(SluiceContext &context) {
    DLTensor input = view(x);
    const DLTensor *inputs[] = {&input};
    size_t bytes = 0;
    entry().workspace_size(&context, inputs, 1, &bytes);
    return bytes;
  }

  /// Empty if the call fails.
  std::vector<float> resultOn(int threads) {
    SluiceContext context = SLUICE_CONTEXT_INIT;
    context.num_threads = threads;
    y.assign(y.size(), -1);
    SluiceStatus status = run(context);
    sluice_context_release(&context);
    return status == SLUICE_OK ? y : std::vector<float>();
  }

  DLTensor view(std::vector<float> &data) {
    return sluice_tensor(data.data(), kDLFloat, 32, 2, shape);
  }

  int64_t shape[2];
  std::vector<float> x, y;
};
