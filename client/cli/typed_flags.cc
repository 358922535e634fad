#include "client/cli/typed_flags.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "common/base/typing.h"
#include "common/text/text_reader.h"

namespace sm4d::cli {

CLI::Option* AddHex(CLI::App& command, const std::string& name,
                    std::string& bytes, const std::string& help) {
  const auto parse = [name, &bytes](const std::string& hex) {
    const auto stray = std::ranges::find_if_not(hex, absl::ascii_isxdigit);
    if (stray != hex.end()) {
      throw CLI::ValidationError(
          name, fmt::format("character {} is not a hex digit; give only hex "
                            "digits, two for each byte",
                            stray - hex.begin() + 1));
    }
    if (hex.size() % 2 != 0) {
      throw CLI::ValidationError(
          name, fmt::format("it has {} hex digits; give two for each byte",
                            hex.size()));
    }
    bytes = FromHex(hex).value_or("");
  };
  return command.add_option_function<std::string>(name, parse, help)
      ->type_name("HEX");
}

void AddSheetOptions(CLI::App& command, CLI::Option* file,
                     SheetOptions& options) {
  const auto add = [&](const char* name, auto& target, const char* type,
                       const char* help) {
    command.add_option(name, target, help)
        ->type_name(type)
        ->allow_extra_args(false)
        ->needs(file)
        ->check([](const std::string& text) {
          return std::string(IsUtf8(text) ? "" : "it is not UTF-8");
        });
  };
  add("--column", options.columns, "HEADING=ROLE",
      "Read that file's column HEADING as if it were headed ROLE");
  add("--ignore-column", options.ignored_columns, "HEADING",
      "Leave that column out");
  add("--charset", options.charset, "NAME",
      "That file's character set, such as gb18030 [utf-8]");
}

CLI::Option* AddPadding(CLI::App& command, v1::Padding& padding) {
  const auto choose = [&padding](const std::string& name) {
    padding = name == "none" ? v1::PADDING_NONE : v1::PADDING_PKCS7;
  };
  return command
      .add_option_function<std::string>("--padding", choose,
                                        "For cbc and ecb [pkcs7]")
      ->type_name("P")
      ->transform(CLI::IsMember({"pkcs7", "none"}, CLI::ignore_case));
}

}  // namespace sm4d::cli
