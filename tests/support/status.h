// Assertions on absl::Status.

#ifndef TESTS_SUPPORT_STATUS_H_
#define TESTS_SUPPORT_STATUS_H_

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "common/base/status.h"

namespace sm4d::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(Fails, code, phrase, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code &&
         MessageOf(StatusOf(arg)).find(phrase) != std::string::npos;
}

// The value, or an exception that fails the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern =
        std::filesystem::temp_directory_path() / "sm4d-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error(pattern);
    path_ = pattern;
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace sm4d::testing

#endif  // TESTS_SUPPORT_STATUS_H_
