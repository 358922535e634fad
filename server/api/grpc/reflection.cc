#include "server/api/grpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/codegen/server_callback_handlers.h>
#include <grpcpp/impl/service_type.h>

#include <atomic>
#include <set>
#include <utility>

#include "common/base/limits.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "server/api/grpc/parsing.h"

namespace sm4d {
namespace {

using google::protobuf::FileDescriptor;
using Question = grpc::reflection::v1::ServerReflectionRequest;
using Answer = grpc::reflection::v1::ServerReflectionResponse;

constexpr int kMaxReflectionStreams = 64;
constexpr size_t kMaxQuestionBytes = 4 * kKibibyte;

void AddWithImports(const FileDescriptor* file,
                    std::set<const FileDescriptor*>& added, Answer& answer) {
  if (file == nullptr || !added.insert(file).second) return;
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file->dependency_count(); ++i) {
    AddWithImports(file->dependency(i), added, answer);
  }
}

// The API has no extensions.
Answer AnswerTo(const Question& question,
                const std::vector<std::string>& services) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const std::string& extended = question.all_extension_numbers_of_type();
  Answer answer;
  answer.set_valid_host(question.host());
  *answer.mutable_original_request() = question;
  std::set<const FileDescriptor*> added;
  if (question.has_file_by_filename()) {
    AddWithImports(pool.FindFileByName(question.file_by_filename()), added,
                   answer);
  } else if (question.has_file_containing_symbol()) {
    AddWithImports(
        pool.FindFileContainingSymbol(question.file_containing_symbol()), added,
        answer);
  } else if (question.has_list_services()) {
    for (const std::string& name : services) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (pool.FindMessageTypeByName(extended) != nullptr) {
    answer.mutable_all_extension_numbers_response()->set_base_type_name(
        extended);
  }
  if (answer.message_response_case() == Answer::MESSAGE_RESPONSE_NOT_SET) {
    answer.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
    answer.mutable_error_response()->set_error_message("not in sm4d's API");
  }
  return answer;
}

// Deletes itself at the end.
class ReflectionStream
    : public grpc::ServerBidiReactor<grpc::ByteBuffer, Answer> {
 public:
  ReflectionStream(const std::vector<std::string>& services,
                   std::atomic<int>& open)
      : services_(services), open_(open) {
    if (++open_ <= kMaxReflectionStreams) {
      StartRead(&incoming_);
    } else {
      Finish({grpc::RESOURCE_EXHAUSTED,
              "too many reflection streams are open; try again later"});
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    Question question;
    if (incoming_.Length() > kMaxQuestionBytes ||
        !ParseFlat(incoming_, question).ok()) {
      return Finish({grpc::INVALID_ARGUMENT,
                     "a reflection request does not parse, or is over 4 KiB"});
    }
    answer_ = AnswerTo(question, services_);
    StartWrite(&answer_);
  }

  void OnWriteDone(bool ok) override {
    ok ? StartRead(&incoming_) : Finish(grpc::Status::CANCELLED);
  }

  void OnDone() override {
    --open_;
    delete this;
  }

 private:
  const std::vector<std::string>& services_;
  std::atomic<int>& open_;
  grpc::ByteBuffer incoming_;
  Answer answer_;
};

class Reflection : public grpc::Service {
 public:
  explicit Reflection(std::vector<std::string> services)
      : services_(std::move(services)) {
    namespace rpc = grpc::internal;
    services_.emplace_back("grpc.health.v1.Health");
    services_.emplace_back("grpc.reflection.v1.ServerReflection");
    int index = 0;
    for (const char* path :
         {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
          "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
      AddMethod(new rpc::RpcServiceMethod(path, rpc::RpcMethod::BIDI_STREAMING,
                                          nullptr));
      MarkMethodRawCallback(
          index++, new rpc::CallbackBidiHandler<grpc::ByteBuffer, Answer>(
                       [this](grpc::CallbackServerContext* /*context*/) {
                         return new ReflectionStream(services_, open_);
                       }));
    }
  }

 private:
  std::vector<std::string> services_;
  std::atomic<int> open_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeReflection(
    std::vector<std::string> services) {
  return std::make_unique<Reflection>(std::move(services));
}

}  // namespace sm4d
