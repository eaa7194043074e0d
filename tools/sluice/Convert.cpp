#include "Convert.h"

#include "Aot/Header.h"
#include "Aot/Weights.h"
#include "Compile/Artifact.h"
#include "Fail.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace sluice {

MappedFile readStandardInput(const std::string &name) {
  auto all = MemoryBuffer::getSTDIN();
  orFail(all.getError(), "read standard input");
  std::shared_ptr<MemoryBuffer> owner = std::move(*all);
  return {name, owner->getBuffer(), owner};
}

void convertCommand(const std::string &path, const std::string &folder, OnnxOptions options) {
  if (is_contained({".mlir", ".safetensors"}, sys::path::extension(folder)) &&
      !sys::fs::is_directory(folder))
    fail("'" + folder + "' is named like a file, but the output is a folder of two");
  if (options.name.empty())
    options.name = path == "-" ? "model" : sys::path::stem(path);
  OnnxImport model = importOnnx(path == "-" ? readStandardInput(path) : MappedFile(path), options);
  model.requireWhole();
  // A graph that would not compile is an error now, while its places are the model's nodes.
  readEntries(model.graph, {});

  SmallString<128> stem(folder);
  sys::path::append(stem, options.name);
  std::string graph = (stem + ".mlir").str(), weights = (stem + ".safetensors").str();
  requireNoInput(graph, model.files);
  requireOwnFile(graph, generatedMark);
  orFail(sys::fs::create_directories(folder), "create the folder " + folder);
  StagedFiles files;
  stageWeights(files, weights, {model.weights, model.files});
  files.add(graph, {"// ", generatedMark, "\n", model.text});
  files.commit();
  outs() << graph << "\n" << weights << "\n";
}

} // namespace sluice
