#include "server/jobs/transform/digests.h"

#include <openssl/evp.h>

#include "common/format/primitives.h"

namespace sm4d {
namespace {

absl::Status NoDigest(const char* algorithm) {
  return Error(Code::kInternal, "OpenSSL gave no {}", algorithm);
}

}  // namespace

absl::Status Digests::Start(const char* algorithm, const std::string* expected,
                            std::string* kept) {
  running_.push_back(
      {algorithm, {EVP_MD_CTX_new(), EVP_MD_CTX_free}, expected, kept});
  EVP_MD_CTX* state = running_.back().state.get();
  if (state == nullptr ||
      EVP_DigestInit_ex(state, EVP_get_digestbyname(algorithm), nullptr) != 1) {
    return NoDigest(algorithm);
  }
  return absl::OkStatus();
}

absl::Status Digests::Expect(const JobEntry& entry) {
  if (entry.sha256) {
    SM4D_RETURN_IF_ERROR(Start("SHA256", &*entry.sha256, nullptr));
  }
  if (entry.sm3) SM4D_RETURN_IF_ERROR(Start("SM3", &*entry.sm3, nullptr));
  if (entry.md5) SM4D_RETURN_IF_ERROR(Start("MD5", &*entry.md5, nullptr));
  return absl::OkStatus();
}

absl::Status Digests::KeepSha256(std::string& sha256) {
  return Start("SHA256", nullptr, &sha256);
}

absl::Status Digests::Add(Bytes plaintext) {
  for (const Running& digest : running_) {
    if (EVP_DigestUpdate(digest.state.get(), plaintext.data(),
                         plaintext.size()) != 1) {
      return NoDigest(digest.algorithm);
    }
  }
  return absl::OkStatus();
}

absl::Status Digests::Finish() {
  for (const Running& digest : running_) {
    std::string value(EVP_MD_CTX_get_size(digest.state.get()), '\0');
    if (EVP_DigestFinal_ex(digest.state.get(), AsMutableBytes(value).data(),
                           nullptr) != 1) {
      return NoDigest(digest.algorithm);
    }
    if (digest.kept != nullptr) {
      *digest.kept = value;
    } else if (!EqualInConstantTime(AsBytes(value),
                                    AsBytes(*digest.expected))) {
      return Error(Code::kDataLoss,
                   "its plaintext does not have the {} digest that was given; "
                   "check the key, the IV and the digest",
                   digest.algorithm);
    }
  }
  return absl::OkStatus();
}

}  // namespace sm4d
