// How a job knows its own work, with no ledger that a crash could leave behind
// the facts. The salt of an object that it writes is
//
//   random(8) || H(origin, random)(8) || H(origin, version, random)(8)
//
// where H is SM3 under a secret of the jobs database. To anyone else that is as
// good as random, and each object has a fresh data key in any case.

#ifndef SERVER_JOBS_TRANSFORM_MARKS_H_
#define SERVER_JOBS_TRANSFORM_MARKS_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "server/format/object.h"

namespace sm4d {

class Mark {
 public:
  using Fields = std::initializer_list<std::string_view>;

  enum class Match : uint8_t { kForeign, kOutdated, kCurrent };

  Mark() = default;
  // `origin` says what the object is a copy of, and `version` says all else
  // that would call for making it again.
  Mark(std::string_view secret, Fields origin, Fields version);

  absl::StatusOr<ObjectSalt> NewSalt() const;
  absl::StatusOr<Match> Compare(const ObjectSalt& salt) const;

 private:
  // Part 1 or 2, from part 0.
  absl::Status FillPart(ObjectSalt& salt, size_t part) const;

  // The secret, the origin and the version.
  std::string text_;
  size_t origin_end_ = 0;
};

}  // namespace sm4d

#endif  // SERVER_JOBS_TRANSFORM_MARKS_H_
