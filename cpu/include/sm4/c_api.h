/* libsm4 for C99, and for other languages' foreign functions. Each type and
 * call has the contract of its C++ counterpart, in job.h, backend.h and
 * stream.h. A pointer to bytes may be null if their size is zero. */

#ifndef SM4_C_API_H_
#define SM4_C_API_H_

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming)
 */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LIBSM4_MUST_CHECK __attribute__((warn_unused_result))

typedef enum {
  LIBSM4_CTR,
  LIBSM4_GCM_SEAL,
  LIBSM4_GCM_OPEN,
  LIBSM4_DERIVED_GCM_SEAL,
  LIBSM4_DERIVED_GCM_OPEN,
  LIBSM4_CCM_SEAL,
  LIBSM4_CCM_OPEN,
  LIBSM4_CMAC,
  LIBSM4_XTS_IEEE_ENCRYPT,
  LIBSM4_XTS_IEEE_DECRYPT,
  LIBSM4_XTS_GB_ENCRYPT,
  LIBSM4_XTS_GB_DECRYPT,
  LIBSM4_CBC_DECRYPT,
  LIBSM4_ECB_DECRYPT,
  LIBSM4_ECB_ENCRYPT,
  LIBSM4_CBC_ENCRYPT,
  LIBSM4_CFB_ENCRYPT,
  LIBSM4_CFB_DECRYPT,
  LIBSM4_OFB,
  LIBSM4_HMAC_SM3,
  LIBSM4_SIV_SEAL,
  LIBSM4_SIV_OPEN,
  LIBSM4_FF1_ENCRYPT,
  LIBSM4_FF1_DECRYPT
} libsm4_op;

/* Success is LIBSM4_OK, which is not zero: a job that never ran has not passed.
 */
typedef enum {
  LIBSM4_NOT_RUN,
  LIBSM4_OK,
  LIBSM4_AUTHENTICATION_FAILED,
  LIBSM4_UNKNOWN_OP,
  LIBSM4_MISSING_KEY,
  LIBSM4_EQUAL_XTS_KEYS,
  LIBSM4_BAD_IV_SIZE,
  LIBSM4_BAD_TAG_SIZE,
  LIBSM4_BAD_DERIVATION_SIZE,
  LIBSM4_INPUT_TOO_SHORT,
  LIBSM4_INPUT_TOO_LONG,
  LIBSM4_PARTIAL_BLOCK,
  LIBSM4_BAD_OUTPUT_SIZE,
  LIBSM4_OVERLAPPING_BUFFERS,
  LIBSM4_OUT_OF_ORDER,
  LIBSM4_BAD_RADIX,
  LIBSM4_BAD_NUMERAL,
  LIBSM4_DOMAIN_TOO_SMALL
} libsm4_result;

/* These two return static strings. */
const char* libsm4_describe(libsm4_result result);
const char* libsm4_backend_name(void);

/* Whole messages. Threads may share a key. */

typedef struct libsm4_key libsm4_key;

/* Null if memory has run out. */
libsm4_key* libsm4_key_new(const uint8_t bytes[16]);
/* Wipes it. Takes null. */
void libsm4_key_free(libsm4_key* key);

typedef struct libsm4_hmac_key libsm4_hmac_key;

libsm4_hmac_key* libsm4_hmac_key_new(const uint8_t* bytes, size_t size);
void libsm4_hmac_key_free(libsm4_hmac_key* key);

/* Start from zeros. A `tag_size` of zero means 16, or for HMAC 32. */
typedef struct {
  libsm4_op op;
  const libsm4_key* key;
  const libsm4_key* tweak_key;
  const libsm4_hmac_key* hmac_key;
  const uint8_t* iv;
  size_t iv_size;
  const uint8_t* aad;
  size_t aad_size;
  const uint8_t* input;
  size_t input_size;
  uint8_t* output;
  size_t output_size;
  /* Null, or 16 bytes. */
  const uint8_t* derivation;
  uint64_t offset;
  size_t tag_size;
  uint16_t radix;
  libsm4_result result;
} libsm4_job;

size_t libsm4_output_size(const libsm4_job* job);
/* Sets each job's result. Returns LIBSM4_OK, or the first that is not. */
LIBSM4_MUST_CHECK libsm4_result libsm4_run(libsm4_job* jobs, size_t count);

/* Messages in parts. What GCM opens so is not authentic until
 * libsm4_stream_verify says that it is. */

typedef struct libsm4_stream libsm4_stream;

/* Each returns null if memory has run out. */
libsm4_stream* libsm4_stream_new(const uint8_t key[16]);
libsm4_stream* libsm4_stream_copy(const libsm4_stream* stream);
/* Wipes it. Takes null. */
void libsm4_stream_free(libsm4_stream* stream);

LIBSM4_MUST_CHECK libsm4_result libsm4_stream_start(libsm4_stream* stream,
                                                    libsm4_op op,
                                                    const uint8_t* iv,
                                                    size_t iv_size,
                                                    uint64_t offset);
LIBSM4_MUST_CHECK libsm4_result libsm4_stream_authenticate(
    libsm4_stream* stream, const uint8_t* aad, size_t size);
LIBSM4_MUST_CHECK libsm4_result libsm4_stream_update(libsm4_stream* stream,
                                                     const uint8_t* input,
                                                     uint8_t* output,
                                                     size_t size);
LIBSM4_MUST_CHECK libsm4_result libsm4_stream_finish(libsm4_stream* stream,
                                                     uint8_t tag[16]);
LIBSM4_MUST_CHECK libsm4_result libsm4_stream_verify(libsm4_stream* stream,
                                                     const uint8_t* tag,
                                                     size_t size);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif /* SM4_C_API_H_ */
