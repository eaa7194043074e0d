#include "Compile/Artifact.h"
#include "Compile/Description.h"
#include "Fail.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;

namespace sluice {

Library compile(const Graph &graph, const CompileOptions &options) {
  std::string object = Artifact(graph, options).generate(CodeGenFileType::ObjectFile);
  std::shared_ptr<orc::LLJIT> jit = orFail(
      orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create(), "start the JIT");
  orc::SymbolMap runtime;
  for (const EntryFunction &function : entryFunctions())
    runtime[jit->mangleAndIntern(function.runtimeSymbol())] = {
        orc::ExecutorAddr::fromPtr(function.implementation), JITSymbolFlags::Callable};
  orFail(jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(runtime))),
         "link the runtime");
  orFail(jit->addObjectFile(MemoryBuffer::getMemBufferCopy(object)), "load the compiled code");
  orc::ExecutorAddr description = orFail(jit->lookup(librarySymbol), "link the compiled code");
  return {*description.toPtr<const SluiceLibrary *>(), jit};
}

} // namespace sluice
