// The methods of sm4d.Native, which describes them. Its callers have checked
// every size and offset.

#include <jni.h>

#include <new>

#include "common/format/chunks.h"
#include "common/format/leased_record.h"
#include "sm4/stream.h"

namespace sm4d {
namespace {

struct Held {
  virtual ~Held() = default;
};

template <typename T>
struct HeldAs : Held {
  explicit HeldAs(const auto&... arguments) : value(arguments...) {}

  T value;
};

template <typename T>
jlong Hold(const auto&... arguments) {
  try {
    Held* held = new HeldAs<T>(arguments...);
    return reinterpret_cast<jlong>(held);
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): Java keeps it as a number.
Held* HeldAt(jlong address) { return reinterpret_cast<Held*>(address); }

template <typename T>
T& At(jlong address) {
  return static_cast<HeldAs<T>*>(HeldAt(address))->value;
}

struct KeyedStream {
  sm4::Stream stream;
  sm4::Secret<std::array<uint8_t, sm4::kKeyBytes>> key = {};
  bool has_key = false;
};

// Part of a Java array, in place. While one lives, JNI may be called only to
// make another.
class Pinned {
 public:
  Pinned(JNIEnv* env, jbyteArray array, jint offset, size_t size)
      : env_(env),
        array_(array),
        start_(static_cast<uint8_t*>(
            env->GetPrimitiveArrayCritical(array, nullptr))) {
    if (start_ == nullptr) env->FatalError("sm4d: no memory to pin an array");
    bytes = {start_ + offset, size};
  }
  Pinned(const Pinned&) = delete;
  ~Pinned() { env_->ReleasePrimitiveArrayCritical(array_, start_, 0); }

  MutableBytes bytes;

 private:
  JNIEnv* env_;
  jbyteArray array_;
  uint8_t* start_;
};

template <size_t kSize>
sm4::Secret<std::array<uint8_t, kSize>> Copy(JNIEnv* env, jbyteArray array) {
  sm4::Secret<std::array<uint8_t, kSize>> bytes = {};
  env->GetByteArrayRegion(array, 0, kSize,
                          reinterpret_cast<jbyte*>(bytes.data()));
  return bytes;
}

// In the order of Sm4Cipher.Mode, decrypting first.
constexpr sm4::Op kOps[][2] = {{sm4::Op::kEcbDecrypt, sm4::Op::kEcbEncrypt},
                               {sm4::Op::kCbcDecrypt, sm4::Op::kCbcEncrypt},
                               {sm4::Op::kCtr, sm4::Op::kCtr},
                               {sm4::Op::kGcmOpen, sm4::Op::kGcmSeal}};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,
// bugprone-easily-swappable-parameters)
#define SM4D_JNI(type, name, ...)                    \
  extern "C" JNIEXPORT type Java_sm4d_Native_##name( \
      [[maybe_unused]] JNIEnv* env, jclass __VA_OPT__(, ) __VA_ARGS__)

SM4D_JNI(jstring, backend) {
  return env->NewStringUTF(std::string(sm4::BestBackend().name).c_str());
}

SM4D_JNI(void, free, jlong address) { delete HeldAt(address); }

SM4D_JNI(jlong, newStream) { return Hold<KeyedStream>(); }

SM4D_JNI(jboolean, setKey, jlong address, jbyteArray bytes) {
  auto& keyed = At<KeyedStream>(address);
  const auto key = Copy<sm4::kKeyBytes>(env, bytes);
  unsigned difference = keyed.has_key ? 0 : 1;
  for (size_t i = 0; i < key.size(); ++i) difference |= key[i] ^ keyed.key[i];
  if (difference == 0) return JNI_FALSE;
  keyed.key = key;
  keyed.has_key = true;
  keyed.stream.SetKey(key);
  return JNI_TRUE;
}

SM4D_JNI(jboolean, start, jlong address, jint mode, jboolean encrypts,
         jbyteArray iv, jint size) {
  return At<KeyedStream>(address).stream.Start(
             kOps[mode][encrypts], Pinned(env, iv, 0, size).bytes) ==
         sm4::Result::kOk;
}

SM4D_JNI(jboolean, authenticate, jlong address, jbyteArray aad, jint offset,
         jint size) {
  return At<KeyedStream>(address).stream.Authenticate(
             Pinned(env, aad, offset, size).bytes) == sm4::Result::kOk;
}

SM4D_JNI(jboolean, update, jlong address, jbyteArray input, jint offset,
         jint size, jbyteArray output, jint output_offset) {
  // Should the JVM pin by copying, the output must be the last to go back.
  const Pinned to(env, output, output_offset, size);
  return At<KeyedStream>(address).stream.Update(
             Pinned(env, input, offset, size).bytes, to.bytes) ==
         sm4::Result::kOk;
}

SM4D_JNI(jboolean, finish, jlong address, jbyteArray output, jint offset,
         jint size) {
  std::array<uint8_t, sm4::kTagBytes> tag = {};
  if (At<KeyedStream>(address).stream.Finish(tag) != sm4::Result::kOk) {
    return JNI_FALSE;
  }
  env->SetByteArrayRegion(output, offset, size,
                          reinterpret_cast<jbyte*>(tag.data()));
  return JNI_TRUE;
}

SM4D_JNI(jboolean, verify, jlong address, jbyteArray tag, jint offset,
         jint size) {
  return At<KeyedStream>(address).stream.Verify(
             Pinned(env, tag, offset, size).bytes) == sm4::Result::kOk;
}

SM4D_JNI(jlong, newRecordKey, jbyteArray head, jbyteArray subkey,
         jlong nanoseconds, jint max_records) {
  return Hold<RecordKey>(Copy<sizeof(RecordHead)>(env, head),
                         Copy<sm4::kKeyBytes>(env, subkey),
                         std::chrono::nanoseconds(nanoseconds),
                         static_cast<uint32_t>(max_records));
}

SM4D_JNI(jboolean, hasExpired, jlong address) {
  return At<RecordKey>(address).has_expired();
}

SM4D_JNI(jboolean, sealRecord, jlong address, jbyteArray value, jint size,
         jbyteArray context, jint context_size, jbyteArray record) {
  auto& key = At<RecordKey>(address);
  if (!key.TakeRecord()) return JNI_FALSE;
  const Pinned to(env, record, 0, size + kRecordOverhead);
  const Pinned from(env, value, 0, size);
  const Pinned beside(env, context, 0, context_size);
  const LeasedItem item = {&key, from.bytes, beside.bytes, to.bytes};
  return SealLeasedRecords(sm4::BestBackend(), {&item, 1});
}

SM4D_JNI(jboolean, openRecord, jlong address, jbyteArray record, jint size,
         jbyteArray context, jint context_size, jbyteArray value) {
  const Pinned to(env, value, 0, size - kRecordOverhead);
  const Pinned from(env, record, 0, size);
  const Pinned beside(env, context, 0, context_size);
  LeasedItem item = {&At<RecordKey>(address), from.bytes, beside.bytes,
                     to.bytes};
  OpenLeasedRecords(sm4::BestBackend(), {&item, 1});
  return item.is_authentic;
}

SM4D_JNI(jlong, newChunkKey, jbyteArray key, jbyteArray nonce) {
  return Hold<ChunkKey>(Copy<sm4::kKeyBytes>(env, key),
                        Copy<sm4::kGcmNonceBytes>(env, nonce));
}

SM4D_JNI(jstring, cryptChunks, jlong address, jboolean encrypts, jlong first,
         jbyteArray input, jint offset, jint size, jboolean ends_object,
         jbyteArray output) {
  const ChunkRun run = {encrypts ? Direction::kEncrypt : Direction::kDecrypt,
                        static_cast<uint64_t>(first), static_cast<size_t>(size),
                        ends_object != JNI_FALSE};
  std::optional<std::string> failure = run.Flaw();
  if (!failure) {
    const Pinned to(env, output, 0, run.output_bytes());
    const Pinned from(env, input, offset, size);
    ChunkJobs chunks;
    chunks.Fill(At<ChunkKey>(address), run, Bytes(from.bytes), to.bytes);
    sm4::Run(sm4::BestBackend(), chunks.jobs());
    failure = chunks.Failure();
  }
  return failure ? env->NewStringUTF(failure->c_str()) : nullptr;
}
// NOLINTEND(readability-identifier-naming,
// bugprone-easily-swappable-parameters)

}  // namespace sm4d
