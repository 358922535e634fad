// The fixture for tests that every backend must pass.

#ifndef TESTS_CPU_BACKEND_TEST_H_
#define TESTS_CPU_BACKEND_TEST_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <string>

#include "sm4/backend.h"

namespace sm4 {
inline void PrintTo(const Backend& backend, std::ostream* out) {
  *out << backend.name;
}
inline void PrintTo(Result result, std::ostream* out) {
  *out << Describe(result);
}
}  // namespace sm4

namespace sm4d::testing {

class BackendTest : public ::testing::TestWithParam<sm4::Backend> {
 protected:
  void SetUp() override {
    if (!sm4::IsSupported(backend())) {
      GTEST_SKIP() << "this CPU cannot run " << backend().name;
    }
  }

  static const sm4::Backend& backend() { return GetParam(); }
};

inline std::string BackendTestName(
    const ::testing::TestParamInfo<sm4::Backend>& info) {
  std::string name(info.param.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `suite` is a name to declare.
#define SM4_TEST_EVERY_BACKEND(suite)                                      \
  using suite = BackendTest;                                               \
  INSTANTIATE_TEST_SUITE_P(Cpu, suite,                                     \
                           ::testing::ValuesIn(sm4::AllBackends().begin(), \
                                               sm4::AllBackends().end()),  \
                           BackendTestName)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace sm4d::testing

#endif  // TESTS_CPU_BACKEND_TEST_H_
