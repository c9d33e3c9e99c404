#include "graft/tools/graft/invoke.h"

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <torch/headeronly/version.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/bazel/version.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/tools/graft/file_clashes.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

constexpr int kMaxThreads = 1024;

// Shows LibTorch's warnings as graft's own. Its notices of deprecation are for
// whoever wrote the model, and would bury an error.
class WarningPrinter : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (!absl::StrContains(warning.msg(), "deprecated")) Warn(warning.msg());
  }
};

absl::Status Prepare(Command& command, CommonOptions options) {
  // `bazel run` starts a program in its runfiles.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::filesystem::current_path(folder);
  }
  std::vector<Option> all = command.Describe().options;
  std::ranges::copy(options.Describe(), std::back_inserter(all));
  ABSL_RETURN_IF_ERROR(CheckFileClashes(all));
  if (options.threads > kMaxThreads) {
    return UsageError(absl::StrCat("--threads may be at most ", kMaxThreads));
  }
  if (options.threads > 0) at::set_num_threads(options.threads);
  for (const std::string& path : options.op_libraries) {
    if (dlopen(std::filesystem::absolute(path).c_str(),
               RTLD_NOW | RTLD_GLOBAL) == nullptr) {
      return absl::NotFoundError(
          absl::StrCat(dlerror(),
                       "; --op-library takes a shared library built for "
                       "LibTorch " TORCH_VERSION));
    }
  }
  command.set_op_libraries(options.op_libraries);
  return absl::OkStatus();
}

absl::Status Print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() &&
      std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot write to standard output");
}

}  // namespace

std::vector<Option> CommonOptions::Describe() {
  return {{"--json", &json, "Print one JSON object instead of text"},
          {"--threads", &threads,
           "Threads for each call; by default, one for each core", "N"},
          Reads(Content::kLibrary,
                {"--op-library", &op_libraries,
                 "A shared library of custom operators to load", "FILE"})};
}

int Invoke(Command& command, const CommonOptions& options) {
  using Json = nlohmann::ordered_json;
  WarningPrinter printer;
  const c10::WarningUtils::WarningHandlerGuard warnings(&printer);
  std::string text;
  Json json = Json::object();
  absl::Status status = CatchExceptions([&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(Prepare(command, options));
    return command.Run({text, json});
  });
  if (status.ok() || ExitStatus(status) == 3) {
    // A name from a file need not be valid UTF-8.
    status.Update(Print(
        options.json
            ? json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"
            : text));
  }
  if (!status.ok())
    absl::FPrintF(stderr, "graft: %s\n", Printable(status.message()));
  return ExitStatus(status);
}

std::string Version() {
  return absl::StrCat("graft ", kVersion, " (LibTorch " TORCH_VERSION ")");
}

}  // namespace graft::cli
