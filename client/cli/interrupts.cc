#include "client/cli/interrupts.h"

#include <unistd.h>

#include <csignal>
#include <string>
#include <thread>
#include <utility>

namespace sm4d::cli {
namespace {

struct State {
  std::mutex mutex;
  std::function<void()> cleanup;
  bool ignoring = false;
};

// Never destroyed, since the watching thread outlives main.
State& TheState() {
  static auto* const state = new State;
  return *state;
}

void Watch(sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  const auto lock = DeferInterrupts();
  if (TheState().ignoring) return;
  // On a terminal, the line replaces any progress bar.
  std::string line = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
  line += "sm4ctl: interrupted before the work was done";
  if (TheState().cleanup) {
    TheState().cleanup();
    line += "; the output file was not written";
  }
  line += '\n';
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, line.data(), line.size());
  _exit(1);
}

}  // namespace

void HandleInterrupts() {
  // These two become errors from write, which name their cause.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Not nohup.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(Watch, signals).detach();
}

std::unique_lock<std::mutex> DeferInterrupts() {
  return std::unique_lock(TheState().mutex);
}

void SetInterruptCleanup(std::function<void()> cleanup) {
  TheState().cleanup = std::move(cleanup);
}

void IgnoreInterrupts() {
  const auto lock = DeferInterrupts();
  TheState().ignoring = true;
}

}  // namespace sm4d::cli
