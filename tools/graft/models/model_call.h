#ifndef GRAFT_TOOLS_GRAFT_MODELS_MODEL_CALL_H_
#define GRAFT_TOOLS_GRAFT_MODELS_MODEL_CALL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/runtime/tuned/options.h"
#include "graft/runtime/tuned/plan.h"
#include "graft/tools/graft/command.h"

namespace graft::cli {

// The model that a command works on, and the inputs of one call.
struct ModelCall {
  // MODEL, --inputs and --mmap, followed by `more`.
  std::vector<Option> Describe(std::vector<Option> more,
                               bool takes_folder = false);

  absl::StatusOr<Model> Load() const;

  // Those of --inputs, or else the model's own samples, if it has any.
  absl::StatusOr<std::optional<Values>> FindInputs(const Model& model) const;
  // The same, where a command cannot do without.
  absl::StatusOr<Values> RequireInputs(const Model& model) const;

  std::string path;
  std::string inputs_path;
  bool map_file = false;
};

// The tuned engine's switches.
struct EngineFlags {
  // `first`, followed by the switches.
  std::vector<Option> Describe(std::vector<Option> first);
  // Warns if the processor lacks the precision.
  absl::StatusOr<EngineOptions> options() const;
  bool operator==(const EngineFlags&) const = default;

  bool no_onednn = false;
  bool no_winograd = false;
  bool measure = false;
  std::string precision = "f32";
};

// A plan, for --json.
nlohmann::ordered_json PlanToJson(const Plan& plan);
// `text` with each of its lines made Printable().
std::string PrintableLines(absl::string_view text);

}  // namespace graft::cli

#endif  // GRAFT_TOOLS_GRAFT_MODELS_MODEL_CALL_H_
