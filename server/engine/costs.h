// How long work takes on an engine.

#ifndef SERVER_ENGINE_COSTS_H_
#define SERVER_ENGINE_COSTS_H_

#include "server/engine/engine.h"

namespace sm4d {

struct Costs {
  // In seconds, for the least Batch on an idle engine.
  double latency = 0;
  // In bytes a second, with the engine fully busy. Operations other than CTR
  // are taken to cost what GCM does.
  double ctr_rate = 1e9;
  double gcm_rate = 1e9;
  // The most Jobs a second, however short they are.
  double job_rate = 1e9;
};

// Times the engine on bulk work, which takes some tens of milliseconds.
Costs MeasureCosts(Engine& engine, BufferPool& buffers);

}  // namespace sm4d

#endif  // SERVER_ENGINE_COSTS_H_
