// Runs the `graft` program in a test.

#ifndef GRAFT_TOOLS_GRAFT_QUANTIZE_COMMAND_TEST_H_
#define GRAFT_TOOLS_GRAFT_QUANTIZE_COMMAND_TEST_H_

#include <cstdlib>
#include <filesystem>
#include <string>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/testing.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "nlohmann/json.hpp"

namespace graft {

class CommandTest : public testing::Test {
 protected:
  // "$OUT" is the test's own folder, and "$DATA" that of make_models.py.
  std::string Expand(absl::string_view text) const {
    return absl::StrReplaceAll(
        text, {{"$OUT", folder_}, {"$DATA", "tools/graft/quantize/testdata"}});
  }

  // Runs a line that starts with "graft", and returns its exit status.
  int Run(absl::string_view command) {
    const std::string line = Expand(
        absl::StrCat("tools/graft/", command, " --json >$OUT/out 2>$OUT/err"));
    const int status =
        std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    report_ = nlohmann::json::parse(Content("$OUT/out"), nullptr, false);
    errors_ = Content("$OUT/err");
    return WEXITSTATUS(status);
  }

  std::string Content(absl::string_view path) const {
    return ReadFile(Expand(path)).value();
  }
  bool Exists(absl::string_view path) const {
    return std::filesystem::exists(Expand(path));
  }
  Model Load(absl::string_view path) const {
    return LoadModel(Expand(path)).value();
  }
  void Save(const Model& model, absl::string_view path) const {
    ABSL_CHECK_OK(SaveModel(model, Expand(path)));
  }

  const std::string folder_ = NewFolder();
  nlohmann::json report_;
  std::string errors_;
};

}  // namespace graft

#endif  // GRAFT_TOOLS_GRAFT_QUANTIZE_COMMAND_TEST_H_
