#include "common/program/completion.h"

#include <map>
#include <sstream>
#include <vector>

namespace sm4d {
namespace {

// Words, and what each means.
using Candidates = std::map<std::string, std::string>;
using Options = std::map<std::string, const CLI::Option*>;

// Where a command line has got to.
struct Place {
  const CLI::App* command = nullptr;
  size_t arguments = 0;
  // The option whose value comes next.
  const CLI::Option* pending = nullptr;
  bool options_ended = false;
};

void AddOptions(const CLI::App& command, Options& options) {
  for (const CLI::Option* option : command.get_options()) {
    for (const auto& name : option->get_lnames()) {
      options.emplace("--" + name, option);
    }
    for (const auto& name : option->get_snames()) {
      options.emplace("-" + name, option);
    }
  }
  // A group of options is a subcommand with no name.
  for (const CLI::App* inner : command.get_subcommands(nullptr)) {
    if (inner->get_name().empty()) AddOptions(*inner, options);
  }
}

// A command's own hide those that it inherits.
Options OptionsOf(const CLI::App* command) {
  Options options;
  while (command != nullptr) {
    AddOptions(*command, options);
    command = command->get_fallthrough() ? command->get_parent() : nullptr;
  }
  return options;
}

// CLI11 tells of a closed set only in the type's name, as "TYPE:{a,b}".
Candidates ChoicesOf(const CLI::Option& option, const std::string& lead = "") {
  std::istringstream type(option.get_type_name());
  std::string set;
  std::getline(type, set, '{');
  if (!std::getline(type, set, '}')) return {};
  Candidates choices;
  std::istringstream members(set);
  for (std::string member; std::getline(members, member, ',');) {
    choices.emplace(lead + member, "");
  }
  return choices;
}

void Advance(Place& place, const std::string& word) {
  if (place.pending != nullptr) {
    // Bash cuts `--name=value` into three words.
    if (word != "=") place.pending = nullptr;
  } else if (!place.options_ended && word.starts_with('-') && word != "-") {
    place.options_ended = word == "--";
    const auto options = OptionsOf(place.command);
    const auto found = options.find(word);
    if (found != options.end() && found->second->get_items_expected_max() > 0) {
      place.pending = found->second;
    }
  } else if (const auto inner =
                 place.command->get_subcommands([&](const CLI::App* command) {
                   return command->check_name(word);
                 });
             !inner.empty()) {
    place = {.command = inner.front()};
  } else {
    ++place.arguments;
  }
}

Candidates CandidatesAt(const Place& place, const std::string& word) {
  if (place.pending != nullptr) return ChoicesOf(*place.pending);
  Candidates candidates;
  if (word.starts_with('-') && !place.options_ended) {
    for (const auto& [name, option] : OptionsOf(place.command)) {
      if (word.starts_with(name + "=")) return ChoicesOf(*option, name + "=");
      candidates.emplace(name, option->get_description());
    }
    return candidates;
  }
  const auto arguments = place.command->get_options(
      [](const CLI::Option* option) { return option->get_positional(); });
  if (place.arguments < arguments.size()) {
    candidates = ChoicesOf(*arguments[place.arguments]);
  }
  for (const CLI::App* inner : place.command->get_subcommands(nullptr)) {
    if (inner->get_name().empty()) continue;
    candidates.emplace(inner->get_name(), inner->get_description());
  }
  return candidates;
}

}  // namespace

std::string Completions(const CLI::App& app, std::span<char*> words) {
  if (words.empty()) return "";
  Place place = {.command = &app};
  for (const char* word : words.first(words.size() - 1)) Advance(place, word);
  std::string last = words.back();
  if (place.pending != nullptr && last == "=") last.clear();

  std::string lines;
  for (const auto& [word, meaning] : CandidatesAt(place, last)) {
    if (!word.starts_with(last)) continue;
    lines += word;
    if (!meaning.empty()) lines += '\t' + meaning.substr(0, meaning.find('\n'));
    lines += '\n';
  }
  return lines;
}

}  // namespace sm4d
