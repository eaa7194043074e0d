#pragma once

namespace sluice::runtime {

/// How many cores' worth of time the control groups of this process allow it, rounded up. 0 if they
/// set no limit. More threads than that would use the time up, and then all be stopped.
///
/// `membership` is the file that lists the groups, and `mount` the folder that holds them.
int readCpuQuota(const char *membership = "/proc/self/cgroup",
                 const char *mount = "/sys/fs/cgroup");

} // namespace sluice::runtime
