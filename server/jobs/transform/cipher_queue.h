// Gathers the cipher operations (sm4::Jobs) of several objects into one Batch
// for the engines, and owns the memory that they work in.

#ifndef SERVER_JOBS_TRANSFORM_CIPHER_QUEUE_H_
#define SERVER_JOBS_TRANSFORM_CIPHER_QUEUE_H_

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "server/engine/batcher.h"

namespace sm4d {

// Its calls wait, so it is not for the compute threads.
class CipherQueue {
 public:
  using Pause = std::function<absl::Status()>;

  // `round_bytes` is how much plaintext a round works on, in whole chunks.
  // Calls come first: while memory is scarce, it calls `pause`, until that
  // fails.
  static absl::StatusOr<CipherQueue> Create(Batcher& batcher,
                                            BufferPool& buffers,
                                            BufferPool& whole_buffers,
                                            size_t round_bytes, Pause pause);

  size_t round_bytes() const { return round_bytes_; }
  const sm4::Backend& backend() const { return batcher_.backend(); }

  // Takes back all the memory that it has given out.
  void StartRound();
  MutableBytes Allocate(size_t bytes);
  // For messages that are held whole, through many rounds. It may wait, so a
  // worker must give one back before it takes another.
  absl::StatusOr<BufferPool::Buffer> AllocateWhole(size_t bytes);

  // The operations stay where they are until Run has given them their results.
  void Add(std::span<sm4::Job> ops) { waiting_.push_back(ops); }
  // After kAborted, give up all that used its memory; new work may then start.
  absl::Status Run();

 private:
  CipherQueue(Batcher& batcher, BufferPool::Buffer buffer,
              BufferPool& whole_buffers, size_t round_bytes, Pause pause)
      : batcher_(batcher),
        buffer_(std::move(buffer)),
        whole_buffers_(whole_buffers),
        round_bytes_(round_bytes),
        pause_(std::move(pause)) {}

  Batcher& batcher_;
  BufferPool::Buffer buffer_;
  BufferPool& whole_buffers_;
  size_t round_bytes_;
  Pause pause_;
  size_t used_ = 0;
  size_t most_used_ = 0;
  std::vector<SecretBytes> overflow_;
  std::vector<std::span<sm4::Job>> waiting_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_CIPHER_QUEUE_H_
