// What the workers of a job are given.

#ifndef SERVER_JOBS_TRANSFORM_WORKER_CONTEXT_H_
#define SERVER_JOBS_TRANSFORM_WORKER_CONTEXT_H_

#include <string>

#include "server/jobs/plan/resolved_job.h"
#include "server/jobs/transform/object_transform.h"

namespace sm4d {

// What stays the same throughout a run.
struct RunContext {
  ResolvedJob job;
  std::string id;
  std::string origin_secret;
};

// What one worker has for a group of objects.
struct WorkerContext {
  const RunContext& run;
  const KeyAccess& keys;
  StoreSession& sources;
  // The same session, for work in place.
  StoreSession& copies;
  CipherQueue& queue;
  const Pace& pace;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_WORKER_CONTEXT_H_
