// nbdkit's entry points. docs/storage.md describes the parameters.

#define NBDKIT_API_VERSION 2
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
#include <nbdkit-plugin.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdio>
#include <exception>
#include <string_view>

#include "client/nbd/served_disk.h"

namespace sm4d::nbd {
namespace {

enum class Trimming : uint8_t { kErase, kPunch, kOff };

constexpr char kHelp[] =
    "[file=]IMAGE          From `sm4ctl disk create` or `import` (required).\n"
    "server=ADDR           As for sm4ctl [$SM4D_SERVER, or the default "
    "socket].\n"
    "cipher-in=PLACE       daemon, or client to be handed the disk's key "
    "[daemon].\n"
    "timeout=SECONDS       How long I/O waits for the daemon [60].\n"
    "readonly=true         Never write, and let other readers share the "
    "image.\n"
    "trim=erase|punch|off  punch frees space, but shows which is free "
    "[erase].\n"
    "allow-plaintext=true  Serve TCP and vsock clients that use no TLS.";

// Fails when nbdkit is stopping, or the client has gone.
bool Pause(std::chrono::milliseconds time) {
  return nbdkit_nanosleep(time.count() / 1000,
                          time.count() % 1000 * 1'000'000) == 0;
}

struct State {
  DiskSettings settings = {.patience = {std::chrono::seconds(60), Pause}};
  Trimming trimming = Trimming::kErase;
  bool allows_plaintext = false;
  std::unique_ptr<ServedDisk> served;
};

State state;

EncryptedDisk& Disk() { return state.served->disk(); }

// Reports a failure as nbdkit wants it, and keeps exceptions out of C.
int Answer(const auto& work) noexcept {
  int error = EIO;
  try {
    const absl::Status status = work();
    if (status.ok()) return 0;
    nbdkit_error("%s", MessageOf(status).c_str());
    // Only from the image's file system. QEMU then pauses its guest.
    if (absl::IsResourceExhausted(status)) error = ENOSPC;
  } catch (const std::exception& failure) {
    nbdkit_error("%s", failure.what());
  }
  nbdkit_set_error(error);
  return -1;
}

int Configure(const char* key, const char* value) {
  const std::string_view name = key;
  const std::string_view text = value;
  if (name == "file" && state.settings.image.empty()) {
    state.settings.image = text;
  } else if (name == "server" && !text.empty()) {
    state.settings.server = text;
  } else if (const auto place = CipherInNamed(text);
             name == "cipher-in" && place) {
    state.settings.cipher_in = *place;
  } else if (name == "timeout") {
    uint16_t seconds = 0;
    if (nbdkit_parse_uint16_t(key, value, &seconds) != 0) return -1;
    state.settings.patience.limit = std::chrono::seconds(seconds);
  } else if (name == "readonly") {
    const int readonly = nbdkit_parse_bool(value);
    if (readonly < 0) return -1;
    state.settings.access =
        readonly != 0 ? ImageAccess::kRead : ImageAccess::kWrite;
  } else if (name == "allow-plaintext") {
    const int allowed = nbdkit_parse_bool(value);
    if (allowed < 0) return -1;
    state.allows_plaintext = allowed != 0;
  } else if (name == "trim" && text == "erase") {
    state.trimming = Trimming::kErase;
  } else if (name == "trim" && text == "punch") {
    state.trimming = Trimming::kPunch;
  } else if (name == "trim" && text == "off") {
    state.trimming = Trimming::kOff;
  } else {
    nbdkit_error(
        "%s is unknown, repeated or has a bad value; the parameters are "
        "file=IMAGE, server=ADDR, cipher-in=daemon|client|auto, "
        "timeout=SECONDS, readonly=true, "
        "trim=erase|punch|off and allow-plaintext=true",
        Quoted(name).c_str());
    return -1;
  }
  return 0;
}

absl::Status OpenDisk() {
  if (state.settings.image.empty()) {
    return Error(Code::kInvalidArgument,
                 "name the image to serve, with file=IMAGE");
  }
  SM4D_ASSIGN_OR_RETURN(state.served, ServedDisk::Open(state.settings));
  if (const std::string warning = state.served->HeaderWarning();
      !warning.empty()) {
    std::fprintf(stderr, "nbdkit: sm4d: warning: %s\n", warning.c_str());
  }
  return absl::OkStatus();
}

// Even loopback is open to every user of the machine.
bool PeerIsOnNetwork() {
  sockaddr_storage peer = {};
  socklen_t size = sizeof(peer);
  return nbdkit_peer_name(reinterpret_cast<sockaddr*>(&peer), &size) != 0 ||
         peer.ss_family != AF_UNIX;
}

void* Connect(int /*readonly*/) {
  if (state.allows_plaintext || nbdkit_is_tls() == 1 || !PeerIsOnNetwork()) {
    return &state;
  }
  nbdkit_error(
      "refused a client that is neither on a Unix socket nor using TLS, since "
      "it would get the disk in plaintext; start nbdkit with --unix or "
      "--tls=require, or give allow-plaintext=true");
  return nullptr;
}

int Read(void* /*handle*/, void* out, uint32_t size, uint64_t offset,
         uint32_t /*flags*/) {
  return Answer(
      [&] { return Disk().Read(offset, {static_cast<uint8_t*>(out), size}); });
}

int Write(void* /*handle*/, const void* data, uint32_t size, uint64_t offset,
          uint32_t /*flags*/) {
  return Answer([&] {
    return Disk().Write(offset, {static_cast<const uint8_t*>(data), size});
  });
}

int Zero(void* /*handle*/, uint32_t size, uint64_t offset, uint32_t /*flags*/) {
  return Answer([&] { return Disk().Zero(offset, size); });
}

int Trim(void* /*handle*/, uint32_t size, uint64_t offset, uint32_t /*flags*/) {
  return Answer([&] {
    return state.trimming == Trimming::kPunch ? Disk().Punch(offset, size)
                                              : Disk().Erase(offset, size);
  });
}

int Flush(void* /*handle*/, uint32_t /*flags*/) {
  return Answer([] { return Disk().Flush(); });
}

int BlockSizes(void* /*handle*/, uint32_t* least, uint32_t* preferred,
               uint32_t* most) {
  *least = 1;
  *preferred = Disk().shape().sector_bytes;
  *most = 32 * kMebibyte;
  return 0;
}

nbdkit_plugin Describe() {
  nbdkit_plugin plugin = {};
  plugin.name = "sm4d";
  plugin.longname = "sm4d encrypted disk";
  plugin.version = SM4D_VERSION;
  plugin.description =
      "Serves a disk encrypted with SM4-XTS, whose key sm4d keeps.";
  plugin.config = Configure;
  plugin.config_help = kHelp;
  plugin.magic_config_key = "file";
  plugin.get_ready = [] { return Answer(OpenDisk); };
  plugin.after_fork = [] {
    return Answer([] { return state.served->Start(); });
  };
  plugin.unload = [] { state.served.reset(); };

  plugin.open = Connect;
  plugin.get_size = [](void*) -> int64_t { return Disk().shape().disk_bytes; };
  plugin.block_size = BlockSizes;
  plugin.can_write = [](void*) -> int {
    return state.settings.access == ImageAccess::kWrite;
  };
  plugin.can_trim = [](void*) -> int {
    return state.trimming != Trimming::kOff;
  };
  // nbdkit then flushes before it answers such a request.
  plugin.can_fua = [](void*) { return NBDKIT_FUA_EMULATE; };
  // All connections share one descriptor and one set of locks, and no cache.
  plugin.can_multi_conn = [](void*) { return 1; };

  plugin.pread = Read;
  plugin.pwrite = Write;
  plugin.zero = Zero;
  plugin.trim = Trim;
  plugin.flush = Flush;
  return plugin;
}

nbdkit_plugin description = Describe();

}  // namespace
}  // namespace sm4d::nbd

NBDKIT_REGISTER_PLUGIN(sm4d::nbd::description)
