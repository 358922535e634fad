#include "client/cpp/object_reader.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "client/cpp/message_buffer.h"
#include "client/cpp/positioned_io.h"

namespace sm4d {
namespace {

constexpr uint64_t kChunksACall = 128;
constexpr size_t kEmptyChunkBytes = kSealedChunkBytes - kChunkBytes;

uint64_t OffsetOfChunk(uint64_t index) {
  return kObjectHeaderBytes + index * kSealedChunkBytes;
}

class StoredSource : public Source {
 public:
  StoredSource(const StoredObject& object, uint64_t offset)
      : object_(object), offset_(offset) {}

  absl::StatusOr<size_t> Read(MutableBytes buffer) override {
    const size_t size =
        std::min<uint64_t>(buffer.size(), object_.size - offset_);
    if (size > 0) {
      SM4D_RETURN_IF_ERROR(object_.read(offset_, buffer.first(size)));
    }
    offset_ += size;
    return size;
  }

 private:
  const StoredObject& object_;
  uint64_t offset_;
};

// Short only at the end.
absl::StatusOr<absl::Cord> ReadUpTo(Source& source, size_t wanted) {
  MessageBuffer buffer(wanted, MessageBuffer::Holds::kCiphertext);
  SM4D_ASSIGN_OR_RETURN(const size_t filled, ReadFull(source, buffer.bytes()));
  return std::move(buffer).ToCord().Subcord(0, filled);
}

absl::StatusOr<ObjectHeader> ReadHeader(Source& source) {
  SM4D_ASSIGN_OR_RETURN(const absl::Cord start,
                        ReadUpTo(source, kObjectHeaderBytes));
  return ObjectHeader::Parse(AsBytes(std::string(start)));
}

// One range of one object, on its way to a Sink.
class RangeCopy {
 public:
  RangeCopy(const StorageClient& storage, const ObjectHeader& header,
            std::string_view context, ByteRange range, Sink& sink)
      : storage_(storage),
        header_(header),
        context_(context),
        begin_(range.offset),
        end_(begin_ + std::min(range.length, UINT64_MAX - begin_)),
        sink_(sink) {}

  // `source` stands at chunk `index`, which is not past the range's first.
  absl::Status From(Source& source, uint64_t index) const {
    const uint64_t first = begin_ / kChunkBytes;
    const bool ends_between_chunks = end_ % kChunkBytes == 0;
    const uint64_t stop = end_ / kChunkBytes + (ends_between_chunks ? 0 : 1);
    while (true) {
      const bool skipping = index < first;
      const uint64_t count =
          std::min((skipping ? first : stop) - index, kChunksACall);
      const bool closes = index + count == stop;
      // Such a range reaches the end if no more than an empty chunk follows.
      const size_t beyond =
          closes && ends_between_chunks ? kEmptyChunkBytes + 1 : 0;
      const size_t wanted = count * kSealedChunkBytes + beyond;
      SM4D_ASSIGN_OR_RETURN(absl::Cord chunks, ReadUpTo(source, wanted));
      const bool ended = chunks.size() < wanted;
      if (ended) {
        SM4D_RETURN_IF_ERROR(
            PlaintextBytesOfObject(OffsetOfChunk(index) + chunks.size())
                .status());
      } else {
        chunks.RemoveSuffix(beyond);
      }
      const uint64_t dropped = skipping ? chunks.size() / kSealedChunkBytes : 0;
      chunks.RemovePrefix(dropped * kSealedChunkBytes);
      if (ended || closes) return Release(index + dropped, chunks);
      if (!skipping) SM4D_RETURN_IF_ERROR(Release(index, chunks));
      index += count;
    }
  }

 private:
  absl::Status Release(uint64_t index, const absl::Cord& chunks) const {
    SM4D_ASSIGN_OR_RETURN(
        const absl::Cord plaintext,
        storage_.DecryptChunks(header_, context_, index, chunks));
    const uint64_t start = index * kChunkBytes;
    const uint64_t from = std::max(begin_, start);
    const uint64_t to = std::min(end_, start + plaintext.size());
    return from < to ? sink_.Write(plaintext.Subcord(from - start, to - from))
                     : absl::OkStatus();
  }

  const StorageClient& storage_;
  const ObjectHeader& header_;
  const std::string_view context_;
  const uint64_t begin_;
  const uint64_t end_;
  Sink& sink_;
};

}  // namespace

absl::StatusOr<StoredObject> StoredObject::InFile(const File& file) {
  const off_t start = lseek(file.descriptor(), 0, SEEK_CUR);
  const off_t end = lseek(file.descriptor(), 0, SEEK_END);
  if (start < 0 || end < 0 || lseek(file.descriptor(), start, SEEK_SET) < 0) {
    return FileError("seek in", file.name());
  }
  return StoredObject{
      .size = static_cast<uint64_t>(std::max(end, start) - start),
      .read = [&file, start](uint64_t offset, MutableBytes buffer) {
        return ReadAt(file, start + offset, buffer);
      }};
}

ObjectReader::ObjectReader(const Client& client, StoredObject object,
                           const ObjectHeader& header, std::string_view context)
    : storage_(client),
      object_(std::move(object)),
      header_(header),
      context_(context) {}

absl::StatusOr<ObjectReader> ObjectReader::Open(const Client& client,
                                                StoredObject object,
                                                std::string_view context) {
  StoredSource source(object, 0);
  SM4D_ASSIGN_OR_RETURN(const ObjectHeader header, ReadHeader(source));
  return ObjectReader(client, std::move(object), header, context);
}

absl::Status ObjectReader::Read(ByteRange range, Sink& sink) const {
  const uint64_t last = (object_.size - kObjectHeaderBytes) / kSealedChunkBytes;
  const uint64_t index = std::min(range.offset / kChunkBytes, last);
  StoredSource source(object_, OffsetOfChunk(index));
  return RangeCopy(storage_, header_, context_, range, sink)
      .From(source, index);
}

absl::StatusOr<std::string> ObjectReader::Read(ByteRange range) const {
  std::string plaintext;
  StringSink sink(plaintext);
  SM4D_RETURN_IF_ERROR(Read(range, sink));
  return plaintext;
}

absl::StatusOr<uint64_t> ObjectReader::Size() const {
  SM4D_ASSIGN_OR_RETURN(const uint64_t size,
                        PlaintextBytesOfObject(object_.size));
  SM4D_RETURN_IF_ERROR(Read({.offset = size, .length = 1}).status());
  return size;
}

absl::Status DecryptRange(const Client& client, std::string_view context,
                          Source& object, ByteRange range, Sink& sink) {
  const StorageClient storage(client);
  SM4D_ASSIGN_OR_RETURN(const ObjectHeader header, ReadHeader(object));
  // So that a refusal does not wait until the range is reached.
  SM4D_RETURN_IF_ERROR(storage.DecryptChunks(header, context, 0, {}).status());
  return RangeCopy(storage, header, context, range, sink).From(object, 0);
}

}  // namespace sm4d
