// GCM. As EVP demands, Update gives plaintext before Final has checked the tag.

#include <algorithm>
#include <utility>

#include "client/openssl/tls_records.h"
#include "common/base/constant_time.h"
#include "sm4/stream.h"
#include "sm4/wipe.h"

namespace sm4d::provider {
namespace {

using sm4::kTagBytes;
using Tag = std::array<uint8_t, kTagBytes>;

// The default provider's limit.
constexpr size_t kMaxIvBytes = 128;

class Gcm : public Context {
 public:
  explicit Gcm(const sm4::Backend& backend) : stream_(backend) {}

  std::unique_ptr<Context> Copy() const override {
    return std::make_unique<Gcm>(*this);
  }

  Status Init(bool encrypts, Bytes key, Bytes iv) override {
    if (iv.data() != nullptr) {
      if (iv.empty() || iv.size() > kMaxIvBytes) {
        return {PROV_R_INVALID_IV_LENGTH};
      }
      iv_bytes_ = iv.size();
      std::ranges::copy(iv, iv_.begin());
      iv_state_ = IvState::kFresh;
    }
    if (key.data() != nullptr) {
      stream_.SetKey(key.first<sm4::kKeyBytes>());
      has_key_ = true;
    }
    const bool ends_message = key.data() != nullptr || encrypts != encrypts_;
    if (ends_message && iv_state_ == IvState::kInUse) {
      iv_state_ = IvState::kSpent;
    }
    encrypts_ = encrypts;
    return {};
  }

  Status Update(Bytes input, Output& output) override {
    return input.empty() ? Status{} : Crypt(input, output);
  }

  Status Crypt(Bytes input, Output& output) override {
    if (input.data() == nullptr) return Final(output);
    if (output.data != nullptr && output.room < input.size()) return kNoRoom;
    if (tls_aad_) return CryptTlsRecord(input, output);
    if (Status status = Begin(); !status.ok()) return status;
    output.written = input.size();
    if (output.data == nullptr) return StatusOf(stream_.Authenticate(input));
    return StatusOf(stream_.Update(Aligned(input, output.data),
                                   {output.data, input.size()}));
  }

  Status Final(Output& /*output*/) override {
    if (Status status = Begin(); !status.ok()) return status;
    if (!encrypts_ && tag_bytes_ == 0) return {PROV_R_TAG_NOT_SET};
    if (encrypts_) tag_bytes_ = kTagBytes;
    return Finish({tag_.data(), tag_bytes_});
  }

  Status Get(std::string_view name, OSSL_PARAM& param) override {
    if (name == OSSL_CIPHER_PARAM_IVLEN) {
      return Answered(PutNumber(iv_bytes_, param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TAGLEN) {
      return Answered(
          PutNumber(tag_bytes_ == 0 ? kTagBytes : tag_bytes_, param));
    }
    if (name == OSSL_CIPHER_PARAM_IV || name == OSSL_CIPHER_PARAM_UPDATED_IV) {
      return Answered(iv_state_ != IvState::kNone && PutBytes(iv(), param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TAG) {
      if (!encrypts_ || tag_bytes_ == 0) return {PROV_R_TAG_NOT_SET};
      const size_t size = param.data == nullptr ? kTagBytes : param.data_size;
      if (size == 0 || size > kTagBytes) return {PROV_R_INVALID_TAG};
      return Answered(PutBytes({tag_.data(), size}, param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD) {
      return Answered(PutNumber(tls_aad_ ? kTagBytes : 0, param));
    }
    if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN) {
      const std::optional<MutableBytes> room = BytesIn(param);
      return room ? TakeNextIv(*room) : kBadParam;
    }
    if (name == "iv-generated") return Answered(PutNumber(made_iv_, param));
    return {};
  }

  Status Set(std::string_view name, const OSSL_PARAM& param) override {
    const std::optional<Bytes> bytes = BytesIn(param);
    if (name == OSSL_CIPHER_PARAM_AEAD_TAG) {
      if (!bytes || bytes->empty() || bytes->size() > kTagBytes || encrypts_) {
        return {PROV_R_INVALID_TAG};
      }
      std::ranges::copy(*bytes, tag_.begin());
      tag_bytes_ = bytes->size();
    } else if (name == OSSL_CIPHER_PARAM_AEAD_IVLEN) {
      const uint64_t size = NumberIn(param).value_or(0);
      if (size == 0 || size > kMaxIvBytes) return {PROV_R_INVALID_IV_LENGTH};
      if (size != iv_bytes_ && iv_state_ != IvState::kNone) {
        iv_state_ = IvState::kSpent;
      }
      iv_bytes_ = size;
    } else if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_AAD) {
      return ReadTlsAad(param, encrypts_ ? 0 : kTagBytes, tls_aad_);
    } else if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED) {
      return bytes ? FixIv(*bytes) : kBadParam;
    } else if (name == OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV) {
      return bytes ? UsePeersIv(*bytes) : kBadParam;
    }
    return {};
  }

 private:
  enum class IvState : uint8_t { kNone, kFresh, kInUse, kSpent };

  MutableBytes iv() { return {iv_.data(), iv_bytes_}; }

  Status Start() {
    if (!has_key_) return kNoKey;
    iv_state_ = IvState::kInUse;
    return StatusOf(
        stream_.Start(encrypts_ ? sm4::Op::kGcmSeal : sm4::Op::kGcmOpen, iv()));
  }

  // Unless a message is in progress.
  Status Begin() {
    if (!has_key_) return kNoKey;
    if (iv_state_ == IvState::kInUse) return {};
    if (iv_state_ == IvState::kSpent) {
      return Refusal("each message needs a new IV");
    }
    if (iv_state_ == IvState::kNone) {
      if (!encrypts_ || iv_bytes_ < sm4::kGcmNonceBytes) {
        return Refusal("the IV is missing");
      }
      if (Status status = FillRandomly(iv()); !status.ok()) return status;
      made_iv_ = true;
    }
    return Start();
  }

  // Writes `tag` or checks it. EVP allows shorter tags than a Stream verifies.
  Status Finish(MutableBytes tag) {
    iv_state_ = IvState::kSpent;
    sm4::Secret<Tag> right;
    if (Status status = StatusOf(stream_.Finish(right)); !status.ok()) {
      return status;
    }
    if (encrypts_) std::ranges::copy(right, tag.begin());
    return encrypts_ || EqualInConstantTime(tag, {right.data(), tag.size()})
               ? Status{}
               : kBadTag;
  }

  // The IV is then a fixed part and a counter. A size of -1 stands for the
  // whole.
  Status FixIv(Bytes fixed) {
    if (fixed.size() == SIZE_MAX) {
      fixed = {fixed.data(), iv_bytes_};
    } else if (fixed.size() < kTlsFixedIvBytes ||
               fixed.size() + kTlsExplicitIvBytes > iv_bytes_) {
      return {PROV_R_INVALID_IV_LENGTH};
    }
    if (iv_bytes_ < kTlsExplicitIvBytes) return {PROV_R_INVALID_IV_LENGTH};
    std::ranges::copy(fixed, iv_.begin());
    if (encrypts_) {
      if (Status status = FillRandomly(iv().subspan(fixed.size()));
          !status.ok()) {
        return status;
      }
    }
    counts_ivs_ = true;
    iv_state_ = IvState::kFresh;
    return {};
  }

  Status TakeNextIv(MutableBytes end) {
    if (!counts_ivs_ || iv_bytes_ < kTlsExplicitIvBytes) {
      return Refusal("the IV has no fixed part");
    }
    if (Status status = Start(); !status.ok()) return status;
    const size_t size =
        end.empty() ? iv_bytes_ : std::min(end.size(), iv_bytes_);
    std::ranges::copy(iv().last(size), end.data());
    const MutableBytes counter = iv().last(kTlsExplicitIvBytes);
    for (size_t i = counter.size(); i > 0 && ++counter[i - 1] == 0;) --i;
    return {};
  }

  Status UsePeersIv(Bytes end) {
    if (!counts_ivs_ || encrypts_ || end.size() > iv_bytes_) {
      return Refusal("only a decrypting IV with a fixed part takes the rest");
    }
    std::ranges::copy(end, iv().last(end.size()).begin());
    return Start();
  }

  // The explicit IV, the text and the tag, in place.
  Status CryptTlsRecord(Bytes input, Output& output) {
    const TlsAad aad = *std::exchange(tls_aad_, std::nullopt);
    iv_state_ = IvState::kSpent;
    if (input.data() != output.data ||
        input.size() < kTlsExplicitIvBytes + kTagBytes) {
      return Refusal(
          "a TLS record has an IV and a tag, and is worked on in place");
    }
    const MutableBytes record(output.data, input.size());
    const MutableBytes explicit_iv = record.first(kTlsExplicitIvBytes);
    const MutableBytes text =
        record.first(record.size() - kTagBytes).subspan(kTlsExplicitIvBytes);
    Status status =
        encrypts_ ? TakeNextIv(explicit_iv) : UsePeersIv(explicit_iv);
    if (status.ok()) status = StatusOf(stream_.Authenticate(aad));
    if (status.ok()) status = StatusOf(stream_.Update(text, text));
    if (status.ok()) status = Finish(record.last(kTagBytes));
    if (!status.ok() && !encrypts_) sm4::Wipe(text.data(), text.size());
    output.written = encrypts_ ? record.size() : text.size();
    return status;
  }

  sm4::Stream stream_;
  bool encrypts_ = false;
  bool has_key_ = false;

  std::array<uint8_t, kMaxIvBytes> iv_ = {};
  size_t iv_bytes_ = sm4::kGcmNonceBytes;
  IvState iv_state_ = IvState::kNone;
  bool made_iv_ = false;
  bool counts_ivs_ = false;

  Tag tag_ = {};
  // Zero until there is one.
  size_t tag_bytes_ = 0;
  std::optional<TlsAad> tls_aad_;
};

}  // namespace

std::unique_ptr<Context> MakeGcm(const sm4::Backend& backend) {
  return std::make_unique<Gcm>(backend);
}

}  // namespace sm4d::provider
