#include "tests/cpu/plain_ff1.h"

#include <openssl/bn.h>

#include <memory>

namespace sm4d::testing {
namespace {

using Number = std::shared_ptr<BIGNUM>;

Number Zero() { return {BN_new(), BN_free}; }

Number NumberOf(std::span<const uint8_t> numerals, uint32_t radix) {
  Number number = Zero();
  for (size_t i = 0; i < numerals.size(); i += 2) {
    BN_mul_word(number.get(), radix);
    BN_add_word(number.get(), numerals[i + 1] << 8 | numerals[i]);
  }
  return number;
}

Number Power(uint32_t radix, size_t exponent) {
  Buffer numerals(2 * (exponent + 1));
  numerals[0] = 1;
  return NumberOf(numerals, radix);
}

void Append(uint64_t number, int bytes, Buffer& to) {
  while (bytes-- > 0) to.push_back(number >> 8 * bytes);
}

}  // namespace

Buffer PlainFf1(const Message& message) {
  const uint32_t radix = message.radix;
  const size_t n = message.input.size() / 2;
  const size_t lengths[] = {n / 2, n - n / 2};
  Number a = NumberOf(std::span(message.input).first(2 * lengths[0]), radix);
  Number b = NumberOf(std::span(message.input).last(2 * lengths[1]), radix);
  const Number largest = Power(radix, lengths[1]);
  BN_sub_word(largest.get(), 1);
  const int b_bytes = BN_num_bytes(largest.get());
  const int d = 4 * ((b_bytes + 3) / 4) + 4;
  const bool encrypts = message.op == Op::kFf1Encrypt;
  const std::shared_ptr<BN_CTX> scratch(BN_CTX_new(), BN_CTX_free);

  for (int step = 0; step < 10; ++step) {
    const int i = encrypts ? step : 9 - step;
    if (!encrypts) std::swap(a, b);
    Buffer text = {1, 2, 1};
    Append(radix, 3, text);
    Append(10, 1, text);
    Append(lengths[0], 1, text);
    Append(n, 4, text);
    Append(message.aad.size(), 4, text);
    text.insert(text.end(), message.aad.begin(), message.aad.end());
    while ((text.size() + 1 + b_bytes) % 16 != 0) text.push_back(0);
    text.push_back(i);
    text.resize(text.size() + b_bytes);
    BN_bn2binpad(b.get(), &text[text.size() - b_bytes], b_bytes);
    text = Expected({.op = Op::kCbcEncrypt,
                     .key = message.key,
                     .iv = Buffer(16),
                     .input = text});

    Buffer s(text.end() - 16, text.end());
    for (uint8_t j = 1; std::ssize(s) < d; ++j) {
      Buffer block(s.begin(), s.begin() + 16);
      block[15] ^= j;
      block =
          Expected({.op = Op::kEcbEncrypt, .key = message.key, .input = block});
      s.insert(s.end(), block.begin(), block.end());
    }
    const Number y(BN_bin2bn(s.data(), d, nullptr), BN_free);
    (encrypts ? BN_mod_add : BN_mod_sub)(a.get(), a.get(), y.get(),
                                         Power(radix, lengths[i % 2]).get(),
                                         scratch.get());
    if (encrypts) std::swap(a, b);
  }

  Buffer output(2 * n);
  for (size_t i = n; i-- > 0;) {
    const auto numeral = BN_div_word((i < lengths[0] ? a : b).get(), radix);
    output[2 * i] = numeral;
    output[2 * i + 1] = numeral >> 8;
  }
  return output;
}

}  // namespace sm4d::testing
