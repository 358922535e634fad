// Property-based tests: a claim checked on many seeded random inputs.

#ifndef TESTS_SUPPORT_PROPERTY_H_
#define TESTS_SUPPORT_PROPERTY_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <random>

namespace sm4d::testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // From 0 to `limit` - 1.
  size_t Below(size_t limit) { return engine_() % limit; }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  uint64_t Seed() { return engine_(); }

  // Up to 2^bits, with each doubling of size about as likely as the next.
  size_t Size(int bits) { return Below((size_t{1} << Below(bits + 1)) + 1); }

 private:
  std::mt19937_64 engine_;
};

// Stops at the first failure and names its seed. --gtest_shuffle with
// --gtest_random_seed=N tries other inputs.
void ForManySeeds(int count, const auto& property) {
  const uint64_t first =
      GTEST_FLAG_GET(shuffle)
          ? uint64_t{1000000} *
                ::testing::UnitTest::GetInstance()->random_seed()
          : 0;
  for (int i = 0; i < count && !::testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE(::testing::Message() << "seed " << first + i);
    Dice dice(first + i);
    property(dice);
  }
}

}  // namespace sm4d::testing

#endif  // TESTS_SUPPORT_PROPERTY_H_
