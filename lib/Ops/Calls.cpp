// The functions of `ops.h`.
#include "Ops/Builders.h"

namespace sluice {

Results embedding(const Input &ids, const Input &table, const EmbeddingOptions &options,
                  const Launch &launch) {
  return run(build::embedding(ids, table, options), launch);
}

Results embedding_bag(const Input &ids, const Input &table, const EmbeddingBagOptions &options,
                      const Launch &launch) {
  return run(build::embeddingBag(ids, table, options), launch);
}

Results scaled_embedding(const Input &i1, const Input &table1,
                         const ScaledEmbeddingOptions &options, const Launch &launch) {
  return run(build::scaledEmbedding(i1, table1, options), launch);
}

Results pad(const Input &input, const PadOptions &options, const Launch &launch) {
  return run(build::pad(input, options), launch);
}

Results zero_pad1d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return run(build::zeroPad(1, input, options), launch);
}

Results zero_pad2d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return run(build::zeroPad(2, input, options), launch);
}

Results zero_pad3d(const Input &input, const ZeroPadOptions &options, const Launch &launch) {
  return run(build::zeroPad(3, input, options), launch);
}

Results tril(const Input &input, const TriangleOptions &options, const Launch &launch) {
  return run(build::triangle("tril", input, options), launch);
}

Results triu(const Input &input, const TriangleOptions &options, const Launch &launch) {
  return run(build::triangle("triu", input, options), launch);
}

Results causal_softmax(const Input &input, const CausalSoftmaxOptions &options,
                       const Launch &launch) {
  return run(build::causalSoftmax(input, options), launch);
}

Results layer_norm(const Input &input, const LayerNormOptions &options, const Launch &launch) {
  return run(build::layerNorm(input, options), launch);
}

Results rms_norm(const Input &input, const RmsNormOptions &options, const Launch &launch) {
  return run(build::rmsNorm(input, options), launch);
}

Results group_norm(const Input &input, const GroupNormOptions &options, const Launch &launch) {
  return run(build::groupNorm(input, options), launch);
}

Results instance_norm(const Input &input, const InstanceNormOptions &options,
                      const Launch &launch) {
  return run(build::instanceNorm(input, options), launch);
}

Results vector_norm(const Input &input, const VectorNormOptions &options, const Launch &launch) {
  return run(build::vectorNorm(input, options), launch);
}

Results normalize(const Input &input, const NormalizeOptions &options, const Launch &launch) {
  return run(build::normalize(input, options), launch);
}

Results matrix_rank(const Input &input, const MatrixRankOptions &options, const Launch &launch) {
  return run(build::matrixRank(input, options), launch);
}

Results hsigmoid_loss(const Input &input, const Input &label, const Input &weight,
                      const HSigmoidLossOptions &options, const Launch &launch) {
  return run(build::hsigmoidLoss(input, label, weight, options), launch);
}

Results block_diag(const std::vector<Input> &blocks, const BlockDiagOptions &,
                   const Launch &launch) {
  return run(build::blockDiag(blocks), launch);
}

bool is_same_shape(const AnyTensor &lhs, const AnyTensor &rhs) {
  Results same = run(build::isSameShape(lhs, rhs), {});
  return *static_cast<const uint8_t *>(same[0].data) != 0;
}

} // namespace sluice
