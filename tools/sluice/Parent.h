// What the Python package asks of the command. Its request comes on standard input, and `file` is
// only a name for it. If the parent process ends, so does this one.
#pragma once

#include "Commands.h"

namespace sluice {

/// Writes the shared library of a graph.
void compileForParent(const Request &request);

/// Answers in JSON. A list of op lists gets, for each, its `error` or else its `text` and its
/// `slow_part`. An ONNX model gets the fields of `OnnxImport`, and an empty one the `ops`.
void describeForParent(const Request &request);

} // namespace sluice
