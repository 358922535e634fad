#include "server/engine/gpus.h"

namespace sm4d {

Gpus OpenGpus(const GpuOptions& /*options*/) {
  return {.why_none = "this sm4d was built without CUDA"};
}

}  // namespace sm4d
