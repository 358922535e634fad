#include "common/program.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cstdio>
#include <exception>

#include "common/status.h"

namespace sm4d {
namespace {

// A stray argument may be a key typed by mistake, so only a short one, or an
// option's name, is repeated.
std::string UsageProblem(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> stray = app.remaining(/*recurse=*/true);
  if (stray.empty()) return error.what();
  const std::string word = stray[0].substr(0, stray[0].find('='));
  if (word.starts_with("--")) return "unknown option " + Quoted(word);
  return word.size() < 16 ? "unexpected argument " + Quoted(word)
                          : "too many arguments";
}

}  // namespace

int Complain(std::string_view program, std::string message, int exit_status) {
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' '; }, ' ');
  std::fputs(fmt::format("{}: {}\n", program, message).c_str(), stderr);
  return exit_status;
}

std::vector<const CLI::App*> ChosenCommands(const CLI::App& app) {
  std::vector<const CLI::App*> chosen = {&app};
  while (!chosen.back()->get_subcommands().empty()) {
    chosen.push_back(chosen.back()->get_subcommands()[0]);
  }
  return chosen;
}

std::optional<int> ParseCommandLine(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " SM4D_VERSION);
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string command;
    for (const CLI::App* each : ChosenCommands(app))
      command += each->get_name() + " ";
    return Complain(
        app.get_name(),
        fmt::format("{}; see `{}--help`", UsageProblem(app, error), command),
        kExitUsage);
  }
}

int RunProgram(std::string_view program, int (*main)(int, char**), int argc,
               char** argv) noexcept {
  // A closed standard descriptor would go to the next file opened. These fail
  // when used, as the closed ones would.
  for (const int descriptor : {0, 1, 2}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/dev/null", descriptor == 0 ? O_WRONLY : O_RDONLY);
    }
  }
  // No core dump, and no debugger but root's, gets to see keys.
  prctl(PR_SET_DUMPABLE, 0);
  try {
    return main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%.*s: %s\n", static_cast<int>(program.size()),
                 program.data(), error.what());
    return kExitFailed;
  }
}

}  // namespace sm4d
