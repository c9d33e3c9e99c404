#include "graft/rewriter/normal_form.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/traits.h"
#include "graft/rewriter/normal_form_text.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

// Stages, as in normal_form.rules. Without writes, more views become reshapes.
constexpr int kInPlace = 6;
constexpr int kSpelling = 4;

std::optional<int64_t> RankOfInput(const Node& node) {
  const Value* input = node.arg(size_t{0}).value();
  return input == nullptr ? std::nullopt : input->type().rank();
}

absl::StatusOr<std::vector<Argument>> Transpose(const Match& match,
                                                const Effects&,
                                                Builder& builder) {
  const std::vector<int64_t> order =
      match["order"].AsInts().value_or(std::vector<int64_t>());
  const int64_t rank = std::ssize(order);
  std::vector<int64_t> moved;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (order[axis] != axis && order[axis] != axis - rank) {
      moved.push_back(axis - rank);
    }
  }
  if (moved.size() != 2) return Skip();
  ABSL_ASSIGN_OR_RETURN(
      Value * result,
      builder.Call("aten.transpose.int", {match["x"], moved[0], moved[1]}));
  return std::vector<Argument>{result};
}

// In place, a call keeps the dtype and shape of its first operand.
absl::StatusOr<std::vector<Argument>> OutOfPlace(const Match& match,
                                                 const Effects&,
                                                 Builder& builder) {
  const Node& node = *match.root();
  const std::optional<DType> dtype = node.result()->type().dtype;
  if (!dtype || absl::c_any_of(node.operands(), [&](const Value* operand) {
        return operand->type().dtype != dtype &&
               operand->type().dtype != DType::kBool;
      })) {
    return Skip();
  }
  ABSL_ASSIGN_OR_RETURN(
      Value * result,
      builder.Call(absl::StrCat(FunctionalName(node.op()),
                                node.target().substr(node.op().size())),
                   {node.args().begin(), node.args().end()}));
  return std::vector<Argument>{result};
}

// The rules, by stage, the first stage first.
using Stages = std::map<int, std::vector<Rule>, std::greater<>>;

absl::StatusOr<Stages> MakeStages(const SchemaRegistry& schemas) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules,
                        ParseRules(kNormalFormText, schemas));
  Stages stages;
  for (Rule& rule : rules) stages[rule.priority].push_back(std::move(rule));
  ABSL_ASSIGN_OR_RETURN(
      Pattern permute,
      Pattern::Parse(
          "graph(%x, %order) { %y = aten.permute.default(%x, %order) "
          "return %y }",
          schemas));
  stages[kSpelling].push_back({.name = "permute",
                               .pattern = std::move(permute),
                               .replacement = Transpose,
                               .priority = kSpelling});
  ABSL_ASSIGN_OR_RETURN(
      Pattern in_place,
      Pattern::Parse(
          "graph() { %y = in_place()  return %y }", schemas,
          {.families = {
               {"in_place",
                {"aten.add_", "aten.clamp_", "aten.div_", "aten.elu_",
                 "aten.hardsigmoid_", "aten.hardswish_", "aten.hardtanh_",
                 "aten.leaky_relu_", "aten.masked_fill_", "aten.mul_",
                 "aten.relu_", "aten.sigmoid_", "aten.silu_", "aten.sub_",
                 "aten.tanh_"}}}}));
  stages[kInPlace].push_back({.name = "in_place",
                              .pattern = std::move(in_place),
                              .replacement = OutOfPlace});
  return stages;
}

// The axes of these do not depend on the rank then, nor on their order.
int CountAxesFromTheEnd(Graph& graph) {
  constexpr auto kTargets = std::to_array<absl::string_view>(
      {"aten.amax.default", "aten.cat.default", "aten.log_softmax.int",
       "aten.mean.dim", "aten.softmax.int", "aten.sum.dim_IntList",
       "aten.transpose.int"});
  int edits = 0;
  for (Node* node : graph.AllNodes()) {
    if (!absl::c_linear_search(kTargets, node->target())) continue;
    const std::optional<int64_t> rank = node->op() == "aten.cat"
                                            ? node->result()->type().rank()
                                            : RankOfInput(*node);
    const bool is_pair = node->op() == "aten.transpose";
    const Argument given =
        is_pair ? Argument::List{node->arg(1), node->arg(2)} : node->arg(1);
    std::optional<std::vector<int64_t>> axes = given.AsInts(1);
    if (!rank || !axes) continue;
    for (int64_t& axis : *axes) axis -= axis >= 0 && axis < *rank ? *rank : 0;
    absl::c_sort(*axes);
    if (axes == given.AsInts(1)) continue;
    ++edits;
    if (is_pair) graph.SetArgument(node, 2, axes->back());
    graph.SetArgument(node, 1,
                      is_pair || given.list() == nullptr
                          ? Argument(axes->front())
                          : Argument::Ints(*axes));
  }
  return edits;
}

bool NamesAnotherDevice(const Graph& graph) {
  return absl::c_any_of(graph.AllNodes(), [](const Node* node) {
    return absl::c_any_of(node->args(), [](const Argument& argument) {
      const Symbol* symbol = argument.get_if<Symbol>();
      return symbol != nullptr && symbol->kind == Symbol::Kind::kDevice &&
             symbol->name != "cpu";
    });
  });
}

// The rules keep types, so trials are only needed for the sake of strides.
bool DependsOnStrides(const Graph& graph) {
  constexpr auto kTargets = std::to_array<absl::string_view>(
      {"aten._unsafe_view.default", "aten.as_strided.default",
       "aten.view.default", "aten.view.dtype", "aten.view_as.default",
       "aten.view_as_complex.default"});
  return absl::c_any_of(kTargets, [&](absl::string_view target) {
    return !graph.NodesWithTarget(target).empty();
  });
}

}  // namespace

absl::StatusOr<int> Normalize(Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(Stages stages, MakeStages(graph.schemas()));
  // Types do not say where a tensor is, so such a cast may also move it.
  if (NamesAnotherDevice(graph)) {
    std::erase_if(stages[kSpelling], [](const Rule& rule) {
      return rule.name.starts_with("cast");
    });
  }
  int edits = 0;
  for (const auto& [stage, rules] : stages) {
    ABSL_ASSIGN_OR_RETURN(const RewriteReport report,
                          ApplyRules(rules, graph,
                                     {.restore_on_error = false,
                                      .infer_types = stage <= kSpelling &&
                                                     DependsOnStrides(graph)}));
    edits += report.total_fired() + CountAxesFromTheEnd(graph);
  }
  return edits;
}

}  // namespace graft
