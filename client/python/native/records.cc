#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>

#include "client/python/native/module.h"
#include "common/format/leased_record.h"

namespace sm4d::python {
namespace {

// Below this, taking the GIL back would cost more than the work.
constexpr size_t kLeastBytesWithoutGil = 16384;

// One direction of the cipher. Prepare gives the item's output, or None.
struct Sealing {
  static nb::object Prepare(RecordKey& key, LeasedItem& item) {
    if (!key.TakeRecord()) return nb::none();
    const NewBytes record(item.input.size() + kRecordOverhead);
    item.output = record.contents;
    return record.object;
  }

  static void Run(std::span<LeasedItem> items) {
    if (!SealLeasedRecords(sm4::BestBackend(), items)) {
      throw std::system_error(errno, std::generic_category());
    }
    for (LeasedItem& item : items) item.is_authentic = true;
  }
};

struct Opening {
  static nb::object Prepare(const RecordKey& key, LeasedItem& item) {
    if (item.input.size() < kRecordOverhead ||
        !std::ranges::equal(key.head(), item.input.first(key.head().size()))) {
      return nb::none();
    }
    const NewBytes value(item.input.size() - kRecordOverhead);
    item.output = value.contents;
    return value.object;
  }

  static void Run(std::span<LeasedItem> items) {
    OpenLeasedRecords(sm4::BestBackend(), items);
  }
};

template <typename Way>
void Run(std::span<LeasedItem> items) {
  size_t bytes = 0;
  for (const LeasedItem& item : items) {
    bytes += item.input.size() + kRecordOverhead;
  }
  std::optional<nb::gil_scoped_release> unlocked;
  if (bytes >= kLeastBytesWithoutGil) unlocked.emplace();
  Way::Run(items);
}

template <typename Way>
nb::object RunOne(RecordKey& key, const nb::bytes& input,
                  const nb::bytes& context) {
  LeasedItem item = {&key, View(input), View(context)};
  const nb::object output = Way::Prepare(key, item);
  if (!output.is_none()) Run<Way>({&item, 1});
  return item.is_authentic ? output : nb::none();
}

// No other thread has these lists, so they keep their items alive.
template <typename Way>
nb::list RunMany(const nb::list& keys, const nb::list& inputs,
                 const nb::list& contexts) {
  nb::list outputs;
  std::vector<LeasedItem> items;
  std::vector<size_t> places;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto& key = nb::cast<RecordKey&>(keys[i]);
    LeasedItem item = {&key, View(nb::cast<nb::bytes>(inputs[i])),
                       View(nb::cast<nb::bytes>(contexts[i]))};
    const nb::object output = Way::Prepare(key, item);
    outputs.append(output);
    if (output.is_none()) continue;
    items.push_back(item);
    places.push_back(i);
  }
  Run<Way>(items);
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].is_authentic) outputs[places[i]] = nb::none();
  }
  return outputs;
}

void MakeKey(RecordKey* self, const nb::bytes& head, const nb::bytes& subkey,
             double seconds, uint32_t max_records) {
  RecordHead copy;
  std::ranges::copy(ViewOfSize<sizeof(RecordHead)>(head), copy.begin());
  new (self) RecordKey(copy, ViewOfSize<sm4::kKeyBytes>(subkey),
                       std::chrono::duration_cast<std::chrono::nanoseconds>(
                           std::chrono::duration<double>(seconds)),
                       max_records);
}

}  // namespace

void AddRecords(nb::module_& module) {
  nb::class_<RecordKey>(module, "RecordKey")
      .def("__init__", MakeKey)
      .def("has_expired", &RecordKey::has_expired)
      .def("seal", RunOne<Sealing>)
      .def("open", RunOne<Opening>);
  module.def("seal_records", RunMany<Sealing>);
  module.def("open_records", RunMany<Opening>);
}

}  // namespace sm4d::python
