// Completes a command line from the program's own commands and options. The
// shells' scripts in deploy/completions only pass the words on.

#ifndef COMMON_PROGRAM_COMPLETION_H_
#define COMMON_PROGRAM_COMPLETION_H_

#include <CLI/CLI.hpp>
#include <span>
#include <string>

namespace sm4d {

// What the last of `words` could become: one candidate a line, then perhaps a
// tab and what it means. Empty where the shell should offer files.
std::string Completions(const CLI::App& app, std::span<char*> words);

}  // namespace sm4d

#endif  // COMMON_PROGRAM_COMPLETION_H_
