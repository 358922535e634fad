#include "bench/peers/ipp.h"

#ifdef SM4D_HAVE_IPP

#include <crypto_mb/cpu_features.h>
#include <crypto_mb/sm4.h>
#include <ippcp.h>
#include <ippcpversion.h>

#include <algorithm>
#include <array>
#include <format>
#include <stdexcept>
#include <vector>

// The package exports these, but leaves out their header.
extern "C" {
mbx_status16 mbx_sm4_gcm_init_mb16(const uint8_t* const* keys,
                                   const uint8_t* const* ivs,
                                   const int* iv_sizes, void* context);
mbx_status16 mbx_sm4_gcm_encrypt_mb16(uint8_t** out, const uint8_t* const* in,
                                      const int* sizes, void* context);
mbx_status16 mbx_sm4_gcm_get_tag_mb16(uint8_t** tags, const int* sizes,
                                      void* context);
}

namespace sm4d::peers {
namespace {

using sm4::Job;
using sm4::Op;

void Check(int64_t status) {
  if (status != 0) throw std::runtime_error(std::format("IPP: {}", status));
}

std::string Name() {
  return std::format("IPP Crypto {}.{}.{}", CRYPTO_LIB_VERSION_MAJOR,
                     CRYPTO_LIB_VERSION_MINOR, CRYPTO_LIB_VERSION_PATCH);
}

class IppCipher : public SerialPeer {
 public:
  IppCipher() {
    int size = 0;
    Check(ippsSMS4GetSize(&size));
    storage_.resize(size);
  }

  std::string name() const override { return Name(); }

 private:
  IppsSMS4Spec* spec() {
    return reinterpret_cast<IppsSMS4Spec*>(storage_.data());
  }

  void SetKey(const Job& job) override {
    Check(ippsSMS4Init(job.key->bytes().data(), 16, spec(),
                       static_cast<int>(storage_.size())));
  }

  bool Crypt(const Job& job) override {
    const int size = static_cast<int>(job.input.size());
    std::array<uint8_t, 16> iv = {};
    std::ranges::copy(job.iv, iv.begin());
    Check(job.op == Op::kCtr
              ? ippsSMS4EncryptCTR(job.input.data(), job.output.data(), size,
                                   spec(), iv.data(), 128)
              : ippsSMS4DecryptCBC(job.input.data(), job.output.data(), size,
                                   spec(), iv.data()));
    return true;
  }

  std::vector<uint8_t> storage_;
};

// Takes a multiple of 16 Jobs.
class IppMultiBuffer : public Peer {
 public:
  std::string name() const override { return Name() + " multi-buffer"; }

  void Run(std::span<Job> jobs) override {
    for (size_t first = 0; first < jobs.size(); first += SM4_LINES) {
      for (size_t i = 0; i < SM4_LINES; ++i) {
        Job& job = jobs[first + i];
        keys_[i] = job.key->bytes().data();
        ivs_[i] = job.iv.data();
        iv_sizes_[i] = static_cast<int>(job.iv.size());
        in_[i] = job.input.data();
        out_[i] = job.output.data();
        sizes_[i] = static_cast<int>(job.input.size());
        job.result = sm4::Result::kOk;
      }
      jobs[first].op == Op::kGcmSeal ? Seal() : EncryptXts(jobs[first]);
    }
  }

 private:
  template <typename T>
  using Lines = std::array<T, SM4_LINES>;

  void Seal() {
    Check(mbx_sm4_gcm_init_mb16(keys_.data(), ivs_.data(), iv_sizes_.data(),
                                gcm_context_));
    Check(mbx_sm4_gcm_encrypt_mb16(out_.data(), in_.data(), sizes_.data(),
                                   gcm_context_));
    for (size_t i = 0; i < SM4_LINES; ++i) out_[i] += sizes_[i];
    sizes_.fill(sm4::kTagBytes);
    Check(mbx_sm4_gcm_get_tag_mb16(out_.data(), sizes_.data(), gcm_context_));
  }

  void EncryptXts(const Job& job) {
    if (xts_key_ != job.key) {
      const auto joined = JoinedKey(job);
      Lines<const sm4_xts_key*> keys = {};
      keys.fill(reinterpret_cast<const sm4_xts_key*>(joined.data()));
      Check(mbx_sm4_xts_set_keys_mb16(&schedules_[0], &schedules_[1],
                                      keys.data()));
      xts_key_ = job.key;
    }
    Check(mbx_sm4_xts_encrypt_mb16(out_.data(), in_.data(), sizes_.data(),
                                   &schedules_[0], &schedules_[1],
                                   ivs_.data()));
  }

  alignas(64) uint8_t gcm_context_[16384] = {};
  alignas(64) mbx_sm4_key_schedule schedules_[2] = {};
  const sm4::Key* xts_key_ = nullptr;
  Lines<const uint8_t*> keys_ = {};
  Lines<const uint8_t*> ivs_ = {};
  Lines<const uint8_t*> in_ = {};
  Lines<uint8_t*> out_ = {};
  Lines<int> iv_sizes_ = {};
  Lines<int> sizes_ = {};
};

}  // namespace

std::unique_ptr<Peer> MakeIpp(Op op) {
  if (op != Op::kCtr && op != Op::kCbcDecrypt) return nullptr;
  ippcpInit();  // Warns on a CPU that is not Intel's, and still picks its best.
  return std::make_unique<IppCipher>();
}

std::unique_ptr<Peer> MakeIppMultiBuffer(Op op) {
  if (op != Op::kGcmSeal && op != Op::kXtsIeeeEncrypt) return nullptr;
  if (mbx_get_algo_info(MBX_ALGO_SM4) == 0) return nullptr;
  return std::make_unique<IppMultiBuffer>();
}

}  // namespace sm4d::peers

#else

namespace sm4d::peers {

std::unique_ptr<Peer> MakeIpp(sm4::Op /*op*/) { return nullptr; }
std::unique_ptr<Peer> MakeIppMultiBuffer(sm4::Op /*op*/) { return nullptr; }

}  // namespace sm4d::peers

#endif
