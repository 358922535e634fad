// How long work takes on an engine.

#ifndef SERVER_ENGINE_COSTS_H_
#define SERVER_ENGINE_COSTS_H_

#include "server/engine/engine.h"

namespace sm4d {

struct Costs {
  // In seconds, for the least Batch on an idle engine.
  double latency = 0;
  // In bytes a second, with the engine fully busy. Operations that have no rate
  // here are taken to cost what GCM does.
  double ctr_rate = 1e9;
  double gcm_rate = 1e9;
  // The most Jobs a second, however short they are.
  double job_rate = 1e9;
  // The same two for XTS, which stands for CBC and ECB too. A GPU packs their
  // Jobs together, so a short one costs it far less than one of GCM does.
  double xts_rate = 1e9;
  double xts_job_rate = 1e9;
};

// Whether Costs::xts_rate is the one for `op`.
bool CostsLikeXts(sm4::Op op);

// Times the engine on bulk work, which takes some tens of milliseconds.
Costs MeasureCosts(Engine& engine, BufferPool& buffers);

}  // namespace sm4d

#endif  // SERVER_ENGINE_COSTS_H_
