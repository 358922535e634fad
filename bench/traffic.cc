#include "bench/traffic.h"

#include <utility>

#include "client/cpp/access_admin.h"
#include "client/cpp/connection.h"

namespace sm4d::bench {
namespace {

using Clock = std::chrono::system_clock;

bool Holds(const grpc::ByteBuffer& buffer, std::string_view expected) {
  std::vector<grpc::Slice> slices;
  if (buffer.Length() != expected.size() || !buffer.Dump(&slices).ok()) {
    return false;
  }
  for (const grpc::Slice& slice : slices) {
    if (!expected.starts_with(AsText({slice.begin(), slice.size()}))) {
      return false;
    }
    expected.remove_prefix(slice.size());
  }
  return true;
}

// On one thread, with a completion queue.
class Driver {
 public:
  explicit Driver(const std::vector<Errand>& errands) : errands_(errands) {}

  void Start(Clock::time_point deadline = Clock::time_point::max()) {
    const Errand& errand = errands_[started_++ % errands_.size()];
    auto* call = new Call{.errand = errand};
    call->context.set_deadline(deadline);
    call->reader = errand.stub->PrepareUnaryCall(&call->context, errand.method,
                                                 errand.request, &queue_);
    call->reader->StartCall();
    call->reader->Finish(&call->reply, &call->status, call);
    ++open_;
  }

  // Returns false if no call ended by `deadline`.
  bool Await(Clock::time_point deadline = Clock::time_point::max()) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, deadline) != queue_.GOT_EVENT) return false;
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    --open_;
    const std::string& expected = call->errand.expected;
    if (!call->status.ok()) tally_.last_error = call->status.error_message();
    switch (call->status.error_code()) {
      case grpc::OK:
        ++(expected.empty() || Holds(call->reply, expected) ? tally_.good
                                                            : tally_.wrong);
        break;
      case grpc::RESOURCE_EXHAUSTED:
        ++tally_.refused;
        tally_.refusal_seconds.push_back(
            Seconds(Clock::now() - call->start).count());
        break;
      case grpc::DEADLINE_EXCEEDED:
        ++tally_.late;
        break;
      default:
        ++tally_.failed;
    }
    return true;
  }

  Tally Finish() {
    while (open_ > 0) Await();
    tally_.seconds = elapsed().count();
    return tally_;
  }

  Seconds elapsed() const { return Clock::now() - start_; }
  size_t started() const { return started_; }

 private:
  struct Call {
    const Errand& errand;
    Clock::time_point start = Clock::now();
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  const std::vector<Errand>& errands_;
  const Clock::time_point start_ = Clock::now();
  grpc::CompletionQueue queue_;
  size_t started_ = 0;
  size_t open_ = 0;
  Tally tally_;
};

}  // namespace

ClientOptions WithToken(const Testbed& bed) {
  const AccessAdmin admin(bed.client());
  const std::string operations[] = {"encrypt", "decrypt"};
  Check(admin.AddGrants("bench", operations, "*"));
  return {.address = bed.client().address(),
          .token = Checked(admin.CreateToken("bench")).token(),
          .cipher_in = CipherIn::kDaemon};
}

Errand::Errand(const ClientOptions& to, std::string method,
               const google::protobuf::MessageLite& request)
    : connection(Checked(Connection::Connect(to))),
      stub(Checked(connection->StubFor<grpc::GenericStub>())),
      method(std::move(method)) {
  const grpc::Slice bytes(request.SerializeAsString());
  this->request = grpc::ByteBuffer(&bytes, 1);
}

double Tally::GoodRate() const {
  Require(wrong == 0, "a call");
  if (refused + late + failed > 0) {
    throw std::runtime_error("a call failed: " + last_error);
  }
  return static_cast<double>(good) / seconds;
}

Tally KeepBusy(const std::vector<Errand>& errands, size_t calls, Seconds time) {
  Driver driver(errands);
  while (driver.started() < calls) driver.Start();
  while (driver.elapsed() < time && driver.Await()) driver.Start();
  return driver.Finish();
}

Tally Offer(const std::vector<Errand>& errands, double calls_a_second,
            Seconds time) {
  Driver driver(errands);
  while (driver.elapsed() < time) {
    const bool is_due = static_cast<double>(driver.started()) <
                        calls_a_second * driver.elapsed().count();
    if (is_due) driver.Start(Clock::now() + std::chrono::seconds(5));
    driver.Await(Clock::now() + std::chrono::milliseconds(is_due ? 0 : 1));
  }
  return driver.Finish();
}

}  // namespace sm4d::bench
