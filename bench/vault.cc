#include "bench/vault.h"

#include <absl/strings/escaping.h>
#include <curl/curl.h>
#include <fcntl.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <thread>

#include "bench/workload.h"

namespace sm4d::bench {
namespace {

using Json = nlohmann::json;

constexpr char kProgram[] = SM4D_CHECKOUT "/.toolchain/vault/bin/vault";

// The server inherits it.
std::string NewRootToken() {
  std::string token = Hex(RandomBytes(16));
  setenv("VAULT_DEV_ROOT_TOKEN_ID", token.c_str(), /*replace=*/1);
  return token;
}

size_t Append(char* data, size_t /*one*/, size_t size, void* reply) {
  static_cast<std::string*>(reply)->append(data, size);
  return size;
}

}  // namespace

Vault::Vault(const Testbed& bed)
    : token_(NewRootToken()),
      log_(Checked(File::Open("/dev/null", O_WRONLY))),
      server_({"/usr/bin/env", "HOME=" + bed.Path(""),
               "DBUS_SESSION_BUS_ADDRESS=/dev/null", kProgram, "server", "-dev",
               "-dev-no-store-token", "-dev-listen-address=" + address_},
              {0, log_.descriptor(), log_.descriptor()}) {}

std::unique_ptr<Vault> Vault::Start(const Testbed& bed) {
  if (!std::filesystem::exists(kProgram)) return nullptr;
  std::unique_ptr<Vault> vault(new Vault(bed));
  for (int waits = 0;
       waits < 300 &&
       !vault->Ask("sys/mounts/transit", R"({"type":"transit"})").ok();
       ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  Checked(vault->Ask("transit/keys/k", R"({"type":"aes128-gcm96"})"));
  return vault;
}

absl::StatusOr<std::string> Vault::Ask(const std::string& path,
                                       const std::string& body) {
  // It keeps its connection open.
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> kHandle(
      curl_easy_init(), curl_easy_cleanup);
  CURL* const http = kHandle.get();
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(curl_slist_append(nullptr, "Expect:"),
                        ("X-Vault-Token: " + token_).c_str()),
      curl_slist_free_all);
  std::string reply;
  curl_easy_reset(http);
  curl_easy_setopt(http, CURLOPT_URL,
                   fmt::format("http://{}/v1/{}", address_, path).c_str());
  curl_easy_setopt(http, CURLOPT_PROXY, "");
  curl_easy_setopt(http, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(http, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(http, CURLOPT_WRITEFUNCTION, Append);
  curl_easy_setopt(http, CURLOPT_WRITEDATA, &reply);
  if (!body.empty()) curl_easy_setopt(http, CURLOPT_POSTFIELDS, body.c_str());
  const CURLcode result = curl_easy_perform(http);
  if (result == CURLE_OK) return reply;
  return Error(Code::kUnavailable, "Vault refused {}: {}", path,
               curl_easy_strerror(result));
}

std::string Vault::Name() {
  const Json health = Json::parse(Checked(Ask("sys/health", "")));
  return "Vault Transit " + health.at("version").get<std::string>();
}

std::string Vault::BatchOf(const std::vector<std::string>& values) {
  Json request;
  for (const std::string& value : values) {
    request["batch_input"].push_back(
        {{"plaintext", absl::Base64Escape(value)}});
  }
  return request.dump();
}

std::string Vault::Encrypt(const std::string& batch) {
  return Checked(Ask("transit/encrypt/k", batch));
}

void Vault::CheckOpens(const std::string& reply, const std::string& batch) {
  const auto results = [](const std::string& text) {
    return Json::parse(text).at("data").at("batch_results");
  };
  const Json request = {{"batch_input", results(reply)}};
  const Json opened =
      results(Checked(Ask("transit/decrypt/k", request.dump())));
  const Json sent = Json::parse(batch).at("batch_input");
  for (size_t i = 0; i < sent.size(); ++i) {
    Require(opened.at(i).at("plaintext") == sent[i].at("plaintext"), "Vault");
  }
}

}  // namespace sm4d::bench
