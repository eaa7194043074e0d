#include "CpuQuota.h"
#include "OldGlibc.h"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace sluice::runtime {
namespace {

/// The text is empty if the file cannot be read.
template <size_t Size>
void readText(const char *path, char (&text)[Size]) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t count = file < 0 ? 0 : read(file, text, Size - 1);
  text[count > 0 ? count : 0] = '\0';
  if (file >= 0)
    close(file);
}

/// Version 2 of control groups has "QUOTA PERIOD" in one file, with "max" for no limit. Version 1
/// has a folder for each controller, a file for each number, and -1 for no limit.
long coresOf(const char *mount, const char *group, bool isVersion1) {
  char text[64], *rest = nullptr;
  auto firstNumberIn = [&](const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s/%s", mount, isVersion1 ? "/cpu" : "", group, name);
    readText(path, text);
    return parseLong(text, &rest, 10);
  };
  long quota = firstNumberIn(isVersion1 ? "cpu.cfs_quota_us" : "cpu.max");
  long period = isVersion1 ? firstNumberIn("cpu.cfs_period_us") : parseLong(rest, nullptr, 10);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0;
}

} // namespace

int readCpuQuota(const char *membership, const char *mount) {
  char lines[4096], *later = nullptr;
  readText(membership, lines);
  long least = 0;
  // Each line is "NUMBER:CONTROLLERS:GROUP", and version 2 names no controllers.
  for (char *line = strtok_r(lines, "\n", &later); line; line = strtok_r(nullptr, "\n", &later)) {
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(controllers + 1, ':') : nullptr;
    if (!group)
      continue;
    bool isVersion1 = group > controllers + 1;
    *controllers = *group++ = ',';
    if (char *cpu = strstr(controllers, ",cpu,"); isVersion1 && !(cpu && cpu < group))
      continue;
    // The limit of any enclosing group holds too. A container may see its own group as the top one.
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
      *end = '\0';
      if (long cores = coresOf(mount, group, isVersion1);
          cores > 0 && (least == 0 || cores < least))
        least = cores;
    }
  }
  return least < INT_MAX ? static_cast<int>(least) : INT_MAX;
}

} // namespace sluice::runtime
