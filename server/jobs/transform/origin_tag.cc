#include "server/jobs/transform/origin_tag.h"

#include <algorithm>

#include "common/base/big_endian.h"
#include "common/format/primitives.h"

namespace sm4d {
namespace {

constexpr size_t kTagPartBytes = 8;

void AppendFields(OriginTag::Fields fields, std::string& text) {
  for (const std::string_view field : fields) {
    AppendBigEndian(static_cast<uint32_t>(field.size()), text);
    text += field;
  }
}

Bytes PartOf(const ObjectSalt& salt, size_t part) {
  return Bytes(salt).subspan(part * kTagPartBytes, kTagPartBytes);
}

}  // namespace

OriginTag::OriginTag(std::string_view secret, Fields origin, Fields version)
    : text_(secret) {
  AppendFields(origin, text_);
  origin_end_ = text_.size();
  AppendFields(version, text_);
}

absl::Status OriginTag::FillPart(ObjectSalt& salt, size_t part) const {
  const Bytes text =
      AsBytes(text_).first(part == 1 ? origin_end_ : text_.size());
  SM4D_ASSIGN_OR_RETURN(const auto hash, Sm3({text, PartOf(salt, 0)}));
  std::copy_n(hash.begin(), kTagPartBytes, &salt[part * kTagPartBytes]);
  return absl::OkStatus();
}

absl::StatusOr<ObjectSalt> OriginTag::NewSalt() const {
  ObjectSalt salt = {};
  SM4D_RETURN_IF_ERROR(FillRandom(MutableBytes(salt).first(kTagPartBytes)));
  SM4D_RETURN_IF_ERROR(FillPart(salt, 1));
  SM4D_RETURN_IF_ERROR(FillPart(salt, 2));
  return salt;
}

absl::StatusOr<OriginTag::Match> OriginTag::Compare(
    const ObjectSalt& salt) const {
  ObjectSalt own = salt;
  SM4D_RETURN_IF_ERROR(FillPart(own, 1));
  if (own != salt) return Match::kForeign;
  SM4D_RETURN_IF_ERROR(FillPart(own, 2));
  return own == salt ? Match::kCurrent : Match::kOutdated;
}

}  // namespace sm4d
