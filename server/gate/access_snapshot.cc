#include "server/gate/access_snapshot.h"

#include <algorithm>

namespace sm4d {
namespace {

void DigestToken(const TokenRecord& token, void (SetDigest::*step)(Fields),
                 SetDigest& digest) {
  (digest.*step)({"token", token.id, token.hash, token.caller, token.created_at,
                  token.expires_at, int64_t{token.revoked}});
}

void DigestGrant(const GrantName& name, GrantState state,
                 void (SetDigest::*step)(Fields), SetDigest& digest) {
  const auto& [caller, operation, pattern] = name;
  (digest.*step)({"grant", caller, operation, pattern, state.changed_at,
                  int64_t{state.revoked}});
}

}  // namespace

Caller AccessSnapshot::CallerNamed(std::string_view name) const {
  const auto found = grants.find(name);
  return {std::string(name), found == grants.end() ? nullptr : found->second};
}

void AccessDraft::Put(const TokenRecord& token) {
  DropToken(token.id);
  DigestToken(token, &SetDigest::Add, digest_);
  next_.tokens.Put(token.id, token);
  next_.tokens_by_caller.Put({token.caller, token.id});
  next_.tokens_by_expiry.Put({token.expires_at, token.id});
  if (!token.revoked) next_.live_tokens.Put({token.expires_at, token.id});
}

void AccessDraft::DropToken(std::string_view id) {
  const auto found = next_.tokens.find(id);
  if (found == next_.tokens.end()) return;
  const TokenRecord token = found->second;
  DigestToken(token, &SetDigest::Remove, digest_);
  next_.tokens.Erase(token.id);
  next_.tokens_by_caller.Erase({token.caller, token.id});
  next_.tokens_by_expiry.Erase({token.expires_at, token.id});
  next_.live_tokens.Erase({token.expires_at, token.id});
}

void AccessDraft::NoteExpiry(int64_t now) {
  while (!next_.live_tokens.empty()) {
    const auto first = next_.live_tokens.begin()->first;
    if (first.first > now) return;
    next_.live_tokens.Erase(first);
  }
}

void AccessDraft::Put(const GrantName& name, GrantState state) {
  bool was_live = false;
  if (const auto found = next_.grant_records.find(name);
      found != next_.grant_records.end()) {
    DigestGrant(name, found->second, &SetDigest::Remove, digest_);
    was_live = !found->second.revoked;
  }
  DigestGrant(name, state, &SetDigest::Add, digest_);
  next_.grant_records.Put(name, state);
  if (was_live != state.revoked) return;
  state.revoked ? --next_.live_grants : ++next_.live_grants;

  const auto& [caller, operation_name, pattern] = name;
  // One from a newer sm4d's backup allows nothing here.
  const absl::StatusOr<Operation> operation = OperationNamed(operation_name);
  if (!operation.ok()) return;
  const auto [grants, is_first] = grants_.try_emplace(caller);
  if (const auto held = next_.grants.find(caller);
      is_first && held != next_.grants.end()) {
    grants->second = *held->second;
  }
  std::vector<std::string>& patterns =
      grants->second[static_cast<size_t>(*operation)];
  const auto place = std::ranges::lower_bound(patterns, pattern);
  state.revoked ? patterns.erase(place) : patterns.insert(place, pattern);
}

std::shared_ptr<const AccessSnapshot> AccessDraft::Finish() {
  for (auto& [caller, grants] : std::exchange(grants_, {})) {
    if (grants == Grants()) {
      next_.grants.Erase(caller);
    } else {
      next_.grants.Put(caller,
                       std::make_shared<const Grants>(std::move(grants)));
    }
  }
  return std::make_shared<const AccessSnapshot>(next_);
}

}  // namespace sm4d
