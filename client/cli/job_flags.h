// The options of `sm4ctl job run`.

#ifndef CLIENT_CLI_JOB_FLAGS_H_
#define CLIENT_CLI_JOB_FLAGS_H_

#include <CLI/CLI.hpp>
#include <string>

#include "client/cpp/client.h"
#include "common/text/sheet_options.h"
#include "sm4d/v1/jobs.pb.h"

namespace sm4d::cli {

// It must outlive the parsing.
class JobFlags {
 public:
  // Options that do not go with the kind, or with each other, are then refused
  // as wrong usage.
  void AddTo(CLI::App& command);

  // All but what has to be read from the next two.
  const v1::JobSpec& spec() const { return spec_; }
  const std::string& manifest_path() const { return manifest_path_; }
  const std::string& sample_path() const { return sample_path_; }

 private:
  void AddChoiceOfObjects(CLI::App& command);
  void AddMigration(CLI::App& command);
  void Finish(const CLI::App& command);

  v1::JobSpec spec_;
  std::string manifest_path_;
  SheetOptions sheet_;
  std::string sample_path_;
  v1::LegacySource legacy_;
  RawOptions format_;
  uint32_t from_version_ = 0;
};

// As the command line spells it.
std::string KindText(v1::JobKind kind);

}  // namespace sm4d::cli

#endif  // CLIENT_CLI_JOB_FLAGS_H_
