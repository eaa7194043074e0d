#pragma once

#include "Support/GraphBuilder.h"

namespace sluice {

/// A sum or a mean of looked-up rows, each perhaps times a weight, as a bag.
Values poolLookups(GraphBuilder &graph, ReduceOp op);

} // namespace sluice
