// Our provider beside the default one, on random sequences of calls. It runs in
// the toolchain's libcrypto, or in $SM4D_LIBCRYPTO. Where that lacks a mode,
// the toolchain's gives the right answers.

#include <openssl/prov_ssl.h>
#include <openssl/proverr.h>

#include <thread>

#include "tests/openssl/evp.h"
#include "tests/support/property.h"

// Makes that call of an Evp through both providers.
#define BOTH(call) both([&](Evp& evp) { return evp.call; })

namespace sm4d::testing {
namespace {

constexpr const char* kModes[] = {"ECB", "CBC", "CFB", "OFB",
                                  "CTR", "GCM", "CCM", "XTS"};
constexpr int kSeeds = 400;

const Library& Toolchains() {
  static const auto* const library = new Library(SM4D_LIBCRYPTO);
  return *library;
}

const Library& Tested() {
  static const char* const path = std::getenv("SM4D_LIBCRYPTO");
  static const auto* const library =
      path == nullptr ? &Toolchains() : new Library(path);
  return *library;
}

const Library& OracleFor(const std::string& name) {
  return Tested().Fetch(name, "default") != nullptr ? Tested() : Toolchains();
}

BothProviders Begin(const std::string& mode) {
  const std::string name = "SM4-" + mode;
  return {Evp(Tested(), name, "sm4d"), Evp(OracleFor(name), name, "default")};
}

Buffer Random(Dice& dice, size_t size) {
  return SeededBytes(size, dice.Seed());
}

std::optional<Buffer> Perhaps(Dice& dice, size_t size) {
  return dice.OneIn(2) ? std::optional(Random(dice, size)) : std::nullopt;
}

void Append(const Answer& part, Buffer& whole) {
  if (part) whole.insert(whole.end(), part->begin(), part->end());
}

// The default provider gives noise for some overlaps, so only ours gets them.
Answer UpdateBoth(BothProviders& both, Dice& dice, const Buffer& input) {
  std::optional<int> shift;
  if (dice.OneIn(2)) {
    shift = dice.OneIn(3) ? static_cast<int>(dice.Below(81)) - 40 : 0;
  }
  return both([&](Evp& evp) { return evp.Update(input, shift); },
              [&](Evp& evp) { return evp.Update(input); });
}

// In random parts, with other calls between them.
void InParts(BothProviders& both, Dice& dice, const Buffer& text,
             const auto& take) {
  for (size_t at = 0; at < text.size();) {
    const size_t size = std::min(
        text.size() - at, dice.OneIn(4) ? 16 * dice.Size(8) : dice.Size(12));
    take(Buffer(&text[at], &text[at] + size));
    at += size;
    if (dice.OneIn(4)) BOTH(Move());
    if (dice.OneIn(4)) BOTH(Get("updated-iv", OSSL_PARAM_OCTET_STRING, 128));
    if (dice.OneIn(8)) BOTH(Get("iv", OSSL_PARAM_OCTET_STRING, 128));
    for (const char* name : {"num", "ivlen", "keylen", "taglen", "padding"}) {
      if (dice.OneIn(8)) BOTH(Get(name, OSSL_PARAM_UNSIGNED_INTEGER, 8));
    }
  }
}

Buffer CryptInParts(BothProviders& both, Dice& dice, const Buffer& text) {
  Buffer output;
  InParts(both, dice, text, [&](const Buffer& part) {
    Append(UpdateBoth(both, dice, part), output);
  });
  return output;
}

TEST(Provider, DescribesEachCipherAsTheDefaultOneDoes) {
  for (const std::string name :
       {"SM4", "SM4-ECB", "sm4-cbc", "SM4-CFB128", "SM4-OFB128", "SM4-CTR",
        "SM4-GCM", "SM4-CCM", "SM4-XTS", "1.2.156.10197.1.104.8"}) {
    const auto describe = [&](const Library& library, const char* provider) {
      const auto cipher = library.Fetch(name, provider);
      if (cipher == nullptr) throw std::runtime_error("no " + name);
      return std::tuple(
          SM4D_EVP(library, EVP_CIPHER_get_flags, cipher.get()),
          SM4D_EVP(library, EVP_CIPHER_get_block_size, cipher.get()),
          SM4D_EVP(library, EVP_CIPHER_get_key_length, cipher.get()),
          SM4D_EVP(library, EVP_CIPHER_get_iv_length, cipher.get()));
    };
    EXPECT_EQ(describe(Tested(), "sm4d"), describe(OracleFor(name), "default"))
        << name;
  }
  EXPECT_EQ(SM4D_EVP(Tested(), OSSL_PROVIDER_self_test, Tested().ours()), 1);
}

TEST(Provider, ClassicModes) {
  ForManySeeds(3 * kSeeds, [](Dice& dice) {
    const std::string mode = kModes[dice.Below(5)];
    SCOPED_TRACE(mode);
    const bool has_blocks = mode == "ECB" || mode == "CBC";
    BothProviders both = Begin(mode);
    Buffer key = Random(dice, 16);
    Buffer text;
    std::optional<Buffer> iv = Perhaps(dice, 16);
    bool encrypts = false;
    for (size_t message = 0; message < 6; ++message) {
      // After encrypting, it mostly decrypts the same.
      const bool reverses = encrypts && !dice.OneIn(4);
      const bool was_encrypting =
          std::exchange(encrypts, !reverses && !dice.OneIn(4));
      const bool needs_key =
          message == 0 || encrypts != was_encrypting || dice.OneIn(3);
      if (!reverses) {
        if (needs_key) key = Random(dice, 16);
        iv = Perhaps(dice, 16);
        if (iv && dice.OneIn(3)) {
          std::fill(iv->begin() + dice.Below(15), iv->end() - 1, 0xff);
        }
        text = Random(dice, dice.OneIn(3) ? 16 * dice.Size(9) : dice.Size(13));
      }
      if (dice.OneIn(3)) {
        BOTH(Init(encrypts, {}, iv));
        BOTH(Init(-1, needs_key ? std::optional(key) : std::nullopt, {}));
      } else {
        BOTH(Init(encrypts, needs_key ? std::optional(key) : std::nullopt, iv));
      }
      const bool pads = !dice.OneIn(3);
      if (dice.OneIn(2)) BOTH(SetPadding(pads));
      const Buffer whole =
          Random(dice, has_blocks ? 16 + 16 * dice.Size(8) : 1 + dice.Size(11));
      if (dice.OneIn(8)) BOTH(OneShot(whole));
      text = CryptInParts(both, dice, text);
      if (dice.OneIn(10)) continue;
      Append(BOTH(Final()), text);
      EXPECT_EQ(both.our_reason, both.their_reason);
    }
  });
}

TEST(Provider, AStreamModeResumesFromItsIvAndNum) {
  for (const char* mode : {"CFB", "OFB", "CTR"}) {
    BothProviders both = Begin(mode);
    Buffer iv(16, 0xff);
    iv.back() = 0xfe;
    BOTH(Init(1, Sequence(16), iv));
    BOTH(Update(Sequence(21)));
    Evp resumed(Tested(), std::string("SM4-") + mode, "sm4d");
    ASSERT_TRUE(resumed.Init(
        1, Sequence(16), BOTH(Get("updated-iv", OSSL_PARAM_OCTET_STRING, 16))));
    ASSERT_TRUE(resumed.Set("num", 5));
    EXPECT_EQ(resumed.Update(Sequence(50)), BOTH(Update(Sequence(50))));
    EXPECT_FALSE(resumed.Set("num", 16));
  }
}

TEST(Provider, Gcm) {
  ForManySeeds(kSeeds, [](Dice& dice) {
    BothProviders both = Begin("GCM");
    for (size_t message = 0; message < 3; ++message) {
      const auto key = message == 0 ? Random(dice, 16) : Perhaps(dice, 16);
      const Buffer iv = Random(dice, dice.OneIn(2) ? 12 : 1 + dice.Below(128));
      const Buffer aad = Random(dice, dice.Size(10));
      const Buffer plaintext =
          Random(dice, dice.OneIn(5) ? 1024 * dice.Below(6) : dice.Size(14));
      const auto crypt = [&](int encrypts, const Buffer& text) {
        BOTH(Init(encrypts, {}, {}));
        BOTH(Control(EVP_CTRL_AEAD_SET_IVLEN, iv.size()));
        const bool is_key_first = dice.OneIn(2);
        BOTH(Init(-1, is_key_first ? key : std::nullopt, iv));
        if (!is_key_first) BOTH(Init(-1, key, {}));
        InParts(both, dice, aad,
                [&](const Buffer& part) { BOTH(Authenticate(part)); });
        const Buffer output = CryptInParts(both, dice, text);
        if (!text.empty() && dice.OneIn(8)) BOTH(Authenticate(Buffer(1)));
        return output;
      };
      const Buffer ciphertext = crypt(1, plaintext);
      if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_SET_TAG, 16, Buffer(16)));
      ASSERT_TRUE(BOTH(Final()));
      const size_t tag_size = dice.OneIn(2) ? 16 : 1 + dice.Below(16);
      Answer tag =
          BOTH(Control(EVP_CTRL_AEAD_GET_TAG, tag_size, Buffer(tag_size)));
      // The IV is spent.
      EXPECT_FALSE(BOTH(Update(Buffer(5))));
      if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_GET_TAG, 17, Buffer(17)));
      if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_SET_IVLEN, 129));

      const bool is_forged = dice.OneIn(3);
      if (is_forged) (*tag)[dice.Below(tag_size)] ^= 1 << dice.Below(8);
      EXPECT_EQ(crypt(0, ciphertext), plaintext);
      BOTH(Control(EVP_CTRL_AEAD_SET_TAG, tag_size, tag));
      if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_GET_TAG, 16, Buffer(16)));
      EXPECT_EQ(BOTH(Final()).has_value(), !is_forged);
      EXPECT_EQ(both.our_reason, 0);
    }
  });
}

TEST(Provider, GcmNeverRunsWithoutItsKeyIvOrTag) {
  BothProviders both = Begin("GCM");
  EXPECT_FALSE(BOTH(Update(Buffer(5))));
  BOTH(Init(0, Sequence(16), {}));
  EXPECT_FALSE(BOTH(Update(Buffer(5))));
  BOTH(Init(0, {}, Sequence(12)));
  EXPECT_FALSE(BOTH(Final()));

  // Told to encrypt with no IV, it picks one.
  Evp ours(Tested(), "SM4-GCM", "sm4d");
  ours.Init(1, Sequence(16), {});
  Evp other = ours;
  const Answer ciphertext = ours.Update(Buffer(20));
  EXPECT_NE(other.Update(Buffer(20)), ciphertext);
  both.theirs.Init(0, {}, ours.Get("iv", OSSL_PARAM_OCTET_STRING, 12));
  EXPECT_EQ(both.theirs.Update(*ciphertext), Buffer(20));
  // Setting the key again must not start the same keystream again.
  ours.Init(1, Sequence(16), {});
  EXPECT_FALSE(ours.Update(Buffer(20)));
}

TEST(Provider, Ccm) {
  ForManySeeds(kSeeds, [](Dice& dice) {
    BothProviders both = Begin("CCM");
    for (size_t message = 0; message < 3; ++message) {
      const Buffer key = Random(dice, 16);
      const bool is_usual = message == 0 && dice.OneIn(4);
      const Buffer iv = Random(dice, is_usual ? 7 : 7 + dice.Below(7));
      const size_t tag_size = is_usual ? 12 : 4 + 2 * dice.Below(7);
      const Buffer aad = Random(dice, dice.Size(9));
      const Buffer plaintext = Random(dice, dice.Size(12));
      const auto crypt = [&](int encrypts, const Answer& tag,
                             const Buffer& text) {
        BOTH(Init(encrypts, {}, {}));
        if (!is_usual) BOTH(Control(EVP_CTRL_AEAD_SET_IVLEN, iv.size()));
        if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_SET_IVLEN, 14));
        if (dice.OneIn(8)) BOTH(Control(EVP_CTRL_AEAD_SET_TAG, 5));
        if (tag || !is_usual) {
          BOTH(Control(EVP_CTRL_AEAD_SET_TAG, tag_size, tag));
        }
        BOTH(Init(-1, key, iv));
        if (!aad.empty() && dice.OneIn(8)) BOTH(Authenticate(aad));
        if (!aad.empty() || dice.OneIn(2)) BOTH(Authenticate({}, text.size()));
        if (!aad.empty()) BOTH(Authenticate(aad));
        if (dice.OneIn(4)) BOTH(Move());
        BOTH(Get("taglen", OSSL_PARAM_UNSIGNED_INTEGER, 8));
        return UpdateBoth(both, dice, text);
      };
      const Answer ciphertext = crypt(1, {}, plaintext);
      ASSERT_TRUE(ciphertext);
      if (dice.OneIn(2)) BOTH(Final());
      Answer tag =
          BOTH(Control(EVP_CTRL_AEAD_GET_TAG, tag_size, Buffer(tag_size)));
      ASSERT_TRUE(tag);
      EXPECT_FALSE(BOTH(Update(Buffer(5))));
      const bool is_forged = dice.OneIn(3);
      if (is_forged) (*tag)[dice.Below(tag_size)] ^= 1;
      EXPECT_EQ(crypt(0, tag, *ciphertext), is_forged ? Answer() : plaintext);
      EXPECT_EQ(both.ours.Final().has_value(), !is_forged);
      if (is_forged) break;
    }
  });
}

TEST(Provider, CcmChecksTheTagOfAMessageThatGotNoText) {
  BothProviders both = Begin("CCM");
  BOTH(Init(1, Sequence(16), Sequence(7)));
  both([](Evp& evp) { return evp.Final(); },
       [](Evp& evp) { return evp.Update({}); });
  const Answer tag = BOTH(Control(EVP_CTRL_AEAD_GET_TAG, 12, Buffer(12)));
  for (const Answer& given : {tag, Answer(Buffer(12))}) {
    both.ours.Init(0, {}, Sequence(7));
    both.ours.Control(EVP_CTRL_AEAD_SET_TAG, 12, given);
    EXPECT_EQ(both.ours.Final().has_value(), given == tag);
  }
}

TEST(Provider, Xts) {
  ForManySeeds(kSeeds, [](Dice& dice) {
    BothProviders both = Begin("XTS");
    for (size_t message = 0; message < 3; ++message) {
      const bool encrypts = dice.OneIn(2);
      const Buffer key = dice.OneIn(10) ? Buffer(32, 7) : Random(dice, 32);
      const char* standard =
          std::array{"GB", "IEEE", "ieee", "other"}[dice.Below(4)];
      if (dice.OneIn(2)) BOTH(SetText("xts_standard", standard));
      BOTH(Init(encrypts, key, {}));
      for (size_t unit = 0; unit < 3; ++unit) {
        const auto tweak = Perhaps(dice, 16);
        BOTH(Init(-1, {}, tweak));
        if (dice.OneIn(4)) BOTH(Move());
        UpdateBoth(both, dice, Random(dice, 1 + dice.Size(13)));
        if (dice.OneIn(4)) BOTH(Final());
      }
    }
  });
}

TEST(Provider, AeadRecordsOfTls12) {
  ForManySeeds(kSeeds / 4, [](Dice& dice) {
    const bool is_gcm = dice.OneIn(2);
    const Buffer key = Random(dice, 16);
    const Buffer iv = Random(dice, 12);
    const auto begin = [&](int encrypts) {
      BothProviders both = Begin(is_gcm ? "GCM" : "CCM");
      BOTH(Init(encrypts, {}, {}));
      BOTH(Control(EVP_CTRL_AEAD_SET_IVLEN, 12));
      if (!is_gcm) BOTH(Control(EVP_CTRL_AEAD_SET_TAG, 16));
      BOTH(Init(-1, key, {}));
      // Given only the fixed part, GCM would count from a random number.
      BOTH(
          Control(EVP_CTRL_AEAD_SET_IV_FIXED, is_gcm && encrypts ? -1 : 4, iv));
      return both;
    };
    BothProviders sender = begin(1);
    BothProviders receiver = begin(0);
    const auto crypt = [&](BothProviders& both, Buffer header, size_t length,
                           const Buffer& record) {
      header.insert(header.end(), {static_cast<uint8_t>(length >> 8),
                                   static_cast<uint8_t>(length)});
      EXPECT_EQ(BOTH(Control(EVP_CTRL_AEAD_TLS1_AAD, 13, header)), Buffer{16});
      return BOTH(Update(record, 0));
    };
    for (size_t i = 0; i < 4; ++i) {
      const Buffer header = Random(dice, 11);
      const Buffer record = Random(dice, 8 + dice.Size(12) + 16);
      Answer sealed = crypt(sender, header, record.size() - 16, record);
      ASSERT_TRUE(sealed);
      const bool is_forged = dice.OneIn(3);
      if (is_forged) (*sealed)[dice.Below(sealed->size())] ^= 1;
      ASSERT_EQ(crypt(receiver, header, record.size(), *sealed).has_value(),
                !is_forged);
      if (is_forged) continue;
      EXPECT_TRUE(std::equal(record.begin() + 8, record.end() - 16,
                             receiver.ours.last().begin() + 8));
    }
  });
}

TEST(Provider, CbcRecordsOfTls12) {
  ForManySeeds(kSeeds, [](Dice& dice) {
    const size_t version = dice.OneIn(3) ? TLS1_VERSION : TLS1_2_VERSION;
    const size_t mac_size = std::array{0, 20, 32, 64}[dice.Below(4)];
    const Buffer key = Random(dice, 16);
    const auto begin = [&](int encrypts, size_t protocol) {
      BothProviders both = Begin("CBC");
      BOTH(Init(encrypts, key, key));
      BOTH(Set("tls-version", protocol));
      BOTH(Set("tls-mac-size", mac_size));
      return both;
    };
    Buffer record = Random(dice, 16 + dice.Size(9) + mac_size);
    const Buffer mac(record.end() - mac_size, record.end());
    begin(1, version)([&](Evp& evp) { return evp.Update(record, 0); });

    // A peer may pad with more than the least.
    const size_t padding = 16 - record.size() % 16 + 16 * dice.Below(16);
    record.insert(record.end(), padding, padding - 1);
    const bool is_bad = padding > 1 && dice.OneIn(3);
    if (is_bad) record[record.size() - 2 - dice.Below(padding - 1)] ^= 1;
    const Answer sealed = begin(1, 0).theirs.OneShot(record);
    BothProviders both = begin(0, version);
    // The default provider's MAC points into the record, which is gone by now.
    if (!BOTH(Update(*sealed, 0)) || mac_size == 0) return;
    EXPECT_EQ(
        both.ours.Get("tls-mac", OSSL_PARAM_OCTET_PTR, sizeof(void*)) == mac,
        !is_bad);
  });
}

TEST(Provider, ThreadsWorkOnCopiesOfOneContext) {
  for (const std::string mode : kModes) {
    BothProviders both = Begin(mode);
    BOTH(Init(1, Sequence(32), Sequence(16)));
    const Buffer text = SeededBytes(5000, 1);
    const Answer expected = both.theirs.Update(text);
    ASSERT_TRUE(expected);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 100; ++i) {
          ASSERT_TRUE(Evp(both.ours).Update(text) == expected);
        }
      });
    }
  }
}

}  // namespace
}  // namespace sm4d::testing
