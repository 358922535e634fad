// Moving objects' plaintext to where it goes. Several go in step, so that each
// step of all of them is one Batch.

#ifndef SERVER_JOBS_TRANSFORM_PASSAGE_H_
#define SERVER_JOBS_TRANSFORM_PASSAGE_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "server/jobs/transform/chunk_cipher.h"
#include "server/jobs/transform/digests.h"
#include "server/jobs/transform/plaintext.h"

namespace sm4d {

struct Sealing {
  KeyLease key;
  std::string_view context;
  ObjectSalt salt;
};

// Told of each round's bytes. An error stops all the work.
using Pace = std::function<absl::Status(uint64_t bytes)>;

class Passage {
 public:
  // An error here is the engine's or that of `pace`. Each has its own result().
  static absl::Status RunAll(std::span<Passage* const> passages,
                             Workbench& bench, const Pace& pace);

  // With a null `draft`, the plaintext is only checked. With `sealing`, the
  // draft gets a new object, each piece of which has first been opened again
  // and compared.
  explicit Passage(std::unique_ptr<Plaintext> source, Draft* draft = nullptr,
                   std::optional<Sealing> sealing = std::nullopt)
      : source_(std::move(source)),
        draft_(draft),
        sealing_(std::move(sealing)) {}

  Digests& digests() { return digests_; }
  const absl::Status& result() const { return result_; }
  uint64_t plaintext_bytes() const { return plaintext_bytes_; }

 private:
  using Step = absl::Status (Passage::*)(Workbench&);

  static absl::Status RunRounds(std::span<Passage* const> passages,
                                Workbench& bench, const Pace& pace);
  static absl::Status RunWhole(std::span<Passage* const> passages,
                               Workbench& bench, const Pace& pace);
  static size_t WholeBytesOf(std::span<Passage* const> passages);
  static absl::Status RunSteps(std::span<Passage* const> passages,
                               Workbench& bench,
                               std::initializer_list<Step> steps);

  absl::Status QueueHeaders(Workbench& bench);
  absl::Status FinishHeaders(Workbench& bench);
  absl::Status CheckHeader(Workbench& bench);

  absl::Status Read(Workbench& bench);
  absl::Status Seal(Workbench& bench);
  absl::Status Reopen(Workbench& bench);
  absl::Status Write(Workbench& bench);

  const std::unique_ptr<Plaintext> source_;
  Draft* const draft_;
  const std::optional<Sealing> sealing_;
  Digests digests_;
  absl::Status result_;

  MutableBytes whole_;
  std::shared_ptr<HeaderWork> header_;
  std::optional<ChunkCipher> sealer_;
  std::optional<ChunkCipher> checker_;
  // What is still to be written of the header.
  Bytes lead_;

  uint64_t plaintext_bytes_ = 0;
  size_t allowance_ = 0;
  PlainPiece piece_ = {};
  Bytes output_;
};

// The error for new data that did not come back as it went in.
absl::Status FaultyOutputError();

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_PASSAGE_H_
