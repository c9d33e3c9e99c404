#include <fstream>
#include <string>
#include <utility>

#include "graft/conformance/matcher/recorded_matches.h"
#include "graft/conformance/matcher/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/runtime/interpreter.h"

namespace graft::conformance {
namespace {

// Graph text as it is, or the path of a .pt2.
std::string SourceOf(const Datum& datum, Trial& trial) {
  if (datum.has_text()) return datum.text();
  std::string path = trial.NewPath();
  std::ofstream(path, std::ios::binary) << datum.file();
  return path;
}

absl::StatusOr<Graph> TakeTarget(Trial& trial) {
  ABSL_ASSIGN_OR_RETURN(const Datum* datum, trial.Take("target"));
  if (datum->has_text()) return ParseGraph(datum->text(), DispatcherSchemas());
  ABSL_ASSIGN_OR_RETURN(Model model, LoadModel(SourceOf(*datum, trial)));
  return std::move(model.graph());
}

absl::Status CheckMatches(Trial& trial, const MatchStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Datum* options, trial.Take("options"));
  ABSL_ASSIGN_OR_RETURN(const Graph graph, TakeTarget(trial));
  ABSL_ASSIGN_OR_RETURN(const Datum* source, trial.Take("pattern"));
  ABSL_ASSIGN_OR_RETURN(
      const Pattern pattern,
      LoadPattern(SourceOf(*source, trial), RecordedOptions(*options)));
  ABSL_ASSIGN_OR_RETURN(const Datum* recorded, trial.Take("matches"));
  return CheckRecordedMatches(step, *options, pattern, graph, *recorded);
}

absl::Status CheckSplit(Trial& trial, const SplitStep&) {
  ABSL_ASSIGN_OR_RETURN(const std::string path, trial.TakeFile("pattern"));
  ABSL_ASSIGN_OR_RETURN(const Pattern pattern, LoadPattern(path));
  ABSL_ASSIGN_OR_RETURN(const c10::IValue inputs, trial.TakeValue("inputs"));
  ABSL_ASSIGN_OR_RETURN(const c10::IValue outputs, trial.TakeValue("outputs"));
  const Model model(pattern.graph().Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  ABSL_ASSIGN_OR_RETURN(const Values actual,
                        interpreter.Run(Flatten({inputs})));
  return ExpectClose("results", {outputs}, actual, 1e-5);
}

const bool kRegistered = RegisterStep(match, Role::kCheck, CheckMatches) &&
                         RegisterStep(split, Role::kCheck, CheckSplit);

}  // namespace
}  // namespace graft::conformance
