// ECB, CBC, CFB, OFB and CTR.

#include <openssl/evp.h>
#include <openssl/prov_ssl.h>

#include <algorithm>

#include "client/openssl/tls_records.h"
#include "common/base/constant_time.h"
#include "sm4/stream.h"
#include "sm4/wipe.h"

namespace sm4d::provider {
namespace {

using enum sm4::Op;
using sm4::kBlockBytes;
using Block = std::array<uint8_t, kBlockBytes>;

class Classic : public Context {
 public:
  Classic(unsigned mode, const sm4::Backend& backend)
      : mode_(mode), stream_(backend) {}

  std::unique_ptr<Context> Copy() const override {
    return std::make_unique<Classic>(*this);
  }

  // With no IV, CTR goes on from its next block, and the others start again.
  Status Init(bool encrypts, Bytes key, Bytes iv) override {
    NoteIv();
    if (iv.data() != nullptr && mode_ != EVP_CIPH_ECB_MODE) {
      if (iv.size() != kBlockBytes) return {PROV_R_INVALID_IV_LENGTH};
      std::ranges::copy(iv, first_iv_.begin());
      has_iv_ = true;
    }
    if (has_iv_ && (iv.data() != nullptr || mode_ != EVP_CIPH_CTR_MODE)) {
      static_cast<Block&>(iv_) = first_iv_;
    }
    encrypts_ = encrypts;
    held_bytes_ = 0;
    if (key.data() != nullptr) {
      stream_.SetKey(key.first<sm4::kKeyBytes>());
      has_key_ = true;
    }
    return Start(0);
  }

  Status Update(Bytes input, Output& output) override {
    if (!takes_whole_blocks()) {
      return input.empty() && has_key_ ? Status{} : Crypt(input, output);
    }
    if (!has_key_) return kNoKey;
    if (tls_version_ != 0) return CryptTlsRecord(input, output);

    // Until the end, any block of ciphertext might be the one with the padding.
    const size_t total = held_bytes_ + input.size();
    const bool holds_block = pads_ && !encrypts_ && total > 0;
    const size_t ready =
        (total - (holds_block ? 1 : 0)) / kBlockBytes * kBlockBytes;
    if (ready == 0) {
      std::ranges::copy(input, held_.begin() + held_bytes_);
      held_bytes_ = total;
      return {};
    }
    if (output.data == nullptr || output.room < ready) return kNoRoom;
    const Bytes rest = input.last(total - ready);
    input = input.first(input.size() - rest.size());
    sm4::Secret<Block> next;
    std::ranges::copy(rest, next.begin());
    if (held_bytes_ > 0) {
      if (!input.empty()) {
        std::memmove(output.data + held_bytes_, input.data(), input.size());
      }
      std::memcpy(output.data, held_.data(), held_bytes_);
      input = {output.data, ready};
    }
    std::copy_n(next.begin(), rest.size(), held_.begin());
    held_bytes_ = rest.size();
    return Crypt(input, output);
  }

  Status Final(Output& output) override {
    if (!has_key_) return kNoKey;
    if (!takes_whole_blocks()) return {};
    if (tls_version_ != 0) return Refusal("a TLS record has no final call");
    if (!pads_ && held_bytes_ == 0) return {};
    if (pads_ && encrypts_) {
      std::fill(held_.begin() + held_bytes_, held_.end(),
                kBlockBytes - held_bytes_);
    } else if (held_bytes_ != kBlockBytes) {
      return {PROV_R_WRONG_FINAL_BLOCK_LENGTH};
    }
    if (output.data == nullptr || (encrypts_ && output.room < kBlockBytes)) {
      return kNoRoom;
    }
    sm4::Secret<Block> last;
    if (Status status = StatusOf(stream_.Update(held_, last)); !status.ok()) {
      return status;
    }
    held_bytes_ = 0;
    size_t size = kBlockBytes;
    if (pads_ && !encrypts_) {
      size -= Pkcs7Bytes(last);
      if (size == kBlockBytes) return {PROV_R_BAD_DECRYPT};
    }
    if (output.room < size) return kNoRoom;
    std::copy_n(last.begin(), size, output.data);
    output.written = size;
    return {};
  }

  Status Crypt(Bytes input, Output& output) override {
    if (!has_key_) return kNoKey;
    if (input.empty()) return {};
    if (output.data == nullptr || output.room < input.size()) return kNoRoom;
    output.written = input.size();
    return StatusOf(stream_.Update(Aligned(input, output.data),
                                   {output.data, input.size()}));
  }

  Status Get(std::string_view name, OSSL_PARAM& param) override {
    const size_t iv_bytes = mode_ == EVP_CIPH_ECB_MODE ? 0 : kBlockBytes;
    bool put = true;
    if (name == OSSL_CIPHER_PARAM_IVLEN) {
      put = PutNumber(iv_bytes, param);
    } else if (name == OSSL_CIPHER_PARAM_PADDING) {
      put = PutNumber(pads_, param);
    } else if (name == OSSL_CIPHER_PARAM_NUM) {
      put = PutNumber(stream_.block_offset(), param);
    } else if (name == OSSL_CIPHER_PARAM_IV) {
      put = PutBytes({first_iv_.data(), iv_bytes}, param);
    } else if (name == OSSL_CIPHER_PARAM_UPDATED_IV) {
      NoteIv();
      put = PutBytes({iv_.data(), iv_bytes}, param);
    } else if (name == OSSL_CIPHER_PARAM_TLS_MAC) {
      put = PutBytes({tls_mac_.data(), tls_mac_bytes_}, param);
    }
    return Answered(put);
  }

  Status Set(std::string_view name, const OSSL_PARAM& param) override {
    const std::optional<uint64_t> number = NumberIn(param);
    if (name == OSSL_CIPHER_PARAM_PADDING) {
      if (!number) return kBadParam;
      pads_ = *number != 0;
    } else if (name == OSSL_CIPHER_PARAM_NUM && !takes_whole_blocks()) {
      if (!number || *number >= kBlockBytes) return kBadParam;
      NoteIv();
      return Start(*number);
    } else if (name == OSSL_CIPHER_PARAM_TLS_VERSION) {
      if (!number) return kBadParam;
      if (*number == SSL3_VERSION ||
          (*number != 0 && mode_ != EVP_CIPH_CBC_MODE)) {
        return Refusal("no such protocol has this mode of SM4");
      }
      tls_version_ = *number;
    } else if (name == OSSL_CIPHER_PARAM_TLS_MAC_SIZE) {
      if (!number || *number > kMaxTlsMacBytes) return kBadParam;
      tls_mac_bytes_ = *number;
    }
    return {};
  }

 private:
  bool takes_whole_blocks() const {
    return mode_ == EVP_CIPH_ECB_MODE || mode_ == EVP_CIPH_CBC_MODE;
  }

  sm4::Op op() const {
    switch (mode_) {
      case EVP_CIPH_ECB_MODE:
        return encrypts_ ? kEcbEncrypt : kEcbDecrypt;
      case EVP_CIPH_CBC_MODE:
        return encrypts_ ? kCbcEncrypt : kCbcDecrypt;
      case EVP_CIPH_CFB_MODE:
        return encrypts_ ? kCfbEncrypt : kCfbDecrypt;
      default:
        return mode_ == EVP_CIPH_OFB_MODE ? kOfb : kCtr;
    }
  }

  void NoteIv() {
    if (has_key_) static_cast<Block&>(iv_) = stream_.next_iv();
  }

  Status Start(size_t block_offset) {
    if (!has_key_) return {};
    // Within a block, OpenSSL's counter is already that of the next.
    if (mode_ == EVP_CIPH_CTR_MODE && block_offset != 0) {
      for (size_t i = kBlockBytes; i > 0 && iv_[i - 1]-- == 0;) --i;
    }
    return StatusOf(stream_.Start(op(), iv_, block_offset));
  }

  Status CryptTlsRecord(Bytes input, Output& output) {
    if (input.data() == nullptr || input.data() != output.data || !pads_) {
      return Refusal("a TLS record is padded, and worked on in place");
    }
    if (encrypts_) {
      const size_t padding = kBlockBytes - input.size() % kBlockBytes;
      if (output.room < input.size() + padding) return kNoRoom;
      std::fill_n(output.data + input.size(), padding, padding - 1);
      return Crypt({output.data, input.size() + padding}, output);
    }
    const size_t explicit_iv = tls_version_ == TLS1_VERSION ? 0 : kBlockBytes;
    if (input.size() < explicit_iv) return Refusal("the record is too short");
    if (Status status = Crypt(input, output); !status.ok()) return status;
    return SplitCbcRecord(input.subspan(explicit_iv),
                          {tls_mac_.data(), tls_mac_bytes_}, output.written);
  }

  const unsigned mode_;
  sm4::Stream stream_;
  bool encrypts_ = true;
  bool has_key_ = false;
  bool has_iv_ = false;
  bool pads_ = true;
  Block first_iv_ = {};
  // As NoteIv last found it. In CFB and OFB it may hold keystream.
  sm4::Secret<Block> iv_ = {};
  sm4::Secret<Block> held_ = {};
  size_t held_bytes_ = 0;

  uint64_t tls_version_ = 0;
  sm4::Secret<std::array<uint8_t, kMaxTlsMacBytes>> tls_mac_ = {};
  size_t tls_mac_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Context> MakeClassic(unsigned mode,
                                     const sm4::Backend& backend) {
  return std::make_unique<Classic>(mode, backend);
}

}  // namespace sm4d::provider
