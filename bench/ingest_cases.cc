#include "bench/suites.h"

namespace sm4d::bench {

void RunIngestCases(const sm4::Backend& /*backend*/, const Report& /*report*/) {
}

}  // namespace sm4d::bench
