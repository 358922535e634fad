/* Frames and their acks, as docs/edge.md lays them out. */

#include "sm4_internal.h"

#define KIND_GCM 0x10
#define KIND_CCM 0x11
#define ACK_FLAG 0x80
#define COUNTER_AT 5
#define NONCE_BYTES 12

static sm4_status open_with(sm4_device* device, const sm4_storage* storage,
                            sm4_seal_function gcm) {
  const sm4_status status = sm4_read_identity(device, storage);
  if (status != SM4_OK) return status;
  if (device->kind_and_id[0] == KIND_CCM) device->seal = sm4_ccm_seal;
  if (device->kind_and_id[0] == KIND_GCM) device->seal = gcm;
  if (device->seal != NULL) return SM4_OK;
  sm4_wipe(device, sizeof *device);
  return SM4_ERR_FORMAT;
}

sm4_status sm4_device_open(sm4_device* device, const sm4_storage* storage) {
  return open_with(device, storage, sm4_gcm_seal);
}

sm4_status sm4_device_open_ccm(sm4_device* device, const sm4_storage* storage) {
  return open_with(device, storage, NULL);
}

static uint8_t tag_bytes(const sm4_device* device) {
  return device->kind_and_id[0] == KIND_CCM ? 8 : 16;
}

/* Encrypts the payload after the header of `message`, and appends the tag.
 * `answered_tag` is null unless the message is an ack. */
static sm4_status seal_message(const sm4_device* device, uint8_t* message,
                               size_t payload_len,
                               const uint8_t* answered_tag) {
  uint8_t nonce[NONCE_BYTES];
  sm4_wipe(nonce, sizeof nonce);
  sm4_copy(nonce, message, SM4_HEADER_BYTES);
  const uint8_t tag_len = tag_bytes(device);
  const sm4_aead aead = {nonce, sizeof nonce, answered_tag,
                         answered_tag != NULL ? tag_len : 0, tag_len};
  uint8_t* payload = message + SM4_HEADER_BYTES;
  return device->seal(&device->key, &aead, payload, payload_len,
                      payload + payload_len);
}

sm4_status sm4_device_seal(sm4_device* device, const void* payload,
                           size_t payload_len, uint8_t* frame, size_t capacity,
                           size_t* frame_len) {
  *frame_len = 0;
  if (device->seal == NULL) return SM4_ERR_NO_IMAGE;
  const size_t len = SM4_HEADER_BYTES + payload_len + tag_bytes(device);
  if (payload_len > SM4_MAX_PAYLOAD_BYTES || len > capacity) {
    return SM4_ERR_LENGTH;
  }
  if (device->counters_left == 0) {
    const sm4_status status = sm4_reserve_counters(device);
    if (status != SM4_OK) return status;
  }
  --device->counters_left;
  sm4_store_word(frame + COUNTER_AT, device->next_counter++);
  sm4_copy(frame, device->kind_and_id, sizeof device->kind_and_id);
  sm4_copy(frame + SM4_HEADER_BYTES, payload, payload_len);
  *frame_len = len;
  return seal_message(device, frame, payload_len, NULL);
}

sm4_status sm4_device_check_ack(const sm4_device* device, const uint8_t* frame,
                                size_t frame_len, const uint8_t* ack,
                                size_t ack_len) {
  if (device->seal == NULL) return SM4_ERR_NO_IMAGE;
  const uint8_t tag_len = tag_bytes(device);
  const uint8_t len = SM4_HEADER_BYTES + tag_len;
  if (frame_len < len || ack_len != len) return SM4_ERR_LENGTH;

  uint8_t expected[SM4_FRAME_BYTES(0)];
  sm4_copy(expected, frame, SM4_HEADER_BYTES);
  expected[0] |= ACK_FLAG;
  const bool genuine = sm4_equal(expected, ack, SM4_HEADER_BYTES) &&
                       seal_message(device, expected, 0,
                                    frame + frame_len - tag_len) == SM4_OK &&
                       sm4_equal(expected, ack, len);
  sm4_wipe(expected, sizeof expected);
  return genuine ? SM4_OK : SM4_ERR_AUTH;
}

void sm4_window_push(sm4_window* window, uint8_t byte) {
  sm4_copy(window->bytes, window->bytes + 1, sizeof window->bytes - 1);
  window->bytes[sizeof window->bytes - 1] = byte;
}

bool sm4_window_holds_ack(const sm4_window* window, const sm4_device* device,
                          const uint8_t* frame, size_t frame_len) {
  const uint8_t len = SM4_HEADER_BYTES + tag_bytes(device);
  const uint8_t* ack = window->bytes + sizeof window->bytes - len;
  return sm4_device_check_ack(device, frame, frame_len, ack, len) == SM4_OK;
}
