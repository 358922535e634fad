#include "client/openssl/tls_records.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/constant_time.h"
#include "sm4/wipe.h"

namespace sm4d::provider {
namespace {

// With its length byte.
constexpr size_t kMaxPaddingBytes = 256;

}  // namespace

Status ReadTlsAad(const OSSL_PARAM& param, size_t tag_bytes,
                  std::optional<TlsAad>& aad) {
  const std::optional<Bytes> given = BytesIn(param);
  TlsAad made;
  if (!given || given->size() != made.size()) return {PROV_R_INVALID_AAD};
  std::ranges::copy(*given, made.begin());
  const size_t length = made[11] << 8 | made[12];
  const size_t overhead = kTlsExplicitIvBytes + tag_bytes;
  if (length < overhead) return {PROV_R_INVALID_AAD};
  made[11] = (length - overhead) >> 8;
  made[12] = length - overhead;
  aad = made;
  return {};
}

Status SplitCbcRecord(Bytes record, MutableBytes mac, size_t& content_bytes) {
  if (record.size() <= mac.size()) return Refusal("the record is too short");
  const uint64_t last = record.back();
  uint64_t wrong = MaskIfLess(record.size() - mac.size(), last + 1);
  for (size_t i = 0; i < std::min(record.size(), kMaxPaddingBytes); ++i) {
    wrong |= ~MaskIfLess(last, i) & (record[record.size() - 1 - i] ^ last);
  }
  const uint64_t good = MaskIfZero(wrong);
  content_bytes = record.size() - mac.size() - (good & (last + 1));
  // With no MAC inside, the record has already passed one outside.
  if (mac.empty()) return good != 0 ? Status{} : Status{PROV_R_BAD_DECRYPT};

  // The MAC is moved to the front of the record's end, a power of two at a
  // time.
  sm4::Secret<std::array<uint8_t, 2 * kMaxPaddingBytes>> end = {};
  const size_t reach = kMaxPaddingBytes + mac.size();
  const Bytes tail = record.last(std::min(record.size(), reach));
  std::ranges::copy(tail, end.begin() + (reach - tail.size()));
  const uint64_t distance = kMaxPaddingBytes - 1 - last;
  for (size_t step = kMaxPaddingBytes / 2; step > 0; step /= 2) {
    const uint64_t stays = MaskIfZero(distance & step);
    for (size_t i = 0; i < step + mac.size(); ++i) {
      end[i] = Select(stays, end[i], end[i + step]);
    }
  }
  if (Status status = FillRandomly(mac); !status.ok()) return status;
  for (size_t i = 0; i < mac.size(); ++i) mac[i] = Select(good, end[i], mac[i]);
  return {};
}

Status FillRandomly(MutableBytes bytes) {
  if (getentropy(bytes.data(), bytes.size()) == 0) return {};
  return Refusal("the system gave no random bytes");
}

}  // namespace sm4d::provider
