#include "Files/StagedFiles.h"
#include "Fail.h"
#include "Files/MemoryFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm;

namespace sluice {

constexpr StringLiteral temporaryPattern = ".sluice-%%%%%%%%";

static void writeParts(raw_fd_ostream &out, function_ref<void(StagedFiles::Sink)> produce,
                       StringRef path) {
  produce([&](StringRef part) {
    out << part;
    out.flush();
    std::error_code error = out.error();
    // A stream that dies with an error aborts the process.
    out.clear_error();
    orFail(error, "write " + path);
  });
}

static void checkCall(int result, StringRef path) {
  if (result != 0)
    orFail(errnoAsErrorCode(), "write " + path);
}

/// A pipe, a device or a folder.
static bool isSpecial(const std::string &path) {
  return sys::fs::exists(path) && !sys::fs::is_regular_file(path);
}

void requireNoInput(const std::string &output, ArrayRef<std::string> inputs) {
  for (const std::string &input : inputs)
    if (!isSpecial(output) && sys::fs::equivalent(output, input == "-" ? "/dev/stdin" : input))
      fail(output + " is an input, and would be lost; write to another file");
}

void requireFormat(const std::string &output, ArrayRef<StringRef> formats) {
  std::string suffix = sys::path::extension(output).lower();
  if (!suffix.empty() && !is_contained(formats, suffix) && !isSpecial(output))
    fail("cannot write " + output + ": the format is " + join(formats, " or ") + ", not " + suffix);
}

static void copyPermissions(const std::string &path, int descriptor) {
  struct stat earlier;
  if (stat(path.c_str(), &earlier) != 0)
    return;
  // Only root may give a file away, but its members may keep the group.
  if (fchown(descriptor, earlier.st_uid, earlier.st_gid) != 0)
    std::ignore = fchown(descriptor, -1, earlier.st_gid);
  checkCall(fchmod(descriptor, earlier.st_mode & ALLPERMS), path);
}

StagedFiles::~StagedFiles() {
  for (File &file : files) {
    if (file.named)
      consumeError(file.named->discard());
    else
      close(file.descriptor);
  }
}

StagedFiles::File StagedFiles::createTemporary(const std::string &target, const std::string &path) {
  SmallString<128> folder(sys::path::parent_path(target));
  // A file without a name gets one through `pathOfDescriptor`.
  if (sys::fs::exists(sys::path::parent_path(pathOfDescriptor(0))))
    if (int unnamed = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666); unnamed >= 0)
      return {target, unnamed, std::nullopt};
  // `TempFile` fills in every '%' of its pattern, those of a folder's name included.
  if (folder.str().contains('%'))
    sys::path::system_temp_directory(/*ErasedOnReboot=*/true, folder);
  sys::fs::TempFile named =
      orFail(sys::fs::TempFile::create(folder + "/" + temporaryPattern), "write " + path);
  return {target, named.FD, std::move(named)};
}

void StagedFiles::add(const std::string &path, ArrayRef<StringRef> parts) {
  stage(path, [&](Sink write) { for_each(parts, write); });
}

void StagedFiles::addInParts(const std::string &path, function_ref<void(Sink)> produce) {
  if (int descriptor = stage(path, produce); descriptor >= 0)
    checkCall(fsync(descriptor), path);
}

int StagedFiles::stage(const std::string &path, function_ref<void(Sink)> produce) {
  // A pipe or a device must not be replaced. A folder fails here too, with the reason.
  if (isSpecial(path)) {
    std::error_code error;
    raw_fd_ostream out(path, error);
    orFail(error, "write " + path);
    writeParts(out, produce, path);
    return -1;
  }
  SmallString<128> target;
  if (sys::fs::real_path(path, target)) {
    SmallString<128> parent(sys::path::parent_path(path));
    orFail(sys::fs::real_path(parent.empty() ? "." : parent.str(), target), "write " + path);
    sys::path::append(target, sys::path::filename(path));
  }
  if (any_of(files, [&](const File &file) { return file.path == target; }))
    fail(path + " is named as an output twice");
  files.push_back(createTemporary(std::string(target), path));
  copyPermissions(path, files.back().descriptor);
  raw_fd_ostream out(files.back().descriptor, /*shouldClose=*/false);
  writeParts(out, produce, path);
  return files.back().descriptor;
}

/// A link cannot replace a file, so it goes by way of another name.
static void giveName(int descriptor, const std::string &path) {
  SmallString<32> unique;
  sys::fs::createUniquePath(temporaryPattern, unique, /*MakeAbsolute=*/false);
  std::string source = pathOfDescriptor(descriptor);
  std::string link = (sys::path::parent_path(path) + "/" + unique).str();
  checkCall(linkat(AT_FDCWD, source.c_str(), AT_FDCWD, link.c_str(), AT_SYMLINK_FOLLOW), path);
  std::error_code error = sys::fs::rename(link, path);
  if (error)
    unlink(link.c_str());
  orFail(error, "write " + path);
}

void StagedFiles::commit() {
  for (File &file : files) {
    if (file.named)
      orFail(file.named->keep(file.path), "write " + file.path);
    else
      giveName(file.descriptor, file.path);
  }
}

} // namespace sluice
