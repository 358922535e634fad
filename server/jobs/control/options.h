// The daemon's settings for jobs.

#ifndef SERVER_JOBS_CONTROL_OPTIONS_H_
#define SERVER_JOBS_CONTROL_OPTIONS_H_

#include <vector>

#include "server/stores/options.h"

namespace sm4d {

struct JobOptions {
  StoresOptions stores;
  // Those of the daemon that may lie outside its state folder. Their last part
  // may be a pattern.
  std::vector<std::filesystem::path> own_files;
  // The most threads that one job has.
  size_t workers = 16;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_OPTIONS_H_
