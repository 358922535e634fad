#ifndef COMMON_SIGNALS_H_
#define COMMON_SIGNALS_H_

#include <csignal>

namespace sm4d {

// Blocks the signals that ask a program to stop, and returns them to wait for.
// Call before any thread starts, so that all inherit this.
inline sigset_t BlockStopSignals() {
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
  return signals;
}

}  // namespace sm4d

#endif  // COMMON_SIGNALS_H_
