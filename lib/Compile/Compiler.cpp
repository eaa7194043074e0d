// The parts of `compiler.h` that give text.
#include "Compile/Artifact.h"
#include "Compile/Explanation.h"
#include "Compile/Limits.h"
#include "Compile/Report.h"
#include "Compile/Session.h"
#include "Fail.h"
#include "Machine.h"

#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

namespace sluice {

Graph Graph::fromFile(const std::string &path) {
  namespace fs = llvm::sys::fs;
  fs::file_t file =
      path == "-" ? fs::getStdinHandle() : orFail(fs::openNativeFileForRead(path), "read " + path);
  llvm::scope_exit closeIt([&] {
    if (path != "-")
      std::ignore = fs::closeFile(file);
  });
  // In pieces, since a pipe or a device tells no size, and may never end.
  Graph graph{{}, path};
  std::vector<char> piece(1 << 16);
  size_t most = maxGraphBytes;
  while (size_t count = orFail(fs::readNativeFile(file, piece), "read " + path)) {
    llvm::StringRef start = graph.source;
    if (start.size() + count > most &&
        (start.starts_with("ML\xEFR") || start.contains("dialect_resources")))
      most = maxModelBytes;
    if (start.size() + count > most)
      fail(path + " is larger than a graph may be: " + llvm::Twine(most >> 20) + " MB");
    graph.source.append(piece.data(), count);
  }
  return graph;
}

std::string emit(const Graph &graph, Stage stage, const CompileOptions &options) {
  if (stage == Stage::Ptx && options.target == "cpu")
    fail("PTX is for the target 'cuda', but the target is 'cpu'");
  if (stage == Stage::Assembly || stage == Stage::Ptx)
    return Artifact(graph, options).generateAssembly();
  if (stage == Stage::Llvm)
    return Artifact(graph, options).generateLlvmText();
  checkOptions(options);
  std::string text;
  llvm::raw_string_ostream out(text);
  Session(graph, options).lowerToLinalg()->print(out);
  return text;
}

std::string check(const Graph &graph, const CompileOptions &options) {
  checkOptions(options);
  return reportChecks(*Session(graph, options).lowerToLinalg());
}

std::string explain(const Graph &graph, const CompileOptions &options) {
  checkOptions(options);
  Session session(graph, options);
  mlir::OwningOpRef<mlir::ModuleOp> module = session.lowerToLinalg(/*withNotes=*/true);
  module->walk([&](ThreadsOp op) {
    Emitter b(op.getLoc(), op);
    op.replaceAllUsesWith(
        Index(options.threads ? options.threads : runtime::defaultThreadCount()).toValue(b));
  });
  PipelineOptions pipeline = session.pipelineOptions();
  session.runPipeline(*module, [&](mlir::OpPassManager &pm) {
    if (options.target == "cuda") {
      buildCudaSchedulePipeline(pm, pipeline);
    } else {
      CpuArch best = resolveCpuArchs(options).front();
      pipeline.cpuSchedule = {best.vectorBits, best.tuning};
      buildCpuSchedulePipeline(pm, pipeline);
    }
    pm.addPass(mlir::createCanonicalizerPass());
  });
  return explainKernels(*module);
}

} // namespace sluice
