#include "server/gate/audit_refusals.h"

#include <nlohmann/json.hpp>

#include "tests/support/property.h"

namespace sm4d::testing {
namespace {

TEST(RefusalCounterTest, AnyFloodIsCountedExactlyInBoundedLines) {
  ForManySeeds(5, [](Dice& dice) {
    constexpr int kSeconds = 100;
    RefusalCounter counter;
    RefusalCounter::Time now;
    std::map<std::string, uint64_t> sent;
    std::map<std::string, uint64_t> logged;
    size_t lines = 0;
    bool disk_is_full = false;
    const auto write = [&](std::string_view fields) {
      if (disk_is_full) return absl::ResourceExhaustedError("full");
      const auto line =
          nlohmann::json::parse("{\"entry\":1" + std::string(fields) + "}");
      logged[line["code"]] += line["calls"].get<uint64_t>();
      EXPECT_LT(fields.size(), 1000);
      ++lines;
      return absl::OkStatus();
    };
    for (int second = 0; second < kSeconds; ++second) {
      for (size_t i = dice.Size(8); i > 0; --i) {
        const Code code =
            dice.OneIn(2) ? Code::kUnauthenticated : Code::kPermissionDenied;
        const std::string method = fmt::format("Method{}", dice.Below(60));
        const std::string caller = fmt::format("\"{}\\", dice.Size(10));
        const std::string peer = fmt::format("ipv6:[::{}]:7", dice.Size(16));
        ++sent[absl::StatusCodeToString(code)];
        if (counter.Count({code, method, caller, peer}, now)) continue;
        ++logged[absl::StatusCodeToString(code)];
        ++lines;
      }
      disk_is_full = dice.OneIn(3);
      counter.Summarize(now += std::chrono::seconds(1), /*flush=*/false, write);
    }
    disk_is_full = false;
    counter.Summarize(now, /*flush=*/true, write);
    EXPECT_EQ(logged, sent);
    EXPECT_LE(lines, RefusalCounter::kMaxOwnLines + 2 * (kSeconds / 10 + 1));
  });
}

TEST(RefusalCounterTest, ARefusalHasItsOwnLineAgainAfterAnHour) {
  RefusalCounter counter;
  const Refusal refusal = {Code::kUnauthenticated, "GetStatus"};
  const RefusalCounter::Time start;
  EXPECT_FALSE(counter.Count(refusal, start));
  EXPECT_TRUE(counter.Count(refusal, start + std::chrono::minutes(59)));
  EXPECT_FALSE(counter.Count(refusal, start + std::chrono::minutes(60)));
}

}  // namespace
}  // namespace sm4d::testing
