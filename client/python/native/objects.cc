#include <unistd.h>

#include <deque>

#include "client/python/native/module.h"
#include "client/python/native/range_reader.h"
#include "sm4/backend.h"

namespace sm4d::python {
namespace {

// Keeps an object's memory where it is.
class WritableBuffer {
 public:
  explicit WritableBuffer(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_WRITABLE) != 0) {
      throw nb::python_error();
    }
  }
  WritableBuffer(const WritableBuffer&) = delete;
  WritableBuffer& operator=(const WritableBuffer&) = delete;
  ~WritableBuffer() { PyBuffer_Release(&view_); }

  MutableBytes bytes() const {
    return {static_cast<uint8_t*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_ = {};
};

nb::bytes Crypt(const ChunkKey& key, const ChunkRun& run, Bytes input) {
  ThrowIf(run.Flaw());
  const NewBytes output(run.output_bytes());
  {
    const nb::gil_scoped_release unlocked;
    ChunkJobs jobs;
    jobs.Fill(key, run, input, output.contents);
    sm4::Run(jobs.jobs());
    ThrowIf(jobs.Failure());
  }
  return output.object;
}

ChunkKey KeyOf(const nb::bytes& key, const nb::bytes& nonce) {
  return {ViewOfSize<sm4::kKeyBytes>(key),
          ViewOfSize<sm4::kGcmNonceBytes>(nonce)};
}

class Sealer {
 public:
  Sealer(const nb::bytes& key, const nb::bytes& nonce)
      : key_(KeyOf(key, nonce)) {}

  // The GIL guards the count.
  nb::bytes Seal(const nb::bytes& data, bool ends_object) {
    if (getpid() != process_) {
      throw std::logic_error("another process began this object");
    }
    const ChunkRun run = {Direction::kEncrypt, next_chunk_, data.size(),
                          ends_object};
    next_chunk_ += run.chunk_count();
    return Crypt(key_, run, View(data));
  }

 private:
  const ChunkKey key_;
  const pid_t process_ = getpid();
  uint64_t next_chunk_ = 0;
};

nb::bytes Open(const ChunkKey& key, uint64_t first_chunk, const nb::bytes& data,
               bool ends_object) {
  return Crypt(key,
               {Direction::kDecrypt, first_chunk, data.size(), ends_object},
               View(data));
}

nb::bytes ReadToEnd(const ChunkKey& key, int descriptor, uint64_t object_bytes,
                    uint64_t offset) {
  const ObjectFile file = {descriptor, object_bytes};
  const uint64_t size = file.PlaintextBytes();
  const NewBytes output(size - std::min(offset, size));
  {
    const nb::gil_scoped_release unlocked;
    const Range range = {std::min(offset, size), output.contents};
    OpenRanges(key, file, {&range, 1});
  }
  return output.object;
}

void ReadInto(const ChunkKey& key, int descriptor, uint64_t object_bytes,
              const nb::sequence& pairs) {
  std::deque<WritableBuffer> buffers;
  std::vector<Range> ranges;
  for (const nb::handle pair : pairs) {
    ranges.push_back(
        {nb::cast<uint64_t>(pair[0]), buffers.emplace_back(pair[1]).bytes()});
  }
  const nb::gil_scoped_release unlocked;
  OpenRanges(key, {descriptor, object_bytes}, ranges);
}

}  // namespace

void AddObjects(nb::module_& module) {
  const nb::exception<DamagedError> damaged(module, "DamagedError");
  nb::class_<Sealer>(module, "Sealer")
      .def(nb::init<nb::bytes, nb::bytes>())
      .def("seal", &Sealer::Seal);
  nb::class_<ChunkKey>(module, "ChunkKey")
      .def("__init__",
           [](ChunkKey* self, const nb::bytes& key, const nb::bytes& nonce) {
             new (self) ChunkKey(KeyOf(key, nonce));
           })
      .def("open", Open)
      .def("read_to_end", ReadToEnd)
      .def("read_into", ReadInto);
}

}  // namespace sm4d::python
