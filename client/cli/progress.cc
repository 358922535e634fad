#include "client/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <indicators/progress_bar.hpp>
#include <sstream>

#include "client/cli/printing.h"

namespace sm4d::cli {
namespace {

using std::chrono::milliseconds;

size_t TerminalColumns() {
  winsize size = {};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return known && size.ws_col > 0 ? size.ws_col : 80;
}

// The library pads its line to the width of standard output, which is seldom
// the terminal here, so it draws into a string.
std::string Bar(size_t percent, size_t width) {
  std::ostringstream drawn;
  indicators::ProgressBar bar{indicators::option::BarWidth(width),
                              indicators::option::Stream(drawn)};
  bar.set_progress(percent);
  const std::string line = drawn.str();
  return line.substr(1, line.find(']'));
}

std::string ClockText(int64_t seconds) {
  if (seconds < 3600) {
    return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
  }
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60,
                     seconds % 60);
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::Show(std::string_view text) {
  drawn_ = true;
  std::fputs(
      fmt::format("\r{}\033[K", text.substr(0, TerminalColumns() - 1)).c_str(),
      stderr);
}

void ProgressLine::Show(uint64_t done_bytes,
                        std::optional<uint64_t> total_bytes, double seconds,
                        std::string_view note) {
  const auto done = static_cast<double>(done_bytes);
  const double rate = seconds > 0 ? done / seconds : 0;
  std::string line = fmt::format("{}  {}/s", SizeText(done), SizeText(rate));
  if (total_bytes && rate > 0 && done_bytes <= *total_bytes) {
    const auto total = static_cast<double>(*total_bytes);
    const auto percent = static_cast<size_t>(100 * done / total);
    const auto left = static_cast<int64_t>((total - done) / rate + 1);
    const size_t room =
        std::clamp(TerminalColumns(), 55 + note.size(), 85 + note.size());
    line = fmt::format("{} {:3}%  {}  {} left",
                       Bar(percent, room - note.size() - 48), percent, line,
                       ClockText(left));
  }
  Show(note.empty() ? line : fmt::format("{}  {}", line, note));
}

ProgressSource::ProgressSource(Source& source, std::optional<uint64_t> total)
    : source_(source),
      total_(total),
      next_drawing_(start_ + milliseconds(500)) {}

absl::StatusOr<size_t> ProgressSource::Read(MutableBytes buffer) {
  SM4D_ASSIGN_OR_RETURN(const size_t size, source_.Read(buffer));
  done_ += size;
  if (const Clock::time_point now = Clock::now(); now >= next_drawing_) {
    line_.Show(done_, total_,
               std::chrono::duration<double>(now - start_).count());
    next_drawing_ = now + milliseconds(100);
  }
  return size;
}

bool CanShowProgress() {
  if (isatty(STDERR_FILENO) == 0) return false;
  const pid_t in_front = tcgetpgrp(STDERR_FILENO);
  return in_front <= 0 || in_front == getpgrp();
}

}  // namespace sm4d::cli
