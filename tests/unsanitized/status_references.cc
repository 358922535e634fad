// Abseil's packaged library drops a Status's reference where ThreadSanitizer
// cannot see it, so freeing a shared one would look like a race. A definition
// in the program takes the place of the library's.

#include <absl/status/status.h>

#include <atomic>

void absl::status_internal::StatusRep::Unref() const {
  if (ref_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
}
