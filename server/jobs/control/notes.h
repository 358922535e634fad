// What a store must remember of one job, in the jobs database.

#ifndef SERVER_JOBS_CONTROL_NOTES_H_
#define SERVER_JOBS_CONTROL_NOTES_H_

#include <string>
#include <utility>
#include <vector>

#include "server/db/database.h"
#include "server/stores/store.h"

namespace sm4d {

class JobNotes : public StoreNotes {
 public:
  JobNotes(Database& database, std::string job, std::string store)
      : database_(database), job_(std::move(job)), store_(std::move(store)) {}

  absl::Status Put(std::string_view key, std::string_view value) override {
    return database_.Execute(
        "INSERT INTO job_notes VALUES ($1, $2, $3, $4) ON CONFLICT (job, "
        "store, "
        "name) DO UPDATE SET content = $4",
        {job_, store_, AsBytes(key), AsBytes(value)});
  }

  absl::Status Erase(std::string_view key) override {
    return database_.Execute(
        "DELETE FROM job_notes WHERE job = $1 AND store = $2 AND name = $3",
        {job_, store_, AsBytes(key)});
  }

  absl::Status ForEach(const Visitor& visit) override {
    std::vector<std::pair<std::string, std::string>> notes;
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "SELECT name, content FROM job_notes WHERE job = $1 AND store = $2",
        {job_, store_}, [&](const SqlRow& row) {
          notes.emplace_back(AsText(row.Blob(0)), AsText(row.Blob(1)));
          return absl::OkStatus();
        }));
    for (const auto& [key, value] : notes) {
      SM4D_RETURN_IF_ERROR(visit(key, value));
    }
    return absl::OkStatus();
  }

 private:
  Database& database_;
  const std::string job_;
  const std::string store_;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_NOTES_H_
