// Published test vectors, from the JSON files in the folder $SM4D_VECTORS.

#include <cstdlib>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "tests/cpu/backend_test.h"
#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

SM4_TEST_EVERY_BACKEND(Vectors);

// A million rounds in a row would take the emulated backends minutes.
constexpr int kMaxSlowIterations = 1000;

struct Directions {
  std::optional<Op> forward;
  std::optional<Op> back;
};

// Returns whether the vector is of a mode that libsm4 has.
bool Check(const sm4::Backend& backend, const nlohmann::json& vector) {
  static const std::map<std::string, Directions> kModes = {
      {"ECB", {Op::kEcbEncrypt, Op::kEcbDecrypt}},
      {"CBC", {Op::kCbcEncrypt, Op::kCbcDecrypt}},
      {"CFB", {Op::kCfbEncrypt, Op::kCfbDecrypt}},
      {"OFB", {Op::kOfb, Op::kOfb}},
      {"CTR", {Op::kCtr, Op::kCtr}},
      {"GCM", {Op::kGcmSeal, Op::kGcmOpen}},
      {"CCM", {Op::kCcmSeal, Op::kCcmOpen}},
      {"CMAC", {Op::kCmac, std::nullopt}},
      {"XTSGB", {Op::kXtsGbEncrypt, Op::kXtsGbDecrypt}},
      {"XTSIEEE", {Op::kXtsIeeeEncrypt, Op::kXtsIeeeDecrypt}}};
  const auto field = [&](const char* name) { return vector.value(name, ""); };
  const auto mode = kModes.find(field("mode") + field("standard"));
  const int iterations = vector.value("iterations", 1);
  const bool slow = std::getenv("SM4D_SLOW_CPU") != nullptr;
  if (mode == kModes.end() || (slow && iterations > kMaxSlowIterations)) {
    return false;
  }

  const auto run = [&](Op op, const std::string& input) {
    Message message = {.op = op,
                       .key = FromHex(field("key")),
                       .iv = FromHex(field("iv")),
                       .aad = FromHex(field("aad")),
                       .input = FromHex(input),
                       .expand_key = true};
    const Keys keys(message);
    sm4::Job job = keys.MakeJob(message);
    Buffer output(sm4::OutputSize(job));
    job.output = output;
    for (int i = 0; i < iterations; ++i, job.input = output) {
      sm4::Run(backend, {&job, 1});
    }
    EXPECT_EQ(job.result, sm4::Result::kOk);
    return ToHex(output);
  };
  SCOPED_TRACE(field("source"));
  const std::string plain = field("pt") + field("msg");
  const std::string sealed = field("ct") + field("tag");
  const auto& [forward, back] = mode->second;
  if (forward) {
    EXPECT_EQ(run(*forward, plain), sealed);
  }
  if (back && iterations == 1) {
    EXPECT_EQ(run(*back, sealed), plain);
  }
  return true;
}

TEST_P(Vectors, AllMatch) {
  const char* folder = std::getenv("SM4D_VECTORS");
  if (folder == nullptr) GTEST_SKIP() << "SM4D_VECTORS names no folder";
  for (const char* name :
       {"block", "modes", "openssl_evp", "gcm", "ccm", "cmac", "xts"}) {
    std::ifstream file(std::string(folder) + "/sm4_" + name + ".json");
    ASSERT_TRUE(file) << name;
    const auto document = nlohmann::json::parse(file);
    int checked = 0;
    for (const auto& vector : document.at("vectors")) {
      checked += Check(backend(), vector) ? 1 : 0;
    }
    EXPECT_GT(checked, 0) << name;
  }
}

}  // namespace
}  // namespace sm4d::testing
