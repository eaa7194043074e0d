// The graph of each op. Every way of calling one op stands on these.
#pragma once

#include "Ops/OpGraph.h"

namespace sluice::build {

OpGraph embedding(const DLTensor &ids, const DLTensor &table, const EmbeddingOptions &options);
OpGraph embeddingBag(const DLTensor &ids, const DLTensor &table,
                     const EmbeddingBagOptions &options);
OpGraph scaledEmbedding(const DLTensor &i1, const DLTensor &table1,
                        const ScaledEmbeddingOptions &options);
OpGraph pad(const DLTensor &input, const PadOptions &options);
OpGraph zeroPad(int axes, const DLTensor &input, const ZeroPadOptions &options);
OpGraph blockDiag(const std::vector<Input> &blocks);
/// `op` is `tril` or `triu`.
OpGraph triangle(llvm::StringRef op, const DLTensor &input, const TriangleOptions &options);
OpGraph causalSoftmax(const DLTensor &input, const CausalSoftmaxOptions &options);
OpGraph layerNorm(const DLTensor &input, const LayerNormOptions &options);
OpGraph rmsNorm(const DLTensor &input, const RmsNormOptions &options);
OpGraph groupNorm(const DLTensor &input, const GroupNormOptions &options);
OpGraph instanceNorm(const DLTensor &input, const InstanceNormOptions &options);
OpGraph vectorNorm(const DLTensor &input, const VectorNormOptions &options);
OpGraph normalize(const DLTensor &input, const NormalizeOptions &options);
OpGraph hsigmoidLoss(const DLTensor &input, const DLTensor &label, const DLTensor &weight,
                     const HSigmoidLossOptions &options);
OpGraph matrixRank(const DLTensor &input, const MatrixRankOptions &options);
OpGraph isSameShape(const AnyTensor &lhs, const AnyTensor &rhs);

} // namespace sluice::build
