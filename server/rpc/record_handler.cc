#include "server/rpc/columns.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/records.grpc.pb.h"

namespace sm4d {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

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

Reply<BatchResults> FillingOne(Reactor* reactor, std::string* out) {
  return Finishing<BatchResults>(reactor, [out](BatchResults results) {
    *out = std::move(results.data);
    return results.statuses[0];
  });
}

Call RecordCall(Context* context) {
  return CallOf(context, Priority::kInteractive);
}

class RecordHandler : public v1::RecordService::CallbackService {
 public:
  explicit RecordHandler(RecordService& records) : records_(records) {}

  Reactor* EncryptRecord(Context* context,
                         const v1::EncryptRecordRequest* request,
                         v1::EncryptRecordResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    const std::string_view key = request->key();
    records_.Encrypt(RecordCall(context), {&key, 1}, {},
                     OneItem(request->plaintext(), request->context()).inputs(),
                     FillingOne(reactor, response->mutable_record()));
    return reactor;
  }

  Reactor* DecryptRecord(Context* context,
                         const v1::DecryptRecordRequest* request,
                         v1::DecryptRecordResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    records_.Decrypt(RecordCall(context),
                     OneItem(request->record(), request->context()).inputs(),
                     FillingOne(reactor, response->mutable_plaintext()));
    return reactor;
  }

  Reactor* EncryptRecords(Context* context,
                          const v1::EncryptRecordsRequest* request,
                          v1::EncryptRecordsResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    const std::vector<std::string_view> keys(request->keys().begin(),
                                             request->keys().end());
    records_.Encrypt(
        RecordCall(context), keys, ViewOf(request->key_indexes()),
        {ViewOf(request->plaintexts()), ViewOf(request->contexts())},
        FillingAll(reactor, response->mutable_records(),
                   response->mutable_statuses()));
    return reactor;
  }

  Reactor* DecryptRecords(Context* context,
                          const v1::DecryptRecordsRequest* request,
                          v1::DecryptRecordsResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    records_.Decrypt(RecordCall(context),
                     {ViewOf(request->records()), ViewOf(request->contexts())},
                     FillingAll(reactor, response->mutable_plaintexts(),
                                response->mutable_statuses()));
    return reactor;
  }

 private:
  RecordService& records_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRecordHandler(RecordService& records) {
  return std::make_unique<RecordHandler>(records);
}

}  // namespace sm4d
