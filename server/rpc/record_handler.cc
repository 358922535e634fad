#include "server/rpc/columns.h"
#include "server/rpc/handlers.h"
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

class RecordHandler : public v1::RecordService::CallbackService {
 public:
  explicit RecordHandler(RecordService& records) : records_(records) {}

  Reactor* EncryptRecord(Context* context,
                         const v1::EncryptRecordRequest* request,
                         v1::EncryptRecordResponse* response) override {
    return ServeUnary(context, Operation::kEncrypt, request, [&](Door& door) {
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
    return ServeUnary(context, Operation::kDecrypt, request, [&](Door& door) {
      records_.Decrypt(door.call(),
                       OneItem(request->record(), request->context()).inputs(),
                       FillingOne(door, response->mutable_plaintext()));
    });
  }

  Reactor* EncryptRecords(Context* context,
                          const v1::EncryptRecordsRequest* request,
                          v1::EncryptRecordsResponse* response) override {
    return ServeUnary(context, Operation::kEncrypt, request, [&](Door& door) {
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
    return ServeUnary(context, Operation::kDecrypt, request, [&](Door& door) {
      records_.Decrypt(
          door.call(),
          {ViewOf(request->records()), ViewOf(request->contexts())},
          FillingAll(door, response->mutable_plaintexts(),
                     response->mutable_statuses()));
    });
  }

 private:
  RecordService& records_;
};

}  // namespace

void AddRecordHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back(std::make_unique<RecordHandler>(daemon.records()));
}

}  // namespace sm4d
