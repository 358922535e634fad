#include "client/cpp/value_client.h"

#include "client/cpp/batches.h"
#include "client/cpp/connection.h"
#include "sm4d/v1/values.grpc.pb.h"

namespace sm4d {
namespace {

using Values = v1::ValueService::Stub;

absl::StatusOr<std::string> TooLarge(const auto& /*item*/) {
  return Error(
      Code::kResourceExhausted,
      "the value is too large: the limit is {} bytes, and less for FF1",
      kMaxValueBytes);
}

absl::StatusOr<Purpose> PurposeIn(const auto& response) {
  SM4D_RETURN_IF_ERROR(response.status());
  const std::optional<Purpose> purpose = PurposeNumbered(response->purpose());
  if (purpose) return *purpose;
  return Error(Code::kUnimplemented,
               "the key's purpose is unknown to this client");
}

}  // namespace

template <typename Request>
absl::StatusOr<Request> ValueClient::NewRequest() const {
  Request request;
  *request.mutable_key() = key_;
  SM4D_ASSIGN_OR_RETURN(*request.mutable_key()->mutable_name(),
                        NameForWire(key_.name()));
  return request;
}

template <typename Request>
absl::StatusOr<ItemResults> ValueClient::Crypt(
    auto method, std::span<const ColumnValue> items) const {
  const auto send =
      [&](std::span<const ColumnValue> batch) -> absl::StatusOr<ItemResults> {
    SM4D_ASSIGN_OR_RETURN(Request request, NewRequest<Request>());
    for (const ColumnValue& item : batch) {
      AppendItem(item.data, *request.mutable_values());
      AppendItem(item.context, *request.mutable_contexts());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(method, request));
    return UnpackItems(batch.size(), response.outputs(), response.statuses());
  };
  const auto weigh = [this](const ColumnValue& item) {
    return ValueWeight(item.data.size(), item.context.size(),
                       key_.alphabet().size());
  };
  return InBatches(items, weigh, send, TooLarge<ColumnValue>);
}

absl::StatusOr<Purpose> ValueClient::PurposeToEncrypt() const {
  SM4D_ASSIGN_OR_RETURN(const auto request,
                        NewRequest<v1::EncryptValuesRequest>());
  return PurposeIn(connection_->Call(&Values::EncryptValues, request));
}

absl::StatusOr<Purpose> ValueClient::PurposeToDecrypt() const {
  SM4D_ASSIGN_OR_RETURN(const auto request,
                        NewRequest<v1::DecryptValuesRequest>());
  return PurposeIn(connection_->Call(&Values::DecryptValues, request));
}

absl::StatusOr<Purpose> ValueClient::PurposeToSearch() const {
  SM4D_ASSIGN_OR_RETURN(const auto request,
                        NewRequest<v1::GetSearchTermsRequest>());
  return PurposeIn(connection_->Call(&Values::GetSearchTerms, request));
}

absl::StatusOr<ItemResults> ValueClient::Encrypt(
    std::span<const ColumnValue> items) const {
  return Crypt<v1::EncryptValuesRequest>(&Values::EncryptValues, items);
}

absl::StatusOr<ItemResults> ValueClient::Decrypt(
    std::span<const ColumnValue> items) const {
  return Crypt<v1::DecryptValuesRequest>(&Values::DecryptValues, items);
}

absl::StatusOr<ItemResults> ValueClient::Mac(
    std::span<const std::string_view> values) const {
  const auto send = [&](std::span<const std::string_view> batch)
      -> absl::StatusOr<ItemResults> {
    SM4D_ASSIGN_OR_RETURN(auto request, NewRequest<v1::MacValuesRequest>());
    for (const std::string_view value : batch) {
      AppendItem(value, *request.mutable_values());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(&Values::MacValues, request));
    return UnpackItems(batch.size(), response.outputs(), response.statuses());
  };
  const auto weigh = [](std::string_view value) {
    return ValueWeight(value.size(), 0, 0);
  };
  return InBatches(values, weigh, send, TooLarge<std::string_view>);
}

absl::StatusOr<std::vector<absl::Status>> ValueClient::Verify(
    std::span<const ValueAndMac> items) const {
  const auto send =
      [&](std::span<const ValueAndMac> batch) -> absl::StatusOr<ItemResults> {
    SM4D_ASSIGN_OR_RETURN(auto request, NewRequest<v1::VerifyMacsRequest>());
    for (const ValueAndMac& item : batch) {
      AppendItem(item.data, *request.mutable_values());
      AppendItem(item.mac, *request.mutable_macs());
    }
    SM4D_ASSIGN_OR_RETURN(const auto response,
                          connection_->Call(&Values::VerifyMacs, request));
    v1::Column nothing;
    for (int i = 0; i < response.matches_size(); ++i) nothing.add_lengths(0);
    SM4D_ASSIGN_OR_RETURN(
        ItemResults results,
        UnpackItems(batch.size(), nothing, response.statuses()));
    for (int i = 0; i < response.matches_size(); ++i) {
      if (results[i].ok() && !response.matches(i)) {
        results[i] = Error(Code::kInvalidArgument, "the MAC does not match");
      }
    }
    return results;
  };
  const auto weigh = [](const ValueAndMac& item) {
    return ValueWeight(item.data.size(), item.mac.size(), 0);
  };
  SM4D_ASSIGN_OR_RETURN(const ItemResults results,
                        InBatches(items, weigh, send, TooLarge<ValueAndMac>));
  std::vector<absl::Status> statuses;
  statuses.reserve(results.size());
  for (const auto& result : results) statuses.push_back(result.status());
  return statuses;
}

absl::StatusOr<std::vector<std::string>> ValueClient::SearchTerms(
    const ColumnValue& value) const {
  SM4D_ASSIGN_OR_RETURN(auto request, NewRequest<v1::GetSearchTermsRequest>());
  request.mutable_value()->assign(value.data);
  request.mutable_context()->assign(value.context);
  SM4D_ASSIGN_OR_RETURN(const auto response,
                        connection_->Call(&Values::GetSearchTerms, request));
  return std::vector(response.terms().begin(), response.terms().end());
}

}  // namespace sm4d
