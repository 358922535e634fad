// The threads of jobs, for ThreadSanitizer above all. tests/e2e checks what
// jobs write.

#include <fstream>

#include "server/app/daemon.h"
#include "server/jobs/control/job_service.h"
#include "tests/server/test_peer.h"

namespace sm4d::testing {
namespace {

class JobThreadsTest : public ::testing::Test {
 protected:
  // Several batches.
  static constexpr size_t kFiles = 600;

  JobThreadsTest() {
    std::filesystem::create_directories(folder_.path() / "store/plain");
    for (size_t i = 0; i < kFiles; ++i) {
      std::ofstream(folder_.path() / fmt::format("store/plain/{}", i)) << i;
    }
    Restart();
    Must(Await<NamedKeyPtr>([&](Reply<NamedKeyPtr> reply) {
      daemon_->keys().Create({Administrator()}, "k", Purpose::kAead, false,
                             std::move(reply));
    }));
  }

  void Restart() {
    daemon_.reset();
    DaemonOptions options = {.state = folder_.path() / "state",
                             .compute_threads = 3};
    options.jobs.stores["s"].folder = folder_.path() / "store";
    daemon_ = Must(Daemon::Start(options));
  }

  std::string StartEncrypting(const std::string& to, uint64_t rate = 0) {
    return Must(Await<JobRecord>([&](Reply<JobRecord> reply) {
             daemon_->jobs().Start({Administrator()},
                                   {.kind = JobKind::kEncrypt,
                                    .source = "s:plain",
                                    .destination = to,
                                    .key_name = "k",
                                    .bytes_per_second = rate},
                                   std::move(reply));
           }))
        .id;
  }

  JobRecord EndOf(const std::string& id) {
    for (;;) {
      JobRecord job = Must(Await<JobRecord>([&](Reply<JobRecord> reply) {
        daemon_->jobs().Get({Administrator()}, id, std::chrono::seconds(60),
                            std::move(reply));
      }));
      if (HasEnded(job.state)) return job;
    }
  }

  TemporaryFolder folder_;
  std::unique_ptr<Daemon> daemon_;
};

TEST_F(JobThreadsTest, JobsRunBesideOnesThatAreCancelledOrCutOff) {
  const std::string quick = StartEncrypting("s:quick");
  const std::string cancelled = StartEncrypting("s:cancelled", 1);
  const std::string cut_off = StartEncrypting("s:cut-off", 1);
  EXPECT_EQ(EndOf(quick).counts.changed_objects, kFiles);
  Must(Await<JobRecord>([&](Reply<JobRecord> reply) {
    daemon_->jobs().Cancel({Administrator()}, cancelled, std::move(reply));
  }));
  EXPECT_EQ(EndOf(cancelled).state, JobState::kCancelled);

  Restart();
  EXPECT_EQ(EndOf(cut_off).state, JobState::kInterrupted);
  EXPECT_EQ(StartEncrypting("s:cut-off"), cut_off);
  const JobRecord resumed = EndOf(cut_off);
  EXPECT_EQ(resumed.state, JobState::kDone);
  EXPECT_EQ(resumed.counts.changed_objects + resumed.counts.skipped_objects,
            kFiles);
}

}  // namespace
}  // namespace sm4d::testing
