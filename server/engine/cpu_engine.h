// Runs Batches on libsm4.

#ifndef SERVER_ENGINE_CPU_ENGINE_H_
#define SERVER_ENGINE_CPU_ENGINE_H_

#include <span>

#include "server/engine/engine.h"
#include "sm4/backend.h"

namespace sm4d {

// Small interactive Batches run on the caller's thread. Others are cut into
// slices, between Jobs and within CTR ones, which spreads one Batch over the
// cores and lets interactive work pass bulk.
class CpuEngine : public Engine {
 public:
  // The engine must outlive the work that it gives to `threads`.
  CpuEngine(const sm4::Backend& backend, ThreadPool& threads)
      : backend_(backend),
        threads_(threads),
        info_{
            "cpu", std::string(backend.name), threads.size(),
            // With few cores, a caller does the work itself, within its cache.
            std::clamp<size_t>(threads.size() / 2, 1, 4) * kSliceBytes} {}

  const EngineInfo& info() const override { return info_; }
  bool Supports(const sm4::Job& /*job*/) const override { return true; }
  void Submit(std::shared_ptr<Batch> batch, Done done) override;

 private:
  absl::Status RunSlice(const Batch& batch, std::span<sm4::Job> slice);

  const sm4::Backend& backend_;
  ThreadPool& threads_;
  const EngineInfo info_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_CPU_ENGINE_H_
