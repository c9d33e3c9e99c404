#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/conformance/matcher/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/matcher/matcher.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/runtime/interpreter.h"

namespace graft::conformance {
namespace {

std::vector<std::string> Strings(const Datum& list) {
  std::vector<std::string> strings;
  for (const Datum& item : list.list().items()) strings.push_back(item.text());
  return strings;
}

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

std::string Name(const Value& value) {
  return value.node()->kind() == NodeKind::kGetAttr ? value.node()->target()
                                                    : value.name();
}

// As match_text() in fx_text.py.
std::string MatchText(const Match& match) {
  std::vector<std::string> parts;
  for (const Node* node : match.pattern().graph().body()) {
    if (node->results().empty()) continue;
    const Argument& bound = match.BindingOf(*node->result());
    parts.push_back(
        absl::StrCat(Name(*node->result()), "=",
                     bound.value() ? Name(*bound.value()) : bound.ToString()));
  }
  absl::c_sort(parts);
  for (const auto& [key, node] : match.named_nodes()) {
    parts.push_back(absl::StrCat(key, ":", Name(*node->result())));
  }
  return absl::StrJoin(parts, " ");
}

absl::Status CheckAnnotations(const MatchStep& step, const Graph& graph,
                              absl::Span<const Match> matches) {
  for (const std::string& key : step.named()) {
    for (const Match& match : matches) {
      Node* node = match.named_nodes()[key];
      if (node == nullptr) return Mismatch("no node is named " + key);
      node->metadata()[key] = "annotated";
    }
    const size_t annotated = absl::c_count_if(
        graph.AllNodes(),
        [&](const Node* node) { return node->metadata().contains(key); });
    ABSL_RETURN_IF_ERROR(ExpectEqual(key, matches.size(), annotated));
  }
  return absl::OkStatus();
}

absl::Status CheckMatches(Trial& trial, const MatchStep& step) {
  ABSL_ASSIGN_OR_RETURN(const Datum* options, trial.Take("options"));
  const auto has = [&](absl::string_view option) {
    return absl::c_linear_search(Strings(*options), option);
  };
  ABSL_ASSIGN_OR_RETURN(const Graph graph, TakeTarget(trial));
  ABSL_ASSIGN_OR_RETURN(const Datum* source, trial.Take("pattern"));
  ABSL_ASSIGN_OR_RETURN(
      const Pattern pattern,
      LoadPattern(SourceOf(*source, trial),
                  {.ignore_literals = has("ignore_literals=True"),
                   .match_output = has("match_output=True"),
                   .match_placeholder = has("match_placeholder=True")}));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Match> matches,
                        FindMatches(pattern, graph,
                                    {.remove_overlapping_matches = !has(
                                         "remove_overlapping_matches=False")}));
  ABSL_ASSIGN_OR_RETURN(const Datum* recorded, trial.Take("matches"));
  if (step.has_count()) {
    ABSL_RETURN_IF_ERROR(
        ExpectEqual("matches", step.count(), static_cast<int>(matches.size())));
  }
  if (!step.has_count() || recorded->has_list()) {
    std::vector<std::string> found;
    for (const Match& match : matches) found.push_back(MatchText(match));
    ABSL_RETURN_IF_ERROR(ExpectEqual(
        absl::StrCat(PrintGraph(pattern.graph()), "in ", PrintGraph(graph)),
        absl::StrJoin(Strings(*recorded), "; "), absl::StrJoin(found, "; ")));
  }
  return CheckAnnotations(step, graph, matches);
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
