// This needs only the standard library, so that bindings can build it.

#ifndef COMMON_BASE_CORES_H_
#define COMMON_BASE_CORES_H_

#include <cstddef>
#include <filesystem>
#include <optional>

namespace sm4d {

// The cores that this process may run on, or fewer if it has a CPU quota.
size_t UsableCores();

// The tightest CPU quota of this process's cgroup and of those above it, in
// cores, rounded up. `root` is where /proc and the cgroups are looked for.
std::optional<size_t> CgroupCores(const std::filesystem::path& root = "/");

}  // namespace sm4d

#endif  // COMMON_BASE_CORES_H_
