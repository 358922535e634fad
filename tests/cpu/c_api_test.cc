// The C API, against libgcrypt. tests/package compiles a C program on it.

#include "sm4/c_api.h"

#include <gtest/gtest.h>

#include <deque>
#include <memory>

#include "tests/cpu/message.h"

namespace sm4d::testing {
namespace {

using OwnedKey = std::unique_ptr<libsm4_key, decltype(&libsm4_key_free)>;

TEST(CApi, RunsEveryOperationInOneBatchWhereABadJobFailsAlone) {
  std::deque<Message> messages;
  std::deque<Buffer> outputs;
  std::vector<OwnedKey> keys;
  std::vector<std::shared_ptr<libsm4_hmac_key>> hmac_keys;
  std::vector<libsm4_job> jobs;
  const auto key_at = [&](const uint8_t* bytes) {
    return keys.emplace_back(libsm4_key_new(bytes), libsm4_key_free).get();
  };
  for (size_t i = 0; i < 150; ++i) {
    const Message& message = messages.emplace_back(
        SeededMessage(kAllOps[i % std::size(kAllOps)], 3 * i, i));
    libsm4_job job = {
        .op = static_cast<libsm4_op>(message.op),
        .key = key_at(message.key.data()),
        .tweak_key = key_at(&message.key[message.key.size() - 16]),
        .iv = message.iv.data(),
        .iv_size = message.iv.size(),
        .aad = message.aad.data(),
        .aad_size = message.aad.size(),
        .input = message.input.data(),
        .input_size = message.input.size(),
        .derivation = message.derivation.data()};
    job.hmac_key = hmac_keys
                       .emplace_back(libsm4_hmac_key_new(message.key.data(),
                                                         message.key.size()),
                                     libsm4_hmac_key_free)
                       .get();
    job.tag_size = message.tag_size % 32 == 0 ? 0 : message.tag_size;
    job.radix = message.radix;
    job.output_size = libsm4_output_size(&job);
    job.output = outputs.emplace_back(job.output_size).data();
    jobs.push_back(job);
  }
  constexpr size_t kBad = 1 + 4 * std::size(kAllOps);
  jobs[kBad].tag_size = 256 + 16;
  EXPECT_EQ(libsm4_run(jobs.data(), jobs.size()), LIBSM4_BAD_TAG_SIZE);
  for (size_t i = 0; i < jobs.size(); ++i) {
    EXPECT_EQ(jobs[i].result, i == kBad ? LIBSM4_BAD_TAG_SIZE : LIBSM4_OK);
    if (i == kBad) continue;
    EXPECT_EQ(outputs[i], Expected(messages[i])) << i;
  }
  EXPECT_STREQ(libsm4_describe(LIBSM4_AUTHENTICATION_FAILED),
               "the tag does not match");
  EXPECT_EQ(libsm4_backend_name(), sm4::BestBackend().name);
}

TEST(CApi, AStreamAndItsCopyGoOnApart) {
  const Message message = SeededMessage(Op::kGcmSeal, 50, 1);
  const Buffer expected = Expected(message);
  Buffer output(66);
  libsm4_stream* stream = libsm4_stream_new(message.key.data());
  ASSERT_EQ(
      libsm4_stream_start(stream, LIBSM4_GCM_SEAL, message.iv.data(), 12, 0),
      LIBSM4_OK);
  ASSERT_EQ(libsm4_stream_authenticate(stream, message.aad.data(),
                                       message.aad.size()),
            LIBSM4_OK);
  libsm4_stream* copy = libsm4_stream_copy(stream);
  EXPECT_EQ(libsm4_stream_verify(stream, &expected[50], 16),
            LIBSM4_AUTHENTICATION_FAILED);
  libsm4_stream_free(stream);
  ASSERT_EQ(libsm4_stream_update(copy, message.input.data(), output.data(), 50),
            LIBSM4_OK);
  ASSERT_EQ(libsm4_stream_finish(copy, &output[50]), LIBSM4_OK);
  libsm4_stream_free(copy);
  EXPECT_EQ(output, expected);
}

}  // namespace
}  // namespace sm4d::testing
