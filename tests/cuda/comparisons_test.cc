#include "cuda/checks/comparisons.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/cuda/peer_oracle.h"

namespace sm4::gpu::checks {

void PrintTo(const Road& road, std::ostream* out) { *out << road.name; }

namespace {

using Comparisons = testing::TestWithParam<Road>;

TEST_P(Comparisons, MatchOtherLibraries) {
  for (const Scenario& scenario : Scenarios(1)) {
    EXPECT_NO_THROW(Compare(scenario, GetParam(), sm4d::testing::RunOnPeer))
        << scenario.name;
  }
}

TEST(Check, CanFail) { EXPECT_NO_THROW(ShowThatTheCheckCanFail()); }

INSTANTIATE_TEST_SUITE_P(Gpu, Comparisons, testing::ValuesIn(Roads()),
                         [](const auto& info) {
                           std::string name = info.param.name;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace sm4::gpu::checks
