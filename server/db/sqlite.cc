#include <sqlite3.h>

#include <map>
#include <mutex>
#include <system_error>
#include <utility>

#include "server/db/database.h"

namespace sm4d {
namespace {

constexpr int kBusyMilliseconds = 2000;
constexpr int kTransactionAttempts = 3;
constexpr size_t kMaxCachedStatements = 256;

using Connection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;
using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

class SqliteRow : public SqlRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override {
    return sqlite3_column_int64(statement_, column);
  }

  Bytes Blob(int column) const override {
    const void* data = sqlite3_column_blob(statement_, column);
    const size_t size = sqlite3_column_bytes(statement_, column);
    return {static_cast<const uint8_t*>(data), size};
  }

 private:
  sqlite3_stmt* statement_;
};

// A null pointer would bind NULL, where an empty value is meant.
struct Binder {
  int operator()(int64_t number) const {
    return sqlite3_bind_int64(statement, index, number);
  }
  int operator()(std::string_view text) const {
    return sqlite3_bind_text64(statement, index,
                               text.empty() ? "" : text.data(), text.size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  int operator()(Bytes bytes) const {
    return sqlite3_bind_blob64(statement, index,
                               bytes.empty() ? "" : AsText(bytes).data(),
                               bytes.size(), SQLITE_STATIC);
  }

  sqlite3_stmt* statement;
  int index;
};

Code CodeOf(int result) {
  if (result == SQLITE_CONSTRAINT_PRIMARYKEY ||
      result == SQLITE_CONSTRAINT_UNIQUE) {
    return Code::kAlreadyExists;
  }
  switch (result & 0xff) {
    case SQLITE_BUSY:
      return Code::kAborted;
    case SQLITE_FULL:
      return Code::kResourceExhausted;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return Code::kDataLoss;
    default:
      return Code::kInternal;
  }
}

class Sqlite : public Database {
 public:
  Sqlite(Connection connection, std::string name)
      : connection_(std::move(connection)), name_(std::move(name)) {}

  absl::Status RunStatement(std::string_view sql, const Parameters& parameters,
                            const RowHandler& handle) override {
    const std::scoped_lock lock(mutex_);
    // Out of the cache while it runs, since `handle` may run the same text.
    SM4D_ASSIGN_OR_RETURN(Cache::node_type entry, TakeOrPrepare(sql));
    absl::Status status = Run(entry.mapped(), parameters, handle);
    if (sqlite3_stmt* statement = entry.mapped().statement.get()) {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    }
    if (cache_.size() >= kMaxCachedStatements) cache_.clear();
    // Some pragmas take effect when they are prepared.
    if (!sql.starts_with("PRAGMA")) cache_.insert(std::move(entry));
    return status;
  }

  absl::Status Transact(const std::function<absl::Status()>& body) override {
    const std::scoped_lock lock(mutex_);
    absl::Status status;
    for (int attempt = 0; attempt < kTransactionAttempts; ++attempt) {
      status = Execute("BEGIN IMMEDIATE");
      if (status.ok()) status = body();
      if (status.ok()) status = Execute("COMMIT");
      // Some errors roll back by themselves, and then this one fails.
      if (!status.ok()) Execute("ROLLBACK").IgnoreError();
      if (!absl::IsAborted(status)) break;
    }
    return status;
  }

  absl::Status Read(const std::function<absl::Status()>& body) override {
    const std::scoped_lock lock(mutex_);
    if (sqlite3_get_autocommit(connection_.get()) == 0) return body();
    SM4D_RETURN_IF_ERROR(Execute("BEGIN"));
    absl::Status status = body();
    Execute("ROLLBACK").IgnoreError();
    return status;
  }

  absl::Status Failure(int result) const {
    if (result == SQLITE_READONLY_DBMOVED) {
      return Error(Code::kFailedPrecondition,
                   "{} was moved or replaced while sm4d ran; put it back, and "
                   "restart sm4d",
                   name_);
    }
    std::string cause = sqlite3_errmsg(connection_.get());
    if (const int error = sqlite3_system_errno(connection_.get());
        (result & 0xff) == SQLITE_IOERR && error != 0) {
      cause += fmt::format(" ({})", std::generic_category().message(error));
    }
    return Error(CodeOf(result), "{} failed: {}", name_, cause);
  }

 private:
  struct Prepared {
    Statement statement;
    // SQLite's index for $1, $2 and so on.
    std::vector<int> indexes;
  };
  using Cache = std::map<std::string, Prepared, std::less<>>;

  absl::StatusOr<Cache::node_type> TakeOrPrepare(std::string_view sql) {
    if (const auto cached = cache_.find(sql); cached != cache_.end()) {
      return cache_.extract(cached);
    }
    sqlite3_stmt* statement = nullptr;
    const int result =
        sqlite3_prepare_v2(connection_.get(), sql.data(),
                           static_cast<int>(sql.size()), &statement, nullptr);
    if (result != SQLITE_OK) return Failure(result);
    Prepared prepared = {Statement(statement, sqlite3_finalize), {}};
    return cache_.extract(cache_.emplace(sql, std::move(prepared)).first);
  }

  absl::Status Run(Prepared& prepared, const Parameters& parameters,
                   const RowHandler& handle) const {
    sqlite3_stmt* statement = prepared.statement.get();
    while (prepared.indexes.size() < parameters.size()) {
      const std::string name = fmt::format("${}", prepared.indexes.size() + 1);
      prepared.indexes.push_back(
          sqlite3_bind_parameter_index(statement, name.c_str()));
    }
    int result = SQLITE_OK;
    for (size_t i = 0; result == SQLITE_OK && i < parameters.size(); ++i) {
      result =
          std::visit(Binder{statement, prepared.indexes[i]}, parameters[i]);
    }
    while (result == SQLITE_OK || result == SQLITE_ROW) {
      result = sqlite3_step(statement);
      if (result == SQLITE_ROW && handle) {
        SM4D_RETURN_IF_ERROR(handle(SqliteRow(statement)));
      }
    }
    return result == SQLITE_DONE ? absl::OkStatus() : Failure(result);
  }

  std::recursive_mutex mutex_;
  Connection connection_;
  std::string name_;
  Cache cache_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(
    const std::filesystem::path& path, const SqliteOptions& options) {
  sqlite3* opened = nullptr;
  // The dot keeps a relative path from being read as a "file:" address.
  const int result = sqlite3_open_v2(
      ("." / path).c_str(), &opened,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
      nullptr);
  auto database = std::make_unique<Sqlite>(
      Connection(opened, sqlite3_close),
      fmt::format("{} {}", options.name, Quoted(path.native())));
  if (result != SQLITE_OK) return database->Failure(result);
  sqlite3_extended_result_codes(opened, 1);
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  // The log's index keeps its room between runs, so that the daemon can start
  // and decrypt on a full disk. With any size limit, closing empties the log.
  int keep_files = 1;
  sqlite3_file_control(opened, "main", SQLITE_FCNTL_PERSIST_WAL, &keep_files);
  // With a rollback journal the one file holds every committed key, so a plain
  // copy of it is whole. EXTRA also syncs the journal's removal.
  for (const char* setting :
       {options.write_ahead_log ? "PRAGMA journal_mode = WAL"
                                : "PRAGMA journal_mode = DELETE",
        "PRAGMA synchronous = EXTRA", "PRAGMA foreign_keys = ON",
        "PRAGMA secure_delete = ON", "PRAGMA journal_size_limit = 268435456"}) {
    SM4D_RETURN_IF_ERROR(database->Execute(setting));
  }
  return database;
}

}  // namespace sm4d
