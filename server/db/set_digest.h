// A keyed digest of a set of rows, which changes a row at a time.

#ifndef SERVER_DB_SET_DIGEST_H_
#define SERVER_DB_SET_DIGEST_H_

#include <absl/numeric/int128.h>

#include <array>
#include <initializer_list>
#include <string>

#include "common/format/hmac.h"
#include "server/db/database.h"

namespace sm4d {

using Mac = std::array<uint8_t, HmacSm3::kBytes>;
// The first names the kind of row, which fixes the types of the rest.
using Fields = std::initializer_list<SqlParameter>;

// HMAC-SM3 of numbers as 8 bytes, and of text and bytes after their lengths.
absl::StatusOr<Mac> MacOf(HmacSm3& hmac, Fields fields);

// The rows' MACs are added up, so that a row which is there twice does not
// cancel itself. The sum must stay secret: from enough sums, linear algebra
// would find other sets with the same one. Only its MAC may be stored.
class SetDigest {
 public:
  using Sum = absl::uint128;

  SetDigest(HmacSm3 hmac, Sum sum) : hmac_(std::move(hmac)), sum_(sum) {}

  void Add(Fields row) { sum_ += TermOf(row); }
  void Remove(Fields row) { sum_ -= TermOf(row); }

  Sum sum() const { return sum_; }
  // What is stored. It fails if any step did.
  absl::StatusOr<Mac> Finish();

 private:
  Sum TermOf(Fields row);

  HmacSm3 hmac_;
  Sum sum_;
  absl::Status status_;
};

}  // namespace sm4d

#endif  // SERVER_DB_SET_DIGEST_H_
