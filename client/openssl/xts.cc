// XTS. Each Update is one data unit, under the same tweak.

#include <strings.h>

#include <algorithm>
#include <array>

#include "client/openssl/context.h"

namespace sm4d::provider {
namespace {

using enum sm4::Op;

bool IsNamed(std::optional<std::string_view> text, std::string_view name) {
  return text && text->size() == name.size() &&
         // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): sized.
         strncasecmp(text->data(), name.data(), name.size()) == 0;
}

class Xts : public Context {
 public:
  explicit Xts(const sm4::Backend& backend) : backend_(backend) {}

  std::unique_ptr<Context> Copy() const override {
    return std::make_unique<Xts>(*this);
  }

  Status Init(bool encrypts, Bytes key, Bytes iv) override {
    if (iv.data() != nullptr) {
      if (iv.size() != tweak_.size()) return {PROV_R_INVALID_IV_LENGTH};
      std::ranges::copy(iv, tweak_.begin());
      has_tweak_ = true;
    }
    if (key.data() != nullptr) {
      keys_ = std::make_shared<Keys>(
          Keys{sm4::Key::Expanded(key.first<sm4::kKeyBytes>()),
               sm4::Key::Expanded(key.last<sm4::kKeyBytes>())});
    }
    encrypts_ = encrypts;
    return {};
  }

  Status Update(Bytes input, Output& output) override {
    if (keys_ == nullptr) return kNoKey;
    if (!has_tweak_) return Refusal("the tweak is missing");
    if (output.data == nullptr || output.room < input.size()) return kNoRoom;
    // OpenSSL's own SM4 takes a key with equal halves, so data may be under
    // one.
    sm4::Job job = {.op = is_ieee_
                              ? (encrypts_ ? kXtsIeeeEncrypt : kXtsIeeeDecrypt)
                              : (encrypts_ ? kXtsGbEncrypt : kXtsGbDecrypt),
                    .key = &keys_->text,
                    .iv = tweak_,
                    .input = Aligned(input, output.data),
                    .output = {output.data, input.size()},
                    .tweak_key = &keys_->tweak,
                    .allow_equal_xts_keys = true};
    sm4::Run(backend_, {&job, 1});
    output.written = input.size();
    return StatusOf(job.result);
  }

  Status Final(Output& /*output*/) override { return {}; }

  Status Get(std::string_view name, OSSL_PARAM& param) override {
    if (name == OSSL_CIPHER_PARAM_IVLEN) {
      return Answered(PutNumber(tweak_.size(), param));
    }
    if (name == OSSL_CIPHER_PARAM_IV || name == OSSL_CIPHER_PARAM_UPDATED_IV) {
      return Answered(PutBytes(tweak_, param));
    }
    if (name == OSSL_CIPHER_PARAM_NUM || name == OSSL_CIPHER_PARAM_PADDING) {
      return Answered(PutNumber(name == OSSL_CIPHER_PARAM_PADDING, param));
    }
    return {};
  }

  Status Set(std::string_view name, const OSSL_PARAM& param) override {
    if (name != kXtsStandard) return {};
    const std::optional<std::string_view> standard = TextIn(param);
    if (!IsNamed(standard, "GB") && !IsNamed(standard, "IEEE")) {
      return {PROV_R_FAILED_TO_SET_PARAMETER, "xts_standard is GB or IEEE"};
    }
    is_ieee_ = IsNamed(standard, "IEEE");
    return {};
  }

 private:
  struct Keys {
    sm4::Key text;
    sm4::Key tweak;
  };

  const sm4::Backend& backend_;
  std::shared_ptr<const Keys> keys_;
  std::array<uint8_t, sm4::kBlockBytes> tweak_ = {};
  bool has_tweak_ = false;
  bool encrypts_ = true;
  bool is_ieee_ = false;
};

}  // namespace

std::unique_ptr<Context> MakeXts(const sm4::Backend& backend) {
  return std::make_unique<Xts>(backend);
}

}  // namespace sm4d::provider
