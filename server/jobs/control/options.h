// The daemon's settings for jobs.

#ifndef SERVER_JOBS_CONTROL_OPTIONS_H_
#define SERVER_JOBS_CONTROL_OPTIONS_H_

#include "server/stores/options.h"

namespace sm4d {

struct JobOptions {
  StoresOptions stores;
  // The most threads that one job has.
  size_t workers = 16;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_OPTIONS_H_
