#include "Compile/Artifact.h"
#include "Cuda/Images.h"
#include "Fail.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;

namespace sluice {

Library compile(const Graph &graph, const CompileOptions &options) {
  requireOwnTriple(options);
  Artifact artifact(graph, options);
  // The driver compiles PTX for the card at hand, and caches the result.
  std::string object = artifact.generateObject(/*assemblesPtx=*/false);
  std::shared_ptr<orc::LLJIT> jit = orFail(
      orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create(), "start the JIT");
  orc::SymbolMap symbols;
  for (const EntryFunction &function :
       concat<const EntryFunction>(entryFunctions(artifact.target()), modelFunctions()))
    symbols[jit->mangleAndIntern(function.runtimeSymbol)] = {
        orc::ExecutorAddr::fromPtr(function.implementation), JITSymbolFlags::Callable};
  orFail(jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols))),
         "link the runtime");
  orFail(jit->addObjectFile(MemoryBuffer::getMemBufferCopy(object)), "load the compiled code");
  orc::ExecutorAddr description = orFail(jit->lookup(librarySymbol), "link the compiled code");
  const SluiceLibrary &library = *description.toPtr<const SluiceLibrary *>();
  if (artifact.target() == Target::Cpu)
    return {library, jit};
  const auto *program = static_cast<const runtime::cuda::Program *>(library.entries[0]->program);
  return {library, std::shared_ptr<void>(nullptr, [jit, program](void *) {
            runtime::cuda::unload(*program->module);
          })};
}

} // namespace sluice
