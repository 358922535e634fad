#include <algorithm>

#include "cuda/checks/comparisons.h"
#include "cuda/kernels/batch.h"
#include "cuda/operations.h"

namespace sm4::gpu::checks {
namespace {

constexpr Op kOps[] = {Op::kCtr, Op::kGcmSeal, Op::kGcmOpen};
constexpr Op kBlockOps[] = {Op::kXtsIeeeEncrypt, Op::kXtsIeeeDecrypt,
                            Op::kXtsGbEncrypt,   Op::kXtsGbDecrypt,
                            Op::kCbcDecrypt,     Op::kEcbDecrypt,
                            Op::kEcbEncrypt};
constexpr size_t kTile = kTileBytes;

// Each side of a block, a row and a tile.
std::vector<Spec> Sizes() {
  std::vector<Spec> specs;
  for (const Op op : kOps) {
    for (const size_t edge :
         {size_t{1}, kBlockBytes, size_t{kRowBytes}, kTile}) {
      for (const size_t size : {edge - 1, edge, edge + 1}) {
        specs.push_back({.op = op, .size = size, .aad_size = size % 37});
      }
    }
  }
  return specs;
}

// Warps start in the middle of these, and neighbours can be copied as one.
std::vector<Spec> LongJobs(size_t scale) {
  std::vector<Spec> specs;
  for (const Op op : kOps) {
    specs.insert(specs.end(), 5, {.op = op, .size = kTile});
    specs.push_back({.op = op, .size = 11 * scale * kTile + 1000, .key = 1});
  }
  return specs;
}

std::vector<Spec> Carries() {
  std::vector<Spec> specs;
  for (const uint32_t blocks : {1, 31, 32, 700, 1024, 1030}) {
    for (const Op op : {Op::kCtr, Op::kGcmSeal}) {
      specs.push_back({.op = op,
                       .size = kTile + 200,
                       .blocks_to_wrap = blocks,
                       .wrapping_words = 1 + specs.size() / 2 % 4});
    }
  }
  return specs;
}

std::vector<Spec> OffsetsAndAlignment() {
  std::vector<Spec> specs;
  for (const size_t shift : {1, 8, 15}) {
    const uint64_t offset = shift + 16 * shift * shift;
    specs.push_back({.size = 3, .offset = offset});
    specs.push_back({.size = kTile, .offset = offset});
    specs.push_back({.size = 2 * kTile,
                     .offset = offset,
                     .input_gap = shift,
                     .output_gap = shift});
  }
  for (const Op op : kOps) {
    specs.push_back({.op = op, .size = kTile, .input_gap = 4});
    specs.push_back({.op = op, .size = kTile, .output_gap = 1});
    specs.push_back({.op = op, .size = kTile + 5, .in_place = true});
  }
  return specs;
}

// Good Jobs lie between the forged ones.
std::vector<Spec> Forgeries() {
  std::vector<Spec> specs;
  for (const uint8_t tag_size : {12, 13, 16}) {
    for (const size_t byte : {0, 1, 6, 11, 300}) {
      Spec spec = {.op = Op::kGcmOpen, .size = 300, .tag_size = tag_size};
      if (byte == 0) specs.push_back(spec);
      spec.forged_byte = byte;
      specs.push_back(spec);
    }
  }
  specs.push_back({.op = Op::kGcmOpen, .forged_byte = 0});
  specs.push_back(
      {.op = Op::kGcmOpen, .size = 3 * kTile, .forged_byte = kTile});
  specs.push_back(
      {.op = Op::kGcmOpen, .size = kTile, .forged_byte = 3, .in_place = true});
  return specs;
}

// With more keys than one launch of the S-table kernel holds.
std::vector<Spec> RandomMix(size_t scale) {
  std::mt19937_64 random(scale);
  const auto below = [&](size_t limit) { return random() % limit; };
  std::vector<Spec> specs(std::min<size_t>(70 * scale, 4096));
  for (Spec& spec : specs) {
    spec = {.op = kOps[below(3)],
            .size = below(size_t{2} << below(15)),
            .key = below(specs.size()),
            .gcm_iv_size = below(2) == 0 ? kGcmNonceBytes : 1 + below(70),
            .aad_size = below(size_t{1} << below(9)),
            .tag_size = static_cast<uint8_t>(12 + below(5)),
            .offset = below(2) * below(5000),
            .input_gap = below(2) * below(16),
            .output_gap = below(2) * below(16),
            .in_place = below(8) == 0};
    if (below(8) == 0) spec.forged_byte = below(spec.size + spec.tag_size);
  }
  return specs;
}

// Each side of a row and of a tile, and the least there can be.
std::vector<Spec> BlockSizes() {
  std::vector<Spec> specs;
  for (const Op op : kBlockOps) {
    for (const size_t edge : {kBlockBytes, size_t{kRowBytes}, kTile}) {
      for (const size_t size : {edge - kBlockBytes, edge, edge + kBlockBytes}) {
        if (size != 0 || !IsXts(op)) specs.push_back({.op = op, .size = size});
      }
    }
  }
  return specs;
}

// The larger sectors straddle tiles. Both directions share a key, and the
// sectors of a tile do not share a tweak key.
std::vector<Spec> Sectors(size_t scale) {
  std::vector<Spec> specs;
  for (const Op op : kBlockOps) {
    for (size_t i = 0; i < 35; ++i) {
      specs.push_back({.op = op, .size = 512, .tweak_key_distance = 1 + i % 2});
    }
    specs.insert(specs.end(), std::min<size_t>(5 * scale, 500),
                 {.op = op, .size = 4096});
  }
  return specs;
}

// An engine cuts the last two, and XTS's tweaks must leap whole tiles.
std::vector<Spec> LongBlockJobs(size_t scale) {
  std::vector<Spec> specs;
  for (const Op op : {Op::kXtsIeeeDecrypt, Op::kXtsGbEncrypt, Op::kCbcDecrypt,
                      Op::kEcbEncrypt}) {
    specs.push_back({.op = op, .size = 512});
    specs.push_back(
        {.op = op, .size = std::min(11 * scale * kTile + 1008, kMaxXtsBytes)});
  }
  return specs;
}

// Each Job has a key of its own, so that one does not slow the tile of another.
std::vector<Spec> BlockAlignment() {
  std::vector<Spec> specs;
  for (const Op op : {Op::kXtsIeeeEncrypt, Op::kXtsGbDecrypt, Op::kCbcDecrypt,
                      Op::kEcbDecrypt}) {
    specs.push_back({.op = op, .size = kTile, .input_gap = 4});
    specs.push_back({.op = op, .size = kTile, .key = 1, .output_gap = 1});
    specs.push_back({.op = op,
                     .size = kTile + 528,
                     .key = 2,
                     .in_place = op != Op::kCbcDecrypt});
  }
  return specs;
}

// Every operation in one batch, in no order, under keys that all of them share.
std::vector<Spec> RandomModes(size_t scale) {
  std::mt19937_64 random(scale);
  const auto below = [&](size_t limit) { return random() % limit; };
  std::vector<Spec> specs(std::min<size_t>(70 * scale, 4096));
  for (Spec& spec : specs) {
    const Op op = below(5) == 0 ? kOps[below(std::size(kOps))]
                                : kBlockOps[below(std::size(kBlockOps))];
    spec = {.op = op,
            .size = (1 + below(size_t{2} << below(10))) * kBlockBytes,
            .key = below(3),
            .tweak_key_distance = 1 + below(3),
            .input_gap = below(4) == 0 ? below(16) : 0,
            .output_gap = below(4) == 0 ? below(16) : 0,
            .in_place = below(4) == 0 && op != Op::kCbcDecrypt};
  }
  return specs;
}

}  // namespace

std::vector<Scenario> Scenarios(size_t scale) {
  return {{"sizes", Sizes()},
          {"long_jobs", LongJobs(scale)},
          {"carries", Carries()},
          {"alignment", OffsetsAndAlignment()},
          {"forgeries", Forgeries()},
          {"random_mix", RandomMix(scale)},
          {"block_sizes", BlockSizes()},
          {"sectors", Sectors(scale)},
          {"long_block_jobs", LongBlockJobs(scale)},
          {"block_alignment", BlockAlignment()},
          {"random_modes", RandomModes(scale)}};
}

}  // namespace sm4::gpu::checks
