/* The storage image of docs/edge.md: an identity, and two counter slots.
 *
 * No counter at or above the larger slot's limit has been used, and the limits
 * lie at most RANGE apart. So if either slot is lost, whether to a torn write
 * or to decay, the other plus RANGE is still a safe limit. */

#include "sm4_internal.h"

#define VERSION 1
#define VERSION_AT 4
#define KIND_AT 5
#define KEY_AT 12
#define CRC_AT 28
#define IDENTITY_BYTES 32
#define SLOT_BYTES 8
#define HEADER_COUNTER_AT 5
#define RANGE 1024U

/* Continues zlib's CRC-32, from and to its uninverted state. It covers the key,
 * hence the mask. */
SM4_OUT_OF_LINE uint32_t extend_crc(uint32_t state, const uint8_t* bytes,
                                    uint8_t len) {
  while (len-- > 0) {
    state ^= *bytes++;
    for (uint8_t bit = 0; bit < 8; ++bit) {
      const uint32_t mask = 0 - (state & 1);
      state = (state >> 1) ^ (mask & 0xedb88320UL);
    }
  }
  return state;
}

/* Appends the CRC of the identity and of these `len` bytes, so that another
 * key's slot is no slot. Returns whether it stood there already. */
SM4_OUT_OF_LINE bool stamp(const sm4_device* device, uint8_t* bytes,
                           uint8_t len) {
  uint32_t crc = ~extend_crc(device->identity_crc, bytes, len);
  uint8_t difference = 0;
  for (uint8_t i = 4; i-- > 0; crc >>= 8) {
    difference |= bytes[len + i] ^ (uint8_t)crc;
    bytes[len + i] = (uint8_t)crc;
  }
  return difference == 0;
}

SM4_OUT_OF_LINE bool read_slot(const sm4_device* device, uint8_t offset,
                               uint8_t* bytes) {
  return device->storage->read(device->storage->context, offset, bytes,
                               SLOT_BYTES);
}

static sm4_status parse_identity(sm4_device* device, uint8_t* identity) {
  if (identity[0] != 'S' || identity[1] != 'M' || identity[2] != '4' ||
      identity[3] != 'E') {
    return SM4_ERR_NO_IMAGE;
  }
  if (identity[VERSION_AT] != VERSION) return SM4_ERR_FORMAT;
  device->identity_crc = extend_crc(0xffffffffUL, identity, CRC_AT);
  if (!stamp(device, identity + CRC_AT, 0)) return SM4_ERR_NO_IMAGE;
  sm4_copy(device->next_header, identity + KIND_AT, HEADER_COUNTER_AT);
  sm4_expand_key(&device->key, identity + KEY_AT);
  return SM4_OK;
}

sm4_status sm4_read_identity(sm4_device* device, const sm4_storage* storage) {
  uint8_t identity[IDENTITY_BYTES];
  sm4_wipe(device, sizeof *device);
  device->storage = storage;
  sm4_status status = SM4_ERR_STORAGE;
  if (storage->read(storage->context, 0, identity, sizeof identity)) {
    status = parse_identity(device, identity);
  }
  sm4_wipe(identity, sizeof identity);
  return status;
}

/* Writes the slot, and reads it back. */
static bool write_slot(const sm4_device* device, uint8_t offset,
                       uint32_t limit) {
  uint8_t wanted[SLOT_BYTES];
  uint8_t stored[SLOT_BYTES];
  sm4_store_word(wanted, limit);
  stamp(device, wanted, 4);
  return device->storage->write(device->storage->context, offset, wanted,
                                SLOT_BYTES) &&
         read_slot(device, offset, stored) &&
         sm4_equal(stored, wanted, SLOT_BYTES);
}

static sm4_status reserve_counters(sm4_device* device) {
  uint8_t* next_counter = device->next_header + HEADER_COUNTER_AT;
  /* With one slot lost, the first pass restores it and the second reserves. */
  for (uint8_t pass = 0; pass < 2; ++pass) {
    uint32_t limit = 0;
    uint8_t intact = 0;
    uint8_t older = 0;
    for (uint8_t at = IDENTITY_BYTES; at < SM4_STORAGE_BYTES;
         at += SLOT_BYTES) {
      uint8_t slot[SLOT_BYTES];
      if (!read_slot(device, at, slot)) return SM4_ERR_STORAGE;
      if (!stamp(device, slot, 4)) continue;
      ++intact;
      const uint32_t claimed = sm4_load_word(slot);
      if (claimed >= limit) {
        limit = claimed;
        older = at ^ SLOT_BYTES;
      }
    }
    if (intact == 0) return SM4_ERR_NO_IMAGE;
    if (limit > 0xffffffffUL - RANGE) return SM4_ERR_SPENT;
    if (!write_slot(device, older, limit + RANGE)) break;
    if (intact == 2) {
      /* Storage has gone back in time under a running device. */
      if (limit < sm4_load_word(next_counter)) return SM4_ERR_NO_IMAGE;
      sm4_store_word(next_counter, limit);
      device->counters_left = RANGE;
      return SM4_OK;
    }
  }
  return SM4_ERR_STORAGE;
}

sm4_status sm4_take_header(sm4_device* device,
                           uint8_t header[SM4_HEADER_BYTES]) {
  if (device->counters_left == 0) {
    const sm4_status status = reserve_counters(device);
    if (status != SM4_OK) return status;
  }
  --device->counters_left;
  sm4_copy(header, device->next_header, SM4_HEADER_BYTES);
  sm4_increment(device->next_header + SM4_HEADER_BYTES, 4);
  return SM4_OK;
}
