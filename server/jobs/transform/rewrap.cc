#include "server/jobs/transform/rewrap.h"

#include <algorithm>
#include <vector>

#include "common/format/primitives.h"
#include "common/format/object.h"
#include "server/jobs/transform/object_transform.h"

namespace sm4d {

absl::Status RewrapHeaders(std::span<HeaderRewrap> headers,
                           CipherQueue& queue) {
  std::vector<RecordItem> items;
  items.reserve(headers.size());
  for (const HeaderRewrap& one : headers) {
    items.push_back({.key = one.from,
                     .input = one.header.wrapped,
                     .context = kObjectPrefix});
  }
  const auto opened = RecordBatch::Opening(items);
  queue.Add(opened->jobs);
  SM4D_RETURN_IF_ERROR(queue.Run());

  // All items go on, so that the three Batches line up. What is made of a
  // header that did not open is dropped.
  for (size_t i = 0; i < items.size(); ++i) {
    items[i].key = headers[i].to;
    items[i].input = opened->jobs[i].output;
  }
  SM4D_ASSIGN_OR_RETURN(const auto sealed,
                        RecordBatch::Sealing(RecordType::kDataKey, items));
  queue.Add(sealed->jobs);
  SM4D_RETURN_IF_ERROR(queue.Run());
  const BatchResults records = sealed->TakeResults();
  constexpr size_t kWrappedBytes = sizeof(ObjectHeader::wrapped);
  if (records.data.size() != items.size() * kWrappedBytes) {
    return FaultyOutputError();
  }

  for (size_t i = 0; i < items.size(); ++i) {
    auto& wrapped = headers[i].header.wrapped;
    std::copy_n(&records.data[i * kWrappedBytes], kWrappedBytes,
                wrapped.begin());
    items[i].input = wrapped;
  }
  const auto reopened = RecordBatch::Opening(std::move(items));
  queue.Add(reopened->jobs);
  SM4D_RETURN_IF_ERROR(queue.Run());

  for (size_t i = 0; i < headers.size(); ++i) {
    const sm4::Job& before = opened->jobs[i];
    const sm4::Job& after = reopened->jobs[i];
    if (before.result != sm4::Result::kOk) {
      headers[i].result = DamagedHeaderError();
    } else if (after.result != sm4::Result::kOk ||
               !EqualInConstantTime(before.output, after.output)) {
      headers[i].result = FaultyOutputError();
    }
  }
  return absl::OkStatus();
}

}  // namespace sm4d
