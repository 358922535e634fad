// sm4ctl value.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <memory>

#include "client/cli/command.h"
#include "client/cli/text_source.h"
#include "client/cli/transfer.h"
#include "client/cli/typed_flags.h"
#include "client/cpp/value_client.h"

namespace sm4d::cli {
namespace {

enum class Verb : uint8_t { kEncrypt, kDecrypt, kMac, kVerify, kSearch };

// Room for the longest record in Base64.
constexpr size_t kLongestLine = 2 * kMaxValueBytes;
constexpr size_t kFailedLinesNamed = 10;

struct ValueFlags {
  Verb verb;
  std::string key;
  std::string context;
  std::string alphabet;
  std::string charset;
  uint32_t version = 0;
  uint32_t keep_prefix = 0;
  uint32_t keep_suffix = 0;
  uint32_t length = 0;
  Transfer transfer;
};

using Lines = std::vector<std::string_view>;
using Outcome = absl::StatusOr<std::string>;

// The whole lines that `text` starts with. Returns how many bytes they take.
size_t SplitLines(std::string_view text, bool is_all, Lines& lines) {
  size_t at = 0;
  while (at < text.size()) {
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    // The next byte may be the rest of a CRLF.
    if (!is_all && end + 1 >= text.size()) break;
    lines.push_back(text.substr(at, end - at));
    at = std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1),
                  text.size());
  }
  return at;
}

// Turns lines into lines, one for one.
class LineCipher {
 public:
  LineCipher(const ValueClient& values, const ValueFlags& flags,
             Purpose purpose)
      : values_(values), flags_(flags), purpose_(purpose) {}

  absl::StatusOr<ItemResults> Run(const Lines& lines) const {
    // Holds each decoded record or MAC, and then the result.
    ItemResults results(lines.size(), std::string());
    std::vector<size_t> sent;
    std::vector<ColumnValue> items;
    for (size_t i = 0; i < lines.size(); ++i) {
      if (IsPassedOver(lines[i])) continue;
      const ColumnValue item = Parse(lines[i], results[i]);
      if (!results[i].ok()) continue;
      sent.push_back(i);
      items.push_back(item);
    }
    SM4D_ASSIGN_OR_RETURN(ItemResults answers, Send(items));
    for (size_t i = 0; i < sent.size(); ++i) {
      results[sent[i]] = std::move(answers[i]);
    }
    return results;
  }

 private:
  bool reads_records() const {
    return flags_.verb == Verb::kDecrypt && purpose_ != Purpose::kFf1;
  }

  // Elsewhere, an empty line is the empty value.
  bool IsPassedOver(std::string_view line) const {
    if (purpose_ == Purpose::kFf1) return line.empty();
    return (reads_records() || flags_.verb == Verb::kVerify) &&
           absl::StripAsciiWhitespace(line).empty();
  }

  // To verify, the MAC takes the place of the context.
  ColumnValue Parse(std::string_view line, Outcome& decoded) const {
    if (reads_records()) {
      if (absl::Base64Unescape(line, &*decoded)) {
        return {*decoded, flags_.context};
      }
      decoded = Error(Code::kInvalidArgument, "this is not a record in Base64");
      return {};
    }
    if (flags_.verb != Verb::kVerify) return {line, flags_.context};
    const size_t gap = line.find_first_of(" \t");
    const std::optional<std::string> mac =
        FromHex(std::string(line.substr(0, gap)));
    if (gap == std::string_view::npos || !mac) {
      decoded = Error(Code::kInvalidArgument,
                      "this is not a MAC in hex, a space or tab, and a value");
      return {};
    }
    *decoded = *mac;
    return {line.substr(gap + 1), *decoded};
  }

  absl::StatusOr<ItemResults> Send(std::span<const ColumnValue> items) const {
    if (flags_.verb == Verb::kVerify) return Verify(items);
    if (flags_.verb == Verb::kSearch) return Search(items);
    Lines data;
    for (const ColumnValue& item : items) data.push_back(item.data);
    SM4D_ASSIGN_OR_RETURN(ItemResults results, flags_.verb == Verb::kMac
                                                   ? values_.Mac(data)
                                               : flags_.verb == Verb::kEncrypt
                                                   ? values_.Encrypt(items)
                                                   : values_.Decrypt(items));
    for (Outcome& result : results) {
      if (!result.ok()) continue;
      if (flags_.verb != Verb::kDecrypt) *result = Written(*result);
      if (result->find_first_of("\r\n") != std::string::npos) {
        result =
            Error(Code::kInvalidArgument,
                  "the result has a line break, so it cannot be written as "
                  "one line; use a client library");
      }
    }
    return results;
  }

  absl::StatusOr<ItemResults> Verify(std::span<const ColumnValue> items) const {
    std::vector<ValueAndMac> pairs;
    for (const ColumnValue& item : items) {
      pairs.push_back({item.data, item.context});
    }
    SM4D_ASSIGN_OR_RETURN(const auto statuses, values_.Verify(pairs));
    ItemResults results;
    for (const absl::Status& status : statuses) {
      results.push_back(status.ok() ? Outcome("ok") : status);
    }
    return results;
  }

  absl::StatusOr<ItemResults> Search(std::span<const ColumnValue> items) const {
    ItemResults results;
    for (const ColumnValue& item : items) {
      const auto terms = values_.SearchTerms(item);
      if (absl::IsInvalidArgument(terms.status())) {
        results.emplace_back(terms.status());
        continue;
      }
      SM4D_RETURN_IF_ERROR(terms.status());
      std::string line;
      for (const std::string& term : *terms) {
        line.append(line.empty() ? "" : "\t").append(Written(term));
      }
      results.emplace_back(std::move(line));
    }
    return results;
  }

  std::string Written(const std::string& output) const {
    if (purpose_ == Purpose::kFf1) return output;
    return purpose_ == Purpose::kHmacSm3 ? Hex(AsBytes(output))
                                         : absl::Base64Escape(output);
  }

  const ValueClient& values_;
  const ValueFlags& flags_;
  const Purpose purpose_;
};

// A line that fails gives an empty one, so that the others keep their places.
absl::Status CryptLines(const LineCipher& cipher, TextReader& reader,
                        Sink& sink) {
  absl::Status first_failure;
  std::string other_lines;
  uint64_t failures = 0;
  while (true) {
    SM4D_ASSIGN_OR_RETURN(const std::string_view text,
                          reader.Peek(kLongestLine));
    if (text.empty()) break;
    Lines lines;
    const size_t taken = SplitLines(text, text.size() < kLongestLine, lines);
    if (taken == 0) {
      return reader.Fault(reader.line(),
                          "the line is longer than any value can be");
    }
    SM4D_ASSIGN_OR_RETURN(const ItemResults results, cipher.Run(lines));
    std::string output;
    uint64_t line = reader.line();
    for (const Outcome& result : results) {
      if (result.ok()) {
        output += *result;
      } else if (++failures == 1) {
        first_failure = reader.Fault(line, MessageOf(result.status()));
      } else if (failures <= kFailedLinesNamed) {
        other_lines += fmt::format("{}{}", failures == 2 ? "" : ", ", line);
      }
      output += '\n';
      ++line;
    }
    SM4D_RETURN_IF_ERROR(sink.Write(absl::Cord(std::move(output))));
    reader.Skip(taken);
  }
  if (failures <= 1) return first_failure;
  return Error(first_failure.code(), "{}; {} lines failed, the next being {}",
               MessageOf(first_failure), failures, other_lines);
}

absl::StatusOr<Purpose> PurposeFor(const ValueClient& values,
                                   const ValueFlags& flags) {
  if (flags.verb == Verb::kEncrypt) return values.PurposeToEncrypt();
  if (flags.verb == Verb::kDecrypt) return values.PurposeToDecrypt();
  if (flags.verb == Verb::kSearch) return values.PurposeToSearch();
  if (flags.context.empty()) return Purpose::kHmacSm3;
  return Error(Code::kInvalidArgument,
               "a MAC takes no context; use a key for each column");
}

absl::Status Run(const Client& client, const ValueFlags& flags) {
  if (!IsUtf8(flags.alphabet)) {
    return Error(Code::kInvalidArgument, "--alphabet is not UTF-8");
  }
  v1::ValueKey key;
  key.set_name(flags.key);
  key.set_version(flags.version);
  key.set_alphabet(flags.alphabet);
  key.set_keep_prefix(flags.keep_prefix);
  key.set_keep_suffix(flags.keep_suffix);
  key.set_mac_length(flags.length);
  const ValueClient values(client, key);
  SM4D_ASSIGN_OR_RETURN(const Purpose purpose, PurposeFor(values, flags));
  return flags.transfer.Run([&](Source& source, Sink& sink) {
    TextReader reader(PiecesOf(source), "the input", flags.charset);
    return CryptLines(LineCipher(values, flags, purpose), reader, sink);
  });
}

void AddValueCommand(CLI::App& command, Verb verb, Actions& actions) {
  auto flags = std::make_shared<ValueFlags>(verb);
  const bool is_for_macs = verb == Verb::kMac || verb == Verb::kVerify;
  const bool can_be_undone = !is_for_macs && verb != Verb::kSearch;
  flags->transfer.encrypts = verb != Verb::kDecrypt;
  flags->transfer.gives_text = true;
  flags->transfer.loses_input = !can_be_undone;
  command.add_option("--key", flags->key, "Its purpose picks the method")
      ->type_name("NAME")
      ->required();
  command.add_option("--context", flags->context, "Such as the column's name")
      ->type_name("TEXT")
      ->group(is_for_macs ? "" : "OPTIONS");
  if (verb != Verb::kSearch) {
    AddDecimal<uint32_t>(command, "--version", flags->version, 1,
                         "For ff1 and hmac-sm3, once the key has several");
  }
  if (!is_for_macs) {
    command.add_option("--alphabet", flags->alphabet, "For ff1 [0123456789]")
        ->type_name("CHARS");
    AddDecimal<uint32_t>(command, "--keep-prefix", flags->keep_prefix, 0,
                         "For ff1: first characters to leave in the clear");
    AddDecimal<uint32_t>(command, "--keep-suffix", flags->keep_suffix, 0,
                         "For ff1: last characters to leave in the clear");
  }
  if (!can_be_undone) {
    AddDecimal<uint32_t>(command, "--length", flags->length, 1,
                         "For hmac-sm3: the MAC's bytes [32]");
  }
  command
      .add_option("--charset", flags->charset,
                  "IN's character set, such as gb18030 [utf-8]")
      ->type_name("NAME");
  flags->transfer.AddOptionsTo(command);
  actions[&command] = [flags](const Client& client, const Printer&) {
    return Run(client, *flags);
  };
}

}  // namespace

void AddValueCommands(CLI::App& app, Actions& actions) {
  CLI::App& value =
      *app.add_subcommand("value", "Protect a column's values, one a line");
  value.require_subcommand(1);
  RefuseVersionFlag(value);
  const std::tuple<Verb, const char*, const char*> commands[] = {
      {Verb::kEncrypt, "encrypt", "Give records in Base64, or FF1 text"},
      {Verb::kDecrypt, "decrypt", "Give the values back"},
      {Verb::kMac, "mac", "Give MACs or blind indexes, in hex"},
      {Verb::kVerify, "verify", "Check lines of a MAC, a space and a value"},
      {Verb::kSearch, "search",
       "Give what each value is stored as, under every enabled version"}};
  for (const auto& [verb, name, help] : commands) {
    AddValueCommand(*value.add_subcommand(name, help), verb, actions);
  }
}

}  // namespace sm4d::cli
