// One message in a standard mode on its way through the daemon.

#ifndef SERVER_SERVICES_RAW_STREAM_H_
#define SERVER_SERVICES_RAW_STREAM_H_

#include <memory>

#include "server/services/gathering.h"
#include "server/services/raw_batches.h"
#include "server/services/stream.h"

namespace sm4d {

// For CTR, CBC and ECB, whose parts can be worked on as they come.
class PiecewiseRawStream : public Stream {
 public:
  // `cipher` has passed its checks. What it borrows is copied.
  PiecewiseRawStream(Call call, const RawCipher& cipher,
                     const StreamResources& resources, StreamPeer& peer);

 private:
  absl::Status Cut() override;
  bool WantsInput() override;

  bool HasEnoughToCut();

  // The message's parameters, and the IV of the next piece.
  RawParameters next_;
};

// Large messages have memory of their own. In the streams' pool, one that
// waited for room would hold up every small piece behind it.
struct WholeMessageMemory {
  std::shared_ptr<GatheringLimit> gathering;
  BufferPool& buffers;
};

// For GCM and XTS, where a message is one Job.
class WholeRawStream : public Stream {
 public:
  // `cipher` has passed its checks. What it borrows is copied.
  WholeRawStream(Call call, const RawCipher& cipher,
                 const StreamResources& resources, WholeMessageMemory memory,
                 StreamPeer& peer);

 private:
  absl::Status Cut() override;
  bool WantsInput() override;
  void OnFinish() override { share_.reset(); }

  RawParameters parameters_;
  const WholeMessageMemory memory_;
  // Only for a message that has grown large.
  std::unique_ptr<GatheringLimit::Share> share_;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_RAW_STREAM_H_
