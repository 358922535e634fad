// Power cuts, on a model of a disk: what has been synced stays, and any part of
// the rest may be lost. This program's fsync and fdatasync feed the model.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <random>
#include <set>

#include "common/base/file.h"
#include "tests/server/test_keyring.h"

namespace sm4d::testing {
namespace {

namespace fs = std::filesystem;

// Each file's contents, by its path within the folder.
using Image = std::map<fs::path, std::string>;

// While set, this stands in for the syncs of its thread.
thread_local std::function<void(int)> on_sync;

int Sync(int call, int descriptor) {
  if (!on_sync) return static_cast<int>(syscall(call, descriptor));
  on_sync(descriptor);
  return 0;
}

class Disk {
 public:
  explicit Disk(const fs::path& folder) : folder_(fs::canonical(folder)) {}

  void Sync(int descriptor) {
    const fs::path link = PathOf(descriptor);
    if (!fs::is_directory(link)) {
      synced_[Pin(link)] = ContentsOf(link);
      return;
    }
    const auto is_in_it = [&](const auto& entry) {
      return fs::equivalent((folder_ / entry.first).parent_path(), link);
    };
    std::erase_if(synced_names_, is_in_it);
    for (const auto& entry : Names()) {
      if (is_in_it(entry)) synced_names_.insert(entry);
    }
  }

  // Each name, length and sector that is not synced survives with `chance`.
  Image Cut(double chance) {
    std::bernoulli_distribution survives(chance);
    const std::map<fs::path, ino_t> present = Names();
    std::map<fs::path, ino_t> names = synced_names_;
    std::erase_if(names, [&](const auto& entry) {
      return !present.contains(entry.first) && survives(dice_);
    });
    for (const auto& [name, inode] : present) {
      if (survives(dice_)) names[name] = inode;
    }
    Image image;
    for (const auto& [name, inode] : names) {
      constexpr size_t kSector = 512;
      const std::string written =
          ContentsOf(PathOf(pinned_.at(inode).descriptor()));
      std::string& left = image[name] = synced_[inode];
      if (survives(dice_)) left.resize(written.size());
      const size_t size = std::min(left.size(), written.size());
      for (size_t at = 0; at < size; at += kSector) {
        if (!survives(dice_)) continue;
        written.copy(&left[at], std::min(kSector, size - at), at);
      }
    }
    return image;
  }

 private:
  static fs::path PathOf(int descriptor) {
    return fmt::format("/proc/self/fd/{}", descriptor);
  }

  // An open file's number is not given to another.
  ino_t Pin(const fs::path& path) {
    File file = Must(File::Open(path, O_RDONLY));
    const ino_t inode = Must(file.Stat()).st_ino;
    pinned_.emplace(inode, std::move(file));
    return inode;
  }

  std::map<fs::path, ino_t> Names() {
    std::map<fs::path, ino_t> names;
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      if (!entry.is_regular_file()) continue;
      names[entry.path().lexically_relative(folder_)] = Pin(entry.path());
    }
    return names;
  }

  const fs::path folder_;
  std::mt19937 dice_{1};  // NOLINT(bugprone-random-generator-seed)
  std::map<ino_t, File> pinned_;
  std::map<ino_t, std::string> synced_;
  std::map<fs::path, ino_t> synced_names_;
};

std::map<KeyId, KeyVersion> VersionsIn(const Keyring& keyring) {
  std::map<KeyId, KeyVersion> versions;
  const auto keys = keyring.snapshot();
  for (const auto& [name, key] : keys->keys()) {
    for (const KeyVersion& version : key->versions) {
      versions[version.id] = version;
    }
  }
  return versions;
}

// Whether the daemon starts from `image` with all that it had acknowledged, and
// the backup folder alone has every version that may have encrypted.
absl::Status Survives(const Image& image,
                      std::map<KeyId, KeyVersion> acknowledged) {
  TestKeyring same;
  TestKeyring other;
  same.options.backup_folder = same.folder.path() / "backups";
  fs::create_directory(same.options.backup_folder);
  for (const auto& [name, contents] : image) {
    std::ofstream(same.folder.path() / name, std::ios::binary) << contents;
  }
  SM4D_RETURN_IF_ERROR(same.Reopen());
  const std::map<KeyId, KeyVersion> found = VersionsIn(*same.keyring);
  for (const auto& [id, version] : acknowledged) {
    if (!found.contains(id) || found.at(id).state < version.state) {
      return absl::DataLossError("an acknowledged change is lost");
    }
  }

  SM4D_RETURN_IF_ERROR(other.Reopen());
  const std::string root = ContentsOf(same.options.root.file);
  for (const auto& [name, contents] : image) {
    if (name.extension() != ".backup") continue;
    SM4D_RETURN_IF_ERROR(
        other.backups->Restore(AsBytes(contents), AsBytes(root), false)
            .status());
  }
  const std::map<KeyId, KeyVersion> restored = VersionsIn(*other.keyring);
  for (const auto& [id, version] : found) {
    if (version.backup == BackupState::kDone && !restored.contains(id)) {
      return absl::DataLossError("a version that encrypts is in no backup");
    }
  }
  return absl::OkStatus();
}

// Cuts the power before every sync and after every step of a keyring's life,
// and returns the first loss.
absl::Status CutPowerThroughout(const std::string& after_opening) {
  TestKeyring live;
  live.options.backup_folder = live.folder.path() / "backups";
  live.options.backups_kept = 1;
  fs::create_directory(live.options.backup_folder);
  Disk disk(live.folder.path());
  std::map<KeyId, KeyVersion> acknowledged;
  // With the last that was acknowledged before each could be seen.
  std::map<Image, std::map<KeyId, KeyVersion>> cuts;
  const auto cut = [&] {
    for (const double chance : {0.0, 0.5, 1.0}) {
      cuts[disk.Cut(chance)] = acknowledged;
    }
  };
  const auto acknowledge = [&](const auto& result) {
    EXPECT_THAT(result, IsOk());
    acknowledged = VersionsIn(*live.keyring);
    cut();
    live.backups->Sync();
    cut();
  };

  on_sync = [&](int descriptor) {
    cut();
    disk.Sync(descriptor);
  };
  acknowledge(live.Reopen());
  acknowledge(live.database->Execute(after_opening));
  Keyring& keyring = *live.keyring;
  acknowledge(keyring.Create("a", Purpose::kAead));
  acknowledge(keyring.RotateRoot());
  acknowledge(keyring.Rotate("a"));
  acknowledge(keyring.Apply(Transition::kDisable, "a", 1));
  EXPECT_THAT(keyring.Apply(Transition::kDestroy, "a", 1), IsOk());
  live.now += live.options.destroy_wait.count();
  acknowledge(keyring.RunSchedule());
  EXPECT_EQ(live.Key("a")->versions[0].state, VersionState::kDestroyed);
  EXPECT_EQ(live.Key("a")->versions[1].backup, BackupState::kDone);

  on_sync = [](int /*descriptor*/) {};
  absl::Status status;
  for (const auto& [image, expected] : cuts) {
    if (status.ok()) status = Survives(image, expected);
  }
  on_sync = nullptr;
  return status;
}

TEST(PowerCutTest, LosesNothingThatWasAcknowledged) {
  EXPECT_THAT(CutPowerThroughout("SELECT 1"), IsOk());
}

TEST(PowerCutTest, TheModelCatchesADatabaseThatDoesNotSync) {
  EXPECT_FALSE(CutPowerThroughout("PRAGMA synchronous = OFF").ok());
}

}  // namespace
}  // namespace sm4d::testing

extern "C" int fsync(int fd) { return sm4d::testing::Sync(SYS_fsync, fd); }

extern "C" int fdatasync(int fildes) {
  return sm4d::testing::Sync(SYS_fdatasync, fildes);
}
