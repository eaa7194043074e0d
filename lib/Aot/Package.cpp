#include "Aot/Package.h"
#include "Aot/Embedded.h"
#include "Aot/Header.h"
#include "Aot/Link.h"
#include "Aot/SystemNames.h"
#include "Compile/Artifact.h"
#include "Fail.h"

#include "llvm/Support/Path.h"

using namespace llvm;

namespace sluice {

/// Follows the stem of a file that would hide one of the system's.
constexpr StringLiteral distinctEnding = "_graph";

static std::string libraryStemOf(const std::string &stem) {
  return namesSystemLibrary(stem) ? stem + distinctEnding.str() : stem;
}

static std::string writeCMakeConfig(const std::string &stem) {
  std::string quotedStem;
  for (char character : libraryStemOf(stem))
    quotedStem +=
        (StringRef("\\\"$;@").contains(character) ? "\\" : "") + std::string(1, character);
  return formatv(R"(# {2} Link {0}::static or {0}::shared.
if(TARGET {0}::static)
  return()
endif()
include(CMakeFindDependencyMacro)
find_dependency(Threads)

add_library({0}::static STATIC IMPORTED)
set_target_properties({0}::static PROPERTIES
  IMPORTED_LOCATION "${{CMAKE_CURRENT_LIST_DIR}/lib{1}.a"
  INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}"
  INTERFACE_LINK_LIBRARIES "Threads::Threads;m;${{CMAKE_DL_LIBS}")

add_library({0}::shared SHARED IMPORTED)
set_target_properties({0}::shared PROPERTIES
  IMPORTED_LOCATION "${{CMAKE_CURRENT_LIST_DIR}/lib{1}.so"
  IMPORTED_SONAME "lib{1}.so"
  INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}")
)",
                 toIdentifier(stem), quotedStem, generatedMark);
}

static StringRef runtimeOf(const Artifact &artifact, const CpuTarget &cpu) {
  if (artifact.target() == Target::Cuda)
    return cudaRuntimeObject();
  if (any_of(artifact.entries(), std::mem_fn(&EntryInfo::isModel)))
    return isForeign(cpu) ? foreignModelRuntimeObject() : modelRuntimeObject();
  return isForeign(cpu) ? foreignCpuRuntimeObject() : cpuRuntimeObject();
}

/// A library is to run on other machines than the one that compiles it.
static CompileOptions forShipping(CompileOptions options) {
  if (options.target == "cpu" && options.archs.empty())
    for (const CpuTarget *target : hostTargets())
      options.archs.push_back(target->name.str());
  return options;
}

std::string compileToSharedLibrary(const Graph &graph, const CompileOptions &options) {
  requireOwnTriple(options);
  Artifact artifact(graph, options);
  return linkSharedLibrary(artifact.generateObject(/*assemblesPtx=*/true),
                           runtimeOf(artifact, baseTargetOf(options)), "libgraph.so",
                           /*staysLoaded=*/artifact.target() == Target::Cuda);
}

std::vector<std::string> compileToDirectory(const Graph &graph, const std::string &directory,
                                            const CompileOptions &options) {
  return compileToDirectory(graph, std::nullopt, directory, options);
}

std::vector<std::string> compileToDirectory(const Graph &graph,
                                            const std::optional<Weights> &weights,
                                            const std::string &directory,
                                            const CompileOptions &options) {
  if (is_contained({".a", ".h", ".o", ".so"}, sys::path::extension(directory)) &&
      !sys::fs::is_directory(directory))
    fail("'" + directory + "' is named like a file, but the output is a folder of several");
  CompileOptions shipped = forShipping(options);
  const CpuTarget &cpu = baseTargetOf(shipped);
  if (isForeign(cpu) && foreignCpuRuntimeObject().empty())
    fail("this build of Sluice has no runtime for " + cpu.name + "; install " +
         Triple(cpu.triple).getArchName() +
         "-linux-gnu-g++ (on Debian, `./dev packages` does), and build it again");
  Artifact artifact(graph, shipped);
  StringRef runtime = runtimeOf(artifact, cpu);
  std::string stem = stemOf(graph), library = "lib" + libraryStemOf(stem);
  std::string header = stem + (namesSystemHeader(stem) ? distinctEnding.str() : "") + ".h";
  std::string object = artifact.generateObject(/*assemblesPtx=*/true);
  struct Output {
    std::string name, bytes;
    /// What every such file holds.
    StringRef mark;
  };
  const Output outputs[] = {
      {header, writeHeader(stem, artifact.entries(), artifact.target()), generatedMark},
      {library + ".a", linkStaticLibrary(object, runtime), librarySymbol},
      {library + ".so", linkSharedLibrary(object, runtime, library + ".so"), librarySymbol},
      {stem + "Config.cmake", writeCMakeConfig(stem), generatedMark}};

  orFail(sys::fs::create_directories(directory), "create the folder " + directory);
  StagedFiles files;
  std::vector<std::string> paths;
  auto addPath = [&](const std::string &name) -> const std::string & {
    SmallString<128> joined(directory);
    sys::path::append(joined, name);
    return paths.emplace_back(joined);
  };
  for (const auto &[name, bytes, mark] : outputs) {
    const std::string &path = addPath(name);
    requireNoInput(path, weights ? ArrayRef(weights->sources) : ArrayRef(graph.path));
    requireOwnFile(path, mark);
    files.add(path, {bytes});
  }
  if (weights)
    stageWeights(files, addPath(weightsFileOf(graph)), *weights);
  files.commit();
  return paths;
}

} // namespace sluice
