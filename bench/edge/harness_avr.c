#include "avr_ports.h"
#include "harness.h"

void harness_read(uint8_t* bytes, size_t len) {
  while (len-- > 0) *bytes++ = AVR_PORT(PORT_DATA);
}

void harness_write(const uint8_t* bytes, size_t len) {
  while (len-- > 0) AVR_PORT(PORT_DATA) = *bytes++;
}

void harness_start_count(void) { AVR_PORT(PORT_START_COUNT) = 0; }

void harness_write_count(void) { AVR_PORT(PORT_WRITE_COUNT) = 0; }
