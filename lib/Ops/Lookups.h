// The graphs that InfiniCore's API shares with the functions of `ops.h`.
#pragma once

#include "Ops/OpGraph.h"

namespace sluice::build {

OpGraph embedding(const DLTensor &ids, const DLTensor &table, const EmbeddingOptions &options);
OpGraph scaledEmbedding(const DLTensor &i1, const DLTensor &table1,
                        const ScaledEmbeddingOptions &options);

} // namespace sluice::build
