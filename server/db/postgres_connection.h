// One session with a PostgreSQL server, through libpq. No wait is unbounded.

#ifndef SERVER_DB_POSTGRES_CONNECTION_H_
#define SERVER_DB_POSTGRES_CONNECTION_H_

#include <libpq-fe.h>

#include <memory>
#include <string>

#include "server/db/database.h"

namespace sm4d {

using PostgresResult = std::unique_ptr<PGresult, decltype(&PQclear)>;

// For one thread at a time. No error repeats the URL or a parameter.
class PostgresConnection {
 public:
  // Refuses a standby, whose keys may be out of date, and a server that does
  // not sync its disk.
  static absl::StatusOr<PostgresConnection> Open(const std::string& url);

  // One statement, whose result is in binary.
  absl::StatusOr<PostgresResult> Run(const std::string& sql,
                                     const Database::Parameters& parameters);
  // Several, in one round trip. Gives the last result.
  absl::StatusOr<PostgresResult> RunScript(const std::string& sql);

  // What the server warned of during the last call. Empty if nothing.
  const std::string& warning() const { return *warning_; }

  bool is_open() const { return connection_ != nullptr; }
  // Whether it was closed because the server had stopped answering.
  bool timed_out() const { return timed_out_; }

 private:
  explicit PostgresConnection(PGconn* connection)
      : connection_(connection, PQfinish) {}

  absl::StatusOr<PostgresResult> Collect();
  absl::Status AwaitResult();
  absl::Status Close(const std::string& why);

  // On the heap, since libpq holds its address.
  std::unique_ptr<std::string> warning_ = std::make_unique<std::string>();
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
  bool timed_out_ = false;
};

}  // namespace sm4d

#endif  // SERVER_DB_POSTGRES_CONNECTION_H_
