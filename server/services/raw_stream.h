// One message in a standard mode on its way through the daemon.

#ifndef SERVER_SERVICES_RAW_STREAM_H_
#define SERVER_SERVICES_RAW_STREAM_H_

#include <memory>
#include <optional>

#include "server/services/gathering.h"
#include "server/services/raw_batches.h"
#include "server/services/stream.h"

namespace sm4d {

// Deals with the encoding and with an IV in front. A subclass cuts the rest,
// which is the body.
class RawStream : public Stream {
 protected:
  // `cipher` has passed its checks and, if it encrypts, has its IV. What it
  // borrows is copied.
  RawStream(Call call, const RawCipher& cipher,
            const StreamResources& resources, StreamPeer& peer);

  virtual absl::Status CutBody() = 0;

  // Before the first piece.
  void BeginOutput();
  void EndRawOutput();
  absl::Status CheckWholeBody();

  bool has_start() const { return has_start_; }
  absl::Cord& body() { return body_; }
  uint64_t body_bytes() const { return body_bytes_; }
  // The message's, with the IV of the next piece.
  RawParameters& parameters() { return parameters_; }

 private:
  absl::Status Cut() final;
  absl::Cord Rewrite(absl::Cord output, bool is_last) final;

  absl::Status TakeInput();
  absl::Status TakeStart();

  RawParameters parameters_;
  std::optional<CiphertextDecoder> decoder_;
  std::optional<CiphertextEncoder> encoder_;
  absl::Cord body_;
  uint64_t body_bytes_ = 0;
  bool has_start_ = false;
  bool has_begun_output_ = false;
};

// For the modes whose parts can be worked on as they come.
class PiecewiseRawStream : public RawStream {
 public:
  PiecewiseRawStream(Call call, const RawCipher& cipher,
                     const StreamResources& resources, StreamPeer& peer)
      : RawStream(std::move(call), cipher, resources, peer) {}

 private:
  absl::Status CutBody() override;
  bool WantsInput() override;

  bool KeepsInputInHand();
  bool HasEnoughToCut();

  // In a serial mode, where the piece in hand leaves the IV of the next.
  std::shared_ptr<std::string> next_iv_;
};

// Large messages have memory of their own. In the streams' pool, one that
// waited for room would hold up every small piece behind it.
struct WholeMessageMemory {
  std::shared_ptr<GatheringLimit> gathering;
  BufferPool& buffers;
};

// For GCM, CCM and XTS, where a message is one Job.
class WholeRawStream : public RawStream {
 public:
  WholeRawStream(Call call, const RawCipher& cipher,
                 const StreamResources& resources, WholeMessageMemory memory,
                 StreamPeer& peer)
      : RawStream(std::move(call), cipher, resources, peer),
        memory_(std::move(memory)) {}

 private:
  absl::Status CutBody() override;
  bool WantsInput() override;
  void OnFinish() override;

  const WholeMessageMemory memory_;
  // Only for a message that has grown large.
  std::unique_ptr<GatheringLimit::Share> share_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_RAW_STREAM_H_
