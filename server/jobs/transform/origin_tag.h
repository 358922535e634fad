// A job tags each object that it writes, so that a second run can skip it, with
// no record that a crash could leave out of date. The tag is the salt:
//
//   random(8) || H(origin, random)(8) || H(origin, version, random)(8)
//
// where H is SM3 under a secret of the jobs database. To anyone else that is as
// good as random, and each object has a fresh data key in any case.

#ifndef SERVER_JOBS_TRANSFORM_ORIGIN_TAG_H_
#define SERVER_JOBS_TRANSFORM_ORIGIN_TAG_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "common/format/object.h"

namespace sm4d {

class OriginTag {
 public:
  using Fields = std::initializer_list<std::string_view>;

  enum class Match : uint8_t { kForeign, kOutdated, kCurrent };

  OriginTag() = default;
  // `origin` says what the object is a copy of, and `version` says all else
  // that would call for making it again.
  OriginTag(std::string_view secret, Fields origin, Fields version);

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

#endif  // SERVER_JOBS_TRANSFORM_ORIGIN_TAG_H_
