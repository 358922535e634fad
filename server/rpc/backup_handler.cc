#include "server/rpc/calls.h"
#include "server/rpc/handlers.h"
#include "sm4d/v1/backups.grpc.pb.h"

namespace sm4d {
namespace {

void Describe(const BackupSummary& summary, v1::BackupSummary& out) {
  out.mutable_create_time()->set_seconds(summary.created_at);
  out.set_root_key_id(std::string(AsText(summary.root_key_id)));
  out.set_keys(summary.keys);
  out.set_versions(summary.versions);
  for (const std::string& name : summary.sections) out.add_sections(name);
}

class BackupHandler : public v1::BackupService::CallbackService {
 public:
  explicit BackupHandler(BackupService& backups) : backups_(backups) {}

  Reactor* CreateBackup(Context* context,
                        const v1::CreateBackupRequest* request,
                        v1::CreateBackupResponse* response) override {
    const auto fill = [response](MadeBackup made) {
      response->set_backup(std::move(made.bytes));
      Describe(made.summary, *response->mutable_summary());
      response->set_receipt(made.receipt);
      return absl::OkStatus();
    };
    return ServeUnary(context, Operation::kAdmin, request, [&](Door& door) {
      backups_.Create(door.call(), door.Finishing<MadeBackup>(fill));
    });
  }

  Reactor* ConfirmBackup(Context* context,
                         const v1::ConfirmBackupRequest* request,
                         v1::ConfirmBackupResponse* /*response*/) override {
    const auto fill = [](std::monostate /*done*/) { return absl::OkStatus(); };
    return ServeUnary(context, Operation::kAdmin, request, [&](Door& door) {
      backups_.Confirm(door.call(), request->receipt(),
                       door.Finishing<std::monostate>(fill));
    });
  }

  Reactor* RestoreBackup(Context* context,
                         const v1::RestoreBackupRequest* request,
                         v1::RestoreBackupResponse* response) override {
    const auto fill = [response](const RestoredBackup& restored) {
      Describe(restored.summary, *response->mutable_summary());
      response->set_added_keys(restored.report.added_keys);
      response->set_added_versions(restored.report.added_versions);
      for (const std::string& note : restored.report.notes) {
        response->add_notes(note);
      }
      return absl::OkStatus();
    };
    // The request is this call's alone, so its copy of the key can be wiped.
    const std::string& given = request->root_key_file();
    SecretBytes root_key_file(given.begin(), given.end());
    sm4::Wipe(const_cast<char*>(given.data()), given.size());
    return ServeUnary(context, Operation::kAdmin, request, [&](Door& door) {
      backups_.Restore(door.call(), AsBytes(request->backup()),
                       std::move(root_key_file), request->dry_run(),
                       door.Finishing<RestoredBackup>(fill));
    });
  }

 private:
  BackupService& backups_;
};

}  // namespace

void AddBackupHandlers(Daemon& daemon, Handlers& handlers) {
  handlers.push_back(std::make_unique<BackupHandler>(daemon.backups()));
}

}  // namespace sm4d
