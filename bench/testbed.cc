#include "bench/testbed.h"

#include <fcntl.h>

#include <cstdlib>
#include <thread>

#include "bench/echo_server.h"
#include "common/state_paths.h"

namespace sm4d::bench {
namespace {

namespace fs = std::filesystem;

std::string ProgramNamed(const std::string& name) {
  return fs::canonical("/proc/self/exe").parent_path() / name;
}

}  // namespace

Testbed::Folder::Folder() {
  std::string pattern = "/dev/shm/sm4bench-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) Check(FileError("make", pattern));
  path = pattern;
}

Testbed::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

Testbed::Testbed(const sm4::Backend& backend)
    : log_(Checked(File::Open(Path("log"), O_WRONLY | O_CREAT))),
      daemon_({ProgramNamed("sm4d"), "--state", Path("state"), "--gpu", "off",
               "--cpu-backend", std::string(backend.name)},
              {0, 1, log_.descriptor()}),
      echo_({ProgramNamed("sm4bench"), std::string(kEchoServerCommand),
             echo_socket()}),
      client_(Checked(Client::Create(SocketIn(Path("state")).native()))) {
  for (int waits = 0;
       waits < 200 && !(fs::exists(echo_socket()) && client_.GetStatus().ok());
       ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  Check(client_.CreateKey(kKey).status());
}

std::vector<std::string> Testbed::Sm4ctl(
    std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(),
                   {ProgramNamed("sm4ctl"), "--server", client_.address()});
  return arguments;
}

}  // namespace sm4d::bench
