// The C++ client of sm4d. The .proto files describe each call's limits and
// errors, and docs/api.md has an example.

#ifndef CLIENT_CPP_CLIENT_H_
#define CLIENT_CPP_CLIENT_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/options.h"
#include "client/cpp/streams.h"
#include "common/base/purpose.h"
#include "common/format/layout.h"
#include "sm4d/v1/daemon.pb.h"
#include "sm4d/v1/keys.pb.h"
#include "sm4d/v1/raw.pb.h"

namespace sm4d {

class Connection;
class DerivedKeys;
class RecordLeases;

struct ValueToEncrypt {
  std::string_view key;
  std::string_view plaintext;
  std::string_view context;
};

struct RecordToDecrypt {
  std::string_view record;
  std::string_view context;
};

struct RecordToRewrap {
  std::string_view record;
  std::string_view context;
  // The key to move to. If empty, the record's own.
  std::string_view key;
};

struct DataKeyOptions {
  std::string_view context;
  // 16, 24, 32 or 64.
  uint32_t key_bytes = 16;
  // At most 1,000.
  uint32_t count = 1;
  bool without_plaintext = false;
};

struct DataKey {
  SecretBytes plaintext;
  // DecryptRecord gives the plaintext from this.
  std::string record;
};

// How a message in a standard mode is encrypted. raw.proto has each mode's
// rules.
struct RawCipherSpec {
  // Its purpose picks the mode.
  std::string_view key;
  // Needed once the key has several.
  uint32_t version = 0;
  // Never to be used twice under one key. With `iv_prefix`, leave it to the
  // daemon.
  std::string_view iv;
  // For GCM and CCM.
  std::string_view aad;
  // For CTR: how many bytes of the message come before this input.
  uint64_t offset = 0;
};

struct RawMessage {
  RawCipherSpec cipher;
  std::string_view input;
};

struct RawOptions {
  v1::Padding padding = v1::PADDING_UNSPECIFIED;
  v1::Priority priority = v1::PRIORITY_UNSPECIFIED;
  // These are the fields of raw.proto's RawFormat.
  v1::Encoding encoding = v1::ENCODING_UNSPECIFIED;
  uint32_t tag_length = 0;
  bool iv_prefix = false;
  uint32_t iv_length = 0;
};

// One for each item, in order.
using ItemResults = std::vector<absl::StatusOr<std::string>>;

// Thread-safe. Copies share one connection, which is made on first use and made
// again after the daemon restarts. Without a daemon a call fails at once, with
// kUnavailable.
//
// A process that is forked after a call cannot reach the daemon through that
// Client. It can go on with leased records while the keys that it inherited
// last, and anything else fails with kFailedPrecondition.
class Client {
 public:
  static absl::StatusOr<Client> Connect(const ClientOptions& options);
  // With ClientOptions that give only the address.
  static absl::StatusOr<Client> Create(std::string_view address = {});

  const std::string& address() const;
  // For the classes that make the other services' calls.
  const std::shared_ptr<Connection>& connection() const { return connection_; }
  const std::shared_ptr<DerivedKeys>& derived_keys() const {
    return derived_keys_;
  }

  absl::StatusOr<v1::GetStatusResponse> GetStatus() const;

  // A CBC, ECB, CFB or OFB key encrypts only with `allow_encrypt`.
  absl::StatusOr<v1::Key> CreateKey(std::string_view name,
                                    Purpose purpose = Purpose::kAead,
                                    bool allow_encrypt = false) const;
  absl::StatusOr<v1::Key> ImportKey(std::string_view name, Purpose purpose,
                                    Bytes material, bool new_version = false,
                                    bool allow_encrypt = false) const;
  // A key for a standard mode gets a second version only with
  // `callers_name_version`, since every call must name one from then on.
  absl::StatusOr<v1::Key> RotateKey(std::string_view name,
                                    bool callers_name_version = false) const;
  absl::StatusOr<v1::Key> GetKey(std::string_view name) const;
  absl::StatusOr<v1::Key> GetKeyById(const KeyId& id) const;
  // All of them, each with only its newest version.
  absl::StatusOr<std::vector<v1::Key>> ListKeys() const;

  // With the cipher in the client, these make and open leased records, and call
  // the daemon only for a subkey that is not held. Other records always open in
  // the daemon.
  absl::StatusOr<std::string> EncryptRecord(
      std::string_view key, std::string_view plaintext,
      std::string_view context = {}) const;
  absl::StatusOr<std::string> DecryptRecord(
      std::string_view record, std::string_view context = {}) const;

  // Any number of items, in as many calls as the daemon's limits need.
  absl::StatusOr<ItemResults> EncryptRecords(
      std::span<const ValueToEncrypt> items) const;
  absl::StatusOr<ItemResults> DecryptRecords(
      std::span<const RecordToDecrypt> items) const;

  // Seal the values again under the newest version of a key, inside the daemon.
  absl::StatusOr<std::string> RewrapRecord(const RecordToRewrap& item) const;
  absl::StatusOr<ItemResults> RewrapRecords(
      std::span<const RecordToRewrap> items) const;

  absl::StatusOr<std::vector<DataKey>> GenerateDataKeys(
      std::string_view key, const DataKeyOptions& options = {}) const;

  // Any size, in bounded memory. What reached `sink` is whole only if the
  // result is OK. Decryption writes only bytes that have been authenticated.
  // With the cipher in the client, a large object takes all usable cores.
  absl::Status EncryptObject(std::string_view key, std::string_view context,
                             Source& source, Sink& sink) const;
  absl::Status DecryptObject(std::string_view context, Source& source,
                             Sink& sink) const;

  // Any number of messages, in as many calls as the daemon's limits need. One
  // that is too large for a batch is streamed.
  absl::StatusOr<ItemResults> EncryptRaw(std::span<const RawMessage> items,
                                         const RawOptions& options = {}) const;
  absl::StatusOr<ItemResults> DecryptRaw(std::span<const RawMessage> items,
                                         const RawOptions& options = {}) const;

  // One message, in bounded memory. What reached `sink` is whole only if the
  // result is OK. GCM and CCM decryption write nothing unless the tag matches.
  absl::Status EncryptRaw(const RawCipherSpec& cipher, Source& source,
                          Sink& sink, const RawOptions& options = {}) const;
  absl::Status DecryptRaw(const RawCipherSpec& cipher, Source& source,
                          Sink& sink, const RawOptions& options = {}) const;

 private:
  Client(std::shared_ptr<Connection> connection, CipherIn cipher_in);

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<DerivedKeys> derived_keys_;
  std::shared_ptr<RecordLeases> leases_;
};

}  // namespace sm4d

#endif  // CLIENT_CPP_CLIENT_H_
