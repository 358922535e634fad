#include <cuda_runtime.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>

#include "tests/cuda/stand_in/controls.h"
#include "tests/cuda/stand_in/grid.h"

struct CUstream_st {
  int device = 0;
  std::deque<std::function<void()>> operations;
  uint64_t enqueued = 0;
  uint64_t finished = 0;
  // How many operations someone waits for.
  uint64_t awaited = 0;
  bool closing = false;
  std::thread thread;
};

struct CUevent_st {
  int device = 0;
  std::shared_ptr<CUstream_st> stream;
  uint64_t position = 0;
  using Time = std::chrono::steady_clock::time_point;
  std::shared_ptr<Time> reached = std::make_shared<Time>();
};

struct CUgraphNode_st {
  cudaLaunchConfig_t config;
  std::function<void()> thread;
};

struct CUgraph_st {
  int device = 0;
  std::deque<CUgraphNode_st> nodes;
};

namespace stand_in {
namespace {

using Lock = std::unique_lock<std::mutex>;

constexpr int kPinned = -1;
constexpr int kProcessors = 2;
constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

struct Allocation {
  size_t size;
  int device;
  bool is_adopted = false;
};

struct Kernel {
  Binder binder;
  size_t shared_bytes = kDefaultSharedBytes;
};

struct Runtime {
  Runtime() {
    if (const char* count = std::getenv("STAND_IN_DEVICES")) {
      devices = std::stoi(count);
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  int devices = 1;
  size_t shared_limit = size_t{227} << 10;
  Fault fault = Fault::kNone;
  bool is_spoiled = false;
  cudaStream_t default_stream = nullptr;
  std::function<void(const Operation&)> interceptor;
  int calls_to_pass = -1;
  bool has_failed_call = false;
  size_t allocations_made = 0;
  size_t copies_made = 0;
  size_t calls_made = 0;
  std::map<const uint8_t*, Allocation> allocations;
  std::map<cudaStream_t, std::shared_ptr<CUstream_st>> streams;
  std::map<std::pair<int, const void*>, Kernel> kernels;
};

// Threads that are stuck outlive main.
Runtime& runtime = *new Runtime;
thread_local int current_device = 0;

void ReadFaultFile() {
  const char* path = std::getenv("STAND_IN_FAULT_FILE");
  std::string name;
  if (path == nullptr || !(std::ifstream(path) >> name)) return;
  runtime.fault =
      std::map<std::string, Fault>{{"error", Fault::kError},
                                   {"sticky", Fault::kSticky},
                                   {"hang", Fault::kHang},
                                   {"bad-uploads", Fault::kBadUploads},
                                   {"bad-downloads", Fault::kBadDownloads}}
          .at(name);
}

bool Has(Fault fault, int device) {
  return device == 0 && runtime.fault == fault;
}

// Every call that can fail goes through this.
cudaError_t Call(const std::function<cudaError_t(Lock&)>& body) {
  Lock lock(runtime.mutex);
  if (runtime.devices == 0) return cudaErrorNoDevice;
  ++runtime.calls_made;
  ReadFaultFile();
  runtime.is_spoiled |= Has(Fault::kSticky, current_device);
  if (runtime.is_spoiled) return cudaErrorIllegalAddress;
  if (Has(Fault::kError, current_device)) return cudaErrorUnknown;
  if (current_device == 0 && runtime.calls_to_pass >= 0) {
    if (--runtime.calls_to_pass < 0) {
      runtime.has_failed_call = true;
      return cudaErrorUnknown;
    }
  }
  return body(lock);
}

cudaError_t Answer(int* result, const std::function<int()>& value) {
  return Call([&](Lock&) {
    *result = value();
    return cudaSuccess;
  });
}

void Serve(cudaStream_t stream, unsigned seed) {
  using std::chrono::microseconds;
  std::minstd_rand random(seed);
  Lock lock(runtime.mutex);
  while (true) {
    runtime.changed.wait(
        lock, [&] { return stream->closing || !stream->operations.empty(); });
    if (stream->operations.empty()) return;
    runtime.changed.wait_for(lock, microseconds(100'000), [&] {
      return stream->awaited > stream->finished;
    });
    runtime.changed.wait(lock,
                         [&] { return !Has(Fault::kHang, stream->device); });
    const std::function<void()> operation = std::move(stream->operations[0]);
    stream->operations.pop_front();
    lock.unlock();
    if (random() % 8 == 0) {
      std::this_thread::sleep_for(microseconds(random() % 2000));
    }
    operation();
    lock.lock();
    ++stream->finished;
    runtime.changed.notify_all();
  }
}

cudaStream_t MakeStream() {
  auto made = std::make_shared<CUstream_st>(current_device);
  made->thread = std::thread(Serve, made.get(), runtime.allocations_made);
  return runtime.streams.emplace(made.get(), made).first->first;
}

// The legacy stream, which here waits for no other.
cudaStream_t OrDefault(cudaStream_t stream) {
  if (stream != nullptr) return stream;
  if (runtime.default_stream == nullptr) runtime.default_stream = MakeStream();
  return runtime.default_stream;
}

cudaError_t Push(cudaStream_t stream, std::function<void()> operation) {
  stream = OrDefault(stream);
  if (!runtime.streams.contains(stream) || stream->device != current_device) {
    return cudaErrorInvalidResourceHandle;
  }
  stream->operations.push_back(std::move(operation));
  ++stream->enqueued;
  runtime.changed.notify_all();
  return cudaSuccess;
}

cudaError_t Await(CUstream_st& stream, uint64_t position, Lock& lock) {
  stream.awaited = std::max(stream.awaited, position);
  runtime.changed.notify_all();
  runtime.changed.wait(lock, [&] { return stream.finished >= position; });
  return cudaSuccess;
}

bool Lies(const void* start, size_t size, int device) {
  const auto* bytes = static_cast<const uint8_t*>(start);
  auto after = runtime.allocations.upper_bound(bytes);
  if (after == runtime.allocations.begin()) return false;
  const auto& [base, allocation] = *--after;
  return allocation.device == device && bytes + size <= base + allocation.size;
}

void Perform(const Operation& operation) {
  runtime.interceptor ? runtime.interceptor(operation) : operation.run();
}

struct Copy {
  void* to;
  const void* from;
  size_t size;
};

// They run last to first. Pageable memory is read at once. A copy to it would
// block, so it is refused.
cudaError_t PushCopies(std::span<const Copy> copies, cudaStream_t stream) {
  using enum Operation::Kind;
  std::deque<Operation> operations;
  for (const auto& [to, from, size] : copies) {
    const bool to_device = Lies(to, size, current_device);
    const bool from_device = Lies(from, size, current_device);
    if (!to_device && !(from_device && Lies(to, size, kPinned))) {
      return cudaErrorInvalidValue;
    }
    ++runtime.copies_made;
    const bool up = !from_device;
    const bool pageable = up && !Lies(from, size, kPinned);
    const std::string early(static_cast<const char*>(from),
                            pageable ? size : 0);
    const bool spoil =
        size > 10'000 && to_device != from_device &&
        Has(up ? Fault::kBadUploads : Fault::kBadDownloads, current_device);
    const std::span destination(static_cast<uint8_t*>(to), size);
    const auto run = [=, source = from] {
      std::memcpy(destination.data(), pageable ? early.data() : source,
                  destination.size());
      if (spoil) destination[destination.size() / 3] ^= 4;
    };
    const Operation::Kind from_there = to_device ? kDeviceCopy : kDownload;
    operations.push_front({up ? kUpload : from_there, destination, run});
  }
  return Push(stream,
              [operations] { std::ranges::for_each(operations, Perform); });
}

bool MayLaunch(const cudaLaunchConfig_t& config, const void* kernel) {
  return config.gridDim.x != 0 && config.blockDim.x <= 1024 &&
         config.dynamicSmemBytes <=
             runtime.kernels[{current_device, kernel}].shared_bytes;
}

void RunKernel(const CUgraphNode_st& kernel) {
  Perform({.kind = Operation::Kind::kKernel,
           .run = [&] { RunGrid(kernel.config, kernel.thread); }});
}

// What was adopted may since have been freed, and given out again.
void Register(const uint8_t* start, Allocation allocation) {
  std::erase_if(runtime.allocations, [&](const auto& entry) {
    return entry.second.is_adopted && entry.first < start + allocation.size &&
           start < entry.first + entry.second.size;
  });
  runtime.allocations[start] = allocation;
}

cudaError_t Allocate(void** memory, size_t size, int device) {
  return Call([&](Lock&) {
    auto* bytes = new (std::align_val_t{256}) uint8_t[size];
    std::memset(bytes, 0xdb, size);
    Register(bytes, {size, device});
    ++runtime.allocations_made;
    *memory = bytes;
    return cudaSuccess;
  });
}

// As in CUDA, this first waits for the device.
cudaError_t Free(void* memory) {
  Lock lock(runtime.mutex);
  for (const auto streams = runtime.streams;
       const auto& [_, stream] : streams) {
    if (stream->device == current_device) {
      Await(*stream, stream->enqueued, lock);
    }
  }
  if (runtime.allocations.erase(static_cast<uint8_t*>(memory)) == 0) {
    std::abort();
  }
  operator delete[](memory, std::align_val_t{256});
  return cudaSuccess;
}

bool Holds(std::span<const uint8_t> bytes, bool pinned) {
  const Lock lock(runtime.mutex);
  return std::ranges::any_of(runtime.allocations, [&](const auto& entry) {
    return (entry.second.device == kPinned) == pinned &&
           memmem(entry.first, entry.second.size, bytes.data(), bytes.size());
  });
}

auto Locked(const auto& action) {
  const Lock lock(runtime.mutex);
  runtime.changed.notify_all();
  return action();
}

}  // namespace

void SetFault(Fault fault) {
  Locked([&] {
    runtime.fault = fault;
    runtime.is_spoiled = false;
  });
}

void Intercept(std::function<void(const Operation&)> interceptor) {
  Locked([&] { runtime.interceptor = std::move(interceptor); });
}

std::vector<std::span<uint8_t>> DeviceMemory() {
  const Lock lock(runtime.mutex);
  std::vector<std::span<uint8_t>> memory;
  for (const auto& [start, allocation] : runtime.allocations) {
    if (allocation.device == kPinned) continue;
    memory.emplace_back(const_cast<uint8_t*>(start), allocation.size);
  }
  return memory;
}

void FailAfterCalls(int count) {
  Locked([&] {
    runtime.calls_to_pass = count;
    runtime.has_failed_call = false;
  });
}

bool HasFailedCall() {
  return Locked([] { return runtime.has_failed_call; });
}

void Adopt(std::span<uint8_t> memory) {
  Locked([&] {
    Register(memory.data(), {memory.size(), 0, /*is_adopted=*/true});
  });
}

void SetDeviceCount(int count) {
  Locked([&] { runtime.devices = count; });
}

void SetSharedMemoryLimit(size_t bytes) {
  Locked([&] { runtime.shared_limit = bytes; });
}

size_t AllocationsMade() {
  return Locked([] { return runtime.allocations_made; });
}

size_t AllocationsLive() {
  return Locked([] { return runtime.allocations.size(); });
}

size_t CopiesMade() {
  return Locked([] { return runtime.copies_made; });
}

size_t CallsMade() {
  return Locked([] { return runtime.calls_made; });
}

bool DeviceMemoryHolds(std::span<const uint8_t> bytes) {
  return Holds(bytes, /*pinned=*/false);
}

bool PinnedMemoryHolds(std::span<const uint8_t> bytes) {
  return Holds(bytes, /*pinned=*/true);
}

cudaError_t LoadKernel(const void* kernel, Binder binder, size_t shared_bytes) {
  return Call([&](Lock&) {
    if (shared_bytes > runtime.shared_limit) return cudaErrorInvalidValue;
    runtime.kernels[{current_device, kernel}] = {binder, shared_bytes};
    return cudaSuccess;
  });
}

cudaError_t Occupancy(int* blocks) {
  return Answer(blocks, [] { return 1; });
}

cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   std::function<void()> thread) {
  return Call([&](Lock&) {
    if (!MayLaunch(config, kernel)) return cudaErrorInvalidValue;
    return Push(config.stream,
                [config, thread] { RunKernel({config, thread}); });
  });
}

}  // namespace stand_in

using stand_in::Answer;
using stand_in::Call;
using stand_in::current_device;
using stand_in::Lock;
using stand_in::runtime;

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorNoDevice) return "cudaErrorNoDevice";
  if (error == cudaErrorIllegalAddress) return "cudaErrorIllegalAddress";
  return error == cudaErrorUnknown ? "cudaErrorUnknown" : "a misuse of CUDA";
}

const char* cudaGetErrorString(cudaError_t /*error*/) {
  return "the stand-in refused";
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Answer(count, [] { return runtime.devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return Answer(device, [] { return current_device; });
}

cudaError_t cudaSetDevice(int device) {
  if (device >= stand_in::Locked([] { return runtime.devices; })) {
    return cudaErrorInvalidDevice;
  }
  current_device = device;
  return Call([](Lock&) { return cudaSuccess; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties,
                                    int /*device*/) {
  *properties = {"Stand-in", stand_in::kProcessors};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                   int /*device*/) {
  return Answer(value, [&]() -> int {
    return attribute == cudaDevAttrMultiProcessorCount ? stand_in::kProcessors
                                                       : runtime.shared_limit;
  });
}

cudaError_t cudaMalloc(void** memory, size_t size) {
  return stand_in::Allocate(memory, size, current_device);
}

cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned /*flags*/) {
  return stand_in::Allocate(memory, size, stand_in::kPinned);
}

cudaError_t cudaFree(void* memory) { return stand_in::Free(memory); }
cudaError_t cudaFreeHost(void* memory) { return stand_in::Free(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from,
                              size_t from_pitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return Call([&](Lock&) {
    const bool to_device = kind != cudaMemcpyDeviceToHost;
    const bool from_device = kind != cudaMemcpyHostToDevice;
    if (width > std::min(to_pitch, from_pitch) ||
        stand_in::Lies(to, width, current_device) != to_device ||
        stand_in::Lies(from, width, current_device) != from_device) {
      return cudaErrorInvalidValue;
    }
    std::vector<stand_in::Copy> rows(height);
    for (size_t i = 0; i < height; ++i) {
      rows[i] = {static_cast<uint8_t*>(to) + i * to_pitch,
                 static_cast<const uint8_t*>(from) + i * from_pitch, width};
    }
    return stand_in::PushCopies(rows, stream);
  });
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from,
                                 const size_t* sizes, size_t count,
                                 cudaMemcpyAttributes* attributes,
                                 size_t* attribute_starts,
                                 size_t attribute_count, cudaStream_t stream) {
  return Call([&](Lock&) {
    if (stream == nullptr || attribute_count != 1 || count == 0 ||
        *attribute_starts != 0 ||
        attributes->srcAccessOrder != cudaMemcpySrcAccessOrderStream) {
      return cudaErrorInvalidValue;
    }
    std::vector<stand_in::Copy> copies(count);
    for (size_t i = 0; i < count; ++i) copies[i] = {to[i], from[i], sizes[i]};
    return stand_in::PushCopies(copies, stream);
  });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width,
                              size_t height, cudaStream_t stream) {
  return Call([&](Lock&) {
    if (width > pitch ||
        !stand_in::Lies(to, (height - 1) * pitch + width, current_device)) {
      return cudaErrorInvalidValue;
    }
    return stand_in::Push(stream, [=] {
      for (size_t i = 0; i < height; ++i) {
        std::memset(static_cast<uint8_t*>(to) + i * pitch, value, width);
      }
    });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream,
                                      unsigned /*flags*/) {
  return Call([&](Lock&) {
    *stream = stand_in::MakeStream();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call([&](Lock& lock) {
    stream = stand_in::OrDefault(stream);
    return stand_in::Await(*stream, stream->enqueued, lock);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned /*flags*/) {
  return Call([&](Lock&) {
    return stand_in::Push(stream,
                          [other = event->stream, at = event->position] {
                            Lock lock(runtime.mutex);
                            stand_in::Await(*other, at, lock);
                          });
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  Lock lock(runtime.mutex);
  stream->closing = true;
  stand_in::Await(*stream, stream->enqueued, lock);
  const auto entry = runtime.streams.extract(stream);
  lock.unlock();
  stream->thread.join();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return Call([&](Lock&) {
    *event = new CUevent_st{current_device};
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Call([&](Lock&) {
    stream = stand_in::OrDefault(stream);
    if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
    event->stream = runtime.streams.at(stream);
    event->position = stream->enqueued + 1;
    return stand_in::Push(stream, [reached = event->reached] {
      *reached = std::chrono::steady_clock::now();
    });
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&](Lock& lock) {
    if (event->stream == nullptr) return cudaSuccess;
    return stand_in::Await(*event->stream, event->position, lock);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                 cudaEvent_t end) {
  *milliseconds =
      std::chrono::duration<float, std::milli>(*end->reached - *start->reached)
          .count();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return Call([&](Lock&) {
    *graph = new CUgraph_st{current_device};
    return cudaSuccess;
  });
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* before, size_t count,
                                   const cudaKernelNodeParams* parameters) {
  return Call([&](Lock&) {
    const auto& [kernel, blocks, threads, shared_bytes, addresses] =
        *parameters;
    const cudaLaunchConfig_t config = {blocks, threads, shared_bytes};
    const stand_in::Binder& bind =
        runtime.kernels[{current_device, kernel}].binder;
    const bool is_in_line = graph->nodes.empty()
                                ? count == 0
                                : count == 1 && *before == &graph->nodes.back();
    if (!is_in_line || !bind || !stand_in::MayLaunch(config, kernel)) {
      return cudaErrorInvalidValue;
    }
    *node = &graph->nodes.emplace_back(config, bind(addresses));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* built, cudaGraph_t graph,
                                 unsigned /*flags*/) {
  return Call([&](Lock&) {
    *built = new CUgraph_st(*graph);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return Call([&](Lock&) {
    if (graph->device != current_device) return cudaErrorInvalidValue;
    return stand_in::Push(stream, [nodes = graph->nodes] {
      std::ranges::for_each(nodes, stand_in::RunKernel);
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return cudaGraphDestroy(graph);
}
