// `openssl speed`, with our provider and with the default one.

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#include <fstream>

#include "bench/child.h"
#include "bench/suites.h"
#include "bench/testbed.h"
#include "bench/workload.h"

namespace sm4d::bench {
namespace {

constexpr int kSpeedRuns = 3;

struct SpeedCase {
  std::string mode;
  bool decrypts;
  size_t bytes;
  std::optional<double> target;
};

std::string ProviderPath() {
  return std::filesystem::read_symlink("/proc/self/exe")
      .replace_filename("sm4d.so");
}

// `openssl speed` checks nothing, so this does.
void CheckProvidersAgree(const SpeedCase& test) {
  static const bool kLoaded =
      OSSL_PROVIDER_try_load(nullptr, ProviderPath().c_str(), 1) != nullptr;
  if (!kLoaded) throw std::runtime_error("cannot load " + ProviderPath());
  const std::vector<uint8_t> input = RandomBytes(test.bytes);
  const auto output = [&](const char* provider) {
    std::vector<uint8_t> bytes(test.bytes + 16);
    int written = 0;
    EVP_CIPHER* cipher =
        EVP_CIPHER_fetch(nullptr, ("SM4-" + test.mode).c_str(), provider);
    EVP_CIPHER_CTX* context = EVP_CIPHER_CTX_new();
    const bool ran =
        EVP_CipherInit_ex2(context, cipher, input.data(), input.data(),
                           !test.decrypts, nullptr) == 1 &&
        EVP_CipherUpdate(context, bytes.data(), &written, input.data(),
                         input.size()) == 1;
    EVP_CIPHER_CTX_free(context);
    EVP_CIPHER_free(cipher);
    if (!ran) throw std::runtime_error("a provider refused " + test.mode);
    bytes.resize(written);
    return bytes;
  };
  if (output("provider=sm4d") != output("provider=default")) {
    throw std::runtime_error("the providers differ in " + test.mode);
  }
}

// In MB/s.
double SpeedWith(const std::string& settings, const SpeedCase& test,
                 const std::string& log) {
  std::vector<std::string> command = {"/usr/bin/env",
                                      "OPENSSL_CONF=" + settings,
                                      SM4D_OPENSSL_COMMAND,
                                      "speed",
                                      "-mr",
                                      "-elapsed",
                                      "-seconds",
                                      "1",
                                      "-bytes",
                                      std::to_string(test.bytes),
                                      "-evp",
                                      "sm4-" + test.mode};
  if (test.decrypts) command.emplace_back("-decrypt");
  const File file =
      Checked(File::Open(log, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  Child(command, {0, file.descriptor(), file.descriptor()}).Wait();
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("+F:")) {
      return std::stod(line.substr(line.rfind(':') + 1)) / 1e6;
    }
  }
  throw std::runtime_error("openssl speed gave no figure for " + test.mode);
}

std::vector<SpeedCase> SpeedCasesFor(const sm4::Backend& backend) {
  const bool has_gfni = backend.name.starts_with("gfni");
  std::vector<SpeedCase> cases;
  for (const size_t bytes : {16384, 1024, 64}) {
    const double bulk = bytes < 16384 ? 1 : has_gfni ? 15 : 8;
    for (const char* mode : {"gcm", "ctr", "xts"}) {
      cases.push_back({mode, false, bytes, bulk});
    }
    if (bytes == 1024) continue;
    cases.push_back({"ecb", false, bytes, 1});
    for (const char* mode : {"cbc", "cfb"}) {
      cases.push_back({mode, true, bytes, 1});
    }
  }
  for (const char* mode : {"cbc", "cfb", "ofb"}) {
    cases.push_back(
        {mode, false, 16384, has_gfni ? std::optional(0.8) : std::nullopt});
  }
  cases.push_back({"ccm", false, 16384});
  return cases;
}

}  // namespace

void RunProviderSuite(const sm4::Backend& backend, const Report& report) {
  const ScratchFolder folder;
  const std::string ours = folder.path / "ours.cnf";
  WriteFile(ours, AsBytes(fmt::format(
                      "openssl_conf = a\nconfig_diagnostics = "
                      "1\n[a]\nproviders = p\nalg_section = s\n"
                      "[p]\ndefault = d\nsm4d = o\n[d]\nactivate = 1\n"
                      "[o]\nmodule = {}\nbackend = {}\nactivate = "
                      "1\n[s]\ndefault_properties = ?provider=sm4d\n",
                      ProviderPath(), backend.name)));
  report.Note(fmt::format("backend {}", backend.name));
  report.PrintHeading();
  for (const SpeedCase& test : SpeedCasesFor(backend)) {
    const std::string name = fmt::format(
        "evp-{}{}/{}", test.mode, test.decrypts ? "-decrypt" : "", test.bytes);
    if (!report.Wants(name)) continue;
    CheckProvidersAgree(test);
    std::vector<double> with;
    std::vector<double> without;
    for (int run = 0; run < kSpeedRuns; ++run) {
      with.push_back(SpeedWith(ours, test, folder.path / "log"));
      without.push_back(SpeedWith("/dev/null", test, folder.path / "log"));
    }
    report.Add({.name = name,
                .ours = Median(with),
                .unit = "MB/s",
                .baseline = Median(without),
                .baseline_name = fmt::format(
                    "OpenSSL {}", OpenSSL_version(OPENSSL_VERSION_STRING)),
                .target = test.target});
  }
}

}  // namespace sm4d::bench
