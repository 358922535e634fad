// EVP, from a libcrypto that is named at run time, and one call made through
// two providers at once.

#ifndef TESTS_OPENSSL_EVP_H_
#define TESTS_OPENSSL_EVP_H_

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "tests/support/bytes.h"

// Calls that function of a Library.
#define SM4D_EVP(library, function, ...) \
  (library).Find<decltype(&(function))>(#function)(__VA_ARGS__)

namespace sm4d::testing {

// With the default provider and ours loaded. It lasts as long as the process.
class Library {
 public:
  explicit Library(const std::string& path)
      : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
    for (const char* name : {"default", SM4D_PROVIDER}) {
      providers_.push_back(SM4D_EVP(*this, OSSL_PROVIDER_load, nullptr, name));
      if (providers_.back() == nullptr) {
        throw std::runtime_error(path + " cannot load " + name);
      }
    }
  }

  template <typename Function>
  Function Find(const char* name) const {
    return reinterpret_cast<Function>(dlsym(handle_, name));
  }

  std::shared_ptr<EVP_CIPHER> Fetch(const std::string& name,
                                    const std::string& provider) const {
    EVP_CIPHER* cipher =
        SM4D_EVP(*this, EVP_CIPHER_fetch, nullptr, name.c_str(),
                 ("provider=" + provider).c_str());
    TakeReason();
    if (cipher == nullptr) return nullptr;
    return {cipher, Find<decltype(&EVP_CIPHER_free)>("EVP_CIPHER_free")};
  }

  // Of the first queued error, or zero. It empties the queue.
  int TakeReason() const {
    const auto error = SM4D_EVP(*this, ERR_get_error);
    SM4D_EVP(*this, ERR_clear_error);
    return ERR_GET_REASON(error);
  }

  OSSL_PROVIDER* ours() const { return providers_.back(); }

 private:
  void* handle_;
  std::vector<OSSL_PROVIDER*> providers_;
};

// Nothing if the call failed.
using Answer = std::optional<Buffer>;

inline const uint8_t* DataOf(const std::optional<Buffer>& bytes) {
  static constexpr uint8_t kEmpty = 0;
  if (!bytes) return nullptr;
  return bytes->empty() ? &kEmpty : bytes->data();
}

class Evp {
 public:
  Evp(const Library& library, const std::string& name,
      const std::string& provider)
      : library_(library), context_(SM4D_EVP(library, EVP_CIPHER_CTX_new)) {
    const auto cipher = library.Fetch(name, provider);
    if (SM4D_EVP(library, EVP_CipherInit_ex, context_, cipher.get(), nullptr,
                 nullptr, nullptr, 1) != 1) {
      throw std::runtime_error(provider + " has no " + name);
    }
  }
  Evp(const Evp& other) : library_(other.library_), context_(other.Copy()) {}
  ~Evp() { SM4D_EVP(library_, EVP_CIPHER_CTX_free, context_); }

  // Goes on in a copy, and frees the original.
  Answer Move() {
    SM4D_EVP(library_, EVP_CIPHER_CTX_free, std::exchange(context_, Copy()));
    return Buffer();
  }

  Answer Init(int encrypts, const std::optional<Buffer>& key,
              const std::optional<Buffer>& iv) {
    return If(SM4D_EVP(library_, EVP_CipherInit_ex, context_, nullptr, nullptr,
                       DataOf(key), DataOf(iv), encrypts) == 1);
  }

  // The output starts `shift` bytes after the input, or lies apart. The buffers
  // are no larger than EVP allows, so that a sanitizer sees any overrun.
  Answer Update(const Buffer& input, std::optional<int> shift = {},
                size_t spare = 0) {
    const int block =
        SM4D_EVP(library_, EVP_CIPHER_CTX_get_block_size, context_);
    const size_t room = input.size() + (block > 1 ? block : 0) + spare;
    Buffer memory(std::max<size_t>(room + std::abs(shift.value_or(0)), 1),
                  0xa5);
    const std::optional<Buffer> apart = input;
    const uint8_t* in = DataOf(apart);
    uint8_t* const out = memory.data() + std::max(shift.value_or(0), 0);
    if (shift) {
      in = std::copy(input.begin(), input.end(), out - *shift) - input.size();
    }
    int written = -1;
    if (SM4D_EVP(library_, EVP_CipherUpdate, context_, out, &written, in,
                 input.size()) != 1) {
      return {};
    }
    last_ = {out, out + room};
    return Buffer(out, out + written);
  }

  // With no `aad`, this states CCM's length.
  Answer Authenticate(const std::optional<Buffer>& aad, int length = 0) {
    int written = 0;
    return If(SM4D_EVP(library_, EVP_CipherUpdate, context_, nullptr, &written,
                       DataOf(aad), aad ? aad->size() : length) == 1);
  }

  Answer OneShot(const Buffer& input) {
    Buffer output(input.size());
    return If(SM4D_EVP(library_, EVP_Cipher, context_, output.data(),
                       input.data(), input.size()) > 0,
              output);
  }

  Answer Final() {
    Buffer output(16);
    int written = 0;
    if (SM4D_EVP(library_, EVP_CipherFinal_ex, context_, output.data(),
                 &written) != 1) {
      return {};
    }
    output.resize(written);
    return output;
  }

  // Gives `data` as the call has left it, then what the call returned.
  Answer Control(int what, int number, std::optional<Buffer> data = {}) {
    const int result = SM4D_EVP(library_, EVP_CIPHER_CTX_ctrl, context_, what,
                                number, data ? data->data() : nullptr);
    Buffer output = data.value_or(Buffer());
    if (what == EVP_CTRL_AEAD_TLS1_AAD) output = {static_cast<uint8_t>(result)};
    return If(result > 0, output);
  }

  Answer Set(const char* name, size_t number) {
    const OSSL_PARAM params[] = {OSSL_PARAM_size_t(name, &number),
                                 OSSL_PARAM_END};
    return If(SM4D_EVP(library_, EVP_CIPHER_CTX_set_params, context_, params) ==
              1);
  }

  Answer SetText(const char* name, std::string text) {
    const OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(name, text.data(), text.size()), OSSL_PARAM_END};
    return If(SM4D_EVP(library_, EVP_CIPHER_CTX_set_params, context_, params) ==
              1);
  }

  Answer SetPadding(bool on) {
    return If(SM4D_EVP(library_, EVP_CIPHER_CTX_set_padding, context_, on) ==
              1);
  }

  Answer Get(const char* name, unsigned type, size_t room) {
    Buffer output(room);
    OSSL_PARAM params[] = {OSSL_PARAM_DEFN(name, type, output.data(), room),
                           OSSL_PARAM_END};
    if (SM4D_EVP(library_, EVP_CIPHER_CTX_get_params, context_, params) != 1) {
      return {};
    }
    if (params[0].return_size == OSSL_PARAM_UNMODIFIED) return Buffer();
    if (type == OSSL_PARAM_OCTET_STRING) output.resize(params[0].return_size);
    if (type != OSSL_PARAM_OCTET_PTR) return output;
    const uint8_t* start = *reinterpret_cast<uint8_t**>(output.data());
    return Buffer(start, start + params[0].return_size);
  }

  // All of the last Update's output buffer.
  const Buffer& last() const { return last_; }
  int TakeReason() const { return library_.TakeReason(); }

 private:
  static Answer If(bool passed, const Buffer& output = {}) {
    return passed ? Answer(output) : std::nullopt;
  }

  EVP_CIPHER_CTX* Copy() const {
    EVP_CIPHER_CTX* copy = SM4D_EVP(library_, EVP_CIPHER_CTX_new);
    EXPECT_EQ(SM4D_EVP(library_, EVP_CIPHER_CTX_copy, copy, context_), 1);
    return copy;
  }

  const Library& library_;
  EVP_CIPHER_CTX* context_;
  Buffer last_;
};

// Fails the test unless both give the same answer to each call.
struct BothProviders {
  Answer operator()(const auto& call) { return (*this)(call, call); }

  Answer operator()(const auto& our_call, const auto& their_call) {
    const Answer expected = their_call(theirs);
    their_reason = theirs.TakeReason();
    const Answer answer = our_call(ours);
    our_reason = ours.TakeReason();
    EXPECT_EQ(answer ? ToHex(*answer) : "refused",
              expected ? ToHex(*expected) : "refused")
        << "call " << calls << "; reasons " << our_reason << " and "
        << their_reason;
    ++calls;
    return expected;
  }

  Evp ours;
  Evp theirs;
  int our_reason = 0;
  int their_reason = 0;
  int calls = 0;
};

}  // namespace sm4d::testing

#endif  // TESTS_OPENSSL_EVP_H_
