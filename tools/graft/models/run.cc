// graft run and graft bench: calls of a model on either engine.

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/tools/graft/models/model_call.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

// A loaded model on the engine that the options choose.
class Runner {
 public:
  std::vector<Option> Describe(std::vector<Option> more) {
    more.push_back(
        {.names = "--engine",
         .target = &engine_name_,
         .help = "The tuned engine (default), or the reference interpreter",
         .choices = {"tuned", "reference"}});
    return call_.Describe(flags_.Describe(std::move(more)));
  }

  absl::Status Load() {
    if (engine_name_ == "reference" && flags_.precision != "f32") {
      return UsageError(
          "--precision is the tuned engine's; leave --engine out");
    }
    ABSL_ASSIGN_OR_RETURN(const EngineOptions options, flags_.options());
    ABSL_ASSIGN_OR_RETURN(model_, call_.Load());
    return InContext(call_.path, CreateEngine(options));
  }

  absl::StatusOr<Values> Inputs() const { return call_.RequireInputs(*model_); }
  const Model& model() const { return *model_; }
  const Engine* engine() const { return engine_ ? &*engine_ : nullptr; }

  absl::StatusOr<Values> Run(const Values& inputs) const {
    absl::StatusOr<Values> outputs =
        engine_ ? engine_->Run(inputs) : interpreter_->Run(inputs);
    if (!outputs.ok()) return InContext(call_.path, outputs.status());
    return outputs;
  }

 private:
  absl::Status CreateEngine(const EngineOptions& options) {
    if (engine_name_ == "reference") {
      ABSL_ASSIGN_OR_RETURN(interpreter_, Interpreter::Create(*model_));
    } else {
      ABSL_ASSIGN_OR_RETURN(engine_, Engine::Create(*model_, options));
    }
    return absl::OkStatus();
  }

  ModelCall call_;
  EngineFlags flags_;
  std::string engine_name_ = "tuned";
  std::optional<Model> model_;
  std::optional<Interpreter> interpreter_;
  std::optional<Engine> engine_;
};

// The first few elements.
std::string Preview(const c10::IValue& value) {
  constexpr int64_t kShown = 10;
  if (value.isUnsigned()) return absl::StrCat(value.toUInt());
  if (!value.isTensor()) {
    const std::optional<Argument> literal = ToLiteral(value);
    return literal ? literal->ToString() : "";
  }
  at::Tensor tensor = value.toTensor();
  if (!tensor.defined() || tensor.is_complex() ||
      tensor.layout() != at::kStrided)
    return "";
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  tensor = tensor.flatten();
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(tensor.numel(), kShown); ++i) {
    const c10::Scalar element = tensor[i].item();
    elements.push_back(element.isFloatingPoint()
                           ? absl::StrFormat("%.4g", element.toDouble())
                       : element.isUnsigned() ? absl::StrCat(element.toUInt64())
                                              : absl::StrCat(element.toLong()));
  }
  if (tensor.numel() > kShown) elements.emplace_back("...");
  return absl::StrCat("[", absl::StrJoin(elements, ", "), "]");
}

class RunCommand : public Command {
 public:
  Description Describe() override {
    return {
        "run", "Call a model once",
        "graft run model.pt2 --inputs image.npy --output logits.safetensors",
        runner_.Describe(
            {Writes(Content::kResults,
                    {"-o,--output", &output_path_,
                     "Write the outputs as safetensors, keyed 0, 1 and so on",
                     "FILE"})})};
  }

  absl::Status Run(Output output) override {
    ABSL_RETURN_IF_ERROR(runner_.Load());
    ABSL_ASSIGN_OR_RETURN(const Values inputs, runner_.Inputs());
    ABSL_ASSIGN_OR_RETURN(const Values results, runner_.Run(inputs));
    const std::vector<std::string> keys = ResultKeys(runner_.model(), results);
    std::vector<NamedValue> stored;
    std::map<std::string, std::string> stored_keys;
    nlohmann::ordered_json& list = output.json["outputs"] =
        nlohmann::ordered_json::array();
    for (const c10::IValue& value : Flatten(results)) {
      const std::string name = absl::StrCat(list.size());
      const std::string& key = keys[list.size()];
      const std::string type = TypeOf(value).ToString();
      list.push_back({{"name", name}, {"type", type}});
      if (!key.empty()) list.back()["key"] = key;
      absl::StrAppend(&output.text, name,
                      key.empty() ? "" : " (" + Printable(key) + ")", ": ",
                      type, " ", Printable(Preview(value)), "\n");
      if (value.isTensor() || value.isScalar() || value.isUnsigned()) {
        stored.push_back({name, value});
        if (!key.empty()) stored_keys[name] = key;
      } else if (!output_path_.empty()) {
        Warn(absl::StrCat("output ", name, " is of type ", type,
                          ", which safetensors cannot hold"));
      }
    }
    return output_path_.empty()
               ? absl::OkStatus()
               : WriteTensorFile(stored, output_path_, stored_keys);
  }

 private:
  Runner runner_;
  std::string output_path_;
};

absl::StatusOr<double> Milliseconds(absl::FunctionRef<absl::Status()> work) {
  const auto start = std::chrono::steady_clock::now();
  ABSL_RETURN_IF_ERROR(work());
  return std::chrono::duration<double, std::milli>(
             std::chrono::steady_clock::now() - start)
      .count();
}

class Bench : public Command {
 public:
  Description Describe() override {
    return {
        "bench", "Warm a model up, then time its calls",
        "graft bench model.pt2 --threads 2 --profile",
        runner_.Describe(
            {{"--runs", &runs_, "Timed calls; 30 by default", "N"},
             {"--profile", &profile_, "Time each step of the plan as well"}})};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const double load,
                          Milliseconds([&] { return runner_.Load(); }));
    if (profile_ && runner_.engine() == nullptr) {
      return UsageError(
          "--profile times the tuned engine's plan; leave --engine out");
    }
    ABSL_ASSIGN_OR_RETURN(const Values inputs, runner_.Inputs());
    ABSL_ASSIGN_OR_RETURN(std::vector<double> times, TimeCalls(inputs));
    const double first = times.front();
    times.erase(times.begin(), times.begin() + kWarmUps);
    std::ranges::sort(times);
    const double median =
        (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;

    output.json = {{"median_ms", median},    {"min_ms", times.front()},
                   {"max_ms", times.back()}, {"load_ms", load},
                   {"first_call_ms", first}, {"runs", runs_}};
    output.text = absl::StrFormat(
        "median %.3f ms, fastest %.3f ms, slowest %.3f ms, over %d calls\n"
        "loading took %.1f ms, and the first call %.1f ms\n",
        median, times.front(), times.back(), runs_, load, first);
    if (!profile_) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Plan plan,
                          runner_.engine()->Profile(inputs, runs_));
    absl::StrAppend(&output.text, "\n", PrintableLines(plan.ProfileToString()));
    output.json["profile"] = PlanToJson(plan);
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kWarmUps = 3;

  absl::StatusOr<std::vector<double>> TimeCalls(const Values& inputs) const {
    std::vector<double> times;
    ProgressBar progress;
    for (const size_t total = kWarmUps + runs_; times.size() < total;) {
      progress.Update("timing", times.size(), total);
      ABSL_ASSIGN_OR_RETURN(times.emplace_back(), Milliseconds([&] {
                              return runner_.Run(inputs).status();
                            }));
    }
    return times;
  }

  Runner runner_;
  int runs_ = 30;
  bool profile_ = false;
};

const bool kRunRegistered = RegisterCommand(std::make_unique<RunCommand>());
const bool kBenchRegistered = RegisterCommand(std::make_unique<Bench>());

}  // namespace
}  // namespace graft::cli
