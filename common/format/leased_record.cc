#include "common/format/leased_record.h"

#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <vector>

namespace sm4d {
namespace {

// Enough to fill the vector lanes. Their nonces fit the 256 bytes that
// getrandom never cuts short.
constexpr size_t kItemsAtOnce = 16;

std::chrono::nanoseconds SinceBoot() {
  timespec now = {};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) +
         std::chrono::nanoseconds(now.tv_nsec);
}

// Gives each Job the key and aad of its item, and runs them.
void RunGroup(const sm4::Backend& backend, std::span<const LeasedItem> items,
              std::span<sm4::Job> jobs) {
  size_t aad_bytes = 0;
  for (const LeasedItem& item : items) {
    aad_bytes += kRecordSaltOffset + item.context.size();
  }
  std::vector<uint8_t> aads(aad_bytes);
  uint8_t* end = aads.data();
  for (size_t i = 0; i < items.size(); ++i) {
    uint8_t* const start = end;
    end = std::copy_n(items[i].key->head().begin(), kRecordSaltOffset, end);
    end = std::ranges::copy(items[i].context, end).out;
    jobs[i].key = &items[i].key->subkey();
    jobs[i].aad = {start, end};
  }
  sm4::Run(backend, jobs.first(items.size()));
}

}  // namespace

RecordKey::RecordKey(const RecordHead& head,
                     std::span<const uint8_t, sm4::kKeyBytes> subkey,
                     std::chrono::nanoseconds lifetime, uint32_t max_records)
    : head_(head),
      subkey_(sm4::Key::Expanded(subkey)),
      expiry_(SinceBoot() + lifetime) {
  if (max_records == 0) return;
  void* shared = mmap(nullptr, sizeof(*records_left_), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  records_left_ = new (shared) std::atomic<int64_t>(max_records);
}

RecordKey::~RecordKey() {
  if (records_left_ != nullptr) munmap(records_left_, sizeof(*records_left_));
}

bool RecordKey::has_expired() const { return SinceBoot() >= expiry_; }

bool RecordKey::TakeRecord() {
  return records_left_ != nullptr && !has_expired() &&
         records_left_->fetch_sub(1, std::memory_order_relaxed) > 0;
}

bool SealLeasedRecords(const sm4::Backend& backend,
                       std::span<const LeasedItem> items) {
  while (!items.empty()) {
    const auto group = items.first(std::min(items.size(), kItemsAtOnce));
    items = items.subspan(group.size());
    std::array<std::array<uint8_t, sm4::kGcmNonceBytes>, kItemsAtOnce> nonces;
    while (getrandom(&nonces, group.size() * sm4::kGcmNonceBytes, 0) < 0) {
      if (errno != EINTR) return false;
    }
    std::array<sm4::Job, kItemsAtOnce> jobs;
    for (size_t i = 0; i < group.size(); ++i) {
      const LeasedItem& item = group[i];
      std::ranges::copy(
          nonces[i],
          std::ranges::copy(item.key->head(), item.output.begin()).out);
      jobs[i] = {.op = sm4::Op::kGcmSeal,
                 .iv = nonces[i],
                 .input = item.input,
                 .output = item.output.subspan(kRecordHeaderBytes)};
    }
    RunGroup(backend, group, jobs);
  }
  return true;
}

void OpenLeasedRecords(const sm4::Backend& backend,
                       std::span<LeasedItem> items) {
  while (!items.empty()) {
    const auto group = items.first(std::min(items.size(), kItemsAtOnce));
    items = items.subspan(group.size());
    std::array<sm4::Job, kItemsAtOnce> jobs;
    for (size_t i = 0; i < group.size(); ++i) {
      const Bytes record = group[i].input;
      jobs[i] = {.op = sm4::Op::kGcmOpen,
                 .iv = record.subspan(kRecordNonceOffset, sm4::kGcmNonceBytes),
                 .input = record.subspan(kRecordHeaderBytes),
                 .output = group[i].output};
    }
    RunGroup(backend, group, jobs);
    for (size_t i = 0; i < group.size(); ++i) {
      group[i].is_authentic = jobs[i].result == sm4::Result::kOk;
    }
  }
}

}  // namespace sm4d
