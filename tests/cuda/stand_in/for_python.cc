// The stand-in's controls, for ctypes.

#include "tests/cuda/stand_in/controls.h"

extern "C" [[gnu::visibility("default")]] void StandInAdopt(uint8_t* memory,
                                                            size_t size) {
  stand_in::Adopt({memory, size});
}

extern "C" [[gnu::visibility("default")]] void StandInSetFault(int fault) {
  stand_in::SetFault(static_cast<stand_in::Fault>(fault));
}

extern "C" [[gnu::visibility("default")]] size_t StandInCopies() {
  return stand_in::CopiesMade();
}
