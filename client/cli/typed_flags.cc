#include "client/cli/typed_flags.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "common/bytes.h"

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
    bytes.resize(hex.size() / 2);
    for (size_t i = 0; i < bytes.size(); ++i) {
      std::from_chars(&hex[2 * i], &hex[2 * i + 2], AsMutableBytes(bytes)[i],
                      16);
    }
  };
  return command.add_option_function<std::string>(name, parse, help)
      ->type_name("HEX");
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
