// Which backend is chosen, and which of its functions a Job reaches.

#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "cpu/cpu_features.h"
#include "cpu/kernel.h"
#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

std::string_view Chosen(sm4::CpuFeatures features) {
  return sm4::SelectBackend(features).name;
}

TEST(Dispatch, PicksTheFastestThatFits) {
  EXPECT_EQ(Chosen(sm4::kNoFeatures), "portable");
#if defined(__x86_64__)
  constexpr auto kWestmere = sm4::kSsse3 | sm4::kAesNi | sm4::kPclmul;
  constexpr auto kHaswell = kWestmere | sm4::kAvx2;
  constexpr auto kZen3 = kHaswell | sm4::kVaes | sm4::kVpclmul;
  EXPECT_EQ(Chosen(sm4::kSsse3), "portable");
  EXPECT_EQ(Chosen(kWestmere), "aesni-ssse3");
  EXPECT_EQ(Chosen(kWestmere | sm4::kGfni), "aesni-ssse3");
  EXPECT_EQ(Chosen(kHaswell & ~sm4::kAesNi), "bitsliced-avx2");
  EXPECT_EQ(Chosen(kHaswell | sm4::kAvx512), "aesni-avx2");
  EXPECT_EQ(Chosen(kZen3), "vaes-avx2");
  EXPECT_EQ(Chosen(kZen3 | sm4::kGfni), "gfni-avx2");
  EXPECT_EQ(Chosen(kZen3 | sm4::kGfni | sm4::kAvx512), "gfni-avx512");
#elif defined(__aarch64__)
  constexpr auto kCrypto = sm4::kArmNeon | sm4::kArmAes | sm4::kArmPmull;
  EXPECT_EQ(Chosen(sm4::kArmNeon), "neon-bitsliced");
  EXPECT_EQ(Chosen(kCrypto), "neon-aes");
  EXPECT_EQ(Chosen(kCrypto | sm4::kArmSm4), "neon-sm4e");
#endif
}

// An emulated CPU's runner names the backend that it must get.
TEST(Dispatch, DetectsThisCpu) {
  const sm4::Backend& best = sm4::BestBackend();
  EXPECT_EQ(&best,
            &*std::ranges::find_if(sm4::AllBackends(), sm4::IsSupported));
  if (const char* expected = std::getenv("SM4D_EXPECTED_BACKEND")) {
    EXPECT_EQ(best.name, expected);
  }
  EXPECT_TRUE(sm4::PassesSelfTest(best));
}

TEST(Dispatch, EachNameHasItsOwnKernel) {
  std::set<decltype(sm4::Kernel::gcm_strides)> functions;
  for (const sm4::Backend& backend : sm4::AllBackends()) {
    EXPECT_EQ(sm4::FindBackend(backend.name), &backend);
    functions.insert(backend.kernel->gcm_strides);
  }
  EXPECT_EQ(functions.size(), sm4::AllBackends().size());
  EXPECT_EQ(sm4::FindBackend("no-such"), nullptr);
}

// A kernel that notes each call and passes it on, perhaps to no effect.
struct Spy {
  explicit Spy(const sm4::Backend& backend)
      : kernel(*backend.kernel), spied{backend.name, backend.needs, &kernel} {
    real = backend.kernel;
    calls.clear();
    dropped.clear();
    Watch<&sm4::Kernel::expand_key>("expand_key");
    Watch<&sm4::Kernel::crypt_blocks>("crypt_blocks");
    Watch<&sm4::Kernel::chain_blocks>("chain_blocks");
    Watch<&sm4::Kernel::crypt_strides>("crypt_strides");
    Watch<&sm4::Kernel::ctr_strides>("ctr_strides");
    Watch<&sm4::Kernel::gcm_strides>("gcm_strides");
    Watch<&sm4::Kernel::encrypt_rows>("encrypt_rows");
    Watch<&sm4::Kernel::hash_blocks>("hash_blocks");
    Watch<&sm4::Kernel::hash_rows>("hash_rows");
    Watch<&sm4::Kernel::compress_sm3>("compress_sm3");
  }

  template <auto kMember>
  void Watch(const char* label) {
    static const char* name = label;
    [this]<typename... Arguments>(void (*)(Arguments...)) {
      kernel.*kMember = [](Arguments... arguments) {
        calls.insert(name);
        if (dropped != name) (real->*kMember)(arguments...);
      };
    }(kernel.*kMember);
  }

  std::set<std::string> CallsFor(Op op, size_t size, size_t copies) const {
    const Message message = SeededMessage(op, size, 1);
    const Keys keys(message);
    std::vector<sm4::Job> jobs(copies, keys.MakeJob(message));
    std::vector<Buffer> outputs(copies, Buffer(sm4::OutputSize(jobs[0])));
    for (size_t i = 0; i < copies; ++i) jobs[i].output = outputs[i];
    calls.clear();
    sm4::Run(spied, jobs);
    EXPECT_EQ(outputs.back(), Expected(message));
    return calls;
  }

  static inline const sm4::Kernel* real;
  static inline std::set<std::string> calls;
  static inline std::string dropped;
  sm4::Kernel kernel;
  sm4::Backend spied;
};

SM4_TEST_EVERY_BACKEND(Paths);

TEST_P(Paths, EachShapeOfWorkTakesItsPathInTheGivenBackend) {
  const Spy spy(backend());
  EXPECT_THAT(spy.CallsFor(Op::kGcmSeal, 64, 1),
              ElementsAre("crypt_blocks", "expand_key", "hash_blocks"));
  EXPECT_THAT(spy.CallsFor(Op::kDerivedGcmSeal, 64, 32),
              ElementsAre("encrypt_rows", "hash_rows"));
  EXPECT_THAT(spy.CallsFor(Op::kCcmSeal, 64, 32), ElementsAre("encrypt_rows"));
  EXPECT_THAT(spy.CallsFor(Op::kCbcEncrypt, 4096, 16),
              ElementsAre("encrypt_rows"));
  EXPECT_THAT(spy.CallsFor(Op::kOfb, 64, 1),
              ElementsAre("chain_blocks", "expand_key"));
  EXPECT_THAT(spy.CallsFor(Op::kCtr, 4096, 1),
              ElementsAre("ctr_strides", "expand_key"));
  EXPECT_THAT(spy.CallsFor(Op::kGcmOpen, 4096, 1), Contains("gcm_strides"));
  EXPECT_THAT(spy.CallsFor(Op::kXtsGbEncrypt, 4096, 1),
              Contains("crypt_strides"));
}

TEST_P(Paths, TheSelfTestNoticesAnyBrokenFunction) {
  const Spy spy(backend());
  ASSERT_TRUE(sm4::PassesSelfTest(spy.spied));
  const std::set<std::string> used = Spy::calls;
  EXPECT_EQ(used.size(), 10u);
  for (const std::string& name : used) {
    Spy::dropped = name;
    EXPECT_FALSE(sm4::PassesSelfTest(spy.spied)) << name;
  }
}

}  // namespace
}  // namespace sm4d::testing
