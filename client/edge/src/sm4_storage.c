/* The storage image of docs/edge.md: an identity, and two counter slots.
 *
 * No counter at or above the larger slot's limit has been used, and the limits
 * lie at most RANGE apart. So if either slot is lost, whether to a torn write
 * or to decay, the other plus RANGE is still a safe limit. */

#include "sm4_internal.h"

#define MAGIC 0x534d3445UL /* "SM4E" */
#define VERSION 1
#define VERSION_AT 4
#define KIND_AT 5
#define KEY_AT 12
#define CRC_AT 28
#define IDENTITY_BYTES 32
#define SLOT_BYTES 8
#define RANGE 1024U

/* Continues zlib's CRC-32. It covers the key, hence the mask. */
static uint32_t extend_crc(uint32_t crc, const uint8_t* bytes, uint8_t len) {
  crc = ~crc;
  while (len-- > 0) {
    crc ^= *bytes++;
    for (uint8_t bit = 0; bit < 8; ++bit) {
      crc = (crc >> 1) ^ ((0 - (crc & 1)) & 0xedb88320UL);
    }
  }
  return ~crc;
}

static bool read_region(const sm4_device* device, uint8_t offset,
                        uint8_t* bytes, uint8_t len) {
  return device->storage->read(device->storage->context, offset, bytes, len);
}

static sm4_status parse_identity(sm4_device* device, const uint8_t* identity) {
  if (sm4_load_word(identity) != MAGIC) return SM4_ERR_NO_IMAGE;
  if (identity[VERSION_AT] != VERSION) return SM4_ERR_FORMAT;
  const uint32_t crc = extend_crc(0, identity, CRC_AT);
  if (crc != sm4_load_word(identity + CRC_AT)) return SM4_ERR_NO_IMAGE;
  device->identity_crc = crc;
  sm4_copy(device->kind_and_id, identity + KIND_AT, sizeof device->kind_and_id);
  sm4_expand_key(&device->key, identity + KEY_AT);
  return SM4_OK;
}

sm4_status sm4_read_identity(sm4_device* device, const sm4_storage* storage) {
  uint8_t identity[IDENTITY_BYTES];
  sm4_wipe(device, sizeof *device);
  device->storage = storage;
  sm4_status status = SM4_ERR_STORAGE;
  if (read_region(device, 0, identity, sizeof identity)) {
    status = parse_identity(device, identity);
  }
  sm4_wipe(identity, sizeof identity);
  return status;
}

/* The checksum covers the identity too, so another key's slot is no slot. */
static void make_slot(const sm4_device* device, uint32_t limit,
                      uint8_t slot[SLOT_BYTES]) {
  sm4_store_word(slot, limit);
  sm4_store_word(slot + 4, extend_crc(device->identity_crc, slot, 4));
}

sm4_status sm4_reserve_counters(sm4_device* device) {
  uint8_t stored[SLOT_BYTES];
  uint8_t wanted[SLOT_BYTES];
  /* With one slot lost, the first pass restores it and the second reserves. */
  for (uint8_t pass = 0; pass < 2; ++pass) {
    uint32_t limit = 0;
    uint8_t intact = 0;
    uint8_t older = 0;
    for (uint8_t at = IDENTITY_BYTES; at < SM4_STORAGE_BYTES;
         at += SLOT_BYTES) {
      if (!read_region(device, at, stored, SLOT_BYTES)) return SM4_ERR_STORAGE;
      const uint32_t claimed = sm4_load_word(stored);
      make_slot(device, claimed, wanted);
      if (!sm4_equal(stored, wanted, SLOT_BYTES)) continue;
      ++intact;
      if (claimed >= limit) {
        limit = claimed;
        older = at ^ SLOT_BYTES;
      }
    }
    if (intact == 0) return SM4_ERR_NO_IMAGE;
    if (limit > 0xffffffffUL - RANGE) return SM4_ERR_SPENT;
    /* Storage has gone back in time under a running device. */
    if (intact == 2 && limit < device->next_counter) return SM4_ERR_NO_IMAGE;

    make_slot(device, limit + RANGE, wanted);
    const sm4_storage* storage = device->storage;
    if (!storage->write(storage->context, older, wanted, SLOT_BYTES) ||
        !read_region(device, older, stored, SLOT_BYTES) ||
        !sm4_equal(stored, wanted, SLOT_BYTES)) {
      break;
    }
    if (intact == 2) {
      device->next_counter = limit;
      device->counters_left = RANGE;
      return SM4_OK;
    }
  }
  return SM4_ERR_STORAGE;
}
