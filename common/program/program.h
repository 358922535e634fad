// What sm4d, sm4ctl and sm4bench do alike: exit statuses and one-line errors.

#ifndef COMMON_PROGRAM_PROGRAM_H_
#define COMMON_PROGRAM_PROGRAM_H_

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sm4d {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;

// Prints "program: message" as one line, and returns `exit_status`.
int Complain(std::string_view program, std::string message,
             int exit_status = kExitFailed);

// The program, then each subcommand that the command line named.
std::vector<const CLI::App*> ChosenCommands(const CLI::App& app);

// Returns the exit status if the program should end here.
std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv);

// For a path or an address, where an empty one is likely an unset variable.
CLI::Validator NotEmpty();

// Runs a program's real main function, in a process made safe to hold keys.
int RunProgram(std::string_view program, int (*main)(int, char**), int argc,
               char** argv) noexcept;

}  // namespace sm4d

#endif  // COMMON_PROGRAM_PROGRAM_H_
