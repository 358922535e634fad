#include "client/openssl/params.h"

#include <cstring>

namespace sm4d::provider {
namespace {

bool IsNumber(const OSSL_PARAM& param) {
  return param.data_type == OSSL_PARAM_INTEGER ||
         param.data_type == OSSL_PARAM_UNSIGNED_INTEGER;
}

bool HoldsWord(const OSSL_PARAM& param) {
  return param.data != nullptr &&
         (param.data_size == 4 || param.data_size == 8);
}

// A parameter with no data asks only for the size.
bool Put(const void* data, size_t size, size_t room_needed, unsigned copy_type,
         unsigned pointer_type, OSSL_PARAM& param) {
  if (param.data_type != copy_type && param.data_type != pointer_type) {
    return false;
  }
  param.return_size = size;
  if (param.data == nullptr) return true;
  if (param.data_type == pointer_type) {
    *static_cast<const void**>(param.data) = data;
    return true;
  }
  if (param.data_size < room_needed) return false;
  std::memcpy(param.data, data, room_needed);
  return true;
}

}  // namespace

// libsm4 runs only on little-endian CPUs.
std::optional<uint64_t> NumberIn(const OSSL_PARAM& param) {
  if (!IsNumber(param) || !HoldsWord(param)) return std::nullopt;
  uint64_t number = 0;
  std::memcpy(&number, param.data, param.data_size);
  const bool is_negative = param.data_type == OSSL_PARAM_INTEGER &&
                           number >> (8 * param.data_size - 1) != 0;
  return is_negative ? std::nullopt : std::optional(number);
}

std::optional<MutableBytes> BytesIn(const OSSL_PARAM& param) {
  if (param.data_type != OSSL_PARAM_OCTET_STRING || param.data == nullptr) {
    return std::nullopt;
  }
  return MutableBytes(static_cast<uint8_t*>(param.data), param.data_size);
}

std::optional<std::string_view> TextIn(const OSSL_PARAM& param) {
  if (param.data_type != OSSL_PARAM_UTF8_STRING || param.data == nullptr) {
    return std::nullopt;
  }
  const char* text = static_cast<const char*>(param.data);
  return std::string_view(text, strnlen(text, param.data_size));
}

bool PutNumber(uint32_t number, OSSL_PARAM& param) {
  if (!IsNumber(param)) return false;
  param.return_size = sizeof(number);
  if (!HoldsWord(param)) return param.data == nullptr;
  const uint64_t wide = number;
  std::memcpy(param.data, &wide, param.data_size);
  param.return_size = param.data_size;
  return true;
}

bool PutBytes(Bytes bytes, OSSL_PARAM& param) {
  return Put(bytes.data(), bytes.size(), bytes.size(), OSSL_PARAM_OCTET_STRING,
             OSSL_PARAM_OCTET_PTR, param);
}

bool PutText(std::string_view text, OSSL_PARAM& param) {
  return Put(text.data(), text.size(), text.size() + 1, OSSL_PARAM_UTF8_STRING,
             OSSL_PARAM_UTF8_PTR, param);
}

}  // namespace sm4d::provider
