#include "graft/tools/graft/quantize/subject.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/status.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/model_file.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"
#include "graft/tools/graft/eval_mode/eval_mode.h"
#include "graft/tools/graft/terminal.h"

namespace graft::cli {

namespace {

// A table loads without LibTorch, and so cannot find these faults itself.
absl::Status CheckCanQuantize(const PatternTable& table) {
  if (!table.HasWeightedRole()) {
    return absl::InvalidArgumentError(
        "the table gives no operator a role with a weight, so nothing could be "
        "quantized; add `extends: \"x86\"`");
  }
  absl::flat_hash_set<std::string> known;
  for (const c10::OperatorName& op :
       c10::Dispatcher::singleton().getAllOpNames()) {
    known.insert(absl::StrReplaceAll(op.name, {{"::", "."}}));
  }
  for (const std::string& name : table.AtenFunctions()) {
    // The operators of another library may not be loaded.
    const bool is_pytorchs = absl::StartsWithIgnoreCase(name, "aten.") ||
                             absl::StartsWithIgnoreCase(name, "torch.") ||
                             !absl::StrContains(name, '.');
    if (is_pytorchs && !known.contains(name)) {
      return absl::NotFoundError(
          absl::StrCat("there is no ATen operator \"", name, "\""));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string CountOfCalls(size_t calls) {
  return absl::StrCat(calls, calls == 1 ? " call" : " calls");
}

std::vector<Option> Subject::Options(bool needs_calibration) {
  return {
      Reads(Content::kModel,
            {"MODEL", &model_path_, "A float model: .pt2 or TorchScript"}),
      Reads(Content::kInputs,
            {"--calibration", &calibration_path_,
             "Typical inputs: a tensor file, or a folder of them", "DATA",
             needs_calibration}),
      Reads(Content::kPatternTable,
            {"--patterns", &patterns_path_,
             "A table of the operators that fuse, in place of the x86 one",
             "FILE"}),
  };
}

absl::Status Subject::LoadPatterns() {
  if (patterns_path_.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(patterns_path_));
  absl::StatusOr<PatternTable> table = PatternTable::Parse(text);
  ABSL_RETURN_IF_ERROR(InContext(patterns_path_, table.status()));
  ABSL_RETURN_IF_ERROR(InContext(patterns_path_, CheckCanQuantize(*table)));
  patterns_ = *std::move(table);
  return absl::OkStatus();
}

absl::Status Subject::Load(Output output) {
  ABSL_RETURN_IF_ERROR(LoadPatterns());
  ABSL_ASSIGN_OR_RETURN(model_, LoadModel(model_path_));
  ABSL_RETURN_IF_ERROR(SwitchToEvalMode(model_path_, *model_, output));
  PrepareOptions options = {.patterns = &patterns()};
  if (has_calibration()) {
    ABSL_ASSIGN_OR_RETURN(calibration_, Open(calibration_path_));
    ABSL_ASSIGN_OR_RETURN(options.example_inputs, calibration_->Read(0));
  }
  absl::StatusOr<Model> prepared = Prepare(*model_, options);
  ABSL_RETURN_IF_ERROR(InContext(model_path_, prepared.status()));
  prepared_ = *std::move(prepared);
  return absl::OkStatus();
}

absl::StatusOr<Dataset> Subject::Open(const std::string& path) const {
  return Dataset::Open(*model_, path);
}

absl::StatusOr<Statistics> Subject::Calibrate(const Dataset& data) const {
  ProgressBar bar;
  absl::StatusOr<Statistics> statistics = graft::Calibrate(
      prepared(), data, {.progress = [&](size_t done, size_t total) {
        bar.Update("calibrating", done, total);
      }});
  if (statistics.ok() ||
      absl::StartsWith(statistics.status().message(), calibration_path_)) {
    return statistics;
  }
  return InContext(calibration_path_, statistics.status());
}

}  // namespace graft::cli
