#include "common/text/text_reader.h"

#include <fcntl.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/limits.h"

namespace sm4d {
namespace {

// The line endings in the first `size` bytes. A CRLF counts at its LF.
uint64_t LineEndingsIn(std::string_view text, size_t size) {
  const std::string_view part = text.substr(0, size);
  uint64_t count = 0;
  for (const char ending : {'\n', '\r'}) {
    for (size_t at = part.find(ending); at != part.npos;
         at = part.find(ending, at + 1)) {
      count += text.substr(at).starts_with("\r\n") ? 0 : 1;
    }
  }
  return count;
}

// Null if there is none. Given any other name, ICU would look for a file.
const char* CharsetNamed(const std::string& name) {
  UErrorCode error = U_ZERO_ERROR;
  const char* known = ucnv_getAlias(name.c_str(), 0, &error);
  // Files that are called GB2312 hold its extensions, which ICU would misread.
  return known == ucnv_getAlias("GB2312", 0, &error) ? "GB18030" : known;
}

}  // namespace

struct TextReader::Converter {
  ~Converter() { sm4::Wipe(pivot.data(), sizeof(pivot)); }

  std::string charset;
  icu::LocalUConverterPointer from;
  icu::LocalUConverterPointer to;
  std::array<UChar, 512> pivot = {};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
};

TextReader::TextReader(Source source, std::string name,
                       std::optional<std::string> charset)
    : source_(std::move(source)),
      name_(std::move(name)),
      charset_(std::move(charset)) {}

TextReader::~TextReader() = default;

absl::Status TextReader::Fault(uint64_t line, std::string_view what) const {
  return Error(Code::kInvalidArgument, "{}{}line {}: {}", name_,
               name_.empty() ? "" : ", ", line, what);
}

absl::Status TextReader::Start() {
  const std::string named = charset_.value_or("");
  const char* charset = named.empty() ? "UTF-8" : CharsetNamed(named);
  constexpr size_t kLongestMark = 4;
  SecretBytes start;
  while (start.size() < kLongestMark && !has_ended_) {
    SM4D_ASSIGN_OR_RETURN(const Bytes more, source_());
    start.insert(start.end(), more.begin(), more.end());
    has_ended_ = more.empty();
  }
  UErrorCode error = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const std::string_view mark = AsText(start).substr(0, kLongestMark);
  // UTF-7's mark is ASCII, and a key in Base64 may start with it.
  const char* marked = mark.empty() || mark.starts_with('+')
                           ? nullptr
                           : ucnv_detectUnicodeSignature(
                                 mark.data(), static_cast<int32_t>(mark.size()),
                                 &mark_bytes, &error);
  is_utf8_assumed_ = marked == nullptr && named.empty();

  auto converter = std::make_unique<Converter>();
  converter->charset = marked != nullptr ? marked
                       : named.empty()   ? charset
                                         : named;
  converter->from.adoptInstead(
      ucnv_open(marked != nullptr ? marked : charset, &error));
  converter->to.adoptInstead(ucnv_open("UTF-8", &error));
  ucnv_setToUCallBack(converter->from.getAlias(), UCNV_TO_U_CALLBACK_STOP,
                      nullptr, nullptr, nullptr, &error);
  if (charset == nullptr || U_FAILURE(error) != 0) {
    return Error(Code::kInvalidArgument,
                 "there is no character set {}; give --charset one such as "
                 "utf-8, gb18030 or windows-1252",
                 Quoted(named));
  }
  converter_ = std::move(converter);
  return Convert(Bytes(start).subspan(mark_bytes));
}

absl::Status TextReader::Convert(Bytes bytes) {
  Converter& c = *converter_;
  const char* in = bytes.empty() ? "" : AsText(bytes).data();
  const char* in_end = in + bytes.size();
  const size_t checked = unread().size();
  bool is_valid = true;
  for (bool has_more = true; has_more;) {
    UErrorCode error = U_ZERO_ERROR;
    const size_t filled = text_.size();
    text_.resize(filled + bytes.size() + 16);
    char* const start = reinterpret_cast<char*>(text_.data());
    char* out = start + filled;
    ucnv_convertEx(c.to.getAlias(), c.from.getAlias(), &out,
                   start + text_.size(), &in, in_end, c.pivot.data(),
                   &c.pivot_read, &c.pivot_written,
                   c.pivot.data() + c.pivot.size(), /*reset=*/0,
                   /*flush=*/has_ended_ ? 1 : 0, &error);
    text_.resize(out - start);
    has_more = error == U_BUFFER_OVERFLOW_ERROR;
    if (!has_more && U_FAILURE(error) != 0) {
      // The pivot still holds the text before the fault, which gives its line.
      in_end = in;
      has_more = std::exchange(is_valid, false);
    }
  }
  const size_t zero = unread().find('\0', checked);
  if (zero == std::string_view::npos && is_valid) {
    return absl::OkStatus();
  }
  const uint64_t line = line_ + LineEndingsIn(unread(), zero);
  if (zero != std::string_view::npos) {
    return Fault(line,
                 "this is not plain text, or is UTF-16 with no byte-order "
                 "mark; save it as text in UTF-8");
  }
  return Fault(line,
               fmt::format("the text is not {}; save it as UTF-8{}", c.charset,
                           charset_ ? ", or name its character set with "
                                      "--charset (Chinese Excel saves "
                                      "gb18030)"
                                    : ""));
}

absl::StatusOr<std::string_view> TextReader::Peek(size_t size) {
  if (converter_ == nullptr) SM4D_RETURN_IF_ERROR(Start());
  while (unread().size() < size && !has_ended_) {
    if (taken_ >= unread().size()) {
      text_.erase(text_.begin(),
                  text_.begin() + static_cast<ptrdiff_t>(taken_));
      taken_ = 0;
    }
    SM4D_ASSIGN_OR_RETURN(const Bytes more, source_());
    has_ended_ = more.empty();
    SM4D_RETURN_IF_ERROR(Convert(more));
  }
  return unread();
}

void TextReader::Skip(size_t size) {
  line_ += LineEndingsIn(unread(), size);
  taken_ += size;
}

absl::StatusOr<SecretBytes> DecodeText(Bytes bytes) {
  TextReader reader([&bytes] { return std::exchange(bytes, {}); }, "");
  SM4D_ASSIGN_OR_RETURN(const std::string_view text, reader.Peek(SIZE_MAX));
  return SecretBytes(text.begin(), text.end());
}

absl::StatusOr<SecretBytes> ReadTextFile(const std::filesystem::path& path,
                                         size_t max_bytes,
                                         std::optional<std::string> charset) {
  SM4D_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  TextReader reader(PiecesOf(file), Quoted(file.name()), std::move(charset));
  SM4D_ASSIGN_OR_RETURN(const std::string_view text,
                        reader.Peek(max_bytes + 1));
  if (text.size() <= max_bytes) return SecretBytes(text.begin(), text.end());
  return Error(Code::kInvalidArgument,
               "{} is larger than {} KiB, so it is not the file that is meant",
               Quoted(file.name()), max_bytes / kKibibyte);
}

TextReader::Source PiecesOf(const File& file) {
  return [&file, piece = SecretBytes(
                     16 * kKibibyte)]() mutable -> absl::StatusOr<Bytes> {
    SM4D_ASSIGN_OR_RETURN(const size_t size, file.ReadSome(piece));
    return Bytes(piece).first(size);
  };
}

std::string WithValidUtf8(std::string_view text) {
  std::string valid;
  return icu::UnicodeString::fromUTF8(text).toUTF8String(valid);
}

}  // namespace sm4d
