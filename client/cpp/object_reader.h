// Reads parts of an object, by sending only its header and the chunks
// concerned.

#ifndef CLIENT_CPP_OBJECT_READER_H_
#define CLIENT_CPP_OBJECT_READER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "client/cpp/storage_client.h"
#include "client/cpp/streams.h"

namespace sm4d {

// Of plaintext. Past the end it stands for what exists.
struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = UINT64_MAX;
};

// An encrypted object, wherever it is kept.
struct StoredObject {
  // From the file's present position to its end. `file` is borrowed.
  static absl::StatusOr<StoredObject> InFile(const File& file);

  uint64_t size = 0;
  // Fills all of `buffer`, which never reaches past `size`.
  std::function<absl::Status(uint64_t offset, MutableBytes buffer)> read;
};

// Only authenticated bytes are released. A range that reaches the end also
// proves that the object is not truncated; one that does not reach it can be
// read even from an object that is. Thread-safe if the object's `read` is.
class ObjectReader {
 public:
  // Reads the header, and makes no call: a wrong context shows at the first
  // read.
  static absl::StatusOr<ObjectReader> Open(const Client& client,
                                           StoredObject object,
                                           std::string_view context = {});

  // Any length, in bounded memory. What reached `sink` is whole only if the
  // result is OK.
  absl::Status Read(ByteRange range, Sink& sink) const;
  absl::StatusOr<std::string> Read(ByteRange range) const;

  // Of the plaintext, proved by checking the last chunk.
  absl::StatusOr<uint64_t> Size() const;

 private:
  ObjectReader(const Client& client, StoredObject object,
               const ObjectHeader& header, std::string_view context);

  StorageClient storage_;
  StoredObject object_;
  ObjectHeader header_;
  std::string context_;
};

// As ObjectReader::Read, for an object that can only be read in order. It drops
// what precedes the range, and leaves most of what follows unread.
absl::Status DecryptRange(const Client& client, std::string_view context,
                          Source& object, ByteRange range, Sink& sink);

}  // namespace sm4d

#endif  // CLIENT_CPP_OBJECT_READER_H_
