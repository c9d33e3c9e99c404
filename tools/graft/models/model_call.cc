#include "graft/tools/graft/models/model_call.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graft/ir/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model_file.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {

std::vector<Option> ModelCall::Describe(std::vector<Option> more,
                                        bool takes_folder) {
  more.insert(
      more.begin(),
      {Reads(Content::kModel,
             {"MODEL", &path, "A torch.export archive or a TorchScript file"}),
       Reads(Content::kInputs,
             {"--inputs", &inputs_path,
              absl::StrCat(
                  "One call's inputs (.safetensors, .npz, .npy or torch.save)",
                  takes_folder ? ", or a folder of successive calls" : "",
                  "; by default, the archive's own samples"),
              takes_folder ? "PATH" : "FILE"}),
       {"--mmap", &map_file,
        "Map an archive's weights from MODEL itself, which must then not be "
        "overwritten meanwhile"}});
  return more;
}

absl::StatusOr<Model> ModelCall::Load() const {
  return LoadModel(path, {.map_file = map_file});
}

absl::StatusOr<std::optional<Values>> ModelCall::FindInputs(
    const Model& model) const {
  if (!inputs_path.empty()) return ReadInputs(model, inputs_path);
  if (model.sample_inputs()) return DeepCopy(*model.sample_inputs());
  if (!model.methods().empty() && model.graph().inputs().empty())
    return Values();
  return std::nullopt;
}

absl::StatusOr<Values> ModelCall::RequireInputs(const Model& model) const {
  ABSL_ASSIGN_OR_RETURN(std::optional<Values> inputs, FindInputs(model));
  if (inputs) return *std::move(inputs);
  return absl::FailedPreconditionError(
      absl::StrCat(path,
                   ": it holds no sample inputs that graft can read; pass some "
                   "with --inputs"));
}

std::vector<Option> EngineFlags::Describe(std::vector<Option> first) {
  first.insert(
      first.end(),
      {{"--no-onednn", &no_onednn, "Use no tuned kernel"},
       {"--no-winograd", &no_winograd, "Convolve by the direct algorithm"},
       {"--measure", &measure,
        "Choose each layer's kernel by timing the candidates"},
       {.names = "--precision",
        .target = &precision,
        .help = "bf16 allows bfloat16 products with float32 sums, where they "
                "are faster; f32 by default",
        .choices = {"f32", "bf16"}}});
  return first;
}

absl::StatusOr<EngineOptions> EngineFlags::options() const {
  EngineOptions options = {
      .onednn = !no_onednn, .winograd = !no_winograd, .measure = measure};
  if (precision == "f32") return options;
  if (no_onednn) {
    return UsageError(
        "--precision is for tuned kernels; leave --no-onednn out");
  }
  if (ProcessorSupports(EnginePrecision::kBfloat16)) {
    options.precision = EnginePrecision::kBfloat16;
  } else {
    Warn(
        "this processor has no bfloat16 instructions, so the model runs in "
        "float32");
  }
  return options;
}

nlohmann::ordered_json PlanToJson(const Plan& plan) {
  constexpr const char* kKinds[] = {"kernel", "reorder", "fallback"};
  nlohmann::ordered_json steps = nlohmann::ordered_json::array();
  for (const PlanStep& step : plan.steps) {
    nlohmann::ordered_json& item = steps.emplace_back();
    item["kind"] = kKinds[static_cast<int>(step.kind)];
    item["kernel"] = step.kernel;
    item["implementation"] = step.implementation;
    item["operators"] = step.operators;
    item["layers"] = step.layers;
    item["in_place"] = step.in_place;
    item["int8"] = step.int8;
    item["bf16"] = step.bfloat16;
    item["flops"] = step.flops;
    if (!step.reason.empty()) item["reason"] = step.reason;
    if (step.milliseconds > 0) item["ms"] = step.milliseconds;
  }
  return {{"steps", std::move(steps)},
          {"arena_bytes", plan.arena_bytes},
          {"libtorch_share", plan.ShareOnLibTorch()}};
}

std::string PrintableLines(absl::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, absl::string_view line) {
                         *out += Printable(line);
                       });
}

}  // namespace graft::cli
