// A connection to the SQL database. Statements given to it must be ones that
// SQLite and PostgreSQL both accept, with parameters written $1, $2 and so on.

#ifndef SERVER_DB_DATABASE_H_
#define SERVER_DB_DATABASE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/bytes.h"
#include "common/status.h"

namespace sm4d {

using SqlParameter = std::variant<int64_t, std::string_view, Bytes>;

// One row of a result. What it returns lasts until the next row.
class SqlRow {
 public:
  virtual ~SqlRow() = default;
  virtual int64_t Integer(int column) const = 0;
  virtual Bytes Blob(int column) const = 0;
  std::string_view Text(int column) const { return AsText(Blob(column)); }
};

// Threads take turns, each for a whole statement or transaction. A broken
// uniqueness constraint is kAlreadyExists.
class Database {
 public:
  using Parameters = std::vector<SqlParameter>;
  using RowHandler = std::function<absl::Status(const SqlRow&)>;

  virtual ~Database() = default;

  // Runs one statement, and gives each row of its result to `handle`.
  absl::Status Execute(std::string_view sql, const Parameters& parameters = {},
                       const RowHandler& handle = nullptr) {
    return RunStatement(sql, parameters, handle);
  }

  // Commits durably if `body` returns OK, and otherwise rolls back. It may run
  // `body` again after a conflict with another connection.
  virtual absl::Status Transact(const std::function<absl::Status()>& body) = 0;

 protected:
  // `handle` may be null.
  virtual absl::Status RunStatement(std::string_view sql,
                                    const Parameters& parameters,
                                    const RowHandler& handle) = 0;
};

struct SqliteOptions {
  // What errors call it.
  std::string_view name = "the key database";
  // Commits are as durable but cheaper, and other connections may read during
  // one. The price is that the one file alone is not whole while it is open.
  bool write_ahead_log = false;
};

// Creates the file if there is none.
absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(
    const std::filesystem::path& path, const SqliteOptions& options = {});

}  // namespace sm4d

#endif  // SERVER_DB_DATABASE_H_
