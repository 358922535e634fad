#include "sm4/gpu/engine.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "cuda/self_test.h"
#include "cuda/work_queue.h"

namespace sm4::gpu {
namespace {

// The watchdog counts its own wake-ups and not the clock, so that a process
// that was suspended does not blame the device.
constexpr int kTicksInTimeout = 8;
// Starting may have to wake the device and compile kernels for it.
constexpr int kStartPatience = 12;

constexpr size_t kFirstLoadsChecked = 2;

std::atomic<bool> any_device_hung = false;

class AwaitedWork : public Work {
 public:
  using Work::Work;

  void Finish(Outcome outcome) override {
    const std::scoped_lock lock(mutex_);
    outcome_ = outcome;
    finished_.notify_one();
  }

  Outcome Wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return outcome_.has_value(); });
    return *outcome_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable finished_;
  std::optional<Outcome> outcome_;
};

}  // namespace

// Each thread has a share in this, since one that is stuck outlives the Engine.
class Engine::State : public std::enable_shared_from_this<State> {
 public:
  State(int device, EngineOptions options)
      : device_(device), options_(std::move(options)) {}

  const EngineOptions& options() const { return options_; }

  // Returns when every lane is ready, or there is a fault.
  void Start() {
    Registry::Get().Add(weak_from_this());
    std::unique_lock lock(mutex_);
    for (Driver& driver : drivers_) {
      driver.thread = std::thread(&State::Drive, shared_from_this(), &driver);
      pthread_setname_np(driver.thread.native_handle(), "sm4-gpu-lane");
    }
    watchdog_ = std::thread(&State::Watch, this);
    changed_.wait(lock, [this] { return fault_ || ready_ == drivers_.size(); });
  }

  int processors() const {
    const std::scoped_lock lock(mutex_);
    return processors_;
  }

  void EndSelfTest() {
    const std::scoped_lock lock(mutex_);
    in_service_ = true;
  }

  void Stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    work_waiting_.notify_all();
    watchdog_.join();
    for (Driver& driver : drivers_) {
      driver.stuck ? driver.thread.detach() : driver.thread.join();
    }
  }

  void Submit(Work& work) {
    Lock lock(mutex_);
    waiting_.Push(work);
    if (fault_) {
      Retire(*fault_, lock);
    } else {
      lock.unlock();
      work_waiting_.notify_one();
    }
  }

  std::optional<Fault> fault() const {
    const std::scoped_lock lock(mutex_);
    return fault_;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // All the engines of the process.
  class Registry {
   public:
    // Threads that are stuck outlive main.
    static Registry& Get() {
      static auto* const registry = new Registry;
      return *registry;
    }

    void Add(std::weak_ptr<State> state) {
      const std::scoped_lock lock(mutex_);
      std::erase_if(states_, [](const auto& each) { return each.expired(); });
      states_.push_back(std::move(state));
    }

    void RetireAll(Fault fault) {
      Lock lock(mutex_);
      const std::vector<std::weak_ptr<State>> states = states_;
      lock.unlock();
      for (const auto& each : states) {
        const std::shared_ptr<State> state = each.lock();
        if (state == nullptr) continue;
        Lock its_lock(state->mutex_);
        state->Retire(fault, its_lock);
      }
    }

   private:
    std::mutex mutex_;
    std::vector<std::weak_ptr<State>> states_;
  };

  // A lane and the thread that drives it.
  struct Driver {
    std::unique_ptr<Lane> lane = std::make_unique<Lane>();
    std::thread thread;
    std::vector<Work*> held;
    // Set while the thread is in CUDA, when the watchdog may take `held`.
    std::optional<int> ticks_left;
    size_t loads = 0;
    bool stuck = false;
    bool stopped = false;
  };

  void Drive(Driver* driver) {
    driver->held.reserve(Lane::kMaxJobs);
    Lock lock(mutex_);
    int processors = 0;
    const cudaError_t error = Watched(*driver, lock, [&] {
      SM4_GPU_TRY(cudaSetDevice(device_));
      SM4_GPU_TRY(cudaDeviceGetAttribute(
          &processors, cudaDevAttrMultiProcessorCount, device_));
      return driver->lane->Init(options_);
    });
    processors_ = processors;
    if (error != cudaSuccess) RetireFor(error, lock);
    ++ready_;
    changed_.notify_all();

    while (true) {
      work_waiting_.wait(
          lock, [this] { return fault_ || stopping_ || !waiting_.empty(); });
      if (fault_ || waiting_.empty()) break;
      WorkQueue finished;
      waiting_.Fill(*driver->lane, driver->held, finished);
      if (!waiting_.empty()) work_waiting_.notify_one();
      if (!driver->lane->empty()) Carry(*driver, finished, lock);
      Unlocked(lock, [&] { finished.FinishAll(); });
    }
    // Freeing may wait for any device, so it is put off, and watched too.
    work_waiting_.wait(lock, [this] { return stopping_; });
    if (std::ranges::none_of(drivers_, &Driver::stuck)) {
      Watched(*driver, lock, [&] {
        driver->lane.reset();
        return cudaSuccess;
      });
    }
    driver->stopped = true;
    changed_.notify_all();
  }

  void Carry(Driver& driver, WorkQueue& finished, Lock& lock) {
    Lane& lane = *driver.lane;
    const bool check_all = !in_service_ ||
                           ++driver.loads <= kFirstLoadsChecked ||
                           ++loads_ % options_.check_every == 0;
    Unlocked(lock, [&] {
      finished.FinishAll();
      lane.Stage();
    });
    const cudaError_t error =
        Watched(driver, lock, [&] { return lane.Execute(); });
    if (error != cudaSuccess) {
      RetireFor(error, lock);
      Watched(driver, lock, [&] {
        lane.Scrub();
        return cudaSuccess;
      });
    }
    const bool trusted = !fault_;
    std::optional<Fault> found;
    Unlocked(lock, [&] {
      if (trusted) found = lane.Deliver(check_all);
      lane.Clear();
    });
    if (found) Retire(*found, lock);
    const Outcome drained = fault_ ? Outcome::kFailed : Outcome::kDone;
    Release(driver, error == cudaSuccess ? drained : Outcome::kAbandoned,
            finished);
  }

  void Watch() {
    const auto all_over = [this] {
      return std::ranges::all_of(drivers_, [](const Driver& driver) {
        return driver.stopped || driver.stuck;
      });
    };
    const auto tick =
        std::chrono::microseconds(options_.hang_timeout) / kTicksInTimeout;
    Lock lock(mutex_);
    while (!changed_.wait_for(lock, tick, all_over)) {
      for (Driver& driver : drivers_) {
        if (driver.stuck || !driver.ticks_left) continue;
        if (--*driver.ticks_left >= 0) continue;
        driver.stuck = true;
        any_device_hung = true;
        WorkQueue finished;
        Release(driver, Outcome::kAbandoned, finished);
        Retire({Fault::Kind::kHang}, lock);
        Unlocked(lock, [&] { finished.FinishAll(); });
      }
    }
  }

  cudaError_t Watched(Driver& driver, Lock& lock, const auto& call) {
    driver.ticks_left =
        kTicksInTimeout * (in_service_ || stopping_ ? 1 : kStartPatience);
    cudaError_t error = cudaSuccess;
    Unlocked(lock, [&] { error = call(); });
    driver.ticks_left.reset();
    return error;
  }

  static void Unlocked(Lock& lock, const auto& call) {
    lock.unlock();
    call();
    lock.lock();
  }

  static void Release(Driver& driver, Outcome outcome, WorkQueue& finished) {
    for (Work* work : driver.held) finished.Release(*work, outcome);
    driver.held.clear();
  }

  void RetireFor(cudaError_t error, Lock& lock) {
    const Fault fault = {Fault::Kind::kCudaError, error};
    Retire(fault, lock);
    if (IsSticky(error)) {
      Unlocked(lock, [&] { Registry::Get().RetireAll(fault); });
    }
  }

  // The first fault is the one that is kept.
  void Retire(Fault fault, Lock& lock) {
    const bool tell = !fault_ && in_service_ && !stopping_ && options_.on_fault;
    if (!fault_) fault_ = fault;
    WorkQueue finished;
    waiting_.FailAll(finished);
    work_waiting_.notify_all();
    changed_.notify_all();
    Unlocked(lock, [&] {
      if (tell) options_.on_fault(fault);
      finished.FinishAll();
    });
  }

  const int device_;
  const EngineOptions options_;
  std::deque<Driver> drivers_{options_.lanes};
  std::thread watchdog_;

  mutable std::mutex mutex_;
  std::condition_variable work_waiting_;
  std::condition_variable changed_;
  WorkQueue waiting_;
  std::optional<Fault> fault_;
  int processors_ = 0;
  size_t ready_ = 0;
  size_t loads_ = 0;
  // Until then every load is checked.
  bool in_service_ = false;
  bool stopping_ = false;
};

bool HasAnyDeviceHung() { return any_device_hung; }

std::unique_ptr<Engine> Engine::Open(int device, EngineOptions options) {
  options.lanes = std::max<size_t>(options.lanes, 1);
  options.check_every = std::max<size_t>(options.check_every, 1);
  options.load_bytes = std::max(options.load_bytes, size_t{kTileBytes});
  options.max_gcm_bytes = std::max(options.max_gcm_bytes, options.load_bytes);
  auto state = std::make_shared<State>(device, std::move(options));
  state->Start();
  std::unique_ptr<Engine> engine(new Engine(state));

  SelfTest test(state->processors(), state->options().max_gcm_bytes,
                *state->options().backend);
  if (engine->Run(test.jobs()) == Outcome::kDone) state->EndSelfTest();
  return engine;
}

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

Engine::~Engine() { state_->Stop(); }

bool Engine::Accepts(const Job& job) const {
  if (!Supports(job.op) || Validate(job) != Result::kOk) return false;
  if (IsInPlace(job) || StealsCiphertext(job)) return false;
  // A cut Job's offset must not wrap.
  if (job.op == Op::kCtr) return job.offset <= UINT64_MAX - job.input.size();
  if (CanBeCut(job.op)) return true;
  return ExtraBytesOf(job) <= Lane::kMaxExtraBytes &&
         std::min(job.input.size(), job.output.size()) <=
             state_->options().max_gcm_bytes;
}

void Engine::Submit(Work& work) { state_->Submit(work); }

Outcome Engine::Run(std::span<Job> jobs) {
  AwaitedWork work(jobs, /*direct_output=*/true);
  Submit(work);
  return work.Wait();
}

std::optional<Fault> Engine::fault() const { return state_->fault(); }

}  // namespace sm4::gpu
