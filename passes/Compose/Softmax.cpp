#include "Compose/Softmax.h"

using namespace mlir;

namespace sluice {

Value buildSoftmax(GraphBuilder &graph, Value x, int64_t axis) {
  Value largest = graph.reduce(Reduction::Max, x, axis);
  Value powers = graph.map({x, Read::spread(largest, axis)},
                           [](const Elements &at) { return exp(at[0] - at[1]); });
  Value sums = graph.reduce(Reduction::Sum, powers, axis);
  return graph.map({powers, Read::spread(sums, axis)},
                   [](const Elements &at) { return at[0] / at[1]; });
}

} // namespace sluice
