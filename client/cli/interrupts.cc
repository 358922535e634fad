#include "client/cli/interrupts.h"

#include <unistd.h>

#include <csignal>
#include <string>
#include <thread>
#include <utility>

#include "common/program/signals.h"

namespace sm4d::cli {
namespace {

struct State {
  std::mutex mutex;
  std::function<void()> cleanup;
  std::string message = "interrupted before the work was done";
  bool ignoring = false;
};

// Never destroyed, since the watching thread outlives main.
State& TheState() {
  static auto* const state = new State;
  return *state;
}

void Watch(sigset_t signals) {
  siginfo_t signal = {};
  while (sigwaitinfo(&signals, &signal) < 0) {
  }
  const auto lock = DeferInterrupts();
  if (TheState().ignoring) return;
  // On a terminal, the line replaces any progress bar.
  std::string line = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
  line += "sm4ctl: " + TheState().message;
  if (TheState().cleanup) {
    TheState().cleanup();
    line += "; the output file was not written";
  }
  line += '\n';
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, line.data(), line.size());
  // After Ctrl-C, a shell leaves its loop only if the command died of it.
  if (signal.si_code == SI_KERNEL) {
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(signal.si_signo);
  }
  _exit(1);
}

}  // namespace

void HandleInterrupts() { std::thread(Watch, BlockStopSignals()).detach(); }

std::unique_lock<std::mutex> DeferInterrupts() {
  return std::unique_lock(TheState().mutex);
}

void SetInterruptCleanup(std::function<void()> cleanup) {
  TheState().cleanup = std::move(cleanup);
}

void SetInterruptMessage(std::string message) {
  const auto lock = DeferInterrupts();
  TheState().message = std::move(message);
}

void IgnoreInterrupts() {
  const auto lock = DeferInterrupts();
  TheState().ignoring = true;
}

}  // namespace sm4d::cli
