#include "Inputs.h"

#include "Fail.h"
#include "Files/Archive.h"
#include "Files/Npy.h"
#include "Files/TensorText.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;

namespace sluice {
namespace {

bool namesArchive(StringRef path) {
  return path.ends_with_insensitive(".safetensors") || path.ends_with_insensitive(".npz") ||
         path.ends_with_insensitive(".json");
}

std::unique_ptr<Archive> openArchive(const MappedFile &file, StringRef otherFormats = "") {
  if (std::unique_ptr<Archive> archive = Archive::open(file))
    return archive;
  if (file.bytes().empty())
    file.reject("the file is empty");
  if (file.bytes().starts_with("version https://git-lfs"))
    file.reject("it is only a Git LFS pointer; run 'git lfs pull'");
  if (file.bytes().starts_with("\x80"))
    file.reject("it looks like a pickle, which is never loaded");
  file.reject("it is not a " + otherFormats + ".npz or .safetensors file");
}

/// Such as `2x3`.
std::optional<std::vector<int64_t>> parseExtents(StringRef text) {
  std::vector<int64_t> shape;
  for (StringRef extent : split(text, 'x'))
    if (extent.getAsInteger(10, shape.emplace_back()))
      return std::nullopt;
  return shape;
}

} // namespace

Inputs::Inputs(ArrayRef<std::string> flags, const Source &model) : modelNames(model.modelNames) {
  if (model.weights) {
    for (const auto &[name, tensor] : model.weights->tensors)
      defaults.try_emplace(name, tensor);
    paths = model.weights->sources;
  }
  for (StringRef flag : flags) {
    auto [name, source] = flag.split('=');
    if (auto own =
            find_if(modelNames, [given = name](const auto &each) { return each.second == given; });
        own != modelNames.end())
      name = own->first();
    // No name has a '/', but a path may have a '='.
    if (!flag.contains('=') || name.contains('/') || sys::fs::is_regular_file(flag)) {
      if (!namesArchive(flag))
        fail("--input takes NAME=FILE, NAME=VALUE, or a .safetensors or .npz file, but got '" +
             flag + "'");
      open(MappedFile(sharedFiles.emplace_back(flag)));
    } else if (!sources.try_emplace(name.trim().ltrim('%'), source).second) {
      fail("input '" + name + "' is given twice");
    }
  }
}

const Archive &Inputs::open(const MappedFile &file, StringRef otherFormats) {
  std::unique_ptr<Archive> &archive = archives[file.name()];
  if (!archive) {
    archive = openArchive(file, otherFormats);
    paths.push_back(file.name());
    append_range(paths, archive->parts());
  }
  return *archive;
}

Tensor Inputs::readSource(StringRef source, const ArgumentInfo &argument) {
  if (!sys::fs::exists(source)) {
    if (auto shape = argument.kind == SLUICE_SHAPE ? parseExtents(source) : std::nullopt)
      return {argument.dtype, *shape, nullptr, nullptr};
    if (looksLikeTensorText(source))
      return parseTensorText(source, argument.dtype);
    // Both a path and a key may hold colons.
    for (size_t colon = source.find(':'); colon != StringRef::npos;
         colon = source.find(':', colon + 1))
      if (StringRef path = source.take_front(colon);
          sys::fs::is_regular_file(path) || namesArchive(path))
        return open(MappedFile(path.str())).read(source.drop_front(colon + 1).str());
  }
  MappedFile file(source.str());
  if (isNpy(file)) {
    paths.push_back(file.name());
    return readNpy(file);
  }
  const Archive &archive = open(file, ".npy, ");
  std::vector<std::string> keys = archive.keys();
  return archive.read(keys.size() == 1 ? keys.front() : argument.name);
}

void Inputs::fallBackOn(const std::string &path) {
  if (!sys::fs::is_regular_file(path))
    return;
  const Archive &archive = open(MappedFile(path));
  for (const std::string &key : archive.keys())
    defaults.try_emplace(key, archive.read(key));
}

Tensor Inputs::read(const ArgumentInfo &argument) {
  if (auto source = sources.find(argument.name); source != sources.end())
    return readSource(source->second, argument);
  std::optional<Tensor> found;
  for (const std::string &path : sharedFiles) {
    const std::unique_ptr<Archive> &archive = archives[path];
    std::string key = modelNames.lookup(argument.name);
    key = !key.empty() && archive->contains(key) ? key : argument.name;
    if (!archive->contains(key))
      continue;
    if (found)
      fail("it is in more than one file; name one with --input " + Twine(argument.name) + "=FILE");
    found = archive->read(key);
  }
  if (!found && defaults.contains(argument.name))
    return defaults.at(argument.name);
  if (!found)
    fail("it is missing; pass " + typeName(argument.dtype) + shapeText(argument.shape) +
         " with --input " + argument.name + "=FILE");
  return *found;
}

std::vector<Tensor> Inputs::bind(const EntryInfo &entry) {
  std::vector<ArgumentInfo> arguments =
      ArrayRef(entry.arguments).take_front(entry.numInputs).drop_front(entry.isModel() ? 1 : 0);
  append_range(arguments, entry.weights);
  auto names =
      map_to_vector(arguments, [](const ArgumentInfo &each) { return StringRef(each.name); });
  for (StringRef name : sources.keys())
    if (!is_contained(names, name))
      fail(Twine(entry.name) + " has no input '" + name +
           "'; it has: " + join(ArrayRef(names).take_front(20), ", "));
  std::vector<Tensor> tensors(entry.isModel() ? 1 : 0);
  for (const ArgumentInfo &argument : arguments) {
    try {
      tensors.push_back(read(argument));
    } catch (const Error &error) {
      fail("input '" + Twine(argument.name) + "': " + error.what());
    }
  }
  return tensors;
}

} // namespace sluice
