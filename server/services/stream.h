// What all streams do alike: flow control, memory, order and cancellation.

#ifndef SERVER_SERVICES_STREAM_H_
#define SERVER_SERVICES_STREAM_H_

#include <absl/strings/cord.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>

#include "server/engine/batcher.h"
#include "server/engine/buffer_pool.h"
#include "server/engine/strand.h"
#include "server/services/key_service.h"
#include "server/services/piece.h"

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

struct StreamResources {
  const KeyService& keys;
  Batcher& batcher;
  BufferPool& buffers;
  ThreadPool& threads;
  // How many pieces, of up to 1 MiB, one stream may have in hand.
  size_t window;
};

// A subclass cuts the input into pieces, which run side by side. Their output
// is sent in order. Input is asked for only while the window has room, so a
// peer that takes no output is soon asked for no input. Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  virtual ~Stream() = default;

  // The first input is pushed unasked, and starts the stream.
  void Push(absl::Cord input);
  void EndInput();
  void OutputTaken();
  // Finishes with `why` without waiting for work in progress.
  void Abort(absl::Status why);

 protected:
  Stream(Call call, const StreamResources& resources, StreamPeer& peer);

  // Runs `event`, then whatever that makes possible. All else runs within this.
  void On(Task event);

  // Starts what work it can on uncut(). An error fails the stream.
  virtual absl::Status Cut() = 0;
  // Asked only before the end of the input.
  virtual bool WantsInput() = 0;
  // What is sent for each part of the output, in order. It may double it.
  virtual absl::Cord Rewrite(absl::Cord output, bool /*is_last*/) {
    return output;
  }
  // For letting go of what other streams may be waiting for.
  virtual void OnFinish() {}

  // How much input the next piece may have; zero while there can be none.
  // It is a whole number of an object's chunks, and at most 1 MiB.
  size_t PieceBytesAllowed() const;
  // It is filled and run once `pool` has room.
  void StartPiece(BufferPool& pool, std::shared_ptr<Piece> piece);
  // Adds output that needs no work.
  void AddOutput(absl::Cord output) { pieces_.emplace_back(std::move(output)); }
  // The stream finishes once the pieces so far are sent.
  void EndOutput() { all_cut_ = true; }

  void FailIfError(const absl::Status& status) { failure_.Update(status); }

  const Call& call() const { return call_; }
  const StreamResources& resources() const { return resources_; }
  absl::Cord& uncut() { return uncut_; }
  uint64_t input_bytes() const { return input_bytes_; }
  // Whether any piece is yet to be done, sent or taken.
  bool has_pieces() const { return !pieces_.empty(); }
  bool input_ended() const { return input_ended_; }

 private:
  // Of one piece. Empty until its work is done.
  using Output = std::optional<absl::StatusOr<absl::Cord>>;

  void Advance();
  void RunPiece(absl::StatusOr<BufferPool::Buffer> buffer,
                std::shared_ptr<Piece> piece, Output* output);
  void SendReadyOutput();

  const Call call_;
  const StreamResources resources_;
  StreamPeer& peer_;
  Strand strand_;

  absl::Cord uncut_;
  uint64_t input_bytes_ = 0;
  // The front one stays here until the last of it has been taken.
  std::deque<Output> pieces_;

  bool awaiting_input_ = true;
  bool input_ended_ = false;
  bool awaiting_buffer_ = false;
  bool all_cut_ = false;
  bool sending_ = false;
  absl::Status failure_;
  // Engines read this from their own threads.
  std::atomic<bool> finished_ = false;
};

}  // namespace sm4d

#endif  // SERVER_SERVICES_STREAM_H_
