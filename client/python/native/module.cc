#include "client/python/native/module.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "sm4/backend.h"

namespace sm4d::python {
namespace {

constexpr uintptr_t kHugePageBytes = uintptr_t{2} << 20;

// Giving a large result its pages would otherwise take longer than the cipher.
void AskForHugePages(MutableBytes bytes) {
  const size_t skipped =
      -reinterpret_cast<uintptr_t>(bytes.data()) % kHugePageBytes;
  if (bytes.size() < skipped + kHugePageBytes) return;
  madvise(&bytes[skipped],
          (bytes.size() - skipped) / kHugePageBytes * kHugePageBytes,
          MADV_HUGEPAGE);
}

void RaiseAsOsError(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
}

}  // namespace

NewBytes::NewBytes(size_t size)
    : object(nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, size))) {
  if (!object.is_valid()) throw nb::python_error();
  contents = {reinterpret_cast<uint8_t*>(PyBytes_AsString(object.ptr())), size};
  AskForHugePages(contents);
}

}  // namespace sm4d::python

NB_MODULE(sm4d_native, module) {  // NOLINT: the macro is nanobind's.
  namespace python = sm4d::python;
  if (!sm4::PassesSelfTest(sm4::BestBackend())) {
    throw std::runtime_error("SM4 gives wrong answers on this machine");
  }
  // Keys may be held until the process ends.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::RaiseAsOsError);
  python::AddObjects(module);
  python::AddRecords(module);
#ifdef SM4D_NATIVE_GPU
  python::AddGpu(module);
#endif
}
