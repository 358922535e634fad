// The one road from formats to engines.

#ifndef SERVER_ENGINE_BATCHER_H_
#define SERVER_ENGINE_BATCHER_H_

#include <memory>
#include <utility>
#include <vector>

#include "server/engine/engine.h"

namespace sm4d {

// Passes each Batch straight to the CPU engine, which supports every operation.
class Batcher {
 public:
  explicit Batcher(Engine& cpu) : cpu_(cpu) {}

  // As Engine::Submit.
  void Submit(std::shared_ptr<Batch> batch, Done done) {
    cpu_.Submit(std::move(batch), std::move(done));
  }

  std::vector<EngineStatus> engines() const { return {cpu_.status()}; }

 private:
  Engine& cpu_;
};

}  // namespace sm4d

#endif  // SERVER_ENGINE_BATCHER_H_
