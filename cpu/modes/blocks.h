// Small operations on blocks and bytes that several modes share.

#ifndef CPU_MODES_BLOCKS_H_
#define CPU_MODES_BLOCKS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

#include "cpu/kernel.h"
#include "sm4/job.h"
#include "sm4/wipe.h"

#ifdef SM4_CHECK_CONSTANT_TIME
#include <valgrind/memcheck.h>
#endif

namespace sm4 {

using Bytes = std::span<const uint8_t>;
using BlockVector = uint64_t __attribute__((vector_size(16)));

// Rounds up.
constexpr size_t BlocksIn(size_t bytes) { return (bytes + 15) / 16; }

inline uint8_t* BytesOf(Block* blocks) {
  return reinterpret_cast<uint8_t*>(blocks);
}

template <typename T>
T Read(const void* in) {
  T value;
  std::memcpy(&value, in, sizeof(value));
  return value;
}

template <typename T>
void Write(const T& value, void* out) {
  std::memcpy(out, &value, sizeof(value));
}

inline Block operator^(const Block& a, const Block& b) {
  const BlockVector sum = Read<BlockVector>(&a) ^ Read<BlockVector>(&b);
  return Read<Block>(&sum);
}

// A block as a big-endian number, and back.
inline __uint128_t NumberOf(const Block& block) {
  return __uint128_t{__builtin_bswap64(Read<uint64_t>(&block.bytes[0]))} << 64 |
         __builtin_bswap64(Read<uint64_t>(&block.bytes[8]));
}

inline Block BlockOf(__uint128_t number) {
  const BlockVector halves = {__builtin_bswap64(number >> 64),
                              __builtin_bswap64(number)};
  return Read<Block>(&halves);
}

// Adds to the last 32 bits alone, as a kernel's counter does.
inline Block AdvanceCounter(const Block& counter, uint32_t blocks) {
  using Words = uint32_t __attribute__((vector_size(16)));
  const auto words = Read<Words>(&counter);
  const Words advanced = {
      words[0], words[1], words[2],
      __builtin_bswap32(__builtin_bswap32(words[3]) + blocks)};
  return Read<Block>(&advanced);
}

// Copies fewer than 16 bytes, faster than a call to memcpy.
inline void CopyShort(const uint8_t* in, size_t size, uint8_t* out) {
  if (size >= 8) {
    Write(Read<uint64_t>(in), out);
    Write(Read<uint64_t>(in + size - 8), out + size - 8);
  } else if (size >= 4) {
    Write(Read<uint32_t>(in), out);
    Write(Read<uint32_t>(in + size - 4), out + size - 4);
  } else if (size > 0) {
    out[0] = in[0];
    out[size / 2] = in[size / 2];
    out[size - 1] = in[size - 1];
  }
}

// Block `index` of `text`, padded with zeros. It must start within `text`.
inline Block PaddedBlock(Bytes text, size_t index) {
  const uint8_t* start = text.data() + 16 * index;
  const size_t left = text.size() - 16 * index;
  if (left >= 16) return Read<Block>(start);
  Block block = {};
  CopyShort(start, left, block.bytes);
  return block;
}

// Writes as much of `block` as fits at block `index` of `text`.
inline void PutBlock(const Block& block, std::span<uint8_t> text,
                     size_t index) {
  uint8_t* start = text.data() + 16 * index;
  const size_t left = text.size() - 16 * index;
  if (left >= 16) {
    Write(block, start);
  } else {
    CopyShort(block.bytes, left, start);
  }
}

// out = in + keystream, taking every `step`th block of the keystream.
inline void AddKeystream(const Block* keystream, size_t step, Bytes in,
                         uint8_t* out) {
  const size_t whole = in.size() / 16;
  for (size_t i = 0; i < whole; ++i) {
    Write(Read<Block>(&in[16 * i]) ^ keystream[i * step], out + 16 * i);
  }
  if (in.size() % 16 != 0) {
    PutBlock(PaddedBlock(in, whole) ^ keystream[whole * step], {out, in.size()},
             whole);
  }
}

// For a value that comes of secrets, but is given out.
template <typename T>
void MarkPublic([[maybe_unused]] T& value) {
#ifdef SM4_CHECK_CONSTANT_TIME
  VALGRIND_MAKE_MEM_DEFINED(&value, sizeof(value));
#endif
}

// Compares in constant time. The answer is then public.
inline bool Equal(const Block& a, const Block& b) {
  const Block difference = a ^ b;
  const auto halves = Read<BlockVector>(&difference);
  uint64_t any = halves[0] | halves[1];
  asm("" : "+r"(any));  // Or the compiler might test the halves one by one.
  bool equal = any == 0;
  MarkPublic(equal);
  return equal;
}

inline bool OverlapPartly(Bytes a, Bytes b) {
  const std::less<> before;
  return a.data() != b.data() && !a.empty() && !b.empty() &&
         before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

constexpr bool Seals(Op op) {
  return op == Op::kGcmSeal || op == Op::kDerivedGcmSeal || op == Op::kCcmSeal;
}

constexpr bool Derives(Op op) {
  return op == Op::kDerivedGcmSeal || op == Op::kDerivedGcmOpen;
}

inline bool IsDetached(const Job& job) {
  return job.detached_tag != nullptr &&
         (job.op == Op::kCcmSeal || job.op == Op::kCcmOpen);
}

// The input of a valid Job, less any tag.
inline Bytes TextOf(const Job& job) {
  return job.input.first(std::min(job.input.size(), job.output.size()));
}

// Ends a sealing Job by writing its tag, or an opening one by checking it.
inline void SettleTag(const Block& tag, Job& job) {
  const std::span apart(job.detached_tag, IsDetached(job) ? job.tag_size : 0);
  if (Seals(job.op)) {
    PutBlock(tag, apart.empty() ? job.output.last(job.tag_size) : apart, 0);
  } else if (!Equal(PaddedBlock({tag.bytes, job.tag_size}, 0),
                    PaddedBlock(
                        apart.empty() ? job.input.last(job.tag_size) : apart,
                        0))) {
    Wipe(job.output.data(), job.output.size());
    job.result = Result::kAuthenticationFailed;
  }
}

}  // namespace sm4

#endif  // CPU_MODES_BLOCKS_H_
