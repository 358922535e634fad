// The daemon's stores, by name.

#ifndef SERVER_STORES_STORES_H_
#define SERVER_STORES_STORES_H_

#include <map>
#include <memory>
#include <string>

#include "server/stores/options.h"
#include "server/stores/store.h"

namespace sm4d {

// What "STORE:PREFIX" says.
struct StorePath {
  // Drops empty and "." components, so that one place has one text.
  static absl::StatusOr<StorePath> Parse(std::string_view text);

  std::string Text() const { return store + ":" + prefix; }

  std::string store;
  std::string prefix;
};

class Stores {
 public:
  // No store leads to the daemon's `state` folder, or to its `own_files`.
  static absl::StatusOr<Stores> Open(
      const StoresOptions& options, const std::filesystem::path& state,
      std::span<const std::filesystem::path> own_files);

  absl::StatusOr<Store*> Find(std::string_view name) const;

 private:
  std::map<std::string, std::unique_ptr<Store>, std::less<>> stores_;
};

}  // namespace sm4d

#endif  // SERVER_STORES_STORES_H_
