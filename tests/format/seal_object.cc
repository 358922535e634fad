// Seals standard input as an object, with nothing but common/format and libsm4:
// seal_object CONTEXT. The input starts with the key's 16 bytes.

#include <iostream>
#include <iterator>

#include "common/format/object.h"

namespace sm4d {
namespace {

absl::Status Seal(Bytes input, Bytes context) {
  const Bytes plaintext = input.subspan(sm4::kKeyBytes);
  SM4D_ASSIGN_OR_RETURN(
      const auto key,
      KeyWrapper::Of(sm4::BestBackend(), input.first(sm4::kKeyBytes)));
  SM4D_ASSIGN_OR_RETURN(const NewObject object, SealHeader(key, context));
  const ChunkRun run = {.direction = Direction::kEncrypt,
                        .input_bytes = plaintext.size(),
                        .ends_object = true};
  std::vector<uint8_t> sealed(run.output_bytes());
  ChunkJobs chunks;
  chunks.Fill(object.key, run, plaintext, MutableBytes(sealed));
  sm4::Run(chunks.jobs());
  SM4D_RETURN_IF_ERROR(CheckChunks(chunks));
  std::cout << AsText(object.header.bytes()) << AsText(sealed);
  return absl::OkStatus();
}

}  // namespace
}  // namespace sm4d

int main(int /*argc*/, char** argv) {
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  return sm4d::Seal(sm4d::AsBytes(input), sm4d::AsBytes(argv[1])).ok() ? 0 : 1;
}
