#include "server/auth/access_store.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <nlohmann/json.hpp>

#include "server/db/migrations.h"

namespace sm4d {
namespace {

using Json = nlohmann::json;

// Until then, its holder is told that it expired, and not that it is unknown.
constexpr int64_t kExpiredTokenSeconds = 30 * 86400;

std::span<const Migration> AccessMigrations() {
  static const std::vector<Migration> kMigrations = {{
      R"(CREATE TABLE tokens (
           id TEXT NOT NULL PRIMARY KEY,
           hash TEXT NOT NULL,
           caller TEXT NOT NULL,
           created_at BIGINT NOT NULL,
           expires_at BIGINT NOT NULL,
           revoked INTEGER NOT NULL))",
      // `changed_at` is in Unix microseconds.
      R"(CREATE TABLE grants (
           caller TEXT NOT NULL,
           operation TEXT NOT NULL,
           pattern TEXT NOT NULL,
           changed_at BIGINT NOT NULL,
           revoked INTEGER NOT NULL,
           PRIMARY KEY (caller, operation, pattern)))",
  }};
  return kMigrations;
}

int64_t Microseconds() {
  return std::chrono::system_clock::now().time_since_epoch() /
         std::chrono::microseconds(1);
}

Database::Parameters ParametersOf(const Grant& grant) {
  return {grant.caller, NameOf(grant.operation), grant.pattern, Microseconds()};
}

}  // namespace

Caller AccessSnapshot::CallerNamed(std::string_view name) const {
  const auto found = grants.find(name);
  return {std::string(name), found == grants.end() ? nullptr : found->second};
}

AccessStore::AccessStore(Database& database)
    : database_(database),
      revision_(database, "tokens and grants", [this](int64_t) -> absl::Status {
        SM4D_ASSIGN_OR_RETURN(auto loaded, Load());
        Show(std::move(loaded));
        return absl::OkStatus();
      }) {}

absl::StatusOr<std::unique_ptr<AccessStore>> AccessStore::Open(
    Database& database) {
  SM4D_RETURN_IF_ERROR(
      Migrate(database, "access_migrations", AccessMigrations()));
  std::unique_ptr<AccessStore> store(new AccessStore(database));
  SM4D_RETURN_IF_ERROR(store->revision_.Refresh());
  return store;
}

std::shared_ptr<const AccessSnapshot> AccessStore::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

absl::StatusOr<std::shared_ptr<const AccessSnapshot>> AccessStore::Load() {
  auto loaded = std::make_shared<AccessSnapshot>();
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "SELECT id, hash, caller, created_at, expires_at, revoked FROM tokens",
      {}, [&](const SqlRow& row) {
        const std::string id(row.Text(0));
        loaded->tokens[id] = {id,
                              std::string(row.Text(1)),
                              std::string(row.Text(2)),
                              row.Integer(3),
                              row.Integer(4),
                              row.Integer(5) != 0};
        return absl::OkStatus();
      }));
  std::map<std::string, Grants> grants;
  SM4D_RETURN_IF_ERROR(database_.Execute(
      "SELECT caller, operation, pattern, changed_at, revoked FROM grants "
      "ORDER BY caller, operation, pattern",
      {}, [&](const SqlRow& row) {
        loaded->grant_rows.emplace_back(row.Text(0), row.Text(1), row.Text(2),
                                        row.Integer(3), row.Integer(4));
        if (row.Integer(4) != 0) return absl::OkStatus();
        // One from a newer sm4d's backup allows nothing here.
        if (const auto known = OperationNamed(row.Text(1)); known.ok()) {
          grants[std::string(row.Text(0))][static_cast<size_t>(*known)]
              .emplace_back(row.Text(2));
        }
        return absl::OkStatus();
      }));
  for (auto& [caller, held] : grants) {
    loaded->grants[caller] = std::make_shared<const Grants>(std::move(held));
  }
  return loaded;
}

absl::Status AccessStore::Change(
    const std::function<absl::Status()>& statements) {
  std::shared_ptr<const AccessSnapshot> next;
  const auto write = [&](int64_t /*revision*/) -> absl::StatusOr<bool> {
    SM4D_RETURN_IF_ERROR(
        database_.Execute("DELETE FROM tokens WHERE expires_at < $1",
                          {std::time(nullptr) - kExpiredTokenSeconds}));
    SM4D_RETURN_IF_ERROR(statements());
    SM4D_ASSIGN_OR_RETURN(next, Load());
    return true;
  };
  return revision_.Change(write, [&] { Show(std::move(next)); });
}

void AccessStore::Show(std::shared_ptr<const AccessSnapshot> next) {
  const std::scoped_lock lock(mutex_);
  snapshot_.swap(next);
}

// `sql` gives a row if something is past the limit, which is its $1.
absl::Status AccessStore::RefuseIfAny(std::string_view sql, size_t limit,
                                      std::string_view what) {
  return database_.Execute(sql, {static_cast<int64_t>(limit)},
                           [&](const SqlRow& /*row*/) {
                             return Error(Code::kResourceExhausted,
                                          "the limit is {} {}", limit, what);
                           });
}

absl::Status AccessStore::MergeToken(const TokenRecord& token) {
  return database_.Execute(
      "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6) "
      "ON CONFLICT (id) DO UPDATE SET revoked = 1 WHERE excluded.revoked = 1",
      {token.id, token.hash, token.caller, token.created_at, token.expires_at,
       int64_t{token.revoked}});
}

absl::Status AccessStore::AddToken(const TokenRecord& token) {
  return Change([&]() -> absl::Status {
    SM4D_RETURN_IF_ERROR(MergeToken(token));
    return RefuseIfAny(
        "SELECT 1 WHERE (SELECT COUNT(*) FROM tokens WHERE revoked = 0) > $1",
        kMaxTokens, "tokens; revoke some");
  });
}

absl::StatusOr<TokenRecord> AccessStore::RevokeToken(std::string_view id) {
  TokenRecord token;
  const auto revoke = [&] {
    const auto before = snapshot();
    const auto found = before->tokens.find(id);
    if (found == before->tokens.end()) {
      return Error(
          Code::kNotFound,
          "there is no token with id {}; `sm4ctl token list` shows the "
          "ids",
          Quoted(id));
    }
    token = found->second;
    token.revoked = true;
    return MergeToken(token);
  };
  SM4D_RETURN_IF_ERROR(Change(revoke));
  return token;
}

absl::Status AccessStore::AddGrants(std::span<const Grant> grants) {
  return Change([&]() -> absl::Status {
    for (const Grant& grant : grants) {
      SM4D_RETURN_IF_ERROR(
          database_.Execute("INSERT INTO grants VALUES ($1, $2, $3, $4, 0) "
                            "ON CONFLICT (caller, operation, pattern) "
                            "DO UPDATE SET changed_at = $4, revoked = 0",
                            ParametersOf(grant)));
    }
    SM4D_RETURN_IF_ERROR(RefuseIfAny(
        "SELECT 1 FROM grants WHERE revoked = 0 GROUP BY caller "
        "HAVING COUNT(*) > $1",
        kMaxGrantsOfCaller, "grants a caller; use patterns with *"));
    return RefuseIfAny(
        "SELECT 1 WHERE (SELECT COUNT(*) FROM grants WHERE revoked = 0) > $1",
        kMaxGrants, "grants; use patterns with *");
  });
}

absl::Status AccessStore::RemoveGrants(std::span<const Grant> grants) {
  return Change([&]() -> absl::Status {
    const auto before = snapshot();
    for (const Grant& grant : grants) {
      const auto held = before->CallerNamed(grant.caller).grants;
      if (held == nullptr ||
          std::ranges::count((*held)[static_cast<size_t>(grant.operation)],
                             grant.pattern) == 0) {
        return Error(Code::kNotFound,
                     "caller {} has no {} grant with the very pattern {}; "
                     "`sm4ctl grant list` shows the grants",
                     Quoted(grant.caller), NameOf(grant.operation),
                     Quoted(grant.pattern));
      }
      SM4D_RETURN_IF_ERROR(database_.Execute(
          "UPDATE grants SET changed_at = $4, revoked = 1 "
          "WHERE caller = $1 AND operation = $2 AND pattern = $3",
          ParametersOf(grant)));
    }
    return absl::OkStatus();
  });
}

absl::Status AccessStore::RemoveCaller(std::string_view caller) {
  return Change([&]() -> absl::Status {
    const auto before = snapshot();
    if (!before->grants.contains(caller) &&
        std::ranges::none_of(before->tokens, [caller](const auto& entry) {
          return entry.second.caller == caller;
        })) {
      return Error(Code::kNotFound, "caller {} has neither tokens nor grants",
                   Quoted(caller));
    }
    SM4D_RETURN_IF_ERROR(database_.Execute(
        "UPDATE tokens SET revoked = 1 WHERE caller = $1", {caller}));
    return database_.Execute(
        "UPDATE grants SET changed_at = $2, revoked = 1 WHERE caller = $1",
        {caller, Microseconds()});
  });
}

// JSON: the version, and each table's rows as arrays.
absl::StatusOr<SecretBytes> AccessStore::Export() {
  Json tokens = Json::array();
  const auto now = snapshot();
  for (const auto& [id, token] : now->tokens) {
    tokens.push_back({id, token.hash, token.caller, token.created_at,
                      token.expires_at, token.revoked});
  }
  const std::string text =
      Json::array({1, tokens, Json(now->grant_rows)}).dump();
  return SecretBytes(text.begin(), text.end());
}

absl::Status AccessStore::Merge(Bytes exported,
                                std::vector<std::string>& notes) {
  using Text = std::string;
  std::vector<std::tuple<Text, Text, Text, int64_t, int64_t, bool>> tokens;
  std::vector<std::tuple<Text, Text, Text, int64_t, int64_t>> grants;
  try {
    const Json parsed = Json::parse(AsText(exported));
    if (parsed.at(0) != 1) {
      return Error(Code::kFailedPrecondition,
                   "the backup's tokens and grants need a newer sm4d");
    }
    parsed.at(1).get_to(tokens);
    parsed.at(2).get_to(grants);
  } catch (const Json::exception&) {
    return Error(Code::kDataLoss, "the backup's tokens and grants are damaged");
  }
  if (!grants.empty()) {
    notes.emplace_back(
        "its tokens and grants were merged; see `sm4ctl grant list`");
  }
  return Change([&]() -> absl::Status {
    for (const auto& [id, hash, caller, created, expires, revoked] : tokens) {
      SM4D_RETURN_IF_ERROR(
          MergeToken({id, hash, caller, created, expires, revoked}));
    }
    // A backup can withdraw a grant that is older than it, and never the
    // reverse.
    for (const auto& [caller, operation, pattern, changed, revoked] : grants) {
      SM4D_RETURN_IF_ERROR(database_.Execute(
          "INSERT INTO grants VALUES ($1, $2, $3, $4, $5) "
          "ON CONFLICT (caller, operation, pattern) "
          "DO UPDATE SET changed_at = $4, revoked = $5 "
          "WHERE grants.revoked = 0 AND grants.changed_at <= $4",
          {caller, operation, pattern, changed, revoked}));
    }
    return absl::OkStatus();
  });
}

}  // namespace sm4d
