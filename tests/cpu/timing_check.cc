// A statistical look for timing leaks on this CPU, after dudect. Run it by
// hand, on a quiet machine: timing_check [MEASUREMENTS]
//
// It times Jobs whose key and text are all zero against Jobs with random ones,
// in random order, and applies Welch's t-test. |t| above 10 means a leak, and
// above 4.5 that a longer run is needed. Its last row plants a leak, to show
// that the test can see one. The exit status is 0 only if that row alone leaks.

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "cpu/kernel.h"
#include "sm4/backend.h"

namespace {

constexpr double kLeakThreshold = 10;
constexpr double kDoubtThreshold = 4.5;
constexpr size_t kFewest = 1000;
constexpr size_t kMost = 100'000'000;

struct Sample {
  bool random;
  double nanoseconds;
};

struct Moments {
  void Add(double x) {
    const double before = x - mean;
    mean += before / ++count;
    squares += before * (x - mean);
  }
  double VarianceOfMean() const { return squares / (count - 1) / count; }

  double count = 0;
  double mean = 0;
  double squares = 0;
};

// Interrupts make a long tail, so this also tries the fastest parts alone.
double LargestT(std::vector<Sample> samples) {
  std::ranges::stable_sort(samples, {}, &Sample::nanoseconds);
  double largest = 0;
  for (const size_t percent : {50, 75, 90, 99, 100}) {
    std::array<Moments, 2> classes;
    for (size_t i = 0; i < samples.size() * percent / 100; ++i) {
      classes[samples[i].random ? 1 : 0].Add(samples[i].nanoseconds);
    }
    const double error =
        std::sqrt(classes[0].VarianceOfMean() + classes[1].VarianceOfMean());
    largest =
        std::max(largest, std::abs(classes[0].mean - classes[1].mean) / error);
  }
  return largest;
}

double Measure(const sm4::Backend& backend, size_t size, size_t copies,
               size_t count) {
  std::mt19937_64 generator(std::random_device{}());
  std::vector<uint8_t> secrets(sm4::kKeyBytes + size);
  std::vector<uint8_t> output(copies * (size + sm4::kTagBytes));
  const std::array<uint8_t, 12> nonce = {};
  std::vector<sm4::Job> jobs(copies);
  std::vector<Sample> samples(count);
  for (Sample& sample : samples) {
    // Both classes are prepared by the same instructions.
    const uint64_t mask = -(generator() & 1);
    uint64_t state = generator();
    for (uint8_t& byte : secrets) {
      state = state * 6364136223846793005 + 1;
      byte = (state & mask) >> 56;
    }
    const sm4::Key key{std::span(secrets).first<sm4::kKeyBytes>()};
    for (size_t i = 0; i < copies; ++i) {
      jobs[i] = {.op = sm4::Op::kGcmSeal,
                 .key = &key,
                 .iv = nonce,
                 .input = std::span(secrets).last(size),
                 .output = {&output[i * (size + sm4::kTagBytes)],
                            size + sm4::kTagBytes}};
    }
    const auto start = std::chrono::steady_clock::now();
    sm4::Run(backend, jobs);
    const std::chrono::duration<double, std::nano> took =
        std::chrono::steady_clock::now() - start;
    sample = {mask != 0, took.count()};
  }
  return LargestT(std::move(samples));
}

// Prints a row, and returns whether it shows a leak.
bool Leaks(const sm4::Backend& backend, size_t count) {
  const std::array<double, 3> t = {Measure(backend, 64, 1, count),
                                   Measure(backend, 2100, 1, count),
                                   Measure(backend, 64, 16, count)};
  const bool leaks = std::ranges::max(t) > kLeakThreshold;
  const char* verdict = "no leak seen";
  if (std::ranges::max(t) > kDoubtThreshold) verdict = "unclear: run longer";
  std::printf("%-16s %8.1f %8.1f %8.1f  %s\n",
              std::string(backend.name).c_str(), t[0], t[1], t[2],
              leaks ? "LEAKS" : verdict);
  return leaks;
}

// The best kernel, with a branch on one bit of each key.
sm4::Kernel LeakyKernel() {
  sm4::Kernel kernel = *sm4::BestBackend().kernel;
  kernel.expand_key = [](const uint8_t* key, sm4::RoundKeys& round_keys) {
    if ((key[0] & 1) != 0) asm volatile("");
    sm4::BestBackend().kernel->expand_key(key, round_keys);
  };
  kernel.expand_lane_keys = [](const sm4::Row& keys, sm4::LaneKeys& lane_keys) {
    for (const sm4::Block& key : keys.lanes) {
      if ((key.bytes[0] & 1) != 0) asm volatile("");
    }
    sm4::BestBackend().kernel->expand_lane_keys(keys, lane_keys);
  };
  return kernel;
}

// Zero if `text` is not a number.
size_t ParseCount(const std::string& text) {
  size_t count = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end ? count : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const size_t count = argc > 1 ? ParseCount(argv[1]) : 200'000;
  if (argc > 2 || count < kFewest || count > kMost) {
    std::fprintf(stderr, "timing_check: give from %zu to %zu measurements\n",
                 kFewest, kMost);
    return 2;
  }
  std::printf("%-16s %8s %8s %8s\n", "|t| for GCM", "short", "strides",
              "lanes");
  bool leaks = false;
  for (const sm4::Backend& backend : sm4::AllBackends()) {
    if (sm4::IsSupported(backend)) leaks |= Leaks(backend, count);
  }

  const sm4::Kernel planted = LeakyKernel();
  if (!Leaks({"(planted leak)", 0, &planted}, count)) {
    std::fputs(
        "timing_check: the planted leak was missed, so this run shows nothing; "
        "give more measurements\n",
        stderr);
    return 1;
  }
  return leaks ? 1 : 0;
}
