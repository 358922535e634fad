#include "common/base/cores.h"

#include <fstream>

#include "tests/support/status.h"

namespace sm4d::testing {
namespace {

// The files are as the kernel's documents on cgroups and on /proc give them.
class CoresTest : public ::testing::Test {
 protected:
  void Put(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    std::ofstream(root_.path() / name) << text << '\n';
  }
  void PutVersion1(const std::string& group, const std::string& quota) {
    Put(group + "/cpu.cfs_quota_us", quota);
    Put(group + "/cpu.cfs_period_us", "100000");
  }
  std::optional<size_t> Cores() const { return CgroupCores(root_.path()); }

  const TemporaryFolder root_;
};

TEST_F(CoresTest, Version2TakesTheTightestOfNestedGroups) {
  EXPECT_EQ(Cores(), std::nullopt);
  Put("proc/self/cgroup", "0::/pods/a:b/daemon");
  Put("proc/self/mountinfo",
      "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  Put("sys/fs/cgroup/pods/a:b/daemon/cpu.max", "max 100000");
  Put("sys/fs/cgroup/pods/other/cpu.max", "1000 100000");
  EXPECT_EQ(Cores(), std::nullopt);
  Put("sys/fs/cgroup/pods/a:b/daemon/cpu.max", "800000 100000");
  EXPECT_EQ(Cores(), 8);
  Put("sys/fs/cgroup/pods/cpu.max", "125000 50000");
  EXPECT_EQ(Cores(), 3);
  Put("sys/fs/cgroup/pods/a:b/cpu.max", "1000 100000");
  EXPECT_EQ(Cores(), 1);
}

TEST_F(CoresTest, ACgroupNamespaceShowsItsGroupAsTheRoot) {
  Put("proc/self/cgroup", "0::/");
  Put("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup ro - cgroup2 c rw");
  Put("sys/fs/cgroup/cpu.max", "200000 100000");
  EXPECT_EQ(Cores(), 2);
  Put("proc/self/cgroup", "0::/../outside");
  EXPECT_EQ(Cores(), std::nullopt);
}

TEST_F(CoresTest, Version1IsFoundAmongOtherControllersAndInAContainer) {
  Put("proc/self/cgroup",
      "5:cpuset:/wrong\n4:cpu,cpuacct:/docker/c 1/inner\n0::/wrong");
  Put("proc/self/mountinfo",
      "31 25 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 25 0:28 /docker/c\\0401 /cg/my\\040cpu ro - cgroup c rw,cpu,cpuacct\n"
      "33 25 0:29 / /cg/unified rw - cgroup2 cgroup2 rw");
  PutVersion1("cg/cpuset/wrong", "100000");
  PutVersion1("cg/my cpu/inner", "-1");
  EXPECT_EQ(Cores(), std::nullopt);
  PutVersion1("cg/my cpu", "400000");
  EXPECT_EQ(Cores(), 4);
  PutVersion1("cg/my cpu/inner", "150000");
  EXPECT_EQ(Cores(), 2);
}

}  // namespace
}  // namespace sm4d::testing
