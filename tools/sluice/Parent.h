// What the Python package and the tests ask of the command. A request comes on standard input, and
// `file` is only a name for it. If the parent process ends, so does this one.
#pragma once

#include "Commands.h"

namespace sluice {

/// Writes the shared library of a graph.
void compileForParent(const Request &request);

/// Answers in JSON. A list of op lists gets, for each, its `error` or else its `text` and its
/// `slow_part`. An ONNX model gets the fields of `OnnxImport`, and an empty one the `ops`.
void describeForParent(const Request &request);

/// Prints a model's graph without its weights, and writes those into the open file at
/// `weightsPath`. It reads an ONNX model from `file` itself.
void importForParent(const Request &request, const std::string &weightsPath);
/// As `sluice compile -o`, for a model whose weights are at `weightsPath`.
void saveForParent(const Request &request, const std::string &weightsPath);

/// Spares the tests the start of a process for each of their thousands of compiles. A line of input
/// is a command's arguments, as a JSON list. The answer is what that prints to standard error, and
/// then a line with its wait status. Each command runs in a fork, so none affects the next.
int runManyForParent(int (*runCommandLine)(int argc, const char *const *argv));

/// Writes the weights as `--weights int8` needs them for the graph on standard input, and prints
/// their errors.
void packForParent(const Request &request, const std::string &floatsPath,
                   const std::string &weightsPath);

} // namespace sluice
