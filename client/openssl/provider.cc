// The provider's entry point, its table of ciphers, and their C functions.

#include <openssl/core_dispatch.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <array>
#include <cstdarg>
#include <new>
#include <utility>

#include "client/openssl/context.h"

namespace sm4d::provider {
namespace {

constexpr OSSL_PARAM kEnd = OSSL_PARAM_END;

constexpr OSSL_PARAM Size(const char* name) {
  return OSSL_PARAM_size_t(name, nullptr);
}
constexpr OSSL_PARAM Unsigned(const char* name) {
  return OSSL_PARAM_uint(name, nullptr);
}
constexpr OSSL_PARAM Flag(const char* name) {
  return OSSL_PARAM_int(name, nullptr);
}
constexpr OSSL_PARAM Octets(const char* name) {
  return OSSL_PARAM_octet_string(name, nullptr, 0);
}
constexpr OSSL_PARAM Text(const char* name) {
  return OSSL_PARAM_utf8_ptr(name, nullptr, 0);
}

constexpr OSSL_PARAM kProviderParams[] = {
    Text(OSSL_PROV_PARAM_NAME), Text(OSSL_PROV_PARAM_VERSION),
    Text(OSSL_PROV_PARAM_BUILDINFO), Flag(OSSL_PROV_PARAM_STATUS), kEnd};
constexpr OSSL_PARAM kCipherParams[] = {Unsigned(OSSL_CIPHER_PARAM_MODE),
                                        Size(OSSL_CIPHER_PARAM_KEYLEN),
                                        Size(OSSL_CIPHER_PARAM_IVLEN),
                                        Size(OSSL_CIPHER_PARAM_BLOCK_SIZE),
                                        Flag(OSSL_CIPHER_PARAM_AEAD),
                                        Flag(OSSL_CIPHER_PARAM_CUSTOM_IV),
                                        kEnd};
constexpr OSSL_PARAM kClassicGettable[] = {
    Size(OSSL_CIPHER_PARAM_KEYLEN),
    Size(OSSL_CIPHER_PARAM_IVLEN),
    Octets(OSSL_CIPHER_PARAM_IV),
    Octets(OSSL_CIPHER_PARAM_UPDATED_IV),
    Unsigned(OSSL_CIPHER_PARAM_PADDING),
    Unsigned(OSSL_CIPHER_PARAM_NUM),
    OSSL_PARAM_octet_ptr(OSSL_CIPHER_PARAM_TLS_MAC, nullptr, 0),
    kEnd};
constexpr OSSL_PARAM kClassicSettable[] = {
    Unsigned(OSSL_CIPHER_PARAM_PADDING), Unsigned(OSSL_CIPHER_PARAM_NUM),
    Unsigned(OSSL_CIPHER_PARAM_TLS_VERSION),
    Size(OSSL_CIPHER_PARAM_TLS_MAC_SIZE), kEnd};
constexpr OSSL_PARAM kAeadGettable[] = {
    Size(OSSL_CIPHER_PARAM_KEYLEN),
    Size(OSSL_CIPHER_PARAM_IVLEN),
    Octets(OSSL_CIPHER_PARAM_IV),
    Octets(OSSL_CIPHER_PARAM_UPDATED_IV),
    Size(OSSL_CIPHER_PARAM_AEAD_TAGLEN),
    Octets(OSSL_CIPHER_PARAM_AEAD_TAG),
    Size(OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD),
    Octets(OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN),
    kEnd};
constexpr OSSL_PARAM kAeadSettable[] = {
    Size(OSSL_CIPHER_PARAM_AEAD_IVLEN),
    Octets(OSSL_CIPHER_PARAM_AEAD_TAG),
    Octets(OSSL_CIPHER_PARAM_AEAD_TLS1_AAD),
    Octets(OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED),
    Octets(OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV),
    kEnd};
constexpr OSSL_PARAM kXtsSettable[] = {
    OSSL_PARAM_utf8_string(kXtsStandard, nullptr, 0), kEnd};

struct Cipher {
  bool is_aead() const { return gettable == kAeadGettable; }

  const char* names;
  unsigned mode;
  uint32_t iv_bytes = 16;
  uint32_t block_bytes = 1;
  uint32_t key_bytes = 16;
  // Null for the classic modes.
  std::unique_ptr<Context> (*make)(const sm4::Backend&) = nullptr;
  const OSSL_PARAM* gettable = kClassicGettable;
  const OSSL_PARAM* settable = kClassicSettable;
};

// The object identifiers are GM/T 0006's.
constexpr Cipher kCiphers[] = {
    {"SM4-ECB:1.2.156.10197.1.104.1", EVP_CIPH_ECB_MODE, 0, 16},
    {"SM4-CBC:SM4:1.2.156.10197.1.104.2", EVP_CIPH_CBC_MODE, 16, 16},
    {"SM4-OFB:SM4-OFB128:1.2.156.10197.1.104.3", EVP_CIPH_OFB_MODE},
    {"SM4-CFB:SM4-CFB128:1.2.156.10197.1.104.4", EVP_CIPH_CFB_MODE},
    {"SM4-CTR:1.2.156.10197.1.104.7", EVP_CIPH_CTR_MODE},
    {"SM4-GCM:1.2.156.10197.1.104.8", EVP_CIPH_GCM_MODE, 12, 1, 16, MakeGcm,
     kAeadGettable, kAeadSettable},
    {"SM4-CCM:1.2.156.10197.1.104.9", EVP_CIPH_CCM_MODE, 12, 1, 16, MakeCcm,
     kAeadGettable, kAeadSettable},
    {"SM4-XTS:1.2.156.10197.1.104.10", EVP_CIPH_XTS_MODE, 16, 1, 32, MakeXts,
     kClassicGettable, kXtsSettable},
};

struct Provider {
  // Returns 1 or 0, as OpenSSL's functions do, and queues any error.
  int Report(Status status) const {
    if (status.ok()) return 1;
    if (status.reason != kBadTag.reason) {
      Raise(status.reason, status.detail == nullptr ? nullptr : "%s",
            status.detail);
    }
    return 0;
  }

  void Raise(int reason, const char* format, ...) const {
    va_list arguments;
    va_start(arguments, format);
    new_error(core);
    set_error(core, ERR_PACK(ERR_LIB_PROV, 0, reason), format, arguments);
    va_end(arguments);
  }

  // No exception may reach OpenSSL.
  int Try(const auto& call) const {
    try {
      return Report(call());
    } catch (const std::bad_alloc&) {
      return Report(Refusal("memory has run out"));
    }
  }

  const OSSL_CORE_HANDLE* core;
  OSSL_FUNC_core_new_error_fn* new_error = nullptr;
  OSSL_FUNC_core_vset_error_fn* set_error = nullptr;
  const sm4::Backend* backend = &sm4::BestBackend();
};

struct Instance {
  const Provider& provider;
  const Cipher& cipher;
  std::unique_ptr<Context> context;
};

Instance& InstanceAt(void* address) { return *static_cast<Instance*>(address); }

void* NewInstance(const Provider& provider, const Cipher& cipher,
                  const auto& make) {
  Instance* instance = nullptr;
  provider.Try([&] {
    instance = new Instance{provider, cipher, make()};
    return Status{};
  });
  return instance;
}

void* Duplicate(void* address) {
  const Instance& from = InstanceAt(address);
  return NewInstance(from.provider, from.cipher,
                     [&] { return from.context->Copy(); });
}

void Free(void* address) { delete static_cast<Instance*>(address); }

// Stops at the first that fails.
Status ForEach(auto* params, const auto& take) {
  for (; params != nullptr && params->key != nullptr; ++params) {
    const Status status = take(std::string_view(params->key), *params);
    if (!status.ok()) return status;
  }
  return {};
}

int GetContextParams(void* address, OSSL_PARAM* params) {
  const Instance& instance = InstanceAt(address);
  return instance.provider.Report(
      ForEach(params, [&](std::string_view name, OSSL_PARAM& param) {
        if (name != OSSL_CIPHER_PARAM_KEYLEN) {
          return instance.context->Get(name, param);
        }
        return Answered(PutNumber(instance.cipher.key_bytes, param));
      }));
}

int SetContextParams(void* address, const OSSL_PARAM* params) {
  const Instance& instance = InstanceAt(address);
  return instance.provider.Report(
      ForEach(params, [&](std::string_view name, const OSSL_PARAM& param) {
        return instance.context->Set(name, param);
      }));
}

template <bool kEncrypts>
int Init(void* address, const uint8_t* key, size_t key_bytes, const uint8_t* iv,
         size_t iv_bytes, const OSSL_PARAM* params) {
  const Instance& instance = InstanceAt(address);
  const int done = instance.provider.Try([&]() -> Status {
    if (key != nullptr && key_bytes != instance.cipher.key_bytes) {
      return {PROV_R_INVALID_KEY_LENGTH};
    }
    return instance.context->Init(kEncrypts,
                                  {key, key == nullptr ? 0 : key_bytes},
                                  {iv, iv == nullptr ? 0 : iv_bytes});
  });
  return done == 1 ? SetContextParams(address, params) : 0;
}

int Produce(void* address, Output output, size_t* written, const auto& call) {
  const Instance& instance = InstanceAt(address);
  const int done =
      instance.provider.Try([&] { return call(*instance.context, output); });
  *written = done == 1 ? output.written : 0;
  return done;
}

template <Status (Context::*kCall)(Bytes, Output&)>
int Feed(void* address, uint8_t* out, size_t* written, size_t room,
         const uint8_t* in, size_t size) {
  return Produce(address, {out, room}, written,
                 [&](Context& context, Output& output) {
                   return (context.*kCall)({in, size}, output);
                 });
}

int Final(void* address, uint8_t* out, size_t* written, size_t room) {
  return Produce(
      address, {out, room}, written,
      [](Context& context, Output& output) { return context.Final(output); });
}

int GetCipherParams(const Cipher& cipher, OSSL_PARAM* params) {
  const std::pair<std::string_view, uint32_t> values[] = {
      {OSSL_CIPHER_PARAM_MODE, cipher.mode},
      {OSSL_CIPHER_PARAM_KEYLEN, cipher.key_bytes},
      {OSSL_CIPHER_PARAM_IVLEN, cipher.iv_bytes},
      {OSSL_CIPHER_PARAM_BLOCK_SIZE, cipher.block_bytes},
      {OSSL_CIPHER_PARAM_AEAD, cipher.is_aead()},
      {OSSL_CIPHER_PARAM_CUSTOM_IV, cipher.make != nullptr}};
  return ForEach(params,
                 [&](std::string_view name, OSSL_PARAM& param) {
                   for (const auto& [known, value] : values) {
                     if (name == known) {
                       return Answered(PutNumber(value, param));
                     }
                   }
                   return Status{};
                 })
      .ok();
}

template <typename Function>
OSSL_DISPATCH Entry(int id, Function* function) {
  return {id, reinterpret_cast<void (*)()>(function)};
}

template <size_t kIndex>
const OSSL_DISPATCH* FunctionsOf() {
  static constexpr const Cipher& kCipher = kCiphers[kIndex];
  const auto make = [](void* address) {
    const auto& provider = *static_cast<const Provider*>(address);
    return NewInstance(provider, kCipher, [&] {
      return kCipher.make != nullptr
                 ? kCipher.make(*provider.backend)
                 : MakeClassic(kCipher.mode, *provider.backend);
    });
  };
  static const OSSL_DISPATCH kFunctions[] = {
      Entry(OSSL_FUNC_CIPHER_NEWCTX, +make),
      Entry(OSSL_FUNC_CIPHER_DUPCTX, Duplicate),
      Entry(OSSL_FUNC_CIPHER_FREECTX, Free),
      Entry(OSSL_FUNC_CIPHER_ENCRYPT_INIT, Init<true>),
      Entry(OSSL_FUNC_CIPHER_DECRYPT_INIT, Init<false>),
      Entry(OSSL_FUNC_CIPHER_UPDATE, Feed<&Context::Update>),
      Entry(OSSL_FUNC_CIPHER_CIPHER, Feed<&Context::Crypt>),
      Entry(OSSL_FUNC_CIPHER_FINAL, Final),
      Entry(OSSL_FUNC_CIPHER_GET_CTX_PARAMS, GetContextParams),
      Entry(OSSL_FUNC_CIPHER_SET_CTX_PARAMS, SetContextParams),
      Entry(
          OSSL_FUNC_CIPHER_GET_PARAMS,
          +[](OSSL_PARAM* params) { return GetCipherParams(kCipher, params); }),
      Entry(
          OSSL_FUNC_CIPHER_GETTABLE_PARAMS,
          +[](void*) { return &kCipherParams[0]; }),
      Entry(
          OSSL_FUNC_CIPHER_GETTABLE_CTX_PARAMS,
          +[](void*, void*) { return kCipher.gettable; }),
      Entry(
          OSSL_FUNC_CIPHER_SETTABLE_CTX_PARAMS,
          +[](void*, void*) { return kCipher.settable; }),
      {}};
  return kFunctions;
}

const OSSL_ALGORITHM* QueryOperation(void* /*provider*/, int operation,
                                     int* no_cache) {
  static const auto kAlgorithms = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{OSSL_ALGORITHM{kCiphers[kI].names, "provider=sm4d",
                                     FunctionsOf<kI>()}...,
                      OSSL_ALGORITHM{}};
  }(std::make_index_sequence<std::size(kCiphers)>());
  *no_cache = 0;
  return operation == OSSL_OP_CIPHER ? kAlgorithms.data() : nullptr;
}

int GetProviderParams(void* address, OSSL_PARAM* params) {
  const auto& provider = *static_cast<const Provider*>(address);
  return provider.Report(
      ForEach(params, [&](std::string_view name, OSSL_PARAM& param) {
        bool put = true;
        if (name == OSSL_PROV_PARAM_NAME) put = PutText("sm4d", param);
        if (name == OSSL_PROV_PARAM_VERSION) put = PutText(SM4D_VERSION, param);
        if (name == OSSL_PROV_PARAM_BUILDINFO) {
          put = PutText(provider.backend->name, param);
        }
        if (name == OSSL_PROV_PARAM_STATUS) put = PutNumber(1, param);
        return Answered(put);
      }));
}

int SelfTest(void* address) {
  const auto& provider = *static_cast<const Provider*>(address);
  return provider.Try([&] {
    return sm4::PassesSelfTest(*provider.backend)
               ? Status{}
               : Status{PROV_R_SELF_TEST_KAT_FAILURE};
  });
}

// From `backend =` in the provider's section of openssl.cnf.
Status ChooseBackend(OSSL_FUNC_core_get_params_fn* get_settings,
                     Provider& provider) {
  const char* name = nullptr;
  OSSL_PARAM settings[] = {OSSL_PARAM_utf8_ptr("backend", &name, 0), kEnd};
  if (get_settings(provider.core, settings) != 1 || name == nullptr) return {};
  provider.backend = sm4::FindBackend(name);
  if (provider.backend != nullptr && sm4::IsSupported(*provider.backend)) {
    return {};
  }
  return {PROV_R_NOT_SUPPORTED,
          "sm4d has no such backend for this CPU; remove that setting"};
}

int Start(const OSSL_CORE_HANDLE* core, const OSSL_DISPATCH* given,
          const OSSL_DISPATCH** functions, void** address) {
  Provider provider = {core};
  OSSL_FUNC_core_get_params_fn* get_settings = nullptr;
  for (; given->function_id != 0; ++given) {
    const int id = given->function_id;
    if (id == OSSL_FUNC_CORE_NEW_ERROR) {
      provider.new_error = OSSL_FUNC_core_new_error(given);
    }
    if (id == OSSL_FUNC_CORE_VSET_ERROR) {
      provider.set_error = OSSL_FUNC_core_vset_error(given);
    }
    if (id == OSSL_FUNC_CORE_GET_PARAMS) {
      get_settings = OSSL_FUNC_core_get_params(given);
    }
  }
  if (!provider.new_error || !provider.set_error || !get_settings) return 0;
  static const OSSL_DISPATCH kFunctions[] = {
      Entry(OSSL_FUNC_PROVIDER_QUERY_OPERATION, QueryOperation),
      Entry(OSSL_FUNC_PROVIDER_GET_PARAMS, GetProviderParams),
      Entry(
          OSSL_FUNC_PROVIDER_GETTABLE_PARAMS,
          +[](void*) { return &kProviderParams[0]; }),
      Entry(OSSL_FUNC_PROVIDER_SELF_TEST, SelfTest),
      Entry(
          OSSL_FUNC_PROVIDER_TEARDOWN,
          +[](void* own) { delete static_cast<Provider*>(own); }),
      {}};
  *functions = kFunctions;
  return provider.Try([&] {
    const Status status = ChooseBackend(get_settings, provider);
    if (status.ok()) *address = new Provider(provider);
    return status;
  });
}

}  // namespace
}  // namespace sm4d::provider

extern "C" int OSSL_provider_init(const OSSL_CORE_HANDLE* handle,
                                  const OSSL_DISPATCH* in,
                                  const OSSL_DISPATCH** out, void** provctx) {
  return sm4d::provider::Start(handle, in, out, provctx);
}
