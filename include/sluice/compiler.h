// The compiler, for C++ programs. Every function throws `sluice::Error`.
#pragma once

#include "sluice/library.h"

#include <cstdint>
#include <vector>

namespace sluice {

/// A graph's source: MLIR text or bytecode. Each public function is an entry.
struct Graph {
  static Graph fromFile(const std::string &path);

  std::string source;
  /// Appears in errors. Its stem names the compiled files and their symbols.
  std::string path = "graph.mlir";
};

/// What becomes of an id outside its table.
enum class BadIdPolicy : std::uint8_t {
  Error,
  /// It counts as padding, and the context's `bad_ids` grows.
  Skip
};

/// How a model stores its tables and the matrices of its products.
enum class WeightFormat : std::uint8_t {
  Float,
  /// As packed 8-bit rows. The products then round their other side too, and add integers.
  Int8
};

struct CompileOptions {
  /// `cpu` or `cuda`.
  std::string target = "cpu";
  /// `native`, `x86-64-v3`, `x86-64-v4` or `aarch64`; or `sm_80`, `sm_90` and so on. With several,
  /// a library runs the best that its machine has. None means this CPU, but for
  /// `compileToDirectory` every CPU of its kind; or sm_80 and sm_90.
  std::vector<std::string> archs = {};
  /// The thread count for a context that names none. 0 leaves it to the machine.
  int threads = 0;
  /// Compiles only this entry, if set.
  std::string entry = {};
  /// Fixes `?` sizes of arguments. Each is `NAME=DIMS`, such as `table=?x128`.
  std::vector<std::string> shapes = {};
  /// Schedules for vectors of 128, 256 or 512 bits whatever the architecture. 0 takes its widest.
  int vectorBits = 0;
  /// No fusion and no vectors: the first comparison when an answer looks wrong.
  bool plain = false;
  /// Verifies the IR after every pass.
  bool verifyEach = false;
  /// Overrides numbers of the GPU schedule. Each is `NAME=N`, for `lanes`, `vectors`, `in-flight`,
  /// `registers` or `block`.
  std::vector<std::string> schedule = {};
  /// Names float arguments. Each entry that has one gets a second entry, `<entry>_backward`.
  std::vector<std::string> gradients = {};
  BadIdPolicy badIds = BadIdPolicy::Error;
  /// Names an input `[batch, tokens]` that is 0 at padding, and 1 elsewhere. No work is then done
  /// at padding, and results there are 0.
  std::string padding = {};
  WeightFormat weights = WeightFormat::Float;
};

/// For `cuda`, `Llvm` is the kernels' IR, and `Assembly` is PTX too.
enum class Stage : std::uint8_t { Linalg, Llvm, Assembly, Ptx };

/// Compiles the graph and loads it into this process.
Library compile(const Graph &graph, const CompileOptions &options = {});

/// Writes a C header, a static and a shared library and a CMake package into `directory`, or
/// nothing at all. Returns their paths.
std::vector<std::string> compileToDirectory(const Graph &graph, const std::string &directory,
                                            const CompileOptions &options = {});

/// One stage of the compilation, as text.
std::string emit(const Graph &graph, Stage stage, const CompileOptions &options = {});

/// Each entry's signature, what is proved about it, and what is left to check when it runs.
std::string check(const Graph &graph, const CompileOptions &options = {});

/// Each fused group, its schedule, what it moves, and why it did not join its reader. The text is
/// for people, and may change in any release.
std::string explain(const Graph &graph, const CompileOptions &options = {});

} // namespace sluice
