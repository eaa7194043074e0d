#include "Files/StagedFiles.h"
#include "Fail.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;

namespace sluice {

static void writeParts(raw_fd_ostream &out, ArrayRef<StringRef> parts, StringRef path) {
  for (StringRef part : parts)
    out << part;
  out.flush();
  std::error_code error = out.error();
  // A stream that dies with an error aborts the process.
  out.clear_error();
  orFail(error, "write " + path);
}

StagedFiles::~StagedFiles() {
  for (File &file : files)
    consumeError(file.temporary.discard());
}

void StagedFiles::add(const std::string &path, ArrayRef<StringRef> parts) {
  // A pipe or a device must not be replaced. A folder fails here too, with the reason.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path)) {
    std::error_code error;
    raw_fd_ostream out(path, error);
    orFail(error, "write " + path);
    return writeParts(out, parts, path);
  }
  SmallString<128> target;
  if (sys::fs::real_path(path, target)) {
    SmallString<128> parent(sys::path::parent_path(path));
    orFail(sys::fs::real_path(parent.empty() ? "." : parent.str(), target), "write " + path);
    sys::path::append(target, sys::path::filename(path));
  }
  if (any_of(files, [&](const File &file) { return file.path == target; }))
    fail(path + " is named as an output twice");
  // `TempFile` fills in every '%' of its pattern, those of a folder's name included.
  SmallString<128> pattern(sys::path::parent_path(target));
  if (pattern.str().contains('%'))
    sys::path::system_temp_directory(/*ErasedOnReboot=*/true, pattern);
  sys::path::append(pattern, ".sluice-%%%%%%%%");
  files.push_back(
      {std::string(target), orFail(sys::fs::TempFile::create(pattern), "write " + path)});
  raw_fd_ostream out(files.back().temporary.FD, /*shouldClose=*/false);
  writeParts(out, parts, path);
}

void StagedFiles::commit() {
  while (!files.empty()) {
    File file = std::move(files.front());
    files.pop_front();
    orFail(file.temporary.keep(file.path), "write " + file.path);
  }
}

} // namespace sluice
