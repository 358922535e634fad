#include "sm4/c_api.h"

#include <algorithm>
#include <array>
#include <new>

#include "sm4/backend.h"
#include "sm4/stream.h"

// NOLINTBEGIN(readability-identifier-naming)
struct libsm4_key {
  sm4::Key key;
};

struct libsm4_hmac_key {
  sm4::HmacKey key;
};

struct libsm4_stream {
  sm4::Stream stream;
};
// NOLINTEND(readability-identifier-naming)

namespace {

static_assert(LIBSM4_CMAC == static_cast<int>(sm4::Op::kCmac) &&
              LIBSM4_FF1_DECRYPT == static_cast<int>(sm4::Op::kFf1Decrypt));
static_assert(LIBSM4_OK == static_cast<int>(sm4::Result::kOk) &&
              LIBSM4_DOMAIN_TOO_SMALL ==
                  static_cast<int>(sm4::Result::kDomainTooSmall));

// Enough to fill the lanes of several modes and sizes at once.
constexpr size_t kJobsAtOnce = 64;

// A number that is out of range stays so.
uint8_t Saturated(size_t number) { return std::min<size_t>(number, UINT8_MAX); }

sm4::Op OpOf(libsm4_op op) { return static_cast<sm4::Op>(Saturated(op)); }

libsm4_result ResultOf(sm4::Result result) {
  return static_cast<libsm4_result>(result);
}

const sm4::Key* KeyOf(const libsm4_key* key) {
  return key == nullptr ? nullptr : &key->key;
}

sm4::Job JobOf(const libsm4_job& job) {
  const size_t whole_tag =
      job.op == LIBSM4_HMAC_SM3 ? sm4::kHmacBytes : sm4::kTagBytes;
  return {.op = OpOf(job.op),
          .key = KeyOf(job.key),
          .iv = {job.iv, job.iv_size},
          .aad = {job.aad, job.aad_size},
          .input = {job.input, job.input_size},
          .output = {job.output, job.output_size},
          .derivation = {job.derivation,
                         job.derivation == nullptr ? 0 : sm4::kBlockBytes},
          .tweak_key = KeyOf(job.tweak_key),
          .hmac_key = job.hmac_key == nullptr ? nullptr : &job.hmac_key->key,
          .offset = job.offset,
          .tag_size = Saturated(job.tag_size == 0 ? whole_tag : job.tag_size),
          .radix = job.radix};
}

std::span<const uint8_t, sm4::kKeyBytes> KeyBytes(const uint8_t* bytes) {
  return std::span<const uint8_t, sm4::kKeyBytes>(bytes, sm4::kKeyBytes);
}

auto NullIfOutOfMemory(const auto& make) -> decltype(make()) {
  try {
    return make();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

// The phrases and names are string literals, so each ends with a zero.
// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
const char* libsm4_describe(libsm4_result result) {
  return sm4::Describe(static_cast<sm4::Result>(Saturated(result))).data();
}

const char* libsm4_backend_name() { return sm4::BestBackend().name.data(); }
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

libsm4_key* libsm4_key_new(const uint8_t bytes[16]) {
  return NullIfOutOfMemory(
      [&] { return new libsm4_key{sm4::Key::Expanded(KeyBytes(bytes))}; });
}

void libsm4_key_free(libsm4_key* key) { delete key; }

libsm4_hmac_key* libsm4_hmac_key_new(const uint8_t* bytes, size_t size) {
  return NullIfOutOfMemory(
      [&] { return new libsm4_hmac_key{sm4::HmacKey({bytes, size})}; });
}

void libsm4_hmac_key_free(libsm4_hmac_key* key) { delete key; }

size_t libsm4_output_size(const libsm4_job* job) {
  return sm4::OutputSize(JobOf(*job));
}

libsm4_result libsm4_run(libsm4_job* jobs, size_t count) {
  libsm4_result first = LIBSM4_OK;
  std::array<sm4::Job, kJobsAtOnce> batch;
  for (size_t done = 0; done < count; done += batch.size()) {
    const size_t size = std::min(count - done, batch.size());
    std::transform(jobs + done, jobs + done + size, batch.begin(), JobOf);
    sm4::Run(std::span(batch).first(size));
    for (size_t i = 0; i < size; ++i) {
      jobs[done + i].result = ResultOf(batch[i].result);
      if (first == LIBSM4_OK) first = jobs[done + i].result;
    }
  }
  return first;
}

libsm4_stream* libsm4_stream_new(const uint8_t key[16]) {
  libsm4_stream* made =
      NullIfOutOfMemory([] { return new libsm4_stream{sm4::Stream()}; });
  if (made != nullptr) made->stream.SetKey(KeyBytes(key));
  return made;
}

libsm4_stream* libsm4_stream_copy(const libsm4_stream* stream) {
  return NullIfOutOfMemory([&] { return new libsm4_stream(*stream); });
}

void libsm4_stream_free(libsm4_stream* stream) { delete stream; }

libsm4_result libsm4_stream_start(libsm4_stream* stream, libsm4_op op,
                                  const uint8_t* iv, size_t iv_size,
                                  uint64_t offset) {
  return ResultOf(stream->stream.Start(OpOf(op), {iv, iv_size}, offset));
}

libsm4_result libsm4_stream_authenticate(libsm4_stream* stream,
                                         const uint8_t* aad, size_t size) {
  return ResultOf(stream->stream.Authenticate({aad, size}));
}

libsm4_result libsm4_stream_update(libsm4_stream* stream, const uint8_t* input,
                                   uint8_t* output, size_t size) {
  return ResultOf(stream->stream.Update({input, size}, {output, size}));
}

libsm4_result libsm4_stream_finish(libsm4_stream* stream, uint8_t tag[16]) {
  return ResultOf(stream->stream.Finish(
      std::span<uint8_t, sm4::kTagBytes>(tag, sm4::kTagBytes)));
}

libsm4_result libsm4_stream_verify(libsm4_stream* stream, const uint8_t* tag,
                                   size_t size) {
  return ResultOf(stream->stream.Verify({tag, size}));
}
