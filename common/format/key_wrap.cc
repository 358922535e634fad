#include "common/format/key_wrap.h"

#include "common/format/primitives.h"
#include "common/format/record.h"

namespace sm4d {

absl::StatusOr<KeyWrapper> KeyWrapper::Of(const sm4::Backend& backend,
                                          Bytes key) {
  SM4D_ASSIGN_OR_RETURN(KeyLease material, MakeKeyMaterial(key));
  return KeyWrapper(backend, std::move(material));
}

absl::StatusOr<std::string> KeyWrapper::Wrap(Bytes key,
                                             std::string_view context,
                                             Bytes salt_and_nonce) const {
  const RecordItem item = {
      .key = key_, .input = key, .context = AsBytes(context)};
  SM4D_ASSIGN_OR_RETURN(
      RecordJobs record,
      salt_and_nonce.empty()
          ? RecordJobs::Sealing(type_, {item})
          : RecordJobs::Sealing(type_, {item}, salt_and_nonce));
  sm4::Run(*backend_, record.jobs());
  SM4D_ASSIGN_OR_RETURN(const Bytes wrapped, record.OnlyResult());
  const absl::StatusOr<SecretBytes> back = Unwrap(wrapped, context);
  if (!back.ok() || !EqualInConstantTime(*back, key)) {
    return Error(Code::kInternal,
                 "a wrapped key did not unwrap; suspect this machine's memory "
                 "or CPU");
  }
  return std::string(AsText(wrapped));
}

absl::StatusOr<SecretBytes> KeyWrapper::Unwrap(Bytes wrapped,
                                               std::string_view context) const {
  SM4D_RETURN_IF_ERROR(KeyIdOfRecord(wrapped, type_).status());
  RecordJobs record = RecordJobs::Opening(
      {{.key = key_, .input = wrapped, .context = AsBytes(context)}});
  sm4::Run(*backend_, record.jobs());
  SM4D_ASSIGN_OR_RETURN(const Bytes key, record.OnlyResult());
  return SecretBytes(key.begin(), key.end());
}

}  // namespace sm4d
