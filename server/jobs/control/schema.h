// The tables of jobs.

#ifndef SERVER_JOBS_CONTROL_SCHEMA_H_
#define SERVER_JOBS_CONTROL_SCHEMA_H_

#include "server/db/migrations.h"

namespace sm4d {

// SQLite takes PostgreSQL's types as they are. packing.h has the BYTEA values.
inline absl::Status MigrateJobTables(Database& database) {
  static const std::vector<Migration> kMigrations = {
      {
          R"(CREATE TABLE job_secret (
           id BIGINT PRIMARY KEY,
           secret BYTEA NOT NULL))",
          // `command` is a digest of the caller and the spec.
          R"(CREATE TABLE jobs (
           id TEXT PRIMARY KEY,
           created_at BIGINT NOT NULL UNIQUE,
           caller TEXT NOT NULL,
           command BYTEA NOT NULL,
           manifest TEXT NOT NULL,
           spec BYTEA NOT NULL DEFAULT '',
           state BIGINT NOT NULL DEFAULT 0,
           error BYTEA NOT NULL DEFAULT '',
           counts BYTEA NOT NULL DEFAULT '',
           bytes_in_hand BIGINT NOT NULL DEFAULT 0,
           runs BIGINT NOT NULL DEFAULT 0,
           runner TEXT NOT NULL DEFAULT '',
           run_started_at BIGINT NOT NULL DEFAULT 0,
           touched_at BIGINT NOT NULL DEFAULT 0,
           is_planned BIGINT NOT NULL DEFAULT 0,
           is_cancelled BIGINT NOT NULL DEFAULT 0))",
          // Those that have no result yet.
          R"(CREATE TABLE job_batches (
           job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
           number BIGINT NOT NULL,
           entries BYTEA NOT NULL,
           PRIMARY KEY (job, number)))",
          R"(CREATE TABLE job_failures (
           job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
           number BIGINT NOT NULL,
           entries BYTEA NOT NULL,
           PRIMARY KEY (job, number)))",
          R"(CREATE TABLE job_notes (
           job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
           store TEXT NOT NULL,
           name BYTEA NOT NULL,
           content BYTEA NOT NULL,
           PRIMARY KEY (job, store, name)))",
          // `chain` is a digest of the caller and the parts so far.
          R"(CREATE TABLE job_manifests (
           id TEXT NOT NULL,
           part BIGINT NOT NULL,
           stored_at BIGINT NOT NULL,
           chain BYTEA NOT NULL,
           data BYTEA NOT NULL,
           PRIMARY KEY (id, part)))",
      },
      {
          // Of `id`, `caller` and `spec`, under the master key.
          "ALTER TABLE jobs ADD mac BYTEA NOT NULL DEFAULT ''",
      }};
  return Migrate(database, "job_migrations", kMigrations);
}

}  // namespace sm4d

#endif  // SERVER_JOBS_CONTROL_SCHEMA_H_
