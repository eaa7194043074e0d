#include "Outputs.h"

#include "Fail.h"
#include "Files/Npy.h"
#include "Files/Safetensors.h"
#include "Files/StagedFiles.h"
#include "Files/TensorText.h"
#include "Run/Invocation.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace sluice {

static bool holdsMany(StringRef path) { return path.ends_with_insensitive(".safetensors"); }

static bool isInFolder(StringRef path) {
  return sys::fs::is_directory(sys::path::parent_path(path));
}

/// `NAME=FILE`, or a lone file and no name. A folder may have a '=' too, as `lr=0.1/y.npy` does.
static std::pair<std::optional<StringRef>, StringRef> splitFlag(StringRef flag,
                                                                ArrayRef<StringRef> names) {
  auto [name, path] = flag.split('=');
  if (!flag.contains('=') || name.contains('/'))
    return {std::nullopt, flag};
  bool isName = is_contained(names, name.ltrim('%'));
  if (isInFolder(flag) && isName && isInFolder(path))
    fail("--output " + flag + " may be a path, or give '" + name + "' a file; write ./" + flag +
         " or " + name + "=./" + path);
  if (isInFolder(flag))
    return {std::nullopt, flag};
  return {name.ltrim('%'), path};
}

Outputs::Outputs(ArrayRef<std::string> flags, const SluiceEntry &entry,
                 ArrayRef<std::string> inputs) {
  auto names = map_to_vector(writtenArguments(entry),
                             [&](size_t each) { return StringRef(entry.arguments[each].name); });
  std::string listed = join(names, ", ");
  size_t unnamed = 0;
  for (StringRef flag : flags) {
    auto [name, path] = splitFlag(flag, names);
    size_t position = name ? find(names, *name) - names.begin() : unnamed++;
    if (name && position == names.size())
      fail(Twine(entry.name) + " has no output '" + *name + "'; it has: " + listed);
    if (path.empty())
      fail("--output needs a file name");
    requireNoInput(path.str(), inputs);
    requireFormat(path.str(), {".npy", ".safetensors"});
    std::vector<size_t> &positions = files[path.str()];
    if (!positions.empty() && (!holdsMany(path) || is_contained(positions, position)))
      fail(path + " is named as an output twice");
    positions.push_back(position);
  }
  if (flags.size() == 1 && unnamed == 1 && holdsMany(flags.front()))
    append_range(files.begin()->second, seq<size_t>(1, names.size()));
  else if (unnamed != 0 && (unnamed != names.size() || unnamed != flags.size()))
    fail(Twine(entry.name) + " gives " + listed +
         "; pass one --output FILE for each, one .safetensors file, or only --output NAME=FILE");
}

void Outputs::write(ArrayRef<NamedTensor> results) const {
  if (files.empty())
    for (const auto &[name, tensor] : results)
      outs() << name << ": " << typeName(tensor.dtype) << shapeText(tensor.shape) << "\n"
             << toText(tensor) << "\n";
  StagedFiles staged;
  for (const auto &[path, positions] : files) {
    std::vector<NamedTensor> tensors;
    for (size_t position : positions)
      tensors.push_back(results[position]);
    std::string header =
        holdsMany(path) ? Safetensors::header(tensors) : npyHeader(tensors[0].tensor);
    SmallVector<StringRef> parts{header};
    for (const NamedTensor &each : tensors)
      parts.push_back(each.tensor.bytes());
    staged.add(path, parts);
  }
  staged.commit();
}

} // namespace sluice
