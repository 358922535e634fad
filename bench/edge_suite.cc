#include "bench/suites.h"

namespace sm4d::bench {

void RunEdgeSuite(const Report& /*report*/) {}

}  // namespace sm4d::bench
