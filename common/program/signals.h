#ifndef COMMON_PROGRAM_SIGNALS_H_
#define COMMON_PROGRAM_SIGNALS_H_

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

// For a program that reloads on SIGHUP: blocks that too, and takes it out of
// `stop`. Returns all that there is to wait for. Linux keeps a blocked signal
// even if it is ignored, as under nohup.
inline sigset_t BlockReloadSignal(sigset_t& stop) {
  sigset_t all = stop;
  sigaddset(&all, SIGHUP);
  sigdelset(&stop, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  return all;
}

}  // namespace sm4d

#endif  // COMMON_PROGRAM_SIGNALS_H_
