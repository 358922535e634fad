// What the parts of the module share. sm4d_native.pyi has its contracts.

#ifndef CLIENT_PYTHON_NATIVE_MODULE_H_
#define CLIENT_PYTHON_NATIVE_MODULE_H_

#include <nanobind/nanobind.h>

#include "common/base/bytes.h"

namespace sm4d::python {

namespace nb = nanobind;

void AddObjects(nb::module_& module);
void AddRecords(nb::module_& module);
void AddGpu(nb::module_& module);

inline Bytes View(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

template <size_t kSize>
std::span<const uint8_t, kSize> ViewOfSize(const nb::bytes& bytes) {
  if (bytes.size() != kSize) throw nb::value_error("a key has the wrong size");
  return View(bytes).first<kSize>();
}

// Fill `contents` before Python sees the object.
struct NewBytes {
  explicit NewBytes(size_t size);

  nb::bytes object;
  MutableBytes contents;
};

}  // namespace sm4d::python

#endif  // CLIENT_PYTHON_NATIVE_MODULE_H_
