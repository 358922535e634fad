/* The least whole AVR firmware that sends a CCM frame, to be weighed: it opens
 * the EEPROM, reserves counters, seals 16 bytes, and checks the ack. It reads
 * the payload and then the ack, and writes the frame.
 *
 * Built WITHOUT_SDK it does only that reading and writing. */

#include <avr/eeprom.h>

#include "avr_ports.h"
#include "sm4_edge.h"

#define PAYLOAD_BYTES 16

static uint8_t frame[SM4_CCM_FRAME_BYTES(PAYLOAD_BYTES)];
static uint8_t ack[SM4_CCM_FRAME_BYTES(0)];

#ifdef WITHOUT_SDK
static sm4_status seal(void) { return SM4_OK; }
static sm4_status check_ack(void) { return SM4_OK; }
#else
static bool load(void* unused, uint8_t at, uint8_t* bytes, uint8_t len) {
  (void)unused;
  eeprom_read_block(bytes, (const void*)(uintptr_t)at, len);
  return true;
}

static bool save(void* unused, uint8_t at, const uint8_t* bytes, uint8_t len) {
  (void)unused;
  eeprom_update_block(bytes, (void*)(uintptr_t)at, len);
  return true;
}

static const sm4_storage storage = {load, save, NULL};
static sm4_device device;
static size_t frame_len;

static sm4_status seal(void) {
  const sm4_status status = sm4_device_open_ccm(&device, &storage);
  if (status != SM4_OK) return status;
  return sm4_device_seal(&device, frame + SM4_HEADER_BYTES, PAYLOAD_BYTES,
                         frame, sizeof frame, &frame_len);
}

static sm4_status check_ack(void) {
  return sm4_device_check_ack(&device, frame, frame_len, ack, sizeof ack);
}
#endif

static void receive(uint8_t* bytes, uint8_t len) {
  while (len-- > 0) *bytes++ = AVR_PORT(PORT_DATA);
}

/* It has no caller to save registers for. */
__attribute__((OS_main)) int main(void) {
  receive(frame + SM4_HEADER_BYTES, PAYLOAD_BYTES);
  sm4_status status = seal();
  if (status == SM4_OK) {
    for (size_t i = 0; i < sizeof frame; ++i) AVR_PORT(PORT_DATA) = frame[i];
    receive(ack, sizeof ack);
    status = check_ack();
  }
  AVR_PORT(PORT_EXIT) = status;
}
