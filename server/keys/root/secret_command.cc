#include "server/keys/root/secret_command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "common/base/file.h"
#include "common/base/limits.h"

namespace sm4d {
namespace {

constexpr size_t kMaxOutputBytes = 64 * kKibibyte;
constexpr int kPollMilliseconds = 10;

// In a process group of its own, and with the signals that the daemon blocks or
// ignores put back. Returns an errno.
int Spawn(std::vector<std::string>& command, int output, pid_t& child) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY,
                                   0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF |
                                            POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&child, arguments[0], &files, &attributes,
                                 arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// Adds what is waiting in `pipe`, and stops once `output` is too long.
void Drain(const File& pipe, SecretBytes& output) {
  SecretBytes part(4 * kKibibyte);
  while (output.size() <= kMaxOutputBytes) {
    const ssize_t size = read(pipe.descriptor(), part.data(), part.size());
    if (size <= 0) return;
    output.insert(output.end(), part.begin(), part.begin() + size);
  }
}

}  // namespace

absl::StatusOr<SecretBytes> OutputOf(std::vector<std::string> command,
                                     std::chrono::seconds timeout) {
  const auto failure = [&](const std::string& what) {
    return Error(Code::kFailedPrecondition,
                 "the root key's command {} {}; try it by hand, as the "
                 "daemon's user",
                 Quoted(command[0]), what);
  };
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return FileError("run", command[0]);
  const File reading(ends[0], command[0]);
  const File writing(ends[1], command[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  pid_t child = 0;
  if (const int error = Spawn(command, ends[1], child); error != 0) {
    return failure("did not start: " + std::generic_category().message(error));
  }

  // The program's exit is the end, since an agent that it starts may keep the
  // pipe open.
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  SecretBytes output;
  int status = 0;
  pid_t ended = 0;
  while (ended == 0 && output.size() <= kMaxOutputBytes &&
         std::chrono::steady_clock::now() < deadline) {
    pollfd readable = {.fd = ends[0], .events = POLLIN};
    poll(&readable, 1, kPollMilliseconds);
    ended = waitpid(child, &status, WNOHANG);
    if (ended < 0) return FileError("wait for", command[0]);
    Drain(reading, output);
  }
  if (ended == 0) {
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  if (output.size() > kMaxOutputBytes) return failure("printed over 64 KiB");
  if (ended == 0) {
    return failure(fmt::format("did not end within {} s", timeout.count()));
  }
  if (WIFSIGNALED(status)) {
    return failure(fmt::format("died of signal {}", WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) {
    return failure(fmt::format("exited with status {}", WEXITSTATUS(status)));
  }
  return output;
}

}  // namespace sm4d
