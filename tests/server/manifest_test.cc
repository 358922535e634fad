#include "server/jobs/plan/manifest.h"

#include <gmock/gmock.h>

#include <random>

#include "common/base/limits.h"

namespace sm4d {

void PrintTo(const JobEntry& entry, std::ostream* out) {
  *out << ::testing::PrintToString(
      std::tie(entry.name, entry.revision, entry.context, entry.new_context,
               entry.iv, entry.aad, entry.sha256, entry.sm3, entry.md5));
}

namespace manifest_test {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Entries = std::vector<JobEntry>;

struct Reading {
  absl::Status status;
  Entries entries;
  std::vector<uint64_t> lines;
};

Reading ReadInPieces(std::string_view text, size_t piece,
                     const SheetOptions& options = {}) {
  Reading reading;
  reading.status = ReadManifest(
      [&] {
        const std::string next(text.substr(0, piece));
        text.remove_prefix(next.size());
        return next;
      },
      options,
      [&](JobEntry entry, uint64_t line) {
        reading.entries.push_back(std::move(entry));
        reading.lines.push_back(line);
        return absl::OkStatus();
      });
  return reading;
}

// Where the bytes are cut must make no difference.
Entries Read(std::string_view text, const SheetOptions& options = {}) {
  const Reading whole = ReadInPieces(text, text.size(), options);
  EXPECT_EQ(whole.status, absl::OkStatus()) << text;
  for (const size_t piece : {1, 3}) {
    const Reading cut = ReadInPieces(text, piece, options);
    EXPECT_EQ(cut.entries, whole.entries) << "in pieces of " << piece;
    EXPECT_EQ(cut.lines, whole.lines) << "in pieces of " << piece;
  }
  return whole.entries;
}

std::string Refusal(std::string_view text, const SheetOptions& options = {}) {
  const absl::Status status = ReadInPieces(text, 4096, options).status;
  EXPECT_EQ(status.code(), Code::kInvalidArgument) << text.substr(0, 100);
  return MessageOf(status);
}

std::string Utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : u'\ufeff' + std::u16string(text)) {
    for (const int shift : {0, 8}) {
      bytes += static_cast<char>(unit >> (is_big_endian ? 8 - shift : shift));
    }
  }
  return bytes;
}

TEST(ManifestTest, ReadsTheSameRowsHoweverTheyWereSaved) {
  const Entries expected = {{.name = "a/报告😀.txt", .context = "0012"},
                            {.name = "b", .iv = "\x00\xab"s}};
  constexpr std::u16string_view kWide =
      u"name\tcontext\tiv\r\na/报告😀.txt\t0012\t\r\nb\t\t00ab\r\n";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long files take two lines.
  for (const std::string& text : std::vector<std::string>{
           "name,context,iv\na/报告😀.txt,0012,\nb,,00ab\n",
           "name,context,iv\ra/报告😀.txt,0012\rb,,00ab",
           "\ufeffname;context;iv\r\na/报告😀.txt;0012;\r\nb;;00AB\r\n;;\r\n",
           "\ufeff\"name\",\"context\",\"iv\"\n\"a/报告😀.txt\",\"0012\",\"\"\n"
           "\"b\",\"\",\"00ab\"\n",
           "sep=^\nname^context^iv\na/报告😀.txt^0012^\nb^^00ab\n",
           "Old files, 2024,,\n\nSize,IV Hex,File Name,Context,\n"
           "5,,./a/报告😀.txt,=\"0012\",\n \n7,0x00 0xAB,b,,\n",
           "name, context, iv\na/报告😀.txt, \"=\"\"0012\"\"\",\nb, , '00:ab\n",
           "Key,context,nonce\na/报告😀.txt,0012,\n"
           "\ufeffKey,context,nonce\nb,,\\x00ab\n",
           "File,December "
           "archive\nname,context,iv\na/报告😀.txt,0012,\nb,,00ab",
           "File\n\"name\"\tcontext\tiv\na/报告😀.txt\t0012\nb\t\t00ab",
           "\ufeff{\"name\": \"a/报告\\ud83d\\ude00.txt\", \"context\": "
           "\"0012\", "
           "\"iv\": \"\"}\r\n\r\n"
           R"({"Path":"b","context":null,"iv":"00ab","more":[1,{}]})",
           Utf16(kWide, false), Utf16(kWide, true)}) {
    // NOLINTEND(bugprone-suspicious-missing-comma)
    EXPECT_EQ(Read(text, {.ignored_columns = {"size", "more"}}), expected)
        << text;
  }
}

TEST(ManifestTest, NamesAndContextsAreExact) {
  EXPECT_THAT(
      Read("name,context\n a ,\"' b\t\"\n\"c,\"\"\r\n\nd\",5\" disk\n#e,-\n"),
      ElementsAre(JobEntry{.name = " a ", .context = "' b\t"},
                  JobEntry{.name = "c,\"\r\n\nd", .context = "5\" disk"},
                  JobEntry{.name = "#e", .context = "-"}));
}

TEST(ManifestTest, ALoneColumnHasNoSeparator) {
  EXPECT_THAT(Read("name\na,b;c\n\"d,e\"\nname\n"),
              ElementsAre(JobEntry{.name = "a,b;c"}, JobEntry{.name = "d,e"},
                          JobEntry{.name = "name"}));
}

TEST(ManifestTest, AnEmptyCellSaysNothingButAnEmptyValueCanBeGiven) {
  const JobEntry empty = {.name = "a", .new_context = "", .aad = ""};
  EXPECT_THAT(Read("name,context,new_context_hex,aad\na,,0x,0x\nb,\"\", , \n"),
              ElementsAre(empty, JobEntry{.name = "b"}));
  EXPECT_THAT(Read(R"({"name":"a","new_context":"","aad":"","md5":""})"),
              ElementsAre(empty));
}

TEST(ManifestTest, MayListNothing) {
  for (const char* text : {"name,iv\n", "{}\n"}) {
    EXPECT_EQ(Read(text), Entries());
  }
}

TEST(ManifestTest, CountsLinesAsAnEditorDoes) {
  EXPECT_THAT(ReadInPieces("name,iv\r\n\r\n\"a\r\nb\",\r\nc,\r\n", 1).lines,
              ElementsAre(3, 5));
}

TEST(ManifestTest, TakesAnIvOfDigitsAloneIfItIsWhole) {
  EXPECT_THAT(Read("name,iv\na," + std::string(32, '0') + "\nb,0x10\n"),
              ElementsAre(JobEntry{.name = "a", .iv = std::string(16, '\0')},
                          JobEntry{.name = "b", .iv = "\x10"}));
}

TEST(ManifestTest, RefusesWhatItCouldOnlyGuessAt) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "the manifest is empty"},
      {"\ufeff\r\n ", "the manifest is empty"},
      {"name,iv\na,1.23457E+31\n", "manifest, line 2: the iv is a number"},
      {"name;iv\na;1,23457E+31\n", "the iv is a number"},
      {"name,iv\na,0\n", "the iv is a number"},
      {"name,iv\na,102030405060708091011121314151\n", "the iv is a number"},
      {"name,iv\na,abc\n", "the iv is not hex"},
      {"name,iv\na,ab：cd\n", "full-width colon"},
      {"name,aad\na,header\n", "the aad is not hex"},
      {R"({"name":"a","aad":"ab\u00000"})", "the aad is not hex"},
      {"name,sha256\na,abcd\n", "the sha256 has 4 hex digits, and takes 64"},
      {"name,context\na,b,c\n", "column 3 has no heading"},
      {"name,,context\na,b,c\n", "column 2 has no heading"},
      {"name,context\n\n,b\n", "line 3: the row has no name"},
      {"name,context\n\"a,b\nc,d\n", "line 2: a quote is never closed"},
      {"name,context\n\"a\"b,c\n", "text follows a closing quote"},
      {"name,context\n\"a\"，c\n", "full-width comma"},
      {"name,context\r\ra,caf\xe9\r", "line 3: the text is not UTF-8"},
      {"name,context,context_hex\na,b,62\n", "both context and context_hex"},
      {"Name,Path\na,b\n", R"(both "Name" and "Path")"},
      {"key,path\nk,b\n", R"(both "key" and "path")"},
      {"T\n\nname,上下文,size\na,b,1", R"(line 3: "上下文", "size" are not)"},
      {"文件name,context\na,b\n", "no column headed name"},
      {"name,context?\na,b\n", R"("context?" is not understood)"},
      {"name，context\na，b\n", "full-width comma"},
      {"name,context\na,b\nname,new_context\nc,d", "line 3: these headings"},
      {"Path\nname,上下文\na,b", R"(line 2: "上下文" is not)"},
      {R"({"name":"a","context":"x","context":"y"})", "given twice"},
      {"a.txt,b\n", "no column headed name"},
      {"a.txt\nfile\nb.txt\n", "line 1: this looks like a row"},
      {"PK\x03\x04\x14\x00\xff"s, "not plain text"},
      {"n\0a\0m\0e\0"s, "UTF-16 with no byte-order mark"},
      {"\xff\xfen\x00x"s, "not UTF-16LE"},
      {Utf16(u"name\na\n\xdc00\nb\n", true),
       "line 3: the text is not UTF-16BE"},
      {"[\n {\"name\":\"a\"}]", "a JSON array"},
      {"{\n\"name\":\"a\"}", "line 1: this is not a JSON object"},
      {"{\"name\":\"a\"}\n7\n", "line 2: this is not a JSON object"},
      {"{“name”:“a”}", "curly quotes"},
      {R"({"name":"d\a.txt"})", "backslash"},
      {R"({"name":"a","iv":1000})", "the iv is a JSON number"},
      {R"({"name":"a","tenant":"b"})", R"("tenant" is not understood)"},
      {R"({"name":""})", "has no name"},
      {"name\n" + std::string(kMebibyte + 1, 'a'), "longer than 1 MiB"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(Refusal(text), HasSubstr(cause));
  }
}

TEST(ManifestTest, RefusesAContextInDoubt) {
  const std::pair<const char*, const char*> cases[] = {
      {"\xd2\xbd\xd4\xba", "GB2312"},
      {"café", "GB2312"},
      {" tenant 7", "white space"},
      {"tenant 7\t", "white space"},
      {"租户\u3000", "white space"},
      {"\u200ba", "white space"},
      {" ", "white space"},
      {"2.02612E+11", "spreadsheet"},
      {"\"2,02612E+11\"", "spreadsheet"},
      {"1e+16", "spreadsheet"},
      {"1.5E-07", "spreadsheet"},
      {"1E-05", "spreadsheet"},
      {"110101199003077000", "spreadsheet"}};
  for (const auto& [cell, cause] : cases) {
    for (const std::string column : {"context", "new_context"}) {
      EXPECT_THAT(Refusal("name," + column + "\na,b\nc," + cell),
                  AllOf(HasSubstr("line 3: the " + column), HasSubstr(cause),
                        HasSubstr(column + "_hex")));
    }
  }
  EXPECT_THAT(Refusal(R"({"name":"a","context":"café"})"), HasSubstr("GB2312"));
}

TEST(ManifestTest, TakesAContextOnceTheDoubtIsSettled) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"name,context\na,\xd2\xbd\xd4\xba", "GB18030", "医院"},
      {"name,context\na,\xd2\xbd\xd4\xba", "utf8", "ҽԺ"},
      {"name,context\na,\x81\x40\xa1\xa4", "gb2312", "丂·"},
      {"\ufeffname,context\na,café", "", "café"},
      {"\ufeffname,context\na,café", "gbk", "café"},
      {R"({"name":"a","context":"caf\u00e9 "})", "", "café "},
      {"name,context\na,\" b\"", "", " b"},
      {"name,context\na,\"110101199003077000\"", "", "110101199003077000"},
      {"name,context_hex\na,31452b3136", "", "1E+16"},
      // These were never in doubt.
      {"name,context\na,医院", "", "医院"},
      {"name,context\na,110101199003077758", "", "110101199003077758"},
      {"name,context\na,12E-7", "", "12E-7"}};
  for (const auto& [text, charset, context] : cases) {
    EXPECT_THAT(Read(text, {.charset = charset}),
                ElementsAre(JobEntry{.name = "a", .context = context}));
  }
}

TEST(ManifestTest, TheUserSaysWhatAColumnIs) {
  const SheetOptions options = {.columns = {"文件=name", "a=b=New Context"},
                                .ignored_columns = {"KEY", ""}};
  const JobEntry expected = {.name = "f", .new_context = "c"};
  EXPECT_THAT(Read(",key,文件,A = B\n0,k,f,c\n", options),
              ElementsAre(expected));
  EXPECT_THAT(Read(R"({"文件":"f","a=b":"c","key":[]})", options),
              ElementsAre(expected));
  EXPECT_THAT(Refusal("name\n\xd2\xbd\n\x81\n\n", {.charset = "gbk"}),
              HasSubstr("line 3: the text is not gbk"));
  const std::pair<SheetOptions, const char*> cases[] = {
      {{.columns = {"a=tenant"}}, "one of name, context"},
      {{.columns = {"name"}}, "is not HEADING=ROLE"},
      {{.columns = {"a＝name"}}, "full-width equals sign"},
      {{.columns = {"a=name"}, .ignored_columns = {"A"}}, "two things"},
      {{.charset = "/tmp/table"}, "no character set"}};
  for (const auto& [wrong, cause] : cases) {
    EXPECT_THAT(Refusal("name\na\n", wrong), HasSubstr(cause));
  }
}

TEST(ManifestTest, CountsLinesAndFindsFaultsFarIntoTheFile) {
  std::string text = "name,context\r\n";
  const std::string row = "a,\"" + std::string(9001, 'b') + "\r\n报\"\r\n";
  for (int i = 0; i < 300; ++i) text += row;
  const Reading reading = ReadInPieces(text, 4099);
  ASSERT_EQ(reading.lines.size(), 300);
  EXPECT_EQ(reading.lines.back(), 600);
  EXPECT_EQ(reading.entries.back(), reading.entries[0]);
  EXPECT_THAT(Refusal(text + "a,\xff"), HasSubstr("line 602"));
}

TEST(ManifestTest, AnOpenQuoteDoesNotSwallowAnEndlessFile) {
  size_t pieces = 0;
  const absl::Status status = ReadManifest(
      [&] { return pieces++ == 0 ? "name\n\"" : std::string(999, 'a') + "\n"; },
      {}, [](const JobEntry&, uint64_t) { return absl::OkStatus(); });
  EXPECT_THAT(MessageOf(status), HasSubstr("never closed"));
  EXPECT_LT(pieces, 1100);
}

TEST(ManifestTest, StopsAtAnErrorOfItsSourceOrItsVisitor) {
  absl::Status lost = absl::UnavailableError("lost");
  const auto refuse = [&](const JobEntry&, uint64_t) { return lost; };
  EXPECT_EQ(ReadManifest([&] { return lost; }, {}, nullptr), lost);
  EXPECT_EQ(
      ReadManifest([] { return "name\n"s + std::string(999, 'a') + "\n"; }, {},
                   refuse),
      lost);
}

// Pieces of what means something to CSV, JSON or a spreadsheet.
std::string AwkwardText(std::mt19937& random) {
  constexpr std::string_view kPieces[] = {
      "a",    "0",       "1e5",    ",",  ";",    "\t",    "\"",   "'",  "\n",
      "\r",   " ",       "=",      "+",  "-",    "@",     "./",   "\\", "{",
      "=\"",  "0x",      "报",     "😀", "\xff", "\xe6",  "name", "|",  "sep=",
      "\x7f", {"\0", 1}, "\ufeff", "é",  "1E+5", "\u3000"};
  std::string text;
  for (size_t left = random() % 5; left > 0; --left) {
    text += kPieces[random() % std::size(kPieces)];
  }
  return text;
}

JobEntry AwkwardEntry(std::mt19937& random) {
  const auto maybe = [&](const std::string& value) {
    return random() % 2 == 0 ? std::optional(value) : std::nullopt;
  };
  const auto digest = [&](size_t size) {
    return maybe(std::string(size, static_cast<char>(random())));
  };
  return {.name = AwkwardText(random),
          .revision = AwkwardText(random),
          .context = maybe(AwkwardText(random)),
          .new_context = maybe(AwkwardText(random)),
          .iv = digest(1 + random() % 16),
          .aad = maybe(AwkwardText(random)),
          .sha256 = digest(32),
          .sm3 = digest(32),
          .md5 = digest(16),
          .error = "x" + AwkwardText(random)};
}

TEST(ReportTest, ReadsBackAsTheSameEntries) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    Entries failures(20);
    for (JobEntry& entry : failures) entry = AwkwardEntry(random);
    Entries expected = failures;
    for (JobEntry& entry : expected) entry.error.clear();
    for (const auto format : {ReportFormat::kCsv, ReportFormat::kJsonLines}) {
      const std::span all(failures);
      const SheetOptions options = {.charset = seed % 2 == 0 ? "" : "gb18030"};
      const std::string report =
          ReportPage(all.first(seed % 20), format, true, options) +
          ReportPage(all.subspan(seed % 20), format, false, options);
      const Reading reading = ReadInPieces(report, 1 + random() % 500, options);
      ASSERT_EQ(reading.status, absl::OkStatus()) << "seed " << seed;
      ASSERT_EQ(reading.entries, expected) << "seed " << seed;
    }
  }
}

TEST(ReportTest, IsPlainWhereItCanBeAndHoldsNoFormula) {
  const Entries failures = {
      {.name = "a b", .context = "c", .iv = "\xab", .error = "locked, now"},
      {.name = "=1", .context = "@x", .iv = "\x01", .error = "x;-2"}};
  EXPECT_EQ(ReportPage(failures, ReportFormat::kCsv, false, {}),
            "a b,\"locked, now\",c,,,ab,,,,,,,,\n"
            "'=1,\"x;'-2\",,,,0x01,,,,,3d31,0x4078,,\n");
  EXPECT_EQ(ReportPage(std::span(failures).first(1), ReportFormat::kJsonLines,
                       true, {}),
            R"({"name":"a b","error":"locked, now","context":"c","iv":"ab"})"
            "\n");
}

TEST(ManifestTest, JunkReadsAlikeHoweverItIsCut) {
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    std::string text =
        std::array{"name,context\n", "name\n", "", "\xff\xfe"}[seed % 4];
    for (int i = 0; i < 4; ++i) text += AwkwardText(random);
    const Reading whole = ReadInPieces(text, text.size());
    const Reading cut = ReadInPieces(text, 1);
    ASSERT_EQ(cut.status, whole.status) << "seed " << seed;
    ASSERT_EQ(cut.entries, whole.entries) << "seed " << seed;
  }
}

}  // namespace
}  // namespace manifest_test
}  // namespace sm4d
