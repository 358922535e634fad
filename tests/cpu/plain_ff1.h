// FF1 as SP 800-38G Rev. 1 writes it, over libgcrypt's SM4.

#ifndef TESTS_CPU_PLAIN_FF1_H_
#define TESTS_CPU_PLAIN_FF1_H_

#include "tests/cpu/message.h"

namespace sm4d::testing {

Buffer PlainFf1(const Message& message);

}  // namespace sm4d::testing

#endif  // TESTS_CPU_PLAIN_FF1_H_
