// The parts of `compiler.h` that give text.
#include "Compile/Artifact.h"
#include "Compile/Explanation.h"
#include "Compile/Report.h"
#include "Compile/Session.h"
#include "Fail.h"

#include "mlir/Transforms/Passes.h"
#include "llvm/Support/MemoryBuffer.h"

namespace sluice {

Graph Graph::fromFile(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  orFail(file.getError(), "read " + path);
  return {(*file)->getBuffer().str(), path};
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
  PipelineOptions pipeline = session.pipelineOptions();
  session.runPipeline(*module, [&](mlir::OpPassManager &pm) {
    if (options.target == "cuda") {
      buildCudaSchedulePipeline(pm, pipeline);
    } else {
      pipeline.vectorBits = resolveCpuArchs(options).front().vectorBits;
      buildCpuSchedulePipeline(pm, pipeline);
    }
    pm.addPass(mlir::createCanonicalizerPass());
  });
  return explainKernels(*module);
}

} // namespace sluice
