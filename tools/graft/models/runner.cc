#include "graft/tools/graft/models/runner.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "graft/ir/status.h"

namespace graft::cli {

std::vector<Option> Runner::Describe(std::vector<Option> more) {
  more.push_back(
      {.names = "--engine",
       .target = &engine_name_,
       .help = "The tuned engine (default), or the reference interpreter",
       .choices = {"tuned", "reference"}});
  return call_.Describe(flags_.Describe(std::move(more)),
                        /*takes_folder=*/true);
}

absl::Status Runner::Load() {
  if (engine_name_ == "reference" && flags_.precision != "f32") {
    return UsageError("--precision is the tuned engine's; leave --engine out");
  }
  ABSL_ASSIGN_OR_RETURN(const EngineOptions options, flags_.options());
  ABSL_ASSIGN_OR_RETURN(model_, call_.Load());
  return InContext(call_.path, CreateEngine(options));
}

bool Runner::has_stream() const {
  std::error_code ignored;
  return std::filesystem::is_directory(call_.inputs_path, ignored);
}

absl::StatusOr<Dataset> Runner::OpenStream() const {
  return Dataset::Open(*model_, call_.inputs_path);
}

absl::StatusOr<Values> Runner::Run(const Values& inputs,
                                   const std::string& file) {
  absl::StatusOr<Values> outputs = session_  ? session_->Run(inputs)
                                   : engine_ ? engine_->Run(inputs)
                                             : interpreter_->Run(inputs);
  if (!outputs.ok())
    return InContext(file.empty() ? call_.path : file, outputs.status());
  return outputs;
}

absl::Status Runner::CreateEngine(const EngineOptions& options) {
  if (engine_name_ == "reference") {
    ABSL_ASSIGN_OR_RETURN(interpreter_, Interpreter::Create(*model_));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(engine_, Engine::Create(*model_, options));
  if (has_stream()) {
    ABSL_ASSIGN_OR_RETURN(session_, Session::Create(*engine_));
  }
  return absl::OkStatus();
}

}  // namespace graft::cli
