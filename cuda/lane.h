// One stream and its buffers: it carries a load of Jobs from host memory to the
// device and back.
//
// A checked load goes up twice and is computed twice. The first result comes
// down, goes up again as the host received it, and must equal the second. So
// the check covers both transfers, and the host never reads the text.

#ifndef CUDA_LANE_H_
#define CUDA_LANE_H_

#include <optional>
#include <vector>

#include "cuda/launcher.h"
#include "sm4/gpu/engine.h"

namespace sm4::gpu {

// A load goes through Add, Stage, Execute, Deliver and Clear. Only Init,
// Execute and Scrub call CUDA, and they touch no Job.
class Lane {
 public:
  static constexpr size_t kMaxJobs = 4096;
  // Of IV and aad in one Job.
  static constexpr size_t kMaxExtraBytes = 4096;

  cudaError_t Init(const EngineOptions& options);

  // Takes the Job's input from byte `from` on, or if it can be cut perhaps only
  // a part.
  // Returns where that ends, or nothing if the load is full.
  std::optional<size_t> Add(Job& job, size_t from, bool direct_output);
  bool empty() const { return pieces_.empty(); }

  void Stage();
  // Returns when the outputs are back and the device's memory is wiped.
  cudaError_t Execute();
  // Fills in outputs and results, unless the load failed its check, or the CPU
  // disagrees with a failed tag or, with `on_cpu_too`, with anything.
  [[nodiscard]] std::optional<Fault> Deliver(bool on_cpu_too);
  // Wipes the host's buffers and forgets the load.
  void Clear();

  // After an error, wipes the device's memory if it still can.
  void Scrub();

 private:
  // Where a piece's input or output lies in the lane's buffers.
  struct Place {
    size_t offset;
    size_t size;
    // The caller's memory, if the device may copy from or to it.
    uint8_t* direct;
    bool is_plaintext;
  };

  struct Piece {
    // Null for a Job that can be cut, since those cannot fail.
    Result* result;
    Job job;
    Place in;
    Place out;
  };

  struct Copy {
    uint8_t* host;
    size_t offset;
    size_t size;
  };

  // The input or the output side of the lane.
  struct Side {
    Place Piece::* place;
    std::shared_ptr<PinnedMemory> staging;
    size_t used = 0;
    std::vector<Copy> copies;

    uint8_t* Staged(const Place& at) const {
      return staging->bytes().data() + at.offset;
    }
  };

  void PlanCopies(Side& side);
  void ListCopies(Distances distances);
  bool AgreesWithCpu(const Piece& piece, Result result);
  cudaError_t WipeDevice();

  size_t load_bytes_ = 0;
  size_t capacity_ = 0;
  bool checked_ = true;
  std::shared_ptr<const PinnedMemory> pinned_;
  const Backend* backend_ = nullptr;
  Stream stream_;
  Event done_;
  Launcher launcher_;
  DeviceBuffers text_;
  Side in_ = {.place = &Piece::in};
  Side out_ = {.place = &Piece::out};

  std::vector<Piece> pieces_;
  std::vector<Job> device_jobs_;
  size_t extra_bytes_ = 0;
  CopyList uploads_;
  CopyList downloads_;
  CopyList returns_;
};

}  // namespace sm4::gpu

#endif  // CUDA_LANE_H_
