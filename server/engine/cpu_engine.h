// Runs Batches on libsm4.

#ifndef SERVER_ENGINE_CPU_ENGINE_H_
#define SERVER_ENGINE_CPU_ENGINE_H_

#include <atomic>
#include <span>

#include "server/engine/engine.h"
#include "sm4/backend.h"

namespace sm4d {

// Small interactive Batches run on the caller's thread. Others are cut between
// Jobs into slices of at most 256 KiB, which spreads one Batch over the cores
// and bounds how long interactive work waits behind bulk.
class CpuEngine : public Engine {
 public:
  // The engine must outlive the work that it gives to `threads`.
  CpuEngine(const sm4::Backend& backend, ThreadPool& threads)
      : backend_(backend), threads_(threads) {}

  bool Supports(sm4::Op /*op*/) const override { return true; }
  void Submit(std::shared_ptr<Batch> batch, Done done) override;
  EngineStatus status() const override;

 private:
  absl::Status RunSlice(const Batch& batch, std::span<sm4::Job> slice);

  const sm4::Backend& backend_;
  ThreadPool& threads_;
  std::atomic<uint64_t> jobs_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_CPU_ENGINE_H_
