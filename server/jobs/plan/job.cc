#include "server/jobs/plan/job.h"

namespace sm4d {

JobCounts& JobCounts::operator+=(const JobCounts& more) {
  listed_objects += more.listed_objects;
  listed_bytes += more.listed_bytes;
  changed_objects += more.changed_objects;
  changed_bytes += more.changed_bytes;
  skipped_objects += more.skipped_objects;
  failed_objects += more.failed_objects;
  passed_bytes += more.passed_bytes;
  deleted_sources += more.deleted_sources;
  for (const auto& [id, tally] : more.keys) {
    KeyTally& sum = keys[id];
    sum.key_name = tally.key_name;
    sum.version = tally.version;
    sum.objects += tally.objects;
    sum.noncurrent_objects += tally.noncurrent_objects;
  }
  return *this;
}

}  // namespace sm4d
