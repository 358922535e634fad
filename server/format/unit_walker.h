// Cuts a Cord into the units that Jobs take, such as chunks or sectors.

#ifndef SERVER_FORMAT_UNIT_WALKER_H_
#define SERVER_FORMAT_UNIT_WALKER_H_

#include <absl/strings/cord.h>

#include <algorithm>

#include "common/base/bytes.h"

namespace sm4d {

// The last unit may be short, and any after that are empty.
class UnitWalker {
 public:
  // `input` must outlive the units, unchanged.
  UnitWalker(const absl::Cord& input, size_t unit_bytes)
      : next_(input.chunk_begin()),
        left_(input.size()),
        unit_bytes_(unit_bytes) {}

  // How much room Take will use for the units that remain.
  size_t BytesToJoin() const {
    size_t bytes = 0;
    for (UnitWalker rest = *this; rest.left_ > 0;) {
      const size_t unit = rest.NextUnitBytes();
      size_t done = rest.TakeUpTo(unit).size();
      if (done < unit) bytes += unit;
      while (done < unit) done += rest.TakeUpTo(unit - done).size();
    }
    return bytes;
  }

  // The next unit, where it lies. One that is in fragments is joined at the
  // start of `room`, and taken from there.
  Bytes Take(MutableBytes& room) {
    const size_t unit = NextUnitBytes();
    const Bytes start = TakeUpTo(unit);
    if (start.size() == unit) return start;
    const MutableBytes joined = room.first(unit);
    room = room.subspan(unit);
    auto end = std::ranges::copy(start, joined.begin()).out;
    while (end != joined.end()) {
      end = std::ranges::copy(TakeUpTo(joined.end() - end), end).out;
    }
    return joined;
  }

 private:
  size_t NextUnitBytes() const { return std::min(left_, unit_bytes_); }

  // Stops at the end of a fragment.
  Bytes TakeUpTo(size_t bytes) {
    if (fragment_.empty() && left_ > 0) {
      fragment_ = AsBytes({next_->data(), next_->size()});
      ++next_;
    }
    const Bytes taken = fragment_.first(std::min(bytes, fragment_.size()));
    fragment_ = fragment_.subspan(taken.size());
    left_ -= taken.size();
    return taken;
  }

  absl::Cord::ChunkIterator next_;
  Bytes fragment_;
  size_t left_;
  size_t unit_bytes_;
};

}  // namespace sm4d

#endif  // SERVER_FORMAT_UNIT_WALKER_H_
