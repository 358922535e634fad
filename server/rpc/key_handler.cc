#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/keys.grpc.pb.h"

namespace sm4d {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

constexpr size_t kPageKeys = 1000;

// With the versions from index `first` on.
void Describe(const NamedKey& key, size_t first, v1::Key& out) {
  out.set_name(key.name);
  out.set_purpose(static_cast<v1::Purpose>(key.purpose));
  for (const KeyVersion& version : std::span(key.versions).subspan(first)) {
    v1::KeyVersion& described = *out.add_versions();
    described.set_version(version.number);
    described.set_key_id(std::string(AsText(version.material->id)));
    described.mutable_create_time()->set_seconds(version.created_at);
    described.set_imported(version.imported);
  }
}

Reply<NamedKeyPtr> Describing(Reactor* reactor, auto* response) {
  return Finishing<NamedKeyPtr>(reactor, [response](const NamedKeyPtr& key) {
    Describe(*key, 0, *response->mutable_key());
    return absl::OkStatus();
  });
}

absl::Status NoPurpose() {
  return Error(Code::kInvalidArgument,
               "the key's purpose is missing or unknown to this sm4d");
}

Call KeyCall(Context* context) {
  return CallOf(context, Priority::kInteractive);
}

class KeyHandler : public v1::KeyService::CallbackService {
 public:
  explicit KeyHandler(KeyService& keys) : keys_(keys) {}

  Reactor* CreateKey(Context* context, const v1::CreateKeyRequest* request,
                     v1::CreateKeyResponse* response) override {
    const std::optional<Purpose> purpose =
        request->purpose() == v1::PURPOSE_UNSPECIFIED
            ? Purpose::kAead
            : PurposeNumbered(request->purpose());
    if (!purpose) return FinishNow(context, NoPurpose());
    Reactor* reactor = context->DefaultReactor();
    keys_.Create(KeyCall(context), request->name(), *purpose,
                 Describing(reactor, response));
    return reactor;
  }

  Reactor* ImportKey(Context* context, const v1::ImportKeyRequest* request,
                     v1::ImportKeyResponse* response) override {
    // The request is this call's alone, so its copy of the key can be wiped.
    const std::string& material = request->material();
    SecretBytes bytes(material.begin(), material.end());
    sm4::Wipe(const_cast<char*>(material.data()), material.size());

    const std::optional<Purpose> purpose = PurposeNumbered(request->purpose());
    if (!purpose) return FinishNow(context, NoPurpose());
    Reactor* reactor = context->DefaultReactor();
    keys_.Import(KeyCall(context), request->name(), *purpose, std::move(bytes),
                 request->new_version(), Describing(reactor, response));
    return reactor;
  }

  Reactor* RotateKey(Context* context, const v1::RotateKeyRequest* request,
                     v1::RotateKeyResponse* response) override {
    Reactor* reactor = context->DefaultReactor();
    keys_.Rotate(KeyCall(context), request->name(),
                 Describing(reactor, response));
    return reactor;
  }

  Reactor* GetKey(Context* context, const v1::GetKeyRequest* request,
                  v1::GetKeyResponse* response) override {
    const KeyAccess access = keys_.AccessFor(KeyCall(context).caller);
    Reactor* reactor = context->DefaultReactor();
    Describing(reactor, response)(
        request->has_key_id() ? access.DescribeById(AsBytes(request->key_id()))
                              : access.Describe(request->name()));
    return reactor;
  }

  Reactor* ListKeys(Context* context, const v1::ListKeysRequest* request,
                    v1::ListKeysResponse* response) override {
    const std::vector<NamedKeyPtr> page =
        keys_.AccessFor(KeyCall(context).caller)
            .List(request->page_token(), kPageKeys);
    for (const NamedKeyPtr& key : page) {
      Describe(*key, key->versions.size() - 1, *response->add_keys());
    }
    if (page.size() == kPageKeys) {
      response->set_next_page_token(page.back()->name);
    }
    return FinishNow(context, absl::OkStatus());
  }

 private:
  KeyService& keys_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeKeyHandler(KeyService& keys) {
  return std::make_unique<KeyHandler>(keys);
}

}  // namespace sm4d
