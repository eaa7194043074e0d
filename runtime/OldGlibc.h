// Compiled libraries run on glibc 2.28. Under their usual names, a newer glibc's headers would turn
// these two into symbols that it lacks.
#pragma once

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sluice::runtime {

long parseLong(const char *text, char **rest, int base) __asm__("strtol");

inline long describeFile(int descriptor, struct stat &facts) {
  return syscall(SYS_fstat, descriptor, &facts);
}

} // namespace sluice::runtime
