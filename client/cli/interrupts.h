// Ends sm4ctl cleanly on SIGINT, SIGTERM and SIGHUP: one line, a failing
// status, and no output file.

#ifndef CLIENT_CLI_INTERRUPTS_H_
#define CLIENT_CLI_INTERRUPTS_H_

#include <functional>
#include <mutex>
#include <string>

namespace sm4d::cli {

// Call before any other thread starts.
void HandleInterrupts();

// While the result is held, an interrupt waits.
std::unique_lock<std::mutex> DeferInterrupts();

// Sets what to undo on an interrupt, or null. Interrupts must be deferred.
void SetInterruptCleanup(std::function<void()> cleanup);

// Sets what an interrupt says, for work that goes on without this process.
void SetInterruptMessage(std::string message);

// From here on the work counts as done, and interrupts are ignored.
void IgnoreInterrupts();

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_INTERRUPTS_H_
