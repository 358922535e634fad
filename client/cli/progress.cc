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

}  // namespace

ProgressSource::ProgressSource(Source& source, std::optional<uint64_t> total)
    : source_(source),
      total_(total),
      next_drawing_(start_ + milliseconds(500)) {}

ProgressSource::~ProgressSource() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

absl::StatusOr<size_t> ProgressSource::Read(MutableBytes buffer) {
  SM4D_ASSIGN_OR_RETURN(const size_t size, source_.Read(buffer));
  done_ += size;
  if (const Clock::time_point now = Clock::now(); now >= next_drawing_) {
    Draw(now);
    drawn_ = true;
    next_drawing_ = now + milliseconds(100);
  }
  return size;
}

void ProgressSource::Draw(Clock::time_point now) const {
  const auto done = static_cast<double>(done_);
  const double rate =
      done / std::chrono::duration<double>(now - start_).count();
  const size_t columns = TerminalColumns();
  std::string line = fmt::format("{}  {}/s", SizeText(done), SizeText(rate));
  if (total_ && done_ > 0 && done_ <= *total_) {
    const auto total = static_cast<double>(*total_);
    const auto percent = static_cast<size_t>(100 * done / total);
    const auto left = static_cast<int64_t>((total - done) / rate + 1);
    line = fmt::format("{} {:3}%  {}  {}:{:02} left",
                       Bar(percent, std::clamp<size_t>(columns, 55, 85) - 48),
                       percent, line, left / 60, left % 60);
  }
  std::fputs(fmt::format("\r{}\033[K", line.substr(0, columns - 1)).c_str(),
             stderr);
}

bool CanShowProgress() {
  if (isatty(STDERR_FILENO) == 0) return false;
  const pid_t in_front = tcgetpgrp(STDERR_FILENO);
  return in_front <= 0 || in_front == getpgrp();
}

}  // namespace sm4d::cli
