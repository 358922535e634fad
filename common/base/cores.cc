#include "common/base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>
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
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') &&
         std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (is_version_2 ? controllers.empty() : ListsCpu(controllers)) return path;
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
fs::path MountPath(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != path.npos; ++at) {
    const auto code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

}  // namespace

std::optional<size_t> CgroupCores(const fs::path& root) {
  std::optional<size_t> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT ... - TYPE SOURCE OPTIONS"
    std::istringstream words(line);
    const std::vector<std::string> fields(
        std::istream_iterator<std::string>(words), {});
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
