// One object that a job is to work on, with what a manifest says of it.

#ifndef SERVER_JOBS_PLAN_ENTRY_H_
#define SERVER_JOBS_PLAN_ENTRY_H_

#include <cstdint>
#include <optional>
#include <string>

namespace sm4d {

// Values are bytes, not hex. Where one is absent, the job's own applies.
struct JobEntry {
  bool operator==(const JobEntry&) const = default;

  // An empty folder, which is made at the destination and is not counted.
  bool is_folder() const { return name.ends_with('/') && error.empty(); }

  std::string name;
  // Of a noncurrent S3 version.
  std::string revision;
  std::optional<std::string> context;
  std::optional<std::string> new_context;
  std::optional<std::string> iv;
  std::optional<std::string> aad;
  // Digests of the plaintext.
  std::optional<std::string> sha256;
  std::optional<std::string> sm3;
  std::optional<std::string> md5;

  // As listed.
  uint64_t size = 0;
  // Why it failed.
  std::string error;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_PLAN_ENTRY_H_
