#include "common/base/cores.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace sm4d {
namespace {

namespace fs = std::filesystem;

bool ListsCpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// This process's group, from lines of the form "ID:CONTROLLERS:PATH".
fs::path OwnGroup(const fs::path& root, bool is_version_2) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (is_version_2 ? fields[1].empty() : ListsCpu(fields[1])) {
      return fields[2];
    }
  }
  return {};
}

// No quota reads as "max" in version 2, and as -1 in version 1.
std::optional<size_t> QuotaOf(const fs::path& group, bool is_version_2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

// The kernel writes white space and backslashes in octal.
fs::path MountPath(const std::string& escaped) {
  std::string path;
  return absl::CUnescape(escaped, &path) ? path : escaped;
}

}  // namespace

std::optional<size_t> CgroupCores(const fs::path& root) {
  std::optional<size_t> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT ... - TYPE SOURCE OPTIONS"
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 && (type != "cgroup" || !ListsCpu(fields.back()))) {
      continue;
    }
    // A container's mount may show only its own part of the hierarchy.
    const fs::path below =
        OwnGroup(root, is_version_2).lexically_relative(MountPath(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    fs::path group = root / MountPath(fields[4]).relative_path();
    for (const fs::path& step : "." / below) {
      group /= step;
      const std::optional<size_t> quota = QuotaOf(group, is_version_2);
      if (quota && (!least || quota < least)) least = quota;
    }
  }
  return least;
}

size_t UsableCores() {
  cpu_set_t allowed;
  const size_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : std::max(1u, std::thread::hardware_concurrency());
  return std::min(cores, CgroupCores().value_or(cores));
}

}  // namespace sm4d
