#include "sm4/gpu/fault.h"

namespace sm4::gpu {

std::string Describe(const Fault& fault) {
  switch (fault.kind) {
    case Fault::Kind::kHang:
      return "it stopped answering";
    case Fault::Kind::kMismatch:
      return "its output differs from the CPU's";
    case Fault::Kind::kFailedCheck:
      return "its output differs from its own second computation";
    case Fault::Kind::kCudaError:
      break;
  }
  return std::string(cudaGetErrorString(fault.error)) + " (" +
         cudaGetErrorName(fault.error) + ")";
}

// Those after which, by driver_types.h, the process must be started again.
bool IsSticky(cudaError_t error) {
  switch (error) {
    case cudaErrorContained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorTensorMemoryLeak:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
      return true;
    default:
      return false;
  }
}

}  // namespace sm4::gpu
