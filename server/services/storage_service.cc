#include "server/services/storage_service.h"

#include <memory>
#include <utility>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

// A call with more input than this is bulk work.
constexpr size_t kInteractiveStorageBytes = 128 * kKibibyte;
constexpr size_t kSmallBufferPoolBytes = 32 * kMebibyte;

absl::StatusOr<ChunkRun> ChunksOf(const RangeRequest& request) {
  const size_t size = request.chunks.size();
  const ChunkRun run = {.direction = Direction::kDecrypt,
                        .first_index = request.first_chunk,
                        .input_bytes = size,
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
  SM4D_RETURN_IF_ERROR(CheckChunkRun(run));
  return run;
}

// With no key yet.
absl::StatusOr<SectorRun> SectorsOf(const SectorRequest& request,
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
                   .sector_bytes = sector_bytes};
}

absl::StatusOr<SectorRun> RunUnderNamedKey(const KeyAccess& keys,
                                           const SectorRequest& request) {
  SM4D_ASSIGN_OR_RETURN(SectorRun run,
                        SectorsOf(request, request.sector_bytes, UINT64_MAX));
  SM4D_ASSIGN_OR_RETURN(
      run.key, keys.LeaseForRaw(*request.named_key, run.direction,
                                request.sectors.size() / run.sector_bytes));
  if (!TraitsOf(run.key.purpose).is_for_sectors) {
    return Error(
        Code::kFailedPrecondition,
        "key {} has purpose {}; sectors need an xts-ieee or xts-gb key",
        Quoted(request.named_key->name), NameOf(run.key.purpose));
  }
  return run;
}

void NoteDisk(const Call& call, const DiskHeader& header) {
  call.receipt->subject = fmt::format("disk {}", Hex(header.disk_id));
}

}  // namespace

StorageService::StorageService(const StreamResources& resources)
    : resources_(resources),
      small_buffers_(kSmallBufferPoolBytes, MakePageAllocator(),
                     resources.threads) {}

void StorageService::Run(Call call, size_t input_bytes,
                         std::shared_ptr<Piece> piece,
                         Reply<absl::Cord> reply) {
  if (input_bytes == 0) return reply(absl::Cord());
  const bool is_small = input_bytes <= kInteractiveStorageBytes;
  call.urgency.priority = is_small ? Priority::kInteractive : Priority::kBulk;
  call.urgency.lends_thread = true;
  resources_.batcher.RunInBuffer(is_small ? small_buffers_ : resources_.buffers,
                                 std::move(piece), std::move(call.urgency),
                                 std::move(reply));
}

absl::StatusOr<std::shared_ptr<Piece>> StorageService::PieceOf(
    const Call& call, const RangeRequest& request) const {
  SM4D_RETURN_IF_ERROR(CheckContext(request.context));
  SM4D_ASSIGN_OR_RETURN(const ObjectHeader header,
                        ObjectHeader::ParseExactly(request.header));
  SM4D_ASSIGN_OR_RETURN(const ChunkRun run, ChunksOf(request));
  SM4D_ASSIGN_OR_RETURN(
      const KeyLease key,
      resources_.keys.AccessFor(call).LeaseToDecrypt(header.key_id()));
  SM4D_ASSIGN_OR_RETURN(ChunkKey chunk_key,
                        OpenHeader(WrapperOf(key), header, request.context));
  return std::make_shared<ChunkPiece>(
      std::make_shared<ChunkKey>(std::move(chunk_key)), run, request.chunks);
}

void StorageService::DecryptRange(Call call, const RangeRequest& request,
                                  Reply<absl::Cord> reply) {
  absl::StatusOr<std::shared_ptr<Piece>> piece = PieceOf(call, request);
  if (!piece.ok()) return reply(piece.status());
  Run(std::move(call), request.chunks.size(), *std::move(piece),
      std::move(reply));
}

absl::StatusOr<SectorRun> StorageService::RunUnderDiskKey(
    const Call& call, const SectorRequest& request) const {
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
  SM4D_ASSIGN_OR_RETURN(const KeyLease key,
                        resources_.keys.AccessFor(call).LeaseToDecrypt(
                            header.key_id(), 1, operation));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes disk_key,
                        UnwrapDiskKey(WrapperOf(key), header));
  SM4D_ASSIGN_OR_RETURN(run.key.material, MakeKeyMaterial(disk_key));
  return run;
}

void StorageService::CryptSectors(Call call, const SectorRequest& request,
                                  Reply<absl::Cord> reply) {
  absl::StatusOr<SectorRun> run =
      request.named_key
          ? RunUnderNamedKey(resources_.keys.AccessFor(call), request)
          : RunUnderDiskKey(call, request);
  if (!run.ok()) return reply(run.status());
  Run(std::move(call), request.sectors.size(),
      std::make_shared<SectorPiece>(*std::move(run), request.sectors),
      std::move(reply));
}

absl::StatusOr<DiskHeader> StorageService::CreateDiskHeader(
    const Call& call, std::string_view key_name, const DiskShape& shape) const {
  SM4D_ASSIGN_OR_RETURN(DiskHeader header, DiskHeader::Describing(shape));
  SM4D_ASSIGN_OR_RETURN(
      const KeyLease key,
      resources_.keys.AccessFor(call).LeaseToEncrypt(key_name));
  SM4D_RETURN_IF_ERROR(FillRandom(header.disk_id));
  NoteDisk(call, header);
  SM4D_ASSIGN_OR_RETURN(const SecretBytes disk_key,
                        RandomKey(KeyBytesFor(shape.mode)));
  return WrapDiskKey(WrapperOf(key), disk_key, header);
}

absl::StatusOr<DiskHeader> StorageService::RewrapDiskHeader(
    const Call& call, Bytes header, std::string_view key_name,
    bool without_backup) const {
  SM4D_ASSIGN_OR_RETURN(const DiskHeader old, DiskHeader::Parse(header));
  NoteDisk(call, old);
  const KeyAccess keys = resources_.keys.AccessFor(call);
  SM4D_ASSIGN_OR_RETURN(
      const KeyLease from,
      keys.LeaseToDecrypt(old.key_id(), 1, Operation::kRewrap));
  SM4D_ASSIGN_OR_RETURN(
      const KeyLease to,
      key_name.empty() ? keys.LeaseNewestOf(old.key_id(), 1, Operation::kRewrap)
                       : keys.LeaseToEncrypt(key_name, 1, Operation::kRewrap));
  SM4D_ASSIGN_OR_RETURN(const SecretBytes disk_key,
                        UnwrapDiskKey(WrapperOf(from), old));
  if (!without_backup && keys.IsBackedUp(from->id)) {
    SM4D_RETURN_IF_ERROR(
        keys.CheckBackedUp(to->id, "the disk would depend on it alone"));
  }
  return WrapDiskKey(WrapperOf(to), disk_key, old);
}

}  // namespace sm4d
