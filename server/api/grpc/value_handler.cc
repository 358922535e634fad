#include "server/api/grpc/columns.h"
#include "server/api/grpc/handlers.h"
#include "sm4d/v1/values.grpc.pb.h"

namespace sm4d {
namespace {

ValueKey KeyOf(const v1::ValueKey& key) {
  return {.choice = {key.name(), key.version()},
          .alphabet = key.alphabet(),
          .keep_prefix = key.keep_prefix(),
          .keep_suffix = key.keep_suffix(),
          .mac_length = key.mac_length()};
}

auto TellingPurpose(auto* response) {
  return [response](Purpose purpose) {
    response->set_purpose(static_cast<v1::Purpose>(purpose));
  };
}

Reply<BatchResults> FillingMatches(Door& door, v1::VerifyMacsResponse* out) {
  return door.Finishing<BatchResults>(
      [out, &receipt = door.receipt()](const BatchResults& results) {
        receipt.items = results.statuses.size();
        size_t next = 0;
        for (const absl::Status& status : results.statuses) {
          out->mutable_statuses()->add_codes(0);
          if (!status.ok()) {
            SetFailure(out->matches_size(), status, *out->mutable_statuses(),
                       receipt);
          }
          out->add_matches(status.ok() && results.data[next++] != 0);
        }
        return absl::OkStatus();
      });
}

Reply<SearchTerms> FillingTerms(Door& door, v1::GetSearchTermsResponse* out) {
  return door.Finishing<SearchTerms>([out, &receipt = door.receipt()](
                                         const SearchTerms& found) {
    receipt.bytes_out = found.terms.data.size();
    out->mutable_versions()->Add(found.versions.begin(), found.versions.end());
    size_t at = 0;
    for (const uint32_t length : found.terms.lengths) {
      out->add_terms(found.terms.data.substr(at, length));
      at += length;
    }
    return absl::OkStatus();
  });
}

class ValueHandler : public v1::ValueService::CallbackService {
 public:
  explicit ValueHandler(ValueService& values) : values_(values) {}

  Reactor* EncryptValues(Context* context,
                         const v1::EncryptValuesRequest* request,
                         v1::EncryptValuesResponse* response) override {
    return Crypt(context, Direction::kEncrypt, request, response);
  }

  Reactor* DecryptValues(Context* context,
                         const v1::DecryptValuesRequest* request,
                         v1::DecryptValuesResponse* response) override {
    return Crypt(context, Direction::kDecrypt, request, response);
  }

  Reactor* MacValues(Context* context, const v1::MacValuesRequest* request,
                     v1::MacValuesResponse* response) override {
    ExpectItems(context, request->values(), {});
    return ServeUnary(context, [&](Door& door) {
      values_.Mac(door.call(), KeyOf(request->key()), ViewOf(request->values()),
                  FillingAll(door, response->mutable_outputs(),
                             response->mutable_statuses()));
    });
  }

  Reactor* VerifyMacs(Context* context, const v1::VerifyMacsRequest* request,
                      v1::VerifyMacsResponse* response) override {
    ExpectItems(context, request->values(), {});
    return ServeUnary(context, [&](Door& door) {
      values_.Verify(door.call(), KeyOf(request->key()),
                     ViewOf(request->values()), ViewOf(request->macs()),
                     FillingMatches(door, response));
    });
  }

  Reactor* GetSearchTerms(Context* context,
                          const v1::GetSearchTermsRequest* request,
                          v1::GetSearchTermsResponse* response) override {
    return ServeUnary(context, [&](Door& door) {
      values_.Search(door.call(), KeyOf(request->key()),
                     request->has_value()
                         ? std::optional(AsBytes(request->value()))
                         : std::nullopt,
                     AsBytes(request->context()), TellingPurpose(response),
                     FillingTerms(door, response));
    });
  }

 private:
  Reactor* Crypt(Context* context, Direction direction, const auto* request,
                 auto* response) {
    ExpectItems(context, request->values(), request->contexts());
    return ServeUnary(context, [&](Door& door) {
      values_.Crypt(door.call(), direction, KeyOf(request->key()),
                    {ViewOf(request->values()), ViewOf(request->contexts())},
                    TellingPurpose(response),
                    FillingAll(door, response->mutable_outputs(),
                               response->mutable_statuses()));
    });
  }

  ValueService& values_;
};

}  // namespace

void AddValueHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back({v1::ValueService::service_full_name(),
                      std::make_unique<ValueHandler>(daemon.values())});
}

}  // namespace sm4d
