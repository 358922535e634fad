#include "common/program/program.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <cstdio>
#include <exception>
#include <set>
#include <span>

#include "common/base/status.h"
#include "common/base/typing.h"
#include "common/program/completion.h"

namespace sm4d {
namespace {

// A stray argument may be a key typed by mistake, so only a short one, or an
// option's name, is repeated.
std::string UsageProblem(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> stray = app.remaining(/*recurse=*/true);
  if (stray.empty()) return error.what();
  const std::string word = stray[0].substr(0, stray[0].find('='));
  if (word.starts_with("--")) return "unknown option " + Quoted(word);
  if (word.size() >= 16) return "too many arguments";
  const bool wants_command =
      ChosenCommands(app).back()->get_require_subcommand_min() > 0;
  return (wants_command ? "unknown command " : "unexpected argument ") +
         Quoted(word);
}

// CLI11 reads a value in square brackets as a list or an escape. With this mark
// in front, it leaves the value alone.
constexpr char kVerbatimMark = '\x01';

// Makes each option take the mark off, and notes the names of those with
// values.
void PrepareOptions(CLI::App& app, std::set<std::string>& names) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_items_expected_max() == 0) continue;
    option->transform([](const std::string& value) {
      return value.substr(value.starts_with(kVerbatimMark) ? 1 : 0);
    });
    for (const auto& name : option->get_lnames()) names.insert("--" + name);
    for (const auto& name : option->get_snames()) names.insert("-" + name);
  }
  for (CLI::App* inner : app.get_subcommands(nullptr)) {
    PrepareOptions(*inner, names);
  }
}

// The arguments, last first, such that every value arrives as typed. Left to
// itself CLI11 also takes the next word as the value of an empty `--name=`.
std::vector<std::string> Verbatim(CLI::App& app, std::span<char*> arguments) {
  std::set<std::string> takes_value;
  PrepareOptions(app, takes_value);
  std::vector<std::string> words;
  bool is_value = false;
  bool options_ended = false;
  for (std::string word : arguments) {
    const bool may_be_option = !is_value && !options_ended;
    is_value = may_be_option && takes_value.contains(word);
    options_ended |= may_be_option && word == "--";
    const std::string name = word.substr(0, word.find('='));
    if (may_be_option && name != word && takes_value.contains(name)) {
      words.push_back(name);
      word.erase(0, name.size() + 1);
    }
    if (word.starts_with('[') || word.starts_with(kVerbatimMark)) {
      word.insert(0, 1, kVerbatimMark);
    }
    words.push_back(word);
  }
  std::ranges::reverse(words);
  return words;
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
  if (argc > 1 && std::string_view(argv[1]) == "--complete") {
    std::fputs(Completions(app, {argv + 2, argv + argc}).c_str(), stdout);
    return 0;
  }
  try {
    std::vector<std::string> words = Verbatim(app, {argv + 1, argv + argc});
    app.parse(words);
    return std::nullopt;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string command;
    for (const CLI::App* each : ChosenCommands(app)) {
      command += each->get_name() + " ";
    }
    const std::string problem = UsageProblem(app, error);
    return Complain(app.get_name(),
                    fmt::format("{}{}; see `{}--help`", problem,
                                PunctuationHint(problem), command),
                    kExitUsage);
  }
}

CLI::Validator NotEmpty() {
  const auto check = [](const std::string& value) {
    return std::string(value.empty() ? "it is empty" : "");
  };
  return {check, ""};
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
    const int exit_status = main(argc, argv);
    if (std::fflush(stdout) == 0) return exit_status;
    return Complain(program, MessageOf(FileError("write", "standard output")));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%.*s: %s\n", static_cast<int>(program.size()),
                 program.data(), error.what());
    return kExitFailed;
  }
}

}  // namespace sm4d
