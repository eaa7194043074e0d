#include "Aot/SystemNames.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace sluice {

constexpr StringLiteral systemHeaders =
    "a.out aio aliases alloca ar argp argz arm_neon assert byteswap complex cpio cpuid crypt "
    "ctype cuda cuda_runtime cuda_runtime_api cxxabi dirent dlfcn elf endian envz err errno error "
    "execinfo fcntl features features-time64 fenv float fmtmsg fnmatch fpu_control fstab fts ftw "
    "gconv getopt glob gnu-versions grp gshadow iconv ieee754 ifaddrs inttypes iso646 langinfo "
    "lastlog libgen libintl limits link locale malloc math mcheck memory mm_malloc mntent "
    "monetary mqueue netdb nl_types nss obstack omp paths poll printf proc_service pthread pty "
    "pwd re_comp regex regexp resolv sched search semaphore setjmp sgtty shadow signal spawn stab "
    "stdalign stdarg stdatomic stdbit stdbool stdc-predef stdckdint stddef stdint stdio stdio_ext "
    "stdlib stdnoreturn string strings syscall sysexits syslimits syslog tar termio termios "
    "tgmath thread_db threads time ttyent uchar ucontext ulimit unistd unwind utime utmp utmpx "
    "values wait wchar wctype wordexp";

constexpr StringLiteral systemLibraries =
    "anl atomic c c++ c++abi crypt cuda cudart dl gcc gcc_eh gcc_s gomp m mvec nsl omp pthread "
    "resolv rt stdc++ unwind util";

bool namesSystemHeader(StringRef stem) {
  return is_contained(split(systemHeaders, ' '), stem) || stem.ends_with("intrin");
}

bool namesSystemLibrary(StringRef stem) { return is_contained(split(systemLibraries, ' '), stem); }

} // namespace sluice
