#include "server/api/grpc/columns.h"
#include "server/api/grpc/handlers.h"
#include "sm4d/v1/records.grpc.pb.h"

namespace sm4d {
namespace {

// A lone item, seen as a batch.
class OneItem {
 public:
  OneItem(const std::string& item, const std::string& context)
      : lengths_{static_cast<uint32_t>(item.size()),
                 static_cast<uint32_t>(context.size())},
        inputs_{{AsBytes(item), {&lengths_[0], 1}},
                {AsBytes(context), {&lengths_[1], 1}}} {}

  const RecordInputs& inputs() const { return inputs_; }

 private:
  std::array<uint32_t, 2> lengths_;
  RecordInputs inputs_;
};

Reply<BatchResults> FillingOne(Door& door, std::string* out) {
  return door.Finishing<BatchResults>([out, &door](BatchResults results) {
    door.receipt().bytes_out = results.data.size();
    *out = std::move(results.data);
    return results.statuses[0];
  });
}

Reply<DataKeys> FillingDataKeys(Door& door, v1::GenerateDataKeysResponse* out) {
  return door.Finishing<DataKeys>([out, &door](DataKeys keys) {
    door.receipt().items = keys.records.lengths.size();
    door.receipt().bytes_out =
        keys.records.data.size() + keys.plaintexts.size();
    door.receipt().subject =
        keys.plaintexts.empty() ? "without plaintext" : "with plaintext";
    out->mutable_records()->set_data(std::move(keys.records.data));
    out->mutable_plaintexts()->mutable_data()->assign(AsText(keys.plaintexts));
    for (const uint32_t length : keys.records.lengths) {
      out->mutable_records()->add_lengths(length);
      if (keys.plaintexts.empty()) continue;
      out->mutable_plaintexts()->add_lengths(length - kRecordOverhead);
    }
    return absl::OkStatus();
  });
}

class RecordHandler : public v1::RecordService::CallbackService {
 public:
  explicit RecordHandler(RecordService& records) : records_(records) {}

  Reactor* EncryptRecord(Context* context,
                         const v1::EncryptRecordRequest* request,
                         v1::EncryptRecordResponse* response) override {
    return ServeUnary(context, [&](Door& door) {
      const std::string_view key = request->key();
      records_.Encrypt(
          door.call(), {&key, 1}, {},
          OneItem(request->plaintext(), request->context()).inputs(),
          FillingOne(door, response->mutable_record()));
    });
  }

  Reactor* DecryptRecord(Context* context,
                         const v1::DecryptRecordRequest* request,
                         v1::DecryptRecordResponse* response) override {
    return ServeUnary(context, [&](Door& door) {
      records_.Decrypt(door.call(),
                       OneItem(request->record(), request->context()).inputs(),
                       FillingOne(door, response->mutable_plaintext()));
    });
  }

  Reactor* EncryptRecords(Context* context,
                          const v1::EncryptRecordsRequest* request,
                          v1::EncryptRecordsResponse* response) override {
    ExpectItems(context, request->plaintexts(), request->contexts());
    return ServeUnary(context, [&](Door& door) {
      const std::vector<std::string_view> keys(request->keys().begin(),
                                               request->keys().end());
      records_.Encrypt(
          door.call(), keys, ViewOf(request->key_indexes()),
          {ViewOf(request->plaintexts()), ViewOf(request->contexts())},
          FillingAll(door, response->mutable_records(),
                     response->mutable_statuses()));
    });
  }

  Reactor* DecryptRecords(Context* context,
                          const v1::DecryptRecordsRequest* request,
                          v1::DecryptRecordsResponse* response) override {
    ExpectItems(context, request->records(), request->contexts());
    return ServeUnary(context, [&](Door& door) {
      records_.Decrypt(
          door.call(),
          {ViewOf(request->records()), ViewOf(request->contexts())},
          FillingAll(door, response->mutable_plaintexts(),
                     response->mutable_statuses()));
    });
  }

  Reactor* RewrapRecord(Context* context,
                        const v1::RewrapRecordRequest* request,
                        v1::RewrapRecordResponse* response) override {
    return ServeUnary(context, [&](Door& door) {
      const std::string_view key = request->key();
      records_.Rewrap(door.call(), {&key, 1}, {},
                      OneItem(request->record(), request->context()).inputs(),
                      FillingOne(door, response->mutable_record()));
    });
  }

  Reactor* RewrapRecords(Context* context,
                         const v1::RewrapRecordsRequest* request,
                         v1::RewrapRecordsResponse* response) override {
    ExpectItems(context, request->records(), request->contexts());
    return ServeUnary(context, [&](Door& door) {
      std::vector<std::string_view> keys(request->keys().begin(),
                                         request->keys().end());
      if (keys.empty()) keys.emplace_back();
      records_.Rewrap(door.call(), keys, ViewOf(request->key_indexes()),
                      {ViewOf(request->records()), ViewOf(request->contexts())},
                      FillingAll(door, response->mutable_records(),
                                 response->mutable_statuses()));
    });
  }

  Reactor* GenerateDataKeys(Context* context,
                            const v1::GenerateDataKeysRequest* request,
                            v1::GenerateDataKeysResponse* response) override {
    const DataKeyRequest wanted = {request->key(), AsBytes(request->context()),
                                   request->size_bytes(), request->count(),
                                   request->without_plaintext()};
    Door::Of(context).Expect(
        std::min(size_t{wanted.count} * (wanted.context.size() + 512),
                 2 * kMaxBatchBytes));
    Door::Of(context).Require(wanted.operation());
    return ServeUnary(context, [&](Door& door) {
      records_.GenerateDataKeys(door.call(), wanted,
                                FillingDataKeys(door, response));
    });
  }

 private:
  RecordService& records_;
};

}  // namespace

void AddRecordHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back({v1::RecordService::service_full_name(),
                      std::make_unique<RecordHandler>(daemon.records())});
}

}  // namespace sm4d
