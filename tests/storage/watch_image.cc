// Preloaded into nbdkit. It notes each write and sync of the image in the file
// $WATCH_LOG, and fails them while the file $WATCH_FAULT exists.

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace {

template <typename Result, typename... Arguments>
Result Watch(const char* name, int fault, Arguments... arguments) {
  if (access(std::getenv("WATCH_FAULT"), F_OK) == 0) {
    errno = fault;
    return -1;
  }
  const auto real =
      reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name));
  const Result result = real(arguments...);
  if (std::FILE* log = std::fopen(std::getenv("WATCH_LOG"), "a")) {
    std::fprintf(log, "%s\n", name);
    std::fclose(log);
  }
  return result;
}

}  // namespace

extern "C" ssize_t pwritev(int descriptor, const iovec* parts, int count,
                           off_t offset) {
  return Watch<ssize_t>("pwritev", ENOSPC, descriptor, parts, count, offset);
}

extern "C" int fdatasync(int descriptor) {
  return Watch<int>("fdatasync", EIO, descriptor);
}
