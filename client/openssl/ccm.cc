// CCM. EVP gives it all of a message's text in one Update.

#include <algorithm>
#include <vector>

#include "client/openssl/tls_records.h"

namespace sm4d::provider {
namespace {

constexpr size_t kMinNonceBytes = 7;
constexpr size_t kMaxNonceBytes = 13;

class Ccm : public Context {
 public:
  explicit Ccm(const sm4::Backend& backend) : backend_(backend) {}

  std::unique_ptr<Context> Copy() const override {
    return std::make_unique<Ccm>(*this);
  }

  Status Init(bool encrypts, Bytes key, Bytes iv) override {
    if (iv.data() != nullptr) {
      if (iv.size() != nonce_bytes_) return {PROV_R_INVALID_IV_LENGTH};
      std::ranges::copy(iv, nonce_.begin());
      stage_ = Stage::kHasNonce;
    }
    if (key.data() != nullptr) {
      key_ = std::make_shared<sm4::Key>(
          sm4::Key::Expanded(key.first<sm4::kKeyBytes>()));
    }
    encrypts_ = encrypts;
    return {};
  }

  // With no output, a null input states the text's length, and any other is
  // associated data.
  Status Update(Bytes input, Output& output) override {
    if (key_ == nullptr) return kNoKey;
    if (output.data != nullptr && output.room < input.size()) return kNoRoom;
    if (tls_aad_) return CryptTlsRecord(input, output);
    if (output.data != nullptr && input.data() == nullptr) return {};
    if (!is_under_way()) {
      return Refusal(
          "each message needs a new IV, and all its text in one call");
    }
    output.written = input.size();
    if (output.data != nullptr) {
      return CryptText(Aligned(input, output.data), output.data);
    }
    if (input.data() == nullptr) {
      stage_ = Stage::kHasLength;
      text_bytes_ = input.size();
      aad_.clear();
    } else if (!input.empty()) {
      if (stage_ != Stage::kHasLength) {
        return Refusal("the text's length comes before associated data");
      }
      aad_.insert(aad_.end(), input.begin(), input.end());
    }
    return {};
  }

  // A message that has had no text is empty, and its tag is still to be
  // settled.
  Status Final(Output& /*output*/) override {
    if (key_ == nullptr) return kNoKey;
    if (is_under_way()) return CryptText({}, nullptr);
    return stage_ == Stage::kFailed ? kBadTag : Status{};
  }

  Status Crypt(Bytes input, Output& output) override {
    return input.data() == nullptr && output.data != nullptr
               ? Final(output)
               : Update(input, output);
  }

  Status Get(std::string_view name, OSSL_PARAM& param) override {
    if (name == OSSL_CIPHER_PARAM_IVLEN) {
      return Answered(PutNumber(nonce_bytes_, param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TAGLEN) {
      return Answered(PutNumber(tag_bytes_, param));
    }
    if (name == OSSL_CIPHER_PARAM_IV || name == OSSL_CIPHER_PARAM_UPDATED_IV) {
      return Answered(PutBytes({nonce_.data(), nonce_bytes_}, param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD) {
      return Answered(PutNumber(tls_aad_ ? tag_bytes_ : 0, param));
    }
    if (name != OSSL_CIPHER_PARAM_AEAD_TAG) return {};
    if (!encrypts_ || stage_ != Stage::kSealed) return {PROV_R_TAG_NOT_SET};
    if (param.data_size != tag_bytes_) return {PROV_R_INVALID_TAG_LENGTH};
    stage_ = Stage::kIdle;
    return Answered(PutBytes({tag_.data(), tag_bytes_}, param));
  }

  Status Set(std::string_view name, const OSSL_PARAM& param) override {
    const std::optional<Bytes> bytes = BytesIn(param);
    if (name == OSSL_CIPHER_PARAM_AEAD_TAG) {
      const size_t size = param.data_size;
      if (param.data_type != OSSL_PARAM_OCTET_STRING) return kBadParam;
      if (size % 2 != 0 || size < 4 || size > tag_.size()) {
        return {PROV_R_INVALID_TAG_LENGTH};
      }
      if (bytes && encrypts_) return {PROV_R_TAG_NOT_NEEDED};
      if (bytes) std::ranges::copy(*bytes, tag_.begin());
      has_tag_ = bytes || (has_tag_ && size == tag_bytes_);
      // A tag of another size is another tag, not a part of this one.
      if (size != tag_bytes_ && stage_ == Stage::kSealed) stage_ = Stage::kIdle;
      tag_bytes_ = size;
    } else if (name == OSSL_CIPHER_PARAM_AEAD_IVLEN) {
      const uint64_t size = NumberIn(param).value_or(0);
      if (size < kMinNonceBytes || size > kMaxNonceBytes) {
        return {PROV_R_INVALID_IV_LENGTH};
      }
      if (size != nonce_bytes_) stage_ = Stage::kIdle;
      nonce_bytes_ = size;
    } else if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_AAD) {
      return ReadTlsAad(param, encrypts_ ? 0 : tag_bytes_, tls_aad_);
    } else if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED) {
      if (!bytes || bytes->size() != kTlsFixedIvBytes) {
        return {PROV_R_INVALID_IV_LENGTH};
      }
      std::ranges::copy(*bytes, nonce_.begin());
    }
    return {};
  }

 private:
  enum class Stage : uint8_t { kIdle, kHasNonce, kHasLength, kSealed, kFailed };

  bool is_under_way() const {
    return stage_ == Stage::kHasNonce || stage_ == Stage::kHasLength;
  }

  Status Run(Bytes aad, Bytes input, uint8_t* output, MutableBytes tag) const {
    sm4::Job job = {.op = encrypts_ ? sm4::Op::kCcmSeal : sm4::Op::kCcmOpen,
                    .key = key_.get(),
                    .iv = {nonce_.data(), nonce_bytes_},
                    .aad = aad,
                    .input = input,
                    .output = {output, input.size()},
                    .detached_tag = tag.data(),
                    .tag_size = static_cast<uint8_t>(tag.size())};
    sm4::Run(backend_, {&job, 1});
    if (job.result == sm4::Result::kAuthenticationFailed) {
      return Refusal("the tag does not match");
    }
    return StatusOf(job.result);
  }

  Status CryptText(Bytes input, uint8_t* output) {
    if (stage_ == Stage::kHasNonce) {
      aad_.clear();
    } else if (input.size() != text_bytes_) {
      return Refusal("the text does not have the length that was stated");
    }
    if (!encrypts_ && !has_tag_) return {PROV_R_TAG_NOT_SET};
    const Status status = Run(aad_, input, output, {tag_.data(), tag_bytes_});
    has_tag_ = false;
    stage_ = !status.ok() ? Stage::kFailed
             : encrypts_  ? Stage::kSealed
                          : Stage::kIdle;
    return status;
  }

  // The explicit IV, which is the sequence number, the text and the tag.
  Status CryptTlsRecord(Bytes input, Output& output) {
    if (input.data() == nullptr || input.data() != output.data ||
        input.size() < kTlsExplicitIvBytes + tag_bytes_) {
      return Refusal(
          "a TLS record has an IV and a tag, and is worked on in place");
    }
    const MutableBytes record(output.data, input.size());
    if (encrypts_) {
      std::copy_n(tls_aad_->begin(), kTlsExplicitIvBytes, record.begin());
    }
    std::copy_n(record.begin(), kTlsExplicitIvBytes, &nonce_[kTlsFixedIvBytes]);
    const MutableBytes text =
        record.first(record.size() - tag_bytes_).subspan(kTlsExplicitIvBytes);
    output.written = encrypts_ ? record.size() : text.size();
    return Run(*tls_aad_, text, text.data(), record.last(tag_bytes_));
  }

  const sm4::Backend& backend_;
  std::shared_ptr<const sm4::Key> key_;
  bool encrypts_ = false;
  Stage stage_ = Stage::kIdle;

  // The sizes start as the default provider's do.
  std::array<uint8_t, kMaxNonceBytes> nonce_ = {};
  size_t nonce_bytes_ = kMinNonceBytes;
  std::array<uint8_t, sm4::kTagBytes> tag_ = {};
  size_t tag_bytes_ = 12;
  // Whether the caller has given one for this message.
  bool has_tag_ = false;

  size_t text_bytes_ = 0;
  std::vector<uint8_t> aad_;
  std::optional<TlsAad> tls_aad_;
};

}  // namespace

std::unique_ptr<Context> MakeCcm(const sm4::Backend& backend) {
  return std::make_unique<Ccm>(backend);
}

}  // namespace sm4d::provider
