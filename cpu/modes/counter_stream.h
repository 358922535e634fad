// A message in CTR or GCM, in parts.

#ifndef CPU_MODES_COUNTER_STREAM_H_
#define CPU_MODES_COUNTER_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/modes/modes.h"

namespace sm4 {

// A pass of the cipher takes about as long for a row of blocks as for one, and
// so does a reduction of GHASH. So for short parts it makes keystream ahead,
// and gathers what it has to hash.
class CounterStream {
 public:
  // NOLINTNEXTLINE(*-member-init): the buffers are written before they are
  // read.
  CounterStream() {}  // NOLINT(modernize-use-equals-default)
  CounterStream(const CounterStream&) = default;
  CounterStream& operator=(const CounterStream&) = delete;
  ~CounterStream();

  void StartCtr(const Block& counter, uint64_t offset);
  void StartGcm(Cipher& cipher, Hashed hashed, Bytes iv);
  void Authenticate(Cipher& cipher, Bytes aad);
  void Update(Cipher& cipher, Bytes in, uint8_t* out);
  void Finish(Cipher& cipher, uint8_t* tag);

  uint64_t aad_bytes() const { return aad_bytes_; }
  uint64_t text_bytes() const { return position_; }
  Block next_counter() const { return CounterAt(BlocksIn(position_)); }
  size_t block_offset() const { return position_ % 16; }

 private:
  static constexpr size_t kGatheredBlocks = 16;

  Block CounterAt(uint64_t block) const;
  // How many strides can start here, out of `bytes`.
  size_t StridesIn(size_t bytes) const;
  void CryptStrides(Cipher& cipher, const uint8_t* in, uint8_t* out,
                    size_t strides);
  // For at least `bytes` more, or for a stride.
  void MakeKeystream(Cipher& cipher, size_t bytes);

  void Hash(Cipher& cipher, Bytes bytes);
  void PadHashed();
  void HashGathered(Cipher& cipher);

  // Unset for CTR.
  std::optional<Hashed> hashed_;
  uint64_t aad_bytes_ = 0;
  // In bytes of keystream, from that of `first_counter`.
  uint64_t position_ = 0;
  bool has_tag_mask_ = false;
  // The part of `keystream` that is yet to be used, in bytes.
  size_t next_ = 0;
  size_t end_ = 0;
  size_t gathered_bytes_ = 0;
  size_t written_blocks_ = 0;

  struct {
    Block first_counter;
    Block tag_mask;
    Block hash;
    // With room for the block of lengths.
    Block gathered[kGatheredBlocks + 1];
  } small_;
  // With room for the tag's mask and for H.
  alignas(64) Block keystream_[kStrideBlocks + 2];
};

}  // namespace sm4

#endif  // CPU_MODES_COUNTER_STREAM_H_
