#include "CpuQuota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <unistd.h>

namespace {

/// For a process with this /proc/self/cgroup, and these files under /sys/fs/cgroup.
int quotaOf(const std::string &membership, std::map<std::string, std::string> files) {
  std::filesystem::path mount = testing::TempDir() + "groups-" + std::to_string(getpid());
  files["membership"] = membership;
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((mount / name).parent_path());
    std::ofstream(mount / name) << text << "\n";
  }
  int quota = sluice::runtime::readCpuQuota((mount / "membership").c_str(), mount.c_str());
  std::filesystem::remove_all(mount);
  return quota;
}

TEST(CpuQuota, IsTheLeastOfTheEnclosingGroupsRoundedUp) {
  EXPECT_EQ(quotaOf("0::/", {{"cpu.max", "150000 100000"}}), 2);
  EXPECT_EQ(quotaOf("0::/", {{"cpu.max", "1000 100000"}}), 1);
  EXPECT_EQ(quotaOf("0::/pod/box", {{"pod/box/cpu.max", "max 100000"},
                                    {"pod/cpu.max", "300000 100000"},
                                    {"cpu.max", "800000 100000"}}),
            3);
}

TEST(CpuQuota, InVersion1AContainerSeesItsGroupAtTheTop) {
  std::map<std::string, std::string> files{{"cpu/cpu.cfs_quota_us", "200000"},
                                           {"cpu/cpu.cfs_period_us", "50000"}};
  EXPECT_EQ(quotaOf("5:cpuset:/a\n4:cpu,cpuacct:/docker/abc\n0::/", files), 4);
  EXPECT_EQ(quotaOf("5:cpuset:/a,cpu,b", files), 0);
}

TEST(CpuQuota, IsZeroWithoutALimit) {
  EXPECT_EQ(quotaOf("0::/", {{"cpu.max", "max 100000"}}), 0);
  EXPECT_EQ(quotaOf("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "1"}}),
            0);
  EXPECT_EQ(quotaOf("", {}), 0);
}

} // namespace
