#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/keys.grpc.pb.h"

namespace sm4d {
namespace {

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

Reply<NamedKeyPtr> Describing(Door& door, auto* response) {
  return door.Finishing<NamedKeyPtr>([response](const NamedKeyPtr& key) {
    Describe(*key, 0, *response->mutable_key());
    return absl::OkStatus();
  });
}

absl::Status NoPurpose() {
  return Error(Code::kInvalidArgument,
               "the key's purpose is missing or unknown to this sm4d");
}

class KeyHandler : public v1::KeyService::CallbackService {
 public:
  explicit KeyHandler(KeyService& keys) : keys_(keys) {}

  Reactor* CreateKey(Context* context, const v1::CreateKeyRequest* request,
                     v1::CreateKeyResponse* response) override {
    return ServeUnary(context, Operation::kManage, request, [&](Door& door) {
      const std::optional<Purpose> purpose =
          request->purpose() == v1::PURPOSE_UNSPECIFIED
              ? Purpose::kAead
              : PurposeNumbered(request->purpose());
      if (!purpose) return door.Finish(NoPurpose());
      keys_.Create(door.call(), request->name(), *purpose,
                   Describing(door, response));
    });
  }

  Reactor* ImportKey(Context* context, const v1::ImportKeyRequest* request,
                     v1::ImportKeyResponse* response) override {
    return ServeUnary(context, Operation::kManage, request, [&](Door& door) {
      // The request is this call's alone, so its copy of the key can be wiped.
      const std::string& material = request->material();
      SecretBytes bytes(material.begin(), material.end());
      sm4::Wipe(const_cast<char*>(material.data()), material.size());

      const std::optional<Purpose> purpose =
          PurposeNumbered(request->purpose());
      if (!purpose) return door.Finish(NoPurpose());
      keys_.Import(door.call(), request->name(), *purpose, std::move(bytes),
                   request->new_version(), Describing(door, response));
    });
  }

  Reactor* RotateKey(Context* context, const v1::RotateKeyRequest* request,
                     v1::RotateKeyResponse* response) override {
    return ServeUnary(context, Operation::kManage, request, [&](Door& door) {
      keys_.Rotate(door.call(), request->name(), Describing(door, response));
    });
  }

  Reactor* GetKey(Context* context, const v1::GetKeyRequest* request,
                  v1::GetKeyResponse* response) override {
    return ServeUnary(context, Operation::kDescribe, request, [&](Door& door) {
      const KeyAccess access = keys_.AccessFor(door.call());
      Describing(door,
                 response)(request->has_key_id()
                               ? access.DescribeById(AsBytes(request->key_id()))
                               : access.Describe(request->name()));
    });
  }

  Reactor* ListKeys(Context* context, const v1::ListKeysRequest* request,
                    v1::ListKeysResponse* response) override {
    return ServeUnary(context, Operation::kDescribe, request, [&](Door& door) {
      const std::vector<NamedKeyPtr> page =
          keys_.AccessFor(door.call()).List(request->page_token(), kPageKeys);
      for (const NamedKeyPtr& key : page) {
        Describe(*key, key->versions.size() - 1, *response->add_keys());
      }
      if (page.size() == kPageKeys) {
        response->set_next_page_token(page.back()->name);
      }
      door.Finish(absl::OkStatus());
    });
  }

 private:
  KeyService& keys_;
};

}  // namespace

void AddKeyHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back(std::make_unique<KeyHandler>(daemon.keys()));
}

}  // namespace sm4d
