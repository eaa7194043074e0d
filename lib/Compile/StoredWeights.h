#pragma once

#include "Files/Tensor.h"

#include "sluice/compiler.h"

namespace sluice {

/// Makes each `dense_resource` constant of floats or bytes a weight of its entry, under the
/// resource's name, and returns their values. Others, such as indices and masks, stay in the graph.
std::vector<NamedTensor> takeStoredWeights(Graph &graph);

} // namespace sluice
