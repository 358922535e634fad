/* Firmware that calls the SDK on request, and counts what each call takes.
 *
 *   request = operation(1) || five lengths(2 each) || key || nonce || aad ||
 * data || tag reply   = count(4) || status(1) || those five fields, as the call
 * left them
 *
 * The fields lie end to end, so they take every alignment, and a stray write
 * shows in the reply. Frames take a storage image in place of the key. */

#include "harness.h"
#include "sm4_edge.h"

enum { KEY, NONCE, AAD, DATA, TAG, FIELDS };

/* As much as an ATmega328P has room for: the longest frame and its image. */
static uint8_t
    arena[SM4_STORAGE_BYTES + SM4_FRAME_BYTES(SM4_MAX_PAYLOAD_BYTES + 1)];
static uint8_t* field[FIELDS];
static size_t length[FIELDS];
static union {
  sm4_key key;
  sm4_device device;
} context;
static sm4_block block;

#define COUNTED(statement) \
  do {                     \
    harness_start_count(); \
    statement;             \
    harness_write_count(); \
  } while (0)

static void copy(uint8_t* to, const uint8_t* from, uint8_t len) {
  while (len-- > 0) *to++ = *from++;
}

static bool read_image(void* image, uint8_t at, uint8_t* bytes, uint8_t len) {
  copy(bytes, (uint8_t*)image + at, len);
  return true;
}

static bool write_image(void* image, uint8_t at, const uint8_t* bytes,
                        uint8_t len) {
  copy((uint8_t*)image + at, bytes, len);
  return true;
}

static const sm4_storage storage = {read_image, write_image, arena};

/* Seals the payload that lies in place in DATA, which has room for any tag. */
static sm4_status seal_frame(void) {
  size_t frame_len = 0;
  const sm4_status status = sm4_device_open(&context.device, &storage);
  if (status != SM4_OK) return status;
  return sm4_device_seal(&context.device, field[DATA] + SM4_HEADER_BYTES,
                         length[DATA] - SM4_FRAME_BYTES(0), field[DATA],
                         length[DATA], &frame_len);
}

static sm4_status check_ack(void) {
  const sm4_status status = sm4_device_open(&context.device, &storage);
  if (status != SM4_OK) return status;
  return sm4_device_check_ack(&context.device, field[DATA], length[DATA],
                              field[TAG], length[TAG]);
}

/* In two calls, split at the length of AAD. */
static void crypt_ctr(void) {
  sm4_ctr ctr;
  sm4_ctr_start(&ctr, field[NONCE]);
  sm4_ctr_crypt(&context.key, &ctr, field[DATA], length[AAD]);
  sm4_ctr_crypt(&context.key, &ctr, field[DATA] + length[AAD],
                length[DATA] - length[AAD]);
}

static sm4_status run_aead(uint8_t operation) {
  const sm4_aead aead = {field[NONCE], length[NONCE], field[AAD], length[AAD],
                         length[TAG]};
  if (operation == 'c' || operation == 'g') {
    return (operation == 'c' ? sm4_ccm_seal : sm4_gcm_seal)(
        &context.key, &aead, field[DATA], length[DATA], field[TAG]);
  }
  return (operation == 'C' ? sm4_ccm_open : sm4_gcm_open)(
      &context.key, &aead, field[DATA], length[DATA], field[TAG]);
}

static sm4_status run(uint8_t operation) {
  sm4_status status = SM4_OK;
  sm4_expand_key(&context.key, field[KEY]);
  if (operation == 'B') sm4_invert_key(&context.key);
  switch (operation) {
    case '0':
      COUNTED((void)0);
      break;
    case 'k':
      COUNTED(sm4_expand_key(&context.key, arena));
      break;
    case 'b':
    case 'B':
      copy(block.bytes, field[DATA], SM4_BLOCK_BYTES);
      COUNTED(sm4_encrypt_block(&context.key, &block, &block));
      copy(field[DATA], block.bytes, SM4_BLOCK_BYTES);
      break;
    case 'r':
      COUNTED(crypt_ctr());
      break;
    case 'f':
      COUNTED(status = seal_frame());
      break;
    case 'a':
      COUNTED(status = check_ack());
      break;
    default:
      COUNTED(status = run_aead(operation));
  }
  return status;
}

int main(void) {
  for (;;) {
    uint8_t head[1 + 2 * FIELDS];
    harness_read(head, sizeof head);
    size_t total = 0;
    for (int i = 0; i < FIELDS; ++i) {
      field[i] = arena + total;
      length[i] = (size_t)head[1 + 2 * i] << 8 | head[2 + 2 * i];
      total += length[i];
      if (total > sizeof arena) return 1;
    }
    harness_read(arena, total);
    const uint8_t status = (uint8_t)run(head[0]);
    harness_write(&status, 1);
    harness_write(arena, total);
  }
}
