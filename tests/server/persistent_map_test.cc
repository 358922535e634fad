#include "common/base/persistent_map.h"

#include <gmock/gmock.h>

#include <map>

#include "tests/support/property.h"

namespace sm4d::testing {
namespace {

TEST(PersistentMapTest, EachCopyAgreesWithAStandardMap) {
  using Standard = std::map<size_t, size_t>;
  ForManySeeds(5, [](Dice& dice) {
    std::vector<std::pair<PersistentMap<size_t, size_t>, Standard>> copies(1);
    for (size_t step = 0; step < 400; ++step) {
      auto [ours, theirs] = copies.back();
      if (const size_t key = dice.Below(60); dice.OneIn(3)) {
        ours.Erase(key);
        theirs.erase(key);
      } else {
        ours.Put(key, step);
        theirs[key] = step;
      }
      copies.emplace_back(ours, theirs);
    }
    for (const auto& [ours, theirs] : copies) {
      ASSERT_TRUE(std::ranges::equal(ours, theirs));
      ASSERT_EQ(ours.size(), theirs.size());
      const size_t key = dice.Below(60);
      ASSERT_EQ(ours.contains(key), theirs.contains(key));
      ASSERT_EQ(std::ranges::distance(ours.lower_bound(key), ours.end()),
                std::ranges::distance(theirs.lower_bound(key), theirs.end()));
    }
  });
}

struct CountedKey {
  bool operator==(const CountedKey&) const = default;
  bool operator<(const CountedKey& other) const {
    ++comparisons;
    return number < other.number;
  }

  static inline int comparisons = 0;
  int number;
};

TEST(PersistentMapTest, StaysBalancedWhateverTheOrder) {
  constexpr int kKeys = 2048;
  for (const int stride : {1, kKeys - 1, kKeys / 2 + 1}) {
    PersistentMap<CountedKey, int> map;
    for (int i = 0; i < kKeys; ++i) map.Put({i * stride % kKeys});
    for (int i = 0; i < kKeys / 2; ++i) map.Erase({i});
    for (int i = kKeys / 2; i < kKeys; ++i) {
      CountedKey::comparisons = 0;
      ASSERT_TRUE(map.contains(CountedKey{i}));
      // The height of the tallest AVL tree with 1,024 nodes.
      ASSERT_LE(CountedKey::comparisons, 14);
    }
  }
}

}  // namespace
}  // namespace sm4d::testing
