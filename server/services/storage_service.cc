#include "server/services/storage_service.h"

#include <memory>
#include <utility>

#include "common/format/primitives.h"
#include "server/format/disk_key.h"
#include "server/format/object.h"
#include "server/format/sectors.h"
#include "server/services/steps.h"

namespace sm4d {
namespace {

// A call with more input than this is bulk work.
constexpr size_t kInteractiveStorageBytes = 128 * kKibibyte;
constexpr size_t kSmallBufferPoolBytes = 32 * kMebibyte;

using DataSteps = Steps<absl::Cord>;
using HeaderSteps = Steps<DiskHeader>;

struct Pools {
  // Takes `run` through a `Piece`, made from `arguments`, the run and a buffer.
  template <typename Piece>
  absl::Status Finish(DataSteps& steps, auto run, auto... arguments) const {
    if (run.input.empty()) return steps.End(absl::Cord());
    const bool is_small = run.input.size() <= kInteractiveStorageBytes;
    const size_t bytes = run.buffer_bytes();
    return steps.RunPiece(is_small ? small : bulk, bytes,
                          is_small ? Priority::kInteractive : Priority::kBulk,
                          [run = std::move(run),
                           arguments...](BufferPool::Buffer buffer) mutable {
                            return std::make_shared<Piece>(arguments...,
                                                           std::move(run),
                                                           std::move(buffer));
                          });
  }

  BufferPool& small;
  BufferPool& bulk;
};

absl::StatusOr<ChunkRun> ChunksOf(RangeRequest& request) {
  const size_t size = request.chunks.size();
  ChunkRun run = {.direction = Direction::kDecrypt,
                  .first_index = request.first_chunk,
                  .input = std::move(request.chunks),
                  .ends_object = size % kSealedChunkBytes != 0};
  if (run.chunk_count() > kMaxRangeCallChunks) {
    return Error(Code::kResourceExhausted,
                 "the call has {} chunks and the limit is {}; split the range",
                 run.chunk_count(), kMaxRangeCallChunks);
  }
  if (run.first_index > kMaxChunks - run.chunk_count()) {
    return Error(Code::kInvalidArgument,
                 "an object holds less than 4 PiB, so it has no such chunk");
  }
  if (run.ends_object) {
    SM4D_RETURN_IF_ERROR(
        PlaintextBytesOfObject(kObjectHeaderBytes +
                               run.first_index * kSealedChunkBytes + size)
            .status());
  }
  return run;
}

// With no key yet.
absl::StatusOr<SectorRun> SectorsOf(SectorRequest& request,
                                    uint32_t sector_bytes,
                                    uint64_t last_sector) {
  SM4D_RETURN_IF_ERROR(CheckSectorBytes(sector_bytes));
  const size_t size = request.sectors.size();
  if (size > kMaxSectorCallBytes) {
    return Error(Code::kResourceExhausted,
                 "the sectors come to {} bytes and the limit is {}; split them",
                 size, kMaxSectorCallBytes);
  }
  if (size % sector_bytes != 0) {
    return Error(Code::kInvalidArgument,
                 "the data has {} bytes; give whole sectors of {}", size,
                 sector_bytes);
  }
  if (size > 0 &&
      (request.first_sector > last_sector ||
       size / sector_bytes - 1 > last_sector - request.first_sector)) {
    return Error(Code::kOutOfRange,
                 "the sectors run past the last one, number {}", last_sector);
  }
  return SectorRun{.direction = request.direction,
                   .first_sector = request.first_sector,
                   .sector_bytes = sector_bytes,
                   .input = std::move(request.sectors)};
}

absl::Status CryptUnderNamedKey(DataSteps& steps, const KeyAccess& keys,
                                Pools pools, SectorRequest& request) {
  SM4D_ASSIGN_OR_RETURN(SectorRun run,
                        SectorsOf(request, request.sector_bytes, UINT64_MAX));
  SM4D_ASSIGN_OR_RETURN(run.key,
                        keys.LeaseForRaw(*request.named_key, run.direction,
                                         run.input.size() / run.sector_bytes));
  if (!IsXts(run.key.purpose)) {
    return Error(
        Code::kFailedPrecondition,
        "key {} has purpose {}; sectors need an xts-ieee or xts-gb key",
        Quoted(request.named_key->name), NameOf(run.key.purpose));
  }
  return pools.Finish<SectorBatch>(steps, std::move(run));
}

absl::Status CryptUnderDiskKey(DataSteps& steps, const KeyAccess& keys,
                               Pools pools, SectorRequest& request) {
  if (request.disk_header.empty()) {
    return Error(Code::kInvalidArgument,
                 "the call has no key; give a named key or a disk's header");
  }
  SM4D_ASSIGN_OR_RETURN(const DiskHeader header,
                        DiskHeader::Parse(request.disk_header));
  const DiskShape shape = header.shape();
  if (request.sector_bytes != 0 && request.sector_bytes != shape.sector_bytes) {
    return Error(Code::kInvalidArgument,
                 "the disk has sectors of {} bytes, not {}", shape.sector_bytes,
                 request.sector_bytes);
  }
  SM4D_ASSIGN_OR_RETURN(SectorRun run,
                        SectorsOf(request, shape.sector_bytes,
                                  shape.disk_bytes / shape.sector_bytes - 1));
  run.key.purpose = shape.mode;
  run.keeps_holes = run.direction == Direction::kDecrypt;
  const Operation operation = run.direction == Direction::kEncrypt
                                  ? Operation::kEncrypt
                                  : Operation::kDecrypt;
  SM4D_ASSIGN_OR_RETURN(KeyLease key,
                        keys.LeaseToDecrypt(header.key_id(), 1, operation));
  const auto work = DiskKeyWork::Unwrapping(header, std::move(key));
  return steps.Run(
      work->batch(),
      [work, pools,
       run = std::move(run)](DataSteps& next) mutable -> absl::Status {
        SM4D_ASSIGN_OR_RETURN(const Bytes disk_key, work->DiskKey());
        SM4D_ASSIGN_OR_RETURN(run.key.material, MakeKeyMaterial(disk_key));
        return pools.Finish<SectorBatch>(next, std::move(run));
      });
}

// The result will replace the only copies of the key, so it is tried first.
absl::Status ReplyOnceTried(HeaderSteps& steps,
                            const std::shared_ptr<DiskKeyWork>& wrapping,
                            const KeyLease& key) {
  SM4D_ASSIGN_OR_RETURN(const DiskHeader header, wrapping->NewHeader());
  const auto trial = DiskKeyWork::Unwrapping(header, key);
  return steps.Run(trial->batch(), [wrapping, trial,
                                    header](HeaderSteps& next) {
    const absl::StatusOr<Bytes> back = trial->DiskKey();
    if (back.ok() && EqualInConstantTime(*back, *wrapping->DiskKey())) {
      return next.End(header);
    }
    return Error(
        Code::kInternal,
        "a wrapped key did not unwrap; suspect this machine's memory or CPU");
  });
}

absl::Status Wrap(HeaderSteps& steps, const DiskHeader& header, Bytes disk_key,
                  const KeyLease& key) {
  SM4D_ASSIGN_OR_RETURN(const auto work,
                        DiskKeyWork::Wrapping(header, disk_key, key));
  return steps.Run(work->batch(), [work, key](HeaderSteps& next) {
    return ReplyOnceTried(next, work, key);
  });
}

void NoteDisk(const Call& call, const DiskHeader& header) {
  call.receipt->subject = "disk " + Hex(header.disk_id);
}

}  // namespace

StorageService::StorageService(const StreamResources& resources)
    : resources_(resources),
      small_buffers_(kSmallBufferPoolBytes, MakePageAllocator(),
                     resources.threads) {}

void StorageService::DecryptRange(Call call, RangeRequest request,
                                  Reply<absl::Cord> reply) {
  const Pools pools = {small_buffers_, resources_.buffers};
  const auto begin = [&](DataSteps& steps) -> absl::Status {
    SM4D_RETURN_IF_ERROR(CheckContext(request.context));
    SM4D_ASSIGN_OR_RETURN(const ObjectHeader header,
                          ObjectHeader::Parse(request.header));
    if (request.header.size() != kObjectHeaderBytes) {
      return Error(Code::kInvalidArgument,
                   "an object's header has {} bytes, not {}",
                   kObjectHeaderBytes, request.header.size());
    }
    SM4D_ASSIGN_OR_RETURN(ChunkRun run, ChunksOf(request));
    SM4D_ASSIGN_OR_RETURN(KeyLease key, resources_.keys.AccessFor(steps.call())
                                            .LeaseToDecrypt(header.key_id()));
    const auto work = HeaderWork::Opening(header, std::move(key));
    return steps.Run(
        work->batch(),
        [work, pools, context = request.context,
         run = std::move(run)](DataSteps& next) mutable -> absl::Status {
          SM4D_ASSIGN_OR_RETURN(const auto chunk_key, work->Finish(context));
          return pools.Finish<ChunkBatch>(next, std::move(run), chunk_key);
        });
  };
  DataSteps::Start(resources_.batcher, std::move(call), std::move(reply),
                   begin);
}

void StorageService::CryptSectors(Call call, SectorRequest request,
                                  Reply<absl::Cord> reply) {
  const Pools pools = {small_buffers_, resources_.buffers};
  const auto begin = [&](DataSteps& steps) {
    const KeyAccess keys = resources_.keys.AccessFor(steps.call());
    return request.named_key ? CryptUnderNamedKey(steps, keys, pools, request)
                             : CryptUnderDiskKey(steps, keys, pools, request);
  };
  DataSteps::Start(resources_.batcher, std::move(call), std::move(reply),
                   begin);
}

void StorageService::CreateDiskHeader(Call call, std::string_view key_name,
                                      const DiskShape& shape,
                                      Reply<DiskHeader> reply) {
  const auto begin = [&](HeaderSteps& steps) -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(DiskHeader header, DiskHeader::Describing(shape));
    SM4D_ASSIGN_OR_RETURN(
        const KeyLease key,
        resources_.keys.AccessFor(steps.call()).LeaseToEncrypt(key_name));
    SM4D_RETURN_IF_ERROR(FillRandom(header.disk_id));
    NoteDisk(steps.call(), header);
    SM4D_ASSIGN_OR_RETURN(const SecretBytes disk_key,
                          RandomKey(KeyBytesFor(shape.mode)));
    return Wrap(steps, header, disk_key, key);
  };
  HeaderSteps::Start(resources_.batcher, std::move(call), std::move(reply),
                     begin);
}

void StorageService::RewrapDiskHeader(Call call, Bytes header,
                                      std::string_view key_name,
                                      Reply<DiskHeader> reply) {
  const auto begin = [&](HeaderSteps& steps) -> absl::Status {
    SM4D_ASSIGN_OR_RETURN(const DiskHeader old, DiskHeader::Parse(header));
    NoteDisk(steps.call(), old);
    const KeyAccess keys = resources_.keys.AccessFor(steps.call());
    SM4D_ASSIGN_OR_RETURN(
        KeyLease from,
        keys.LeaseToDecrypt(old.key_id(), 1, Operation::kRewrap));
    SM4D_ASSIGN_OR_RETURN(
        const KeyLease to,
        key_name.empty()
            ? keys.LeaseNewestOf(old.key_id(), 1, Operation::kRewrap)
            : keys.LeaseToEncrypt(key_name, 1, Operation::kRewrap));
    const auto work = DiskKeyWork::Unwrapping(old, std::move(from));
    return steps.Run(
        work->batch(), [work, old, to](HeaderSteps& next) -> absl::Status {
          SM4D_ASSIGN_OR_RETURN(const Bytes disk_key, work->DiskKey());
          return Wrap(next, old, disk_key, to);
        });
  };
  HeaderSteps::Start(resources_.batcher, std::move(call), std::move(reply),
                     begin);
}

}  // namespace sm4d
