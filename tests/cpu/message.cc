#include "tests/cpu/message.h"

#include <algorithm>
#include <stdexcept>

#include "bench/peers/peer.h"
#include "tests/cpu/plain_ff1.h"

namespace sm4d::testing {
namespace {

bool IsXts(Op op) {
  return op >= Op::kXtsIeeeEncrypt && op <= Op::kXtsGbDecrypt;
}

bool HasTwoKeys(Op op) {
  return IsXts(op) || op == Op::kSivSeal || op == Op::kSivOpen;
}

bool IsFf1(Op op) { return op >= Op::kFf1Encrypt; }

sm4::Key MakeKey(std::span<const uint8_t, 16> bytes, bool expand,
                 std::pmr::memory_resource* memory) {
  return expand ? sm4::Key::Expanded(bytes, *memory) : sm4::Key(bytes);
}

Buffer AskPeer(peers::Peer& peer, const Message& message) {
  const Keys keys(message);
  sm4::Job job = keys.MakeJob(message);
  Buffer output(sm4::OutputSize(job));
  job.output = output;
  peer.Run({&job, 1});
  if (job.result != sm4::Result::kOk) throw std::runtime_error("a bad tag");
  return output;
}

// For an OpenSSL older than 3.2, which has no SM4-XTS: the standard's text,
// a block at a time, over libgcrypt's ECB.
Buffer XtsGbFromEcb(const Message& message) {
  const bool encrypts = message.op == Op::kXtsGbEncrypt;
  const auto middle = message.key.begin() + 16;
  std::vector<Buffer> tweaks = {Expected({.op = Op::kEcbEncrypt,
                                          .key = {middle, message.key.end()},
                                          .input = message.iv})};
  const size_t blocks = message.input.size() / 16;
  const size_t spare = message.input.size() % 16;
  while (tweaks.size() <= blocks) {
    Buffer next = tweaks.back();
    const int carry = next[15] & 1;
    for (int i = 15; i > 0; --i) next[i] = next[i] >> 1 | next[i - 1] << 7;
    next[0] = next[0] >> 1 ^ carry * 0xe1;
    tweaks.push_back(next);
  }
  if (spare != 0 && !encrypts) std::swap(tweaks[blocks - 1], tweaks[blocks]);

  Buffer text = message.input;
  const auto crypt = [&](size_t first, size_t count, size_t first_tweak) {
    Message ecb = {.op = encrypts ? Op::kEcbEncrypt : Op::kEcbDecrypt,
                   .key = {message.key.begin(), middle}};
    const auto tweak = [&](size_t i) {
      return tweaks[first_tweak + i / 16][i % 16];
    };
    for (size_t i = 0; i < 16 * count; ++i) {
      ecb.input.push_back(text[16 * first + i] ^ tweak(i));
    }
    const Buffer output = Expected(ecb);
    for (size_t i = 0; i < 16 * count; ++i) {
      text[16 * first + i] = output[i] ^ tweak(i);
    }
  };
  crypt(0, blocks, 0);
  if (spare != 0) {
    uint8_t* last = &text[16 * (blocks - 1)];
    std::swap_ranges(last, last + spare, last + 16);
    crypt(blocks - 1, 1, blocks);
  }
  return text;
}

}  // namespace

Keys::Keys(const Message& message, std::pmr::memory_resource* memory)
    : key_(MakeKey(std::span(message.key).first<16>(), message.expand_key,
                   memory)),
      tweak_key_(MakeKey(std::span(message.key).last<16>(), message.expand_key,
                         memory)),
      hmac_key_(message.key) {}

sm4::Job Keys::MakeJob(const Message& message) const {
  return {.op = message.op,
          .key = &key_,
          .iv = message.iv,
          .aad = message.aad,
          .input = message.input,
          .derivation = message.derivation,
          .tweak_key = HasTwoKeys(message.op) ? &tweak_key_ : nullptr,
          .hmac_key = &hmac_key_,
          .offset = message.offset,
          .tag_size = message.tag_size,
          .radix = message.radix};
}

std::optional<Op> SealerOf(Op op) {
  if (op == Op::kGcmOpen) return Op::kGcmSeal;
  if (op == Op::kDerivedGcmOpen) return Op::kDerivedGcmSeal;
  if (op == Op::kCcmOpen) return Op::kCcmSeal;
  if (op == Op::kSivOpen) return Op::kSivSeal;
  return std::nullopt;
}

Message SeededMessage(Op op, size_t size, uint64_t seed, size_t aad_size) {
  const bool aead = op >= Op::kGcmSeal && op <= Op::kCcmOpen;
  if (IsXts(op)) size = std::max<size_t>(size, 16);
  if (TakesWholeBlocks(op)) size -= size % 16;
  Message message = {.op = SealerOf(op).value_or(op),
                     .key = SeededBytes(HasTwoKeys(op) ? 32 : 16, 5 * seed),
                     .iv = SeededBytes(aead ? 12 : 16, 5 * seed + 1),
                     .aad = SeededBytes(aad_size, 5 * seed + 2),
                     .input = SeededBytes(size, 5 * seed + 3),
                     .derivation = SeededBytes(16, 5 * seed + 4)};
  if (op == Op::kHmacSm3) message.tag_size = 32 - size % 32;
  if (IsFf1(op)) {
    // A function of the size alone, so that the seed changes only secrets.
    constexpr uint16_t kRadixes[] = {10,    10,   2,    36, 256, 62,
                                     65535, 1625, 1626, 16, 3};
    message.radix = kRadixes[size % std::size(kRadixes)];
    message.input = SeededBytes(
        2 * (20 + size / 2 % (sm4::kMaxFf1Numerals - 19)), 5 * seed + 3);
    for (size_t i = 0; i < message.input.size(); i += 2) {
      const int numeral =
          (message.input[i + 1] << 8 | message.input[i]) % message.radix;
      message.input[i] = numeral;
      message.input[i + 1] = numeral >> 8;
    }
  }
  if (message.op != op) {
    message.input = Expected(message);
    message.op = op;
  }
  return message;
}

Buffer Expected(const Message& message) {
  if (IsFf1(message.op)) return PlainFf1(message);
  if (message.op == Op::kHmacSm3) {
    return AskPeer(*peers::MakeOpenSslHmac(message.key), message);
  }
  if (message.op == Op::kDerivedGcmSeal || message.op == Op::kDerivedGcmOpen) {
    Message plain = message;
    plain.op = message.op == Op::kDerivedGcmSeal ? Op::kGcmSeal : Op::kGcmOpen;
    plain.key = Expected(
        {.op = Op::kCmac, .key = message.key, .input = message.derivation});
    return Expected(plain);
  }
  if (message.op == Op::kCtr && message.offset != 0) {
    Message whole = message;
    whole.offset = 0;
    whole.input.insert(whole.input.begin(), message.offset, 0);
    const Buffer output = Expected(whole);
    return {
        output.begin() + std::ssize(whole.input) - std::ssize(message.input),
        output.end()};
  }
  if (const auto gcrypt = peers::MakeLibgcrypt(message.op)) {
    return AskPeer(*gcrypt, message);
  }
  const auto openssl = peers::MakeOpenSsl(message.op);
  return openssl != nullptr ? AskPeer(*openssl, message)
                            : XtsGbFromEcb(message);
}

Outcome RunAlone(const sm4::Backend& backend, const Message& message) {
  const Keys keys(message);
  sm4::Job job = keys.MakeJob(message);
  Buffer output(sm4::OutputSize(job), 0xa5);  // So an unwritten byte shows.
  job.output = output;
  sm4::Run(backend, {&job, 1});
  return {job.result, output};
}

std::string HexOutput(const sm4::Backend& backend, const Message& message) {
  const Outcome outcome = RunAlone(backend, message);
  return outcome.result == sm4::Result::kOk
             ? ToHex(outcome.output)
             : std::string(sm4::Describe(outcome.result));
}

}  // namespace sm4d::testing
