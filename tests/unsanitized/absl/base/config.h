// Found ahead of Abseil's own header when the tests run under AddressSanitizer.
//
// Abseil and Protobuf lay out and annotate their containers differently once
// they detect it, and their packaged libraries were built without. They ask
// __has_feature, which GCC lets no flag undefine without a warning.

#include_next <absl/base/config.h>

#undef ABSL_HAVE_ADDRESS_SANITIZER
