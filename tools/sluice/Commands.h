#pragma once

#include "sluice/compiler.h"

#include <optional>

namespace sluice {

/// The command line, once it is parsed.
struct Request {
  std::string file;
  CompileOptions options;
  /// False if the target is only the default.
  bool namesTarget;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string directory;
  std::optional<Stage> stage;
  bool explains;
  double seconds;
  bool json;
  bool timesKernels;
};

void checkCommand(const Request &request);
void runCommand(const Request &request);
void benchCommand(const Request &request);
void compileCommand(const Request &request);

} // namespace sluice
