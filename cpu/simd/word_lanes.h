// SM4 with one 32-bit word of a block in each element of a vector. This needs
// little set-up and lets each block have its own key, so it serves short
// messages, tails and lanes. `Round` comes from cpu/simd/word_rounds.h.

#ifndef CPU_SIMD_WORD_LANES_H_
#define CPU_SIMD_WORD_LANES_H_

#include "cpu/kernel.h"
#include "cpu/simd/algebra.h"
#include "cpu/simd/vector.h"

namespace sm4::simd {
namespace {

template <typename Round>
class WordLanes {
  using V = typename Round::V;
  static constexpr size_t kVectorBlocks = sizeof(V) / 16;
  static constexpr size_t kGroupBlocks = 4 * kVectorBlocks;
  static constexpr size_t kRowGroups = kLanes / kGroupBlocks;
  static_assert(Round::kGroups % kRowGroups == 0);

  // As many blocks as a vector has words. State word i lives in words[i % 4].
  struct Group {
    V words[4];
  };

 public:
  static constexpr size_t kSteppedBlocks = Round::kIsShort ? kGroupBlocks : 0;

  // Up to that many blocks, which the caller takes through each round in turn.
  // `keys` are from EnterKeys.
  class Stepped {
   public:
    SM4_INLINE Stepped(const RoundKeys& keys, LooseBlocks loose)
        : group_(LoadGroup(loose.blocks->bytes, loose.count)),
          input_{
              Round::Xor3(group_.words[1], group_.words[2], group_.words[3]) ^
              keys.words[0]} {}

    // As in RunRounds.
    SM4_INLINE void Step(const RoundKeys& keys, size_t round) {
      const V(&x)[4] = group_.words;
      const V others = Round::Xor3(
          x[2], RepeatWord<V>(keys.words[(round + 1) % kRounds]), x[3]);
      Round::template Mix<Layer::kCipher>(input_, {others ^ x[0]});
      group_ = {{x[1], x[2], x[3], input_[0] ^ others}};
    }

    SM4_INLINE void Finish(LooseBlocks loose) const {
      StoreGroup(group_, loose.blocks->bytes, loose.count);
    }

   private:
    Group group_;
    V input_[1];
  };

  static SM4_INLINE RoundKeys EnterKeys(const RoundKeys& keys) {
    RoundKeys entered;
    SM4_UNROLL
    for (size_t i = 0; i < kRounds; i += kGroupBlocks) {
      Store(Round::EnterKey(Load<V>(&keys.words[i])), &entered.words[i]);
    }
    return entered;
  }

  static void ExpandKey(const uint8_t* key, RoundKeys& round_keys) {
    Group state[1];
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      state[0].words[i] = Round::Enter(RepeatWord<V>(
          __builtin_bswap32(Load<uint32_t>(key + 4 * i)) ^ kKeyMask[i]));
    }
    RunKeySchedule(state, [&](size_t round, size_t, V word) SM4_INLINE_LAMBDA {
      round_keys.words[round] = Round::Leave(word)[0];
    });
  }

  static void CryptBlocks(const RoundKeys& round_keys, const uint8_t* in,
                          uint8_t* out, size_t blocks) {
    const RoundKeys keys = EnterKeys(round_keys);
    Crypt<Round::kGroups>(OneKey{keys.words}, in, out, blocks);
  }

  // The state stays in the rounds' own form, so that nothing but rounds lies
  // between one block and the next.
  static void ChainBlocks(const RoundKeys& round_keys, Feedback feedback,
                          Block& block, const uint8_t* in, uint8_t* out,
                          size_t blocks) {
    const RoundKeys keys = EnterKeys(round_keys);
    Group state[1] = {LoadGroup(block.bytes, 1)};
    for (; blocks > 0; --blocks, in += 16, out += 16) {
      const Group text = LoadGroup(in, 1);
      if (feedback == Feedback::kCbc) state[0] = Sum(state[0], text);
      RunRounds<Layer::kCipher>(state, OneKey{keys.words},
                                [](size_t, size_t, V) {});
      state[0] = Reversed(state[0]);
      Group output = state[0];
      if (feedback != Feedback::kCbc) output = Sum(output, text);
      if (feedback == Feedback::kCfb) state[0] = output;
      StoreGroup(Reversed(output), out, 1);
    }
    StoreGroup(Reversed(state[0]), block.bytes, 1);
  }

  static void ExpandLaneKeys(const Row& keys, LaneKeys& lane_keys) {
    Group state[kRowGroups];
    SM4_UNROLL
    for (size_t g = 0; g < kRowGroups; ++g) {
      state[g] = LoadGroup(keys.lanes[g * kGroupBlocks].bytes, kGroupBlocks);
      SM4_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        state[g].words[i] ^= Round::Enter(RepeatWord<V>(kKeyMask[i]));
      }
    }
    RunKeySchedule(state,
                   [&](size_t round, size_t g, V word) SM4_INLINE_LAMBDA {
                     Store(word ^ Round::EnterKey(V{}),
                           &lane_keys.words[round * kLanes + g * kGroupBlocks]);
                   });
  }

  static void EncryptRows(const LaneKeys& keys, Row* rows, size_t count) {
    auto* bytes = reinterpret_cast<uint8_t*>(rows);
    if constexpr (Round::kSweepsRows) {
      if (count * kRowGroups > Round::kGroups) {
        Sweep(KeyPerLane{keys}, bytes, count);
        return;
      }
    }
    Crypt<Round::kGroups>(KeyPerLane{keys}, bytes, bytes, count * kLanes);
  }

 private:
  struct OneKey {
    SM4_INLINE V operator()(size_t round, size_t /*group*/) const {
      return RepeatWord<V>(words[round]);
    }
    const uint32_t* words;
  };

  struct KeyPerLane {
    SM4_INLINE V operator()(size_t round, size_t group) const {
      return Load<V>(
          &keys.words[round * kLanes + group % kRowGroups * kGroupBlocks]);
    }
    const LaneKeys& keys;
  };

  // How many of `blocks` fall into part `index` of parts of `size`.
  static SM4_INLINE size_t Share(size_t blocks, size_t index, size_t size) {
    const size_t left = blocks > index * size ? blocks - index * size : 0;
    return left < size ? left : size;
  }

  static SM4_INLINE Group LoadGroup(const uint8_t* in, size_t blocks) {
    Group group;
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      const V loaded = Round::LoadBlocks(in + i * sizeof(V),
                                         Share(blocks, i, kVectorBlocks));
      group.words[i] = Round::Enter(Round::SwapWordBytes(loaded));
    }
    Transpose<uint32_t>(group.words);
    return group;
  }

  static SM4_INLINE Group Sum(const Group& a, const Group& b) {
    return {{a.words[0] ^ b.words[0], a.words[1] ^ b.words[1],
             a.words[2] ^ b.words[2], a.words[3] ^ b.words[3]}};
  }

  static SM4_INLINE Group Reversed(const Group& group) {
    return {{group.words[3], group.words[2], group.words[1], group.words[0]}};
  }

  // The result is the last four words in reverse order.
  static SM4_INLINE void StoreGroup(const Group& group, uint8_t* out,
                                    size_t blocks) {
    Group rows = Reversed(group);
    Transpose<uint32_t>(rows.words);
    SM4_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      Round::StoreBlocks(Round::SwapWordBytes(Round::Leave(rows.words[i])),
                         out + i * sizeof(V), Share(blocks, i, kVectorBlocks));
    }
  }

  // Calls emit(round, group, word) with each new state word.
  //
  // Each round yields the next S-box input directly and the new word from that,
  // which takes one XOR off the path that sets the latency.
  template <Layer kLayer, size_t kCount>
  static SM4_INLINE void RunRounds(Group (&state)[kCount], const auto& key,
                                   const auto& emit) {
    V input[kCount];
    SM4_UNROLL
    for (size_t g = 0; g < kCount; ++g) {
      const V(&x)[4] = state[g].words;
      input[g] = Round::Xor3(x[1], x[2], x[3]) ^ key(0, g);
    }
    SM4_NO_UNROLL
    for (size_t round = 0; round < kRounds; round += 4) {
      SM4_UNROLL
      for (size_t r = 0; r < 4; ++r) {
        V others[kCount];
        V addend[kCount];
        SM4_UNROLL
        for (size_t g = 0; g < kCount; ++g) {
          const V(&x)[4] = state[g].words;
          others[g] =
              Round::Xor3(x[(r + 2) % 4], key((round + r + 1) % kRounds, g),
                          x[(r + 3) % 4]);
          addend[g] = others[g] ^ x[r];
        }
        Round::template Mix<kLayer>(input, addend);
        SM4_UNROLL
        for (size_t g = 0; g < kCount; ++g) {
          state[g].words[r] = input[g] ^ others[g];
          emit(round + r, g, state[g].words[r]);
        }
      }
    }
  }

  template <size_t kCount>
  static SM4_INLINE void RunKeySchedule(Group (&state)[kCount],
                                        const auto& emit) {
    const RoundKeys constants = EnterKeys(kScheduleConstants);
    RunRounds<Layer::kKeySchedule>(state, OneKey{constants.words}, emit);
  }

  // Takes each round through all the rows before the next, with the state kept
  // in the rows themselves. No step then waits on the one before it.
  static void Sweep(KeyPerLane key, uint8_t* rows, size_t count) {
    uint8_t* const end = rows + count * sizeof(Row);
    for (uint8_t* at = rows; at < end; at += sizeof(Group)) {
      const Group group = LoadGroup(at, kGroupBlocks);
      SM4_UNROLL
      for (size_t i = 0; i < 4; ++i) Store(group.words[i], at + i * sizeof(V));
    }
    SM4_NO_UNROLL
    for (size_t round = 0; round < kRounds; round += 4) {
      SM4_UNROLL
      for (size_t r = 0; r < 4; ++r) {
        for (uint8_t* row = rows; row < end; row += sizeof(Row)) {
          const auto word = [&](size_t g, size_t i) SM4_INLINE_LAMBDA {
            return row + g * sizeof(Group) + (r + i) % 4 * sizeof(V);
          };
          V x[kRowGroups];
          V target[kRowGroups];
          SM4_UNROLL
          for (size_t g = 0; g < kRowGroups; ++g) {
            x[g] = Round::Xor3(Load<V>(word(g, 1)), Load<V>(word(g, 2)),
                               key(round + r, g)) ^
                   Load<V>(word(g, 3));
            target[g] = Load<V>(word(g, 0));
          }
          Round::template Mix<Layer::kCipher>(x, target);
          SM4_UNROLL
          for (size_t g = 0; g < kRowGroups; ++g) Store(x[g], word(g, 0));
        }
      }
    }
    for (uint8_t* at = rows; at < end; at += sizeof(Group)) {
      Group group;
      SM4_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        group.words[i] = Load<V>(at + i * sizeof(V));
      }
      StoreGroup(group, at, kGroupBlocks);
    }
  }

  // Takes kCount groups at a time, and half as many once those would do.
  template <size_t kCount, typename KeySource>
  static void Crypt(KeySource key, const uint8_t* in, uint8_t* out,
                    size_t blocks) {
    constexpr size_t kStep = kCount * kGroupBlocks;
    while (blocks > (kCount == 1 ? 0 : kStep / 2)) {
      Group state[kCount];
      SM4_UNROLL
      for (size_t g = 0; g < kCount; ++g) {
        state[g] =
            LoadGroup(in + g * sizeof(Group), Share(blocks, g, kGroupBlocks));
      }
      RunRounds<Layer::kCipher>(state, key, [](size_t, size_t, V) {});
      SM4_UNROLL
      for (size_t g = 0; g < kCount; ++g) {
        StoreGroup(state[g], out + g * sizeof(Group),
                   Share(blocks, g, kGroupBlocks));
      }
      if (blocks <= kStep) return;
      blocks -= kStep;
      in += sizeof(state);
      out += sizeof(state);
    }
    if constexpr (kCount > 1) Crypt<kCount / 2>(key, in, out, blocks);
  }
};

}  // namespace
}  // namespace sm4::simd

#endif  // CPU_SIMD_WORD_LANES_H_
