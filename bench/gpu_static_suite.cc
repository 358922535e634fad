// Counts the machine code that is linked into this program, and what the GPU
// engine does on the stand-in for CUDA.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <format>
#include <fstream>
#include <map>
#include <regex>
#include <span>
#include <stdexcept>

#include "bench/child.h"
#include "bench/suites.h"

namespace sm4d::bench {
namespace {

// Instructions, as text. Each takes 16 bytes.
using Code = std::span<const std::string>;

std::filesystem::path ThisProgram() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::vector<std::string> LinesPrintedBy(
    const std::vector<std::string>& command) {
  const int output = memfd_create("output", MFD_CLOEXEC);
  Child(command, {0, output, 2}).Wait();
  std::ifstream text(std::format("/proc/self/fd/{}", output));
  close(output);
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> Cuobjdump(std::vector<std::string> arguments) {
  const std::filesystem::path program = SM4D_CUOBJDUMP;
  setenv("NVDISASM_PATH", program.parent_path().c_str(), /*replace=*/0);
  arguments.insert(arguments.begin(), program);
  arguments.push_back(ThisProgram());
  return LinesPrintedBy(arguments);
}

// tests/cuda/faults.cc says what it counts.
std::map<std::string, double> CountOnStandIn(std::vector<std::string> command) {
  command.insert(command.begin(), ThisProgram().replace_filename("gpu_faults"));
  std::map<std::string, double> counts;
  for (const std::string& line : LinesPrintedBy(command)) {
    const size_t space = line.find(' ');
    counts[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return counts;
}

bool Has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

size_t Count(Code code, std::string_view part) {
  return std::ranges::count_if(code,
                               [&](auto& line) { return Has(line, part); });
}

std::vector<std::string> KernelIn(Code listing, std::string_view name) {
  std::vector<std::string> code;
  bool inside = false;
  for (const std::string& line : listing) {
    if (Has(line, "Function : ")) inside = Has(line, name);
    if (!inside || !Has(line, ";")) continue;
    const size_t start = line.find_first_not_of(' ', line.find("*/") + 2);
    code.push_back(line.substr(start, line.find(';') - start));
  }
  if (code.empty()) {
    throw std::runtime_error(std::format("no sm_90 code for {}", name));
  }
  return code;
}

std::optional<size_t> TargetOf(const std::string& instruction) {
  if (!Has(instruction, "BRA")) return std::nullopt;
  return std::stoul(instruction.substr(instruction.rfind("0x")), nullptr, 16) /
         16;
}

// The longest loop that has `marker` and no branch but its own.
Code InnerLoop(Code code, std::string_view marker) {
  Code longest;
  for (size_t end = 0; end < code.size(); ++end) {
    const size_t start = TargetOf(code[end]).value_or(end);
    if (start >= end) continue;
    const Code loop = code.subspan(start, end + 1 - start);
    if (Count(loop, "BRA") == 1 && Count(loop, marker) > 0 &&
        loop.size() > longest.size()) {
      longest = loop;
    }
  }
  if (longest.empty()) {
    throw std::runtime_error(std::format("no loop has {}", marker));
  }
  return longest;
}

// How many instructions run, at least, from `from` until `to` is reached.
size_t Distance(Code code, size_t from, size_t to) {
  std::vector<bool> seen(code.size() + 1);
  seen.back() = true;
  for (std::deque<std::pair<size_t, size_t>> queue = {{from, 0}};
       !queue.empty(); queue.pop_front()) {
    const auto [at, steps] = queue.front();
    if (at == to) return steps;
    if (seen[at]) continue;
    seen[at] = true;
    if (const auto target = TargetOf(code[at])) {
      queue.emplace_back(*target, steps + 1);
    }
    if (!code[at].starts_with("BRA 0x") && !code[at].starts_with("EXIT")) {
      queue.emplace_back(at + 1, steps + 1);
    }
  }
  throw std::runtime_error("the code has no such path");
}

// Where the first stretch with no branch has had `marker` for each row of a
// tile.
size_t EndOfTileStretch(Code code, std::string_view marker) {
  size_t count = 0;
  for (size_t at = 0; at < code.size(); ++at) {
    count = TargetOf(code[at]) ? 0 : count + Has(code[at], marker);
    if (count == 32) return at;
  }
  throw std::runtime_error(
      std::format("no stretch of the code has {} for a whole tile", marker));
}

// One trip for a whole tile: counters or loads, transposing, the loop of rounds
// and stores.
double BitslicedCount(Code code, bool loads_first) {
  const Code rounds = InnerLoop(code, "LDS.128");
  const size_t start = rounds.data() - code.data();
  // A round reads 32 words of its key.
  const size_t trips = 32 * 8 / Count(rounds, "LDS.128");
  const size_t stored = EndOfTileStretch(code, "STG.E.128");
  // The shortest way would else be one trip round the loop for ragged tiles.
  const size_t loaded =
      loads_first ? EndOfTileStretch(code.first(start), "LDG.E.128") : start;
  return (trips * rounds.size() +
          Distance(code, start + rounds.size(), stored) +
          Distance(code, stored, loaded) + Distance(code, loaded, start)) /
         32.0;
}

// `marker` comes once for each block.
double LoopCount(Code code, std::string_view marker) {
  const Code loop = InnerLoop(code, marker);
  return static_cast<double>(loop.size()) / Count(loop, marker);
}

// In our own kernels, on every architecture. Spills go to the stack.
double StackBytes() {
  const std::regex usage(R"(STACK:(\d+) .*LOCAL:(\d+))");
  const std::vector<std::string> lines = Cuobjdump({"--dump-resource-usage"});
  std::optional<double> bytes;
  for (size_t i = 1; i < lines.size(); ++i) {
    std::smatch match;
    if (Has(lines[i - 1], "Function _ZN3sm4") &&
        std::regex_search(lines[i], match, usage)) {
      bytes = bytes.value_or(0) + std::stod(match[1]) + std::stod(match[2]);
    }
  }
  if (!bytes) throw std::runtime_error("cuobjdump lists none of the kernels");
  return *bytes;
}

void CountInstructions(const Report& report) {
  const auto listing =
      Cuobjdump({"--dump-sass", "--gpu-architecture", "sm_90"});
  const auto add = [&](const std::string& name, double ours, const char* unit,
                       std::optional<double> target) {
    if (!report.Wants(name)) return;
    report.Add({.name = name,
                .ours = ours,
                .unit = unit,
                .lower_is_better = true,
                .target = target});
  };
  const auto kernel = [&](std::string_view name) {
    return KernelIn(listing, name);
  };
  const char* unit = "ins/blk";
  add("sass/bitsliced",
      BitslicedCount(kernel("BitslicedKernel"), /*loads_first=*/false), unit,
      620);
  // In the order of BlockMode.
  for (int mode = 0; const char* name : {"xts-ieee", "xts-gb", "cbc", "ecb"}) {
    const auto code = kernel(std::format("BlockModeE{}", mode++));
    add(std::format("sass/{}", name),
        BitslicedCount(code, /*loads_first=*/true), unit, 620);
  }
  add("sass/xts-first-tweak",
      32 * LoopCount(kernel("FirstTweaksKernel"), "LDG"), "ins/job", {});
  add("sass/t-table", LoopCount(kernel("TTableKernelILj2"), "STG.E.128"), unit,
      420);
  add("sass/t-table-64k", LoopCount(kernel("TTableKernelILj1"), "STG.E.128"),
      unit, {});
  add("sass/s-table", LoopCount(kernel("EumTableE0"), "STG.E.128"), unit, {});
  add("sass/ghash", LoopCount(kernel("HashKernel"), "LDG.E.128"), unit, 440);
  const double stack = StackBytes();
  add("sass/stack", stack, "bytes", 0);
  if (stack > 0) {
    throw std::runtime_error("a kernel spills, or has a stack frame");
  }
}

void CountFaults(const Report& report) {
  const auto checked = CountOnStandIn({"checked", "22"});
  const auto unchecked = CountOnStandIn({"unchecked", "4"});
  report.Add({.name = "faults/injected",
              .ours = checked.at("injected"),
              .unit = "faults",
              .target = 1000});
  report.Add({.name = "faults/caught",
              .ours = checked.at("caught"),
              .unit = "faults"});
  report.Add({.name = "faults/wrong-results",
              .ours = checked.at("wrong"),
              .unit = "faults",
              .lower_is_better = true,
              .target = 0});
  report.Add({.name = "faults/unchecked-injected",
              .ours = unchecked.at("injected"),
              .unit = "faults"});
  report.Add({.name = "faults/unchecked-wrong-results",
              .ours = unchecked.at("wrong"),
              .unit = "faults"});
  if (checked.at("wrong") > 0) {
    throw std::runtime_error("the check passed a wrong result");
  }
  if (unchecked.at("wrong") == 0) {
    throw std::runtime_error("the faults do no harm even with no check");
  }
}

}  // namespace

void RunGpuStaticSuite(const Report& report) {
  report.Note(
      "Instructions are counted in the sm_90 code; calls and faults, on the "
      "stand-in.");
  report.PrintHeading();
  const auto wants_any = [&](std::initializer_list<const char*> names) {
    return std::ranges::any_of(
        names, [&](const char* name) { return report.Wants(name); });
  };
  CountInstructions(report);
  if (report.Wants("calls/gcm-load")) {
    report.Add({.name = "calls/gcm-load",
                .ours = CountOnStandIn({"calls"}).at("calls"),
                .unit = "calls",
                .lower_is_better = true,
                .target = 10});
  }
  if (wants_any({"faults/injected", "faults/caught", "faults/wrong-results",
                 "faults/unchecked-injected",
                 "faults/unchecked-wrong-results"})) {
    CountFaults(report);
  }
}

}  // namespace sm4d::bench
