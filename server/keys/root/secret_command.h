// Running a program that prints a secret.

#ifndef SERVER_KEYS_ROOT_SECRET_COMMAND_H_
#define SERVER_KEYS_ROOT_SECRET_COMMAND_H_

#include <chrono>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/status.h"

namespace sm4d {

// Runs `command` with no shell and no input, and returns its standard output,
// of at most 64 KiB. Its standard error is the daemon's. Fails unless it exits
// with 0 in time. Errors name the program, but not its arguments.
absl::StatusOr<SecretBytes> OutputOf(std::vector<std::string> command,
                                     std::chrono::seconds timeout);

}  // namespace sm4d

#endif  // SERVER_KEYS_ROOT_SECRET_COMMAND_H_
