// libsm4 on one thread, beside libgcrypt, OpenSSL and IPP.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <iostream>
#include <stdexcept>

#include "bench/arm/twelve_blocks.h"
#include "bench/instructions.h"
#include "bench/interleave.h"
#include "bench/peers/ipp.h"
#include "bench/peers/peer.h"
#include "bench/suites.h"
#include "bench/workload.h"

namespace sm4d::bench {
namespace {

using enum sm4::Op;
using PeerMaker = std::unique_ptr<peers::Peer> (*)(sm4::Op);

struct Case {
  std::string name;
  Shape shape;
  // The fastest of these is the baseline.
  std::vector<PeerMaker> rivals;
  std::optional<double> target;
};

void Measure(const Case& test, const sm4::Backend& backend, double hertz,
             const Report& report) {
  if (!report.Wants(test.name)) return;
  Workload work(test.shape);
  std::vector<std::function<void()>> sides = {[&] {
    work.RemakeKeys();
    sm4::Run(backend, work.jobs());
  }};
  sides[0]();
  const std::vector<uint8_t> ours = work.TakeOutput();

  std::vector<std::unique_ptr<peers::Peer>> rivals;
  for (const PeerMaker make : test.rivals) {
    std::unique_ptr<peers::Peer> rival = make(test.shape.op);
    if (rival == nullptr) continue;
    sides.emplace_back([&work, peer = rival.get()] { peer->Run(work.jobs()); });
    sides.back()();
    if (work.TakeOutput() != ours) {
      throw std::runtime_error(
          std::format("{}: {} gives other output", test.name, rival->name()));
    }
    rivals.push_back(std::move(rival));
  }
  if (rivals.empty() && !test.rivals.empty()) {
    report.Note(test.name + ": skipped, as its peer cannot run here");
    return;
  }

  const std::vector<double> seconds = InterleavedSeconds(sides);
  const auto bytes = static_cast<double>(work.bytes());
  Measurement result = {.name = test.name,
                        .ours = bytes / seconds[0] / 1e6,
                        .unit = "MB/s",
                        .target = test.target};
  if (hertz > 0) result.cycles_per_byte = seconds[0] * hertz / bytes;
  if (!rivals.empty()) {
    const auto best = std::min_element(seconds.begin() + 1, seconds.end());
    result.baseline = bytes / *best / 1e6;
    result.baseline_name = rivals[best - seconds.begin() - 1]->name();
  }
  report.Add(result);
}

std::vector<Case> CasesFor(const sm4::Backend& backend) {
  // IPP cannot be held back as libgcrypt is, so it meets only our best.
  const bool best = &backend == &sm4::BestBackend();
  const PeerMaker none = [](sm4::Op) { return std::unique_ptr<peers::Peer>(); };
  const PeerMaker ipp = best ? peers::MakeIpp : none;
  const PeerMaker multi_buffer = best ? peers::MakeIppMultiBuffer : none;
  const PeerMaker gcrypt = peers::MakeLibgcrypt;
  const std::vector<PeerMaker> all = {gcrypt, peers::MakeOpenSsl, ipp};

  std::optional<double> bulk;
  std::optional<double> gcm;
  if (backend.name == "gfni-avx512") bulk = 1.5;
  if (backend.name.starts_with("gfni")) gcm = 2.1;
  if (backend.name == "vaes-avx2") bulk = gcm = 2.5;
  return {
      {"ctr/16384", {kCtr, 16384}, {gcrypt}, bulk},
      {"gcm/16384", {kGcmSeal, 16384}, {gcrypt}, gcm},
      {"gcm-open/16384", {kGcmOpen, 16384}, {gcrypt}, gcm},
      {"ctr-ipp/16384", {kCtr, 16384}, {ipp}, 1.2},
      {"cbc-decrypt/16384", {kCbcDecrypt, 16384}, all, 1.2},
      {"cbc-encrypt/16x16384",
       {kCbcEncrypt, 16384, 16},
       {peers::MakeOpenSsl},
       6},
      {"xts-ieee/4096", {kXtsIeeeEncrypt, 4096}, all, 2},
      {"xts-gb/4096", {kXtsGbEncrypt, 4096}, all, 2},
      {"xts-ieee/512", {kXtsIeeeEncrypt, 512, 32}, all},
      {"gcm/64", {kGcmSeal, 64}, all, 1},
      {"gcm/1024", {kGcmSeal, 1024}, all, 1.8},
      {"gcm-newkey/64", {kGcmSeal, 64, 1024, true}, all, 8},
      {"ccm-newkey/64", {kCcmSeal, 64, 1024, true}, all},
      {"xts-multibuffer/4096", {kXtsIeeeEncrypt, 4096, 16}, {multi_buffer}},
      {"gcm-newkey-multibuffer/64", {kGcmSeal, 64, 1024, true}, {multi_buffer}},
  };
}

// Beside work that gives other output, and so is not compared.
void MeasureGcmBeside(const sm4::Backend& backend, const Report& report) {
  const auto add = [&](const std::string& name, sm4::Op op,
                       const std::function<void()>& other,
                       const std::string& others_name,
                       std::optional<double> target) {
    if (!report.Wants(name)) return;
    Workload work({op, 16384});
    const std::vector<double> seconds =
        InterleavedSeconds({[&] { sm4::Run(backend, work.jobs()); }, other});
    work.TakeOutput();
    report.Add({.name = name,
                .ours = 16384 / seconds[0] / 1e6,
                .unit = "MB/s",
                .baseline = 16384 / seconds[1] / 1e6,
                .baseline_name = others_name,
                .target = target});
  };
  Workload ctr({kCtr, 16384});
  const auto run_ctr = [&] { sm4::Run(backend, ctr.jobs()); };
  add("gcm-over-ctr/16384", kGcmSeal, run_ctr, "our CTR", 0.77);
  add("gcm-open-over-ctr/16384", kGcmOpen, run_ctr, "our CTR", 0.77);
  Workload sealing({kGcmSeal, 16384});
  const std::unique_ptr<peers::Peer> aes = peers::MakeOpenSslAes(kGcmSeal);
  add("gcm-aes/16384", kGcmSeal, [&] { aes->Run(sealing.jobs()); },
      aes->name() + ", AES-128-GCM", {});
}

// For each KiB past the first four, which leaves out all that a message costs
// once.
void CountBesideLibgcrypt(const sm4::Backend& backend, const Report& report) {
  for (const auto& [mode, op] : {std::pair{"ctr", kCtr}, {"gcm", kGcmSeal}}) {
    const std::string name = std::format("instructions/{}", mode);
    if (!report.Wants(name)) continue;
    const auto each_kibibyte = [op](const auto& run) {
      const auto count = [&](size_t kibibytes) {
        Workload work({op, 1024 * kibibytes});
        run(work.jobs());
        return static_cast<double>(
            CountInstructions([&] { run(work.jobs()); }));
      };
      return (count(12) - count(4)) / 8;
    };
    const double ours =
        each_kibibyte([&](auto jobs) { sm4::Run(backend, jobs); });
    if (ours == 0) continue;
    const std::unique_ptr<peers::Peer> gcrypt = peers::MakeLibgcrypt(op);
    report.Add(
        {.name = name,
         .ours = ours,
         .unit = "ins/KiB",
         .baseline = each_kibibyte([&](auto jobs) { gcrypt->Run(jobs); }),
         .baseline_name = gcrypt->name(),
         .lower_is_better = true});
  }
}

// What libgcrypt must give up to meet a backend on equal terms.
std::string FeaturesBeyond(std::string_view backend) {
  if (backend == "portable") return "all";
  if (backend == "gfni-avx2") return "intel-avx512";
  if (backend == "vaes-avx2") return "intel-avx512:intel-gfni";
  if (backend == "aesni-avx2" || backend == "bitsliced-avx2") {
    return "intel-avx512:intel-gfni:intel-vaes-vpclmul";
  }
  if (backend == "aesni-ssse3") {
    return "intel-avx512:intel-gfni:intel-vaes-vpclmul:intel-avx2";
  }
  return "";
}

// libgcrypt picks its code once, so each choice needs a process of its own.
void WithLibgcryptHeldTo(const sm4::Backend& backend, const auto& measure) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      const std::string features = FeaturesBeyond(backend.name);
      if (!features.empty()) peers::DisableLibgcryptFeatures(features);
      measure();
      _exit(0);
    } catch (const std::exception& error) {
      std::cerr << "sm4bench: " << error.what() << '\n';
      _exit(1);
    }
  }
  int status = 1;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
    throw std::runtime_error("a measurement failed");
  }
}

}  // namespace

void RunCpuSuite(const sm4::Backend& backend, const Report& report) {
  const double hertz = CyclesPerSecond();
  report.Note(
      std::format("backend {}, one thread, clock measured at {:.2f} GHz",
                  backend.name, hertz / 1e9));
  report.PrintHeading();
  WithLibgcryptHeldTo(backend, [&] {
    for (const Case& test : CasesFor(backend)) {
      Measure(test, backend, hertz, report);
    }
    MeasureGcmBeside(backend, report);
    CountBesideLibgcrypt(backend, report);
  });

  const sm4::Backend* bitsliced = sm4::FindBackend("bitsliced-avx2");
  if (bitsliced != nullptr && sm4::IsSupported(*bitsliced)) {
    const std::vector<PeerMaker> gcrypt = {peers::MakeLibgcrypt};
    WithLibgcryptHeldTo(*bitsliced, [&] {
      Measure({"ctr-bitsliced/16384", {kCtr, 16384}, gcrypt, 1.2}, *bitsliced,
              hertz, report);
      Measure({"gcm-bitsliced/16384", {kGcmSeal, 16384}, gcrypt, 1.2},
              *bitsliced, hertz, report);
    });
  }

  std::vector backends(sm4::AllBackends().begin(), sm4::AllBackends().end());
#ifdef __aarch64__
  backends.push_back(TwelveBlockBackend());
#endif
  for (const sm4::Backend& each : backends) {
    if (!sm4::IsSupported(each)) continue;
    for (const auto& [mode, op] :
         {std::pair{"ecb", kEcbEncrypt}, {"ctr", kCtr}, {"gcm", kGcmSeal}}) {
      Measure({std::format("{}@{}/16384", mode, each.name), {op, 16384}}, each,
              hertz, report);
    }
  }
}

}  // namespace sm4d::bench
