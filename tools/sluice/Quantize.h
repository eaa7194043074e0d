#pragma once

#include <string>
#include <vector>

namespace sluice {

struct QuantizeRequest {
  std::string source, destination;
  int bits;
  /// None means every float matrix.
  std::vector<std::string> tables;
};

/// Works in chunks, so the file may be larger than memory. Other tensors are copied as they are.
void quantizeCommand(const QuantizeRequest &request);

} // namespace sluice
