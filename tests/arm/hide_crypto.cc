// Linked with --wrap=getauxval. With $SM4D_HIDE_CRYPTO set, the CPU reports
// none of the crypto extensions, as a Raspberry Pi 4 does.

#include <sys/auxv.h>

#include <cstdlib>

// NOLINTBEGIN: the linker fixes these names, and the C library this type.
extern "C" unsigned long __real_getauxval(unsigned long type);

extern "C" unsigned long __wrap_getauxval(unsigned long type) {
  const bool hide =
      type == AT_HWCAP && std::getenv("SM4D_HIDE_CRYPTO") != nullptr;
  return __real_getauxval(type) &
         ~(hide ? HWCAP_AES | HWCAP_PMULL | HWCAP_SM4 : 0ul);
}
// NOLINTEND
