#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/status.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/runtime/tuned/session.h"
#include "graft/tools/graft/models/model_call.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

using Json = nlohmann::ordered_json;

void DescribeValues(absl::string_view role, absl::Span<const Argument> values,
                    Output output) {
  Json& list = output.json[absl::StrCat(role, "s")] = Json::array();
  for (const Argument& argument : values) {
    const Value* value = argument.value();
    const std::string name =
        value != nullptr ? value->name() : argument.ToString();
    const std::string type =
        value != nullptr ? value->type().ToString() : "literal";
    list.push_back({{"name", name}, {"type", type}});
    absl::StrAppendFormat(&output.text, "%-8s %s: %s\n", role, Printable(name),
                          Printable(type));
  }
}

void DescribeSizes(const Model& model, Output output) {
  Json& list = output.json["sizes"] = Json::array();
  for (const auto& [name, min, max] : SizeRanges(model)) {
    list.push_back(
        {{"name", name}, {"min", min}, {"max", max ? Json(*max) : Json()}});
    absl::StrAppendFormat(&output.text, "%-8s %s: %d %s\n", "size",
                          Printable(name), min,
                          max ? absl::StrCat("to ", *max) : "or more");
  }
}

void DescribeWeights(const Graph& graph, Output output) {
  absl::flat_hash_set<const void*> storages;
  size_t bytes = 0;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    const c10::IValue* value = AttributeValue(*node->result());
    if (value != nullptr && value->isTensor() &&
        value->toTensor().has_storage() &&
        storages.insert(node->attribute().payload->storage()).second) {
      bytes += value->toTensor().storage().nbytes();
    }
  }
  output.json["weight_bytes"] = bytes;
  absl::StrAppendFormat(&output.text, "%-8s %d tensors, %.2f MiB\n", "weights",
                        storages.size(),
                        static_cast<double>(bytes) / (1 << 20));
}

void CountOperators(const Graph& graph, Output output) {
  std::map<std::string, int> counts;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction)
      ++counts[std::string(node->op())];
  }
  output.json["ops"] = counts;
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           &std::pair<std::string, int>::second);
  std::vector<std::vector<std::string>> rows = {{"calls", "operator"}};
  for (const auto& [op, count] : sorted)
    rows.push_back({absl::StrCat(count), op});
  absl::StrAppend(&output.text, "\n", FormatTable(rows));
}

class Inspect : public Command {
 public:
  Description Describe() override {
    return {
        "inspect",
        "Show a model's inputs, outputs and operators, its graph or its plan",
        "graft inspect model.pt2 --plan",
        call_.Describe(engine_.Describe(
            {{"--graph", &graph_,
              "Print the graph as text, which other commands can read"},
             {"--plan", &plan_,
              "Print the tuned engine's kernels, reorders and buffers"}}))};
  }

  absl::Status Run(Output output) override {
    ABSL_ASSIGN_OR_RETURN(const EngineOptions options, engine_.options());
    ABSL_ASSIGN_OR_RETURN(const Model model, call_.Load());
    Summarize(model, output);
    // Either of these replaces the summary, so that the text can be piped.
    if (graph_ || plan_) output.text.clear();
    if (graph_) {
      ABSL_RETURN_IF_ERROR(
          InContext(call_.path, model.FindMethod("").status()));
      output.json["graph"] = output.text = PrintGraph(model.graph());
    }
    if (!plan_) {
      return call_.inputs_path.empty() ? absl::OkStatus()
                                       : call_.FindInputs(model).status();
    }
    ABSL_ASSIGN_OR_RETURN(const Values inputs, call_.RequireInputs(model));
    return InContext(call_.path, DescribePlan(model, inputs, options, output));
  }

 private:
  static void Summarize(const Model& model, Output output) {
    output.json["format"] = FormatName(model.format());
    absl::StrAppendFormat(&output.text, "%-8s %s\n", "format",
                          FormatName(model.format()));
    output.json["methods"] = Json::array();
    for (const Method& method : model.methods()) {
      output.json["methods"].push_back(method.name);
      absl::StrAppendFormat(&output.text, "%-8s %s\n", "method",
                            Printable(method.name));
    }
    output.json["ops"] = Json::object();
    if (model.methods().empty()) return;
    const Graph& graph = model.graph();
    DescribeValues("input", *Argument::Values(graph.inputs()).list(), output);
    DescribeSizes(model, output);
    DescribeValues("output", graph.outputs(), output);
    DescribeWeights(graph, output);
    CountOperators(graph, output);
  }

  static absl::Status DescribePlan(const Model& model, const Values& inputs,
                                   const EngineOptions& options,
                                   Output output) {
    ABSL_ASSIGN_OR_RETURN(const Engine engine, Engine::Create(model, options));
    ABSL_ASSIGN_OR_RETURN(Session session, Session::Create(engine));
    ABSL_ASSIGN_OR_RETURN(Plan plan, session.Describe(inputs));
    if (plan.Count(PlanStep::Kind::kFallback) > 0) {
      // What share of the time they take can only be measured.
      ABSL_ASSIGN_OR_RETURN(plan, session.Profile(inputs, /*runs=*/3));
    }
    output.text += PrintableLines(plan.ToString());
    output.json["plan"] = PlanToJson(plan);
    return absl::OkStatus();
  }

  ModelCall call_;
  EngineFlags engine_;
  bool graph_ = false;
  bool plan_ = false;
};

const bool kRegistered = RegisterCommand(std::make_unique<Inspect>());

}  // namespace
}  // namespace graft::cli
