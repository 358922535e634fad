#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <algorithm>
#include <stdexcept>

#include "bench/peers/peer.h"

namespace sm4d::peers {
namespace {

using sm4::Job;
using sm4::Op;

void Check(int status) {
  if (status <= 0) {
    throw std::runtime_error(std::string("OpenSSL: ") +
                             ERR_error_string(ERR_get_error(), nullptr));
  }
}

std::string Name() {
  return std::string("OpenSSL ") + OpenSSL_version(OPENSSL_VERSION_STRING);
}

// GCM takes only 12-byte IVs here.
class OpenSslCipher : public SerialPeer {
 public:
  // Takes over `cipher`.
  OpenSslCipher(EVP_CIPHER* cipher, Op op) : context_(EVP_CIPHER_CTX_new()) {
    const bool gb = op == Op::kXtsGbEncrypt || op == Op::kXtsGbDecrypt;
    std::string standard = gb ? "GB" : "IEEE";
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string("xts_standard", standard.data(), 0),
        OSSL_PARAM_construct_end()};
    Check(EVP_CipherInit_ex2(context_, cipher, nullptr, nullptr,
                             Encrypts(op) ? 1 : 0, settings));
    if (EVP_CIPHER_get_block_size(cipher) > 1) {
      Check(EVP_CIPHER_CTX_set_padding(context_, 0));
    }
    EVP_CIPHER_free(cipher);
  }
  ~OpenSslCipher() override { EVP_CIPHER_CTX_free(context_); }

  std::string name() const override { return Name(); }

 private:
  void SetKey(const Job& job) override {
    Check(EVP_CipherInit_ex2(context_, nullptr, JoinedKey(job).data(), nullptr,
                             -1, nullptr));
  }

  bool Crypt(const Job& job) override {
    const size_t size = std::min(job.input.size(), job.output.size());
    int written = 0;
    Check(EVP_CipherInit_ex2(context_, nullptr, nullptr, job.iv.data(), -1,
                             nullptr));
    if (job.input.size() != job.output.size() && !job.aad.empty()) {
      Check(EVP_CipherUpdate(context_, nullptr, &written, job.aad.data(),
                             static_cast<int>(job.aad.size())));
    }
    Check(EVP_CipherUpdate(context_, job.output.data(), &written,
                           job.input.data(), static_cast<int>(size)));
    if (job.input.size() > size) {
      Check(EVP_CIPHER_CTX_ctrl(context_, EVP_CTRL_AEAD_SET_TAG, job.tag_size,
                                const_cast<uint8_t*>(&job.input[size])));
      return EVP_CipherFinal_ex(context_, nullptr, &written) > 0;
    }
    if (job.output.size() > size) {
      Check(EVP_CipherFinal_ex(context_, nullptr, &written));
      Check(EVP_CIPHER_CTX_ctrl(context_, EVP_CTRL_AEAD_GET_TAG, job.tag_size,
                                &job.output[size]));
    }
    return true;
  }

  EVP_CIPHER_CTX* context_;
};

// It sets its key up once.
class OpenSslHmac : public Peer {
 public:
  explicit OpenSslHmac(std::span<const uint8_t> key) {
    EVP_MAC* hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
    context_ = EVP_MAC_CTX_new(hmac);
    EVP_MAC_free(hmac);
    std::string digest = "SM3";
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
        OSSL_PARAM_construct_end()};
    Check(EVP_MAC_init(context_, key.data(), key.size(), settings));
  }
  ~OpenSslHmac() override { EVP_MAC_CTX_free(context_); }

  std::string name() const override { return Name(); }

  void Run(std::span<Job> jobs) override {
    for (Job& job : jobs) {
      uint8_t mac[sm4::kHmacBytes];
      size_t size = 0;
      Check(EVP_MAC_init(context_, nullptr, 0, nullptr));
      Check(EVP_MAC_update(context_, job.input.data(), job.input.size()));
      Check(EVP_MAC_final(context_, mac, &size, sizeof(mac)));
      std::copy_n(mac, job.output.size(), job.output.begin());
      job.result = sm4::Result::kOk;
    }
  }

 private:
  EVP_MAC_CTX* context_;
};

const char* CipherName(Op op) {
  switch (op) {
    case Op::kCtr:
      return "SM4-CTR";
    case Op::kGcmSeal:
    case Op::kGcmOpen:
      return "SM4-GCM";
    case Op::kXtsIeeeEncrypt:
    case Op::kXtsIeeeDecrypt:
    case Op::kXtsGbEncrypt:
    case Op::kXtsGbDecrypt:
      return "SM4-XTS";
    case Op::kCbcEncrypt:
    case Op::kCbcDecrypt:
      return "SM4-CBC";
    default:
      return nullptr;
  }
}

}  // namespace

std::unique_ptr<Peer> MakeOpenSsl(Op op) {
  const char* name = CipherName(op);
  EVP_CIPHER* cipher =
      name == nullptr ? nullptr : EVP_CIPHER_fetch(nullptr, name, nullptr);
  if (cipher == nullptr) return nullptr;
  return std::make_unique<OpenSslCipher>(cipher, op);
}

std::unique_ptr<Peer> MakeOpenSslHmac(std::span<const uint8_t> key) {
  return std::make_unique<OpenSslHmac>(key);
}

std::unique_ptr<Peer> MakeOpenSslAes(Op op) {
  return std::make_unique<OpenSslCipher>(
      EVP_CIPHER_fetch(nullptr, "AES-128-GCM", nullptr), op);
}

}  // namespace sm4d::peers
