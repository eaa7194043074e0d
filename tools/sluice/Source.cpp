#include "Source.h"

#include "Compile/StoredWeights.h"
#include "Fail.h"
#include "Onnx/Import.h"

#include "llvm/BinaryFormat/Magic.h"

namespace sluice {

Source Source::of(Graph file) {
  Source source{std::move(file)};
  if (source.isCompiled())
    return source;
  if (std::vector<NamedTensor> stored = takeStoredWeights(source.file); !stored.empty())
    source.weights = {std::move(stored), {source.file.path}};
  return source;
}

Source Source::read(const std::string &path, CompileOptions &options) {
  if (!isOnnxPath(path))
    return of(Graph::fromFile(path));
  OnnxImport model = importOnnx(
      MappedFile(path), {.shapes = std::exchange(options.shapes, {}), .marksWeights = true});
  model.requireWhole();
  Source source{std::move(model.graph), Weights{std::move(model.weights), std::move(model.files)}};
  for (auto [argument, name] : llvm::zip_equal(model.arguments, model.sources)) {
    source.modelNames[argument] = name;
    if (name == options.padding)
      options.padding = argument;
  }
  return source;
}

bool Source::isCompiled() const {
  return llvm::identify_magic(file.source) == llvm::file_magic::elf_shared_object;
}

const Graph &Source::graph() const {
  if (isCompiled())
    fail(file.path + " is a compiled library, which only 'run' and 'bench' take");
  return file;
}

} // namespace sluice
