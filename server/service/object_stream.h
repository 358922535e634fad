// One object on its way through the daemon, in either direction.

#ifndef SERVER_SERVICE_OBJECT_STREAM_H_
#define SERVER_SERVICE_OBJECT_STREAM_H_

#include <absl/strings/cord.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "server/engine/batcher.h"
#include "server/engine/buffer_pool.h"
#include "server/engine/strand.h"
#include "server/format/object.h"
#include "server/service/key_service.h"

namespace sm4d {

// The other end of a stream. Its calls come one at a time, on any thread, and
// must not block.
class StreamPeer {
 public:
  virtual ~StreamPeer() = default;

  // Answer with Push or EndInput.
  virtual void RequestInput() = 0;
  // Answer with OutputTaken.
  virtual void Send(absl::Cord output) = 0;
  // The last call. It never comes while a Send is unanswered.
  virtual void Finish(absl::Status status) = 0;
};

struct StreamRequest {
  Call call;
  Direction direction;
  // To encrypt.
  std::string key_name;
  std::string context;
};

struct StreamResources {
  const KeyService& keys;
  Batcher& batcher;
  BufferPool& buffers;
  // How many pieces, of up to 64 chunks, one stream may have in hand.
  size_t window;
};

// Cuts the input into pieces that run side by side, and sends their output in
// order. It asks for input only while its window has room, so a peer that takes
// no output is soon asked for no input. Thread-safe.
class ObjectStream : public std::enable_shared_from_this<ObjectStream> {
 public:
  // `slot` is held until the stream finishes.
  ObjectStream(StreamRequest request, const StreamResources& resources,
               StreamPeer& peer, std::shared_ptr<void> slot);

  // The first input is pushed unasked, and starts the stream.
  void Push(absl::Cord input);
  void EndInput();
  void OutputTaken();
  // Finishes with `why` without waiting for work in progress.
  void Abort(absl::Status why);

 private:
  enum class Phase : uint8_t { kNeedsHeader, kHeaderRunning, kBody, kAllCut };

  // Empty until its work is done.
  using Piece = std::optional<absl::StatusOr<absl::Cord>>;

  // Runs `event`, then whatever that makes possible. All else runs within this.
  void On(Task event);
  void Advance();

  absl::Status StartHeader();
  absl::Status FinishHeader(HeaderWork& work);
  size_t ChunksAllowed() const;
  absl::Status CutPiece();
  void RunPiece(ChunkRun run, BufferPool::Buffer buffer, Piece& piece);
  void Submit(std::shared_ptr<Batch> batch, Priority priority, Done done);
  void SendReadyOutput();

  const StreamRequest request_;
  const StreamResources resources_;
  StreamPeer& peer_;
  std::shared_ptr<void> slot_;
  Strand strand_;

  Phase phase_ = Phase::kNeedsHeader;
  std::shared_ptr<const ChunkKey> key_;
  absl::Cord uncut_;
  uint64_t input_bytes_ = 0;
  uint64_t next_chunk_ = 0;
  // The front one stays here while it is being sent.
  std::deque<Piece> pieces_;

  bool awaiting_input_ = true;
  bool input_ended_ = false;
  bool awaiting_buffer_ = false;
  bool sending_ = false;
  absl::Status failure_;
  // Engines read this from their own threads.
  std::atomic<bool> finished_ = false;
};

}  // namespace sm4d

#endif  // SERVER_SERVICE_OBJECT_STREAM_H_
