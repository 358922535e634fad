#include <gcrypt.h>

#include <algorithm>
#include <stdexcept>

#include "bench/peers/peer.h"

namespace sm4d::peers {
namespace {

using sm4::Job;
using sm4::Op;

void Check(gcry_error_t error) {
  if (error != 0) {
    throw std::runtime_error(std::string("libgcrypt: ") + gcry_strerror(error));
  }
}

// The first call also initialises the library.
std::string Name() {
  const std::string version = gcry_check_version(nullptr);
  return "libgcrypt " + version.substr(0, version.find('-'));
}

class GcryptCipher : public SerialPeer {
 public:
  explicit GcryptCipher(int mode) : name_(Name()), mode_(mode) {
    Check(gcry_cipher_open(&handle_, GCRY_CIPHER_SM4, mode, 0));
  }
  ~GcryptCipher() override { gcry_cipher_close(handle_); }

  std::string name() const override { return name_; }

 private:
  void SetKey(const Job& job) override {
    Check(gcry_cipher_setkey(
        handle_, JoinedKey(job).data(),
        mode_ == GCRY_CIPHER_MODE_XTS || mode_ == GCRY_CIPHER_MODE_SIV ? 32
                                                                       : 16));
  }

  bool Crypt(const Job& job) override {
    const size_t size = std::min(job.input.size(), job.output.size());
    if (mode_ == GCRY_CIPHER_MODE_SIV) return CryptSiv(job, size);
    Start(job, size);
    const auto crypt =
        Encrypts(job.op) ? gcry_cipher_encrypt : gcry_cipher_decrypt;
    if (size > 0) {
      Check(crypt(handle_, job.output.data(), size, job.input.data(), size));
    }
    if (job.output.size() > size) {
      Check(gcry_cipher_gettag(handle_, &job.output[size], job.tag_size));
    }
    return job.input.size() == size ||
           gcry_cipher_checktag(handle_, &job.input[size], job.tag_size) == 0;
  }

  bool CryptSiv(const Job& job, size_t size) {
    // Null would stand for no string, or for working in place.
    static uint8_t nothing = 0;
    const auto data = [](auto bytes) {
      return bytes.empty() ? &nothing : bytes.data();
    };
    Check(gcry_cipher_reset(handle_));
    Check(gcry_cipher_authenticate(handle_, data(job.aad), job.aad.size()));
    uint8_t* const out = data(job.output.last(size));
    const uint8_t* const in = data(job.input.last(size));
    if (job.op == Op::kSivOpen) {
      Check(gcry_cipher_set_decryption_tag(
          handle_, const_cast<uint8_t*>(job.input.data()), 16));
      return gcry_cipher_decrypt(handle_, out, size, in, size) == 0;
    }
    Check(gcry_cipher_encrypt(handle_, out, size, in, size));
    Check(gcry_cipher_gettag(handle_, job.output.data(), 16));
    return true;
  }

  void Start(const Job& job, size_t size) {
    if (mode_ == GCRY_CIPHER_MODE_CTR) {
      Check(gcry_cipher_setctr(handle_, job.iv.data(), job.iv.size()));
    } else if (mode_ != GCRY_CIPHER_MODE_ECB) {
      Check(gcry_cipher_setiv(handle_, job.iv.data(), job.iv.size()));
    }
    if (mode_ == GCRY_CIPHER_MODE_CCM) {
      uint64_t lengths[] = {size, job.aad.size(), job.tag_size};
      Check(gcry_cipher_ctl(handle_, GCRYCTL_SET_CCM_LENGTHS, lengths,
                            sizeof(lengths)));
    }
    if ((mode_ == GCRY_CIPHER_MODE_CCM || mode_ == GCRY_CIPHER_MODE_GCM) &&
        !job.aad.empty()) {
      Check(gcry_cipher_authenticate(handle_, job.aad.data(), job.aad.size()));
    }
  }

  std::string name_;
  int mode_;
  gcry_cipher_hd_t handle_ = nullptr;
};

class GcryptCmac : public SerialPeer {
 public:
  GcryptCmac() : name_(Name()) {
    Check(gcry_mac_open(&handle_, GCRY_MAC_CMAC_SM4, 0, nullptr));
  }
  ~GcryptCmac() override { gcry_mac_close(handle_); }

  std::string name() const override { return name_; }

 private:
  void SetKey(const Job& job) override {
    Check(gcry_mac_setkey(handle_, job.key->bytes().data(), 16));
  }

  bool Crypt(const Job& job) override {
    size_t size = job.output.size();
    Check(gcry_mac_reset(handle_));
    if (!job.input.empty()) {
      Check(gcry_mac_write(handle_, job.input.data(), job.input.size()));
    }
    Check(gcry_mac_read(handle_, job.output.data(), &size));
    return true;
  }

  std::string name_;
  gcry_mac_hd_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Peer> MakeLibgcrypt(Op op) {
  switch (op) {
    case Op::kCtr:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_CTR);
    case Op::kGcmSeal:
    case Op::kGcmOpen:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_GCM);
    case Op::kCcmSeal:
    case Op::kCcmOpen:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_CCM);
    case Op::kXtsIeeeEncrypt:
    case Op::kXtsIeeeDecrypt:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_XTS);
    case Op::kCfbEncrypt:
    case Op::kCfbDecrypt:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_CFB);
    case Op::kSivSeal:
    case Op::kSivOpen:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_SIV);
    case Op::kOfb:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_OFB);
    case Op::kCbcEncrypt:
    case Op::kCbcDecrypt:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_CBC);
    case Op::kEcbDecrypt:
    case Op::kEcbEncrypt:
      return std::make_unique<GcryptCipher>(GCRY_CIPHER_MODE_ECB);
    case Op::kCmac:
      return std::make_unique<GcryptCmac>();
    default:
      return nullptr;
  }
}

void DisableLibgcryptFeatures(const std::string& features) {
  Check(gcry_control(GCRYCTL_DISABLE_HWF, features.c_str(), nullptr));
}

}  // namespace sm4d::peers
