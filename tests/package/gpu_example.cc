// Says whether the first GPU passes its self-test.

#include <sm4/gpu/engine.h>

#include <cstdio>

int main() {
  const auto fault = sm4::gpu::Engine::Open(0, {})->fault();
  std::printf("GPU 0: %s\n", fault ? Describe(*fault).c_str() : "ready");
}
