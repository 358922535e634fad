#include "sm4_edge.h"

void sm4_invert_key(sm4_key* key) {
  for (uint8_t i = 0; i < 16; ++i) {
    const uint32_t early = key->round_keys[i];
    key->round_keys[i] = key->round_keys[31 - i];
    key->round_keys[31 - i] = early;
  }
}
