#include "bench/suites.h"

namespace sm4d::bench {

void RunStorageCases(const sm4::Backend& /*backend*/,
                     const Report& /*report*/) {}

}  // namespace sm4d::bench
