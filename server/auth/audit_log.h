// The file that the audit log is written to.

#ifndef SERVER_AUTH_AUDIT_LOG_H_
#define SERVER_AUTH_AUDIT_LOG_H_

#include <atomic>
#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>

#include "common/file.h"
#include "server/auth/audit_chain.h"

namespace sm4d {

class AuditLog {
 public:
  // Goes on with the chain from the file's last line or, if that is behind it,
  // from where `store` says that it stood.
  static absl::StatusOr<std::unique_ptr<AuditLog>> Open(
      const std::filesystem::path& path, AuditStore& store);

  // Thread-safe. The line is in the file on return, so it outlives the process.
  // On an error none of it is.
  absl::Status Append(std::string_view fields);
  // Why the last line could not be written.
  absl::Status health() const;
  uint64_t newest_entry() const;
  const std::filesystem::path& path() const { return path_; }

  // For the storage thread. Starts a new file if the old one was moved away,
  // and makes the lines durable. With `save`, it also tells the store. Until
  // it can do the first two, Append fails.
  absl::Status Tick(bool save);

 private:
  AuditLog(std::filesystem::path path, AuditStore& store, HmacSm3 hmac);

  absl::StatusOr<AuditPosition> MakeDurable();
  // These three with the mutex held.
  absl::Status Note(const absl::Status& written);
  absl::Status OpenFile();
  absl::Status Write(std::string_view fields);

  const std::filesystem::path path_;
  AuditStore& store_;
  uint64_t synced_entry_ = 0;
  std::atomic<bool> failing_ = false;

  mutable std::mutex mutex_;
  // Only the storage thread replaces it.
  File file_{-1, ""};
  off_t size_ = 0;
  HmacSm3 hmac_;
  AuditPosition position_;
  absl::Status failure_;
  // Why lines, though written, would not last.
  absl::Status unsound_;
};

}  // namespace sm4d

#endif  // SERVER_AUTH_AUDIT_LOG_H_
