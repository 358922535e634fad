// Devices, and the frames that they send.

#ifndef SERVER_SERVICE_TELEMETRY_SERVICE_H_
#define SERVER_SERVICE_TELEMETRY_SERVICE_H_

#include <memory>
#include <string>
#include <vector>

#include "server/config/settings.h"
#include "server/engine/batcher.h"
#include "server/metrics/sample.h"
#include "server/service/backup_service.h"

namespace sm4d {

// The flags set these three, and override the settings file.
struct TelemetryOptions {
  std::string tcp;
  std::string udp;
  std::string mqtt;
};

inline void ReadTelemetrySettings(Settings& /*settings*/,
                                  TelemetryOptions& /*options*/) {}

struct TelemetryResources {
  std::filesystem::path state;
  const sm4::Backend& backend;
  // After Start, for the storage thread alone.
  Database& key_database;
  const KeyWrapper& master;
  ThreadPool& storage_thread;
  Batcher& batcher;
  BackupService& backups;
};

class TelemetryService {
 public:
  // Returns once its listeners are bound.
  static absl::StatusOr<std::unique_ptr<TelemetryService>> Start(
      const TelemetryOptions& /*options*/,
      const TelemetryResources& /*resources*/) {
    return std::make_unique<TelemetryService>();
  }

  // Closes the listeners, and ends calls that wait for frames. Other calls are
  // still served. May be called twice.
  void StopListening() {}
  // After the last call, while the batcher and the storage thread still run.
  // They have stopped by the time that this is destroyed.
  void Stop() {}

  // For the metrics and for `sm4ctl status`. Thread-safe.
  std::vector<Sample> Totals() const { return {}; }
  std::vector<std::string> Warnings() const { return {}; }
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_TELEMETRY_SERVICE_H_
