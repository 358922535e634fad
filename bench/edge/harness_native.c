#include <stdio.h>
#include <stdlib.h>

#include "harness.h"

void harness_read(uint8_t* bytes, size_t len) {
  if (fread(bytes, 1, len, stdin) != len) exit(0);
}

void harness_write(const uint8_t* bytes, size_t len) {
  if (fwrite(bytes, 1, len, stdout) != len) exit(1);
}

void harness_start_count(void) {}

void harness_write_count(void) { harness_write((const uint8_t[4]){0}, 4); }
