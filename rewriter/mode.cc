#include "graft/rewriter/mode.h"

#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/rewriter/mode_evidence.h"
#include "graft/rewriter/mode_leftovers.h"
#include "graft/rewriter/mode_operators.h"
#include "graft/rewriter/rewriter.h"

namespace graft {
namespace {

// Metadata of an attention call: its dropout_p in train mode, or kLost.
constexpr absl::string_view kTrainDropout = "graft.train_dropout_p";
constexpr absl::string_view kLost = "lost";

using Outputs = absl::StatusOr<std::vector<Argument>>;

std::vector<Argument> ResultsOf(const Node& node) {
  return {node.results().begin(), node.results().end()};
}

bool IsAttribute(const Argument& argument) {
  return argument.value() != nullptr &&
         argument.value()->node()->kind() == NodeKind::kGetAttr;
}

// 0 if there is none.
double RecordedDropout(const Node& attention) {
  double p = 0;
  return absl::SimpleAtod(NoteOf(attention, kTrainDropout), &p) ? p : 0;
}

// A pattern of one call of `target`, whatever its arguments.
absl::StatusOr<Pattern> AnyCallOf(const std::string& target, size_t results) {
  Graph graph;
  ABSL_ASSIGN_OR_RETURN(
      const Node* call,
      graph.Insert(
          graph.body().output(),
          {.target = "call", .result_types = std::vector<Type>(results)}));
  graph.SetResults(graph.body(), ResultsOf(*call));
  return Pattern::Create(std::move(graph), {.families = {{"call", {target}}}});
}

// The calls to switch, and the batch counters that go with them.
struct Selection {
  absl::flat_hash_set<const Node*> calls;
  absl::flat_hash_set<std::string> counters;
};

// Switches the calls that have the mode in their name or in an argument.
class CallSwitch {
 public:
  CallSwitch(Mode mode, const Selection& selection,
             std::vector<Refusal>& warnings)
      : mode_(mode), selection_(selection), warnings_(warnings) {}

  Outputs operator()(const Match& match, const Effects&,
                     Builder& builder) const {
    const Node& node = *match.root();
    if (!selection_.calls.contains(&node)) return Skip();
    const ModalOperator& modal = *FindModalOperator(node);
    if (modal.rule == kAttentionRule) return SwitchAttention(node, builder);
    if (modal.rule == kBatchNormRule) {
      if (mode_ == Mode::kTrain) {
        ABSL_RETURN_IF_ERROR(CountBatch(node, builder));
      }
      if (modal.parameter.empty() || absl::StrContains(modal.op, "_legit")) {
        return SwitchBatchNormOperator(node, builder);
      }
    }
    return Reinsert(node, NodeSpec::From(node), modal.parameter,
                    mode_ == Mode::kTrain, builder);
  }

 private:
  static Outputs Reinsert(const Node& node, NodeSpec spec,
                          absl::string_view parameter, Argument argument,
                          Builder& builder) {
    spec.args[*node.schema()->IndexOf(parameter)] = std::move(argument);
    if (FindModalOperator(node)->rule == kBatchNormRule) {
      ForgetSavedShapes(spec);
    }
    ABSL_ASSIGN_OR_RETURN(const Node* call, builder.Insert(std::move(spec)));
    return ResultsOf(*call);
  }

  // What BatchNorm saves for the backward pass is empty in eval mode.
  static void ForgetSavedShapes(NodeSpec& spec) {
    for (size_t i = 1; i < spec.result_types->size(); ++i) {
      (*spec.result_types)[i].shape.reset();
    }
  }

  Outputs SwitchAttention(const Node& node, Builder& builder) const {
    NodeSpec spec = NodeSpec::From(node);
    double p = 0;
    if (mode_ == Mode::kEval) {
      spec.metadata[std::string(kTrainDropout)] =
          node.arg("dropout_p").ToString();
    } else {
      p = RecordedDropout(node);
      spec.metadata.erase(std::string(kTrainDropout));
    }
    return Reinsert(node, std::move(spec), "dropout_p", p, builder);
  }

  // The forms that decomposition leaves have an operator for each mode. A
  // functional one also returns the new statistics, which are now the old ones.
  Outputs SwitchBatchNormOperator(const Node& node, Builder& builder) const {
    const bool is_legit = absl::StrContains(node.op(), "_legit");
    const bool train = mode_ == Mode::kTrain;
    NodeSpec spec = NodeSpec::From(node);
    if (is_legit) {
      spec.target = train ? "aten._native_batch_norm_legit.default"
                          : "aten._native_batch_norm_legit_no_training.default";
    } else {
      spec.target = train ? "aten._batch_norm_with_update.default"
                          : "aten._batch_norm_no_update.default";
    }
    spec.args = {node.arg("input"), node.arg("weight"), node.arg("bias"),
                 node.arg("running_mean"), node.arg("running_var")};
    if (is_legit && train) spec.args.emplace_back(true);
    spec.args.push_back(node.arg("momentum"));
    spec.args.push_back(node.arg("eps"));
    const bool is_functional = absl::EndsWith(node.op(), "_functional");
    if (is_functional) {
      spec.result_types->resize(node.results().size() - 2);
      spec.result_names.resize(node.results().size() - 2);
    }
    ForgetSavedShapes(spec);
    ABSL_ASSIGN_OR_RETURN(const Node* call, builder.Insert(std::move(spec)));
    std::vector<Argument> outputs = ResultsOf(*call);
    if (is_functional) {
      outputs.push_back(node.arg("running_mean"));
      outputs.push_back(node.arg("running_var"));
    }
    return outputs;
  }

  // Eval mode does not read the counter, so it is found by the name of the
  // statistics beside it.
  absl::Status CountBatch(const Node& norm, Builder& builder) const {
    const auto warn = [&](absl::string_view reason) {
      warnings_.push_back(
          {std::string(kBatchNormRule), norm.label(), std::string(reason)});
    };
    if (norm.arg("momentum").AsNumber() == 0) {
      warn(
          "its momentum is 0, which is also how an export in eval mode writes "
          "momentum=None; its statistics will not change");
    }
    const Argument& mean = norm.arg("running_mean");
    if (!IsAttribute(mean)) {
      const Value* copy = mean.value();
      if (copy != nullptr && copy->node()->op() == "aten.repeat" &&
          copy->sole_user() != nullptr) {
        warn(
            "it was decomposed in eval mode, which lost the update of its "
            "running statistics; they will not change");
      }
      return absl::OkStatus();
    }
    const Node* counter = nullptr;
    for (const Node* node : builder.graph().NodesWithTarget(CounterOf(norm))) {
      if (node->kind() == NodeKind::kGetAttr) counter = node;
    }
    if (counter == nullptr) {
      warn("the graph has no num_batches_tracked for it, so none is counted");
      return absl::OkStatus();
    }
    if (!IsVisibleAt(*counter->result(), *builder.position())) {
      ABSL_ASSIGN_OR_RETURN(counter, builder.Insert(NodeSpec::From(*counter)));
    }
    return builder
        .Insert({.target = "aten.add_.Tensor",
                 .args = {counter->result(), 1},
                 .result_types = {{counter->result()->type()}},
                 .layers = {absl::StrCat(norm.label(), ".add_")},
                 .metadata = norm.metadata()})
        .status();
  }

  Mode mode_;
  const Selection& selection_;
  std::vector<Refusal>& warnings_;
};

absl::Status AddCallRules(Mode mode, const Graph& graph,
                          const Selection& selection, ModeReport& report,
                          std::vector<Rule>& rules) {
  std::set<std::string> targets;
  for (const Node* node : graph.AllNodes()) {
    const ModalOperator* modal = FindModalOperator(*node);
    if (modal == nullptr || !targets.insert(node->target()).second) continue;
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          AnyCallOf(node->target(), node->results().size()));
    rules.push_back(
        {.name = std::string(modal->rule),
         .pattern = std::move(pattern),
         .replacement = CallSwitch(mode, selection, report.warnings),
         .changes_effects = true});
  }
  return absl::OkStatus();
}

Outputs ReturnState(const Match& match, const Effects&, Builder&) {
  return std::vector<Argument>{match["state"]};
}

absl::Status IsBatchCounter(const Selection& selection, const Match& match,
                            const Effects& effects) {
  return IsAttribute(match["state"]) &&
                 selection.counters.contains(match.node("state")->target()) &&
                 effects.IsWritten(*match.value("state"))
             ? absl::OkStatus()
             : Skip();
}

absl::Status IsState(const Match& match, const Effects&) {
  return IsAttribute(match["state"]) ? absl::OkStatus() : Skip();
}

// Stops the counters, and drops the copies by which a functional graph stores
// state that no longer changes.
absl::Status AddStateRules(const SchemaRegistry& schemas,
                           const Selection& selection,
                           std::vector<Rule>& rules) {
  ABSL_ASSIGN_OR_RETURN(
      Pattern count,
      Pattern::Parse("graph(%state) { %next = add(%state)  return %next }",
                     schemas,
                     {.families = {{"add", {"aten.add", "aten.add_"}}}}));
  ABSL_ASSIGN_OR_RETURN(
      Pattern store,
      Pattern::Parse(
          "graph(%state) { %same = aten.copy_(%state, %state)  return %same }",
          schemas));
  rules.push_back(
      {.name = "batch_norm_counter",
       .pattern = std::move(count),
       .condition = std::bind_front(IsBatchCounter, std::cref(selection)),
       .replacement = ReturnState,
       .changes_effects = true});
  rules.push_back({.name = "unchanged_state",
                   .pattern = std::move(store),
                   .condition = IsState,
                   .replacement = ReturnState,
                   .changes_effects = true});
  return absl::OkStatus();
}

// Decomposition spells feature and alpha dropout out, in train mode. These put
// the operator back, in eval mode.
constexpr absl::string_view kSpeltOutFeatureDropout = R"(
    graph(%x, %noise, %keep) {
      %mask = aten.bernoulli.p(%noise, %keep)
      %scale = aten.div.Scalar(%mask, %keep)
      %y = aten.mul.Tensor(%x, %scale)
      return %y
    })";
constexpr absl::string_view kSpeltOutAlphaDropout = R"(
    graph(%x, %noise, %keep, %a, %b, %c) {
      %mask = aten.bernoulli.p(%noise, %keep)
      %dropped = aten.add.Scalar(%mask, -1)
      %saturated = aten.mul.Scalar(%dropped, %a)
      %shift = aten.add.Scalar(%saturated, %b)
      %scale = aten.mul.Scalar(%mask, %c)
      %scaled = aten.mul.Tensor(%x, %scale)
      %y = aten.add.Tensor(%scaled, %shift)
      return %y
    })";

Outputs RestoreDropout(const Match& match, const Effects&, Builder& builder) {
  const std::optional<double> keep = match["keep"].AsNumber();
  if (!keep.has_value() || match.node("noise") == nullptr ||
      !IsMadeByDropoutModule(*match.root()) ||
      RecordedBinding(*match.node("mask")) == Binding::kFixed) {
    return Skip();
  }
  const absl::string_view noise = match.node("noise")->op();
  const bool by_feature = noise == "aten.empty" || noise == "aten.new_empty";
  const bool is_alpha = !match["shift"].is_none();
  ABSL_ASSIGN_OR_RETURN(
      const Node* dropout,
      builder.Insert(
          {.target = absl::StrCat("aten.", by_feature ? "feature_" : "",
                                  is_alpha ? "alpha_" : "", "dropout.default"),
           .args = {match["x"], 1 - *keep, false},
           .metadata = match.root()->metadata()}));
  return ResultsOf(*dropout);
}

absl::Status AddSpeltOutDropoutRules(const Graph& graph,
                                     std::vector<Rule>& rules) {
  if (graph.NodesWithTarget("aten.bernoulli.p").empty())
    return absl::OkStatus();
  for (const auto text : {kSpeltOutFeatureDropout, kSpeltOutAlphaDropout}) {
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          Pattern::Parse(text, graph.schemas()));
    rules.push_back({.name = std::string(kDropoutRule),
                     .pattern = std::move(pattern),
                     .replacement = RestoreDropout,
                     .principal = "y",
                     .changes_effects = true});
  }
  return absl::OkStatus();
}

bool IsAttention(const Node& node) { return HasRule(node, kAttentionRule); }

// True if the graph shows that it is in train mode. Then a dropout that it
// lacks is one that the module lacks too.
bool IsEvidentlyTraining(const Graph& graph) {
  bool any = false;
  for (const Node* node : graph.AllNodes()) {
    if (RecordedBinding(*node) == Binding::kFixed) continue;
    const std::optional<Mode> mode = ModeOf(*node);
    if (mode == Mode::kEval && !IsAttention(*node)) return false;
    any = any || mode == Mode::kTrain;
  }
  return any;
}

// True for a call in which an export in eval mode leaves no trace of dropout.
bool MayHideDropout(const Node& node) {
  if (IsScripted(node)) return false;
  if (IsAttention(node)) return ModeOf(node) == Mode::kEval;
  if (node.op() == "aten._native_multi_head_attention" ||
      node.op() == "aten._transformer_encoder_layer_fwd") {
    return true;
  }
  if (node.op() == "aten.clone") return IsMadeByDropoutModule(node);
  return absl::EndsWith(node.op(), "softmax") &&
         absl::EndsWith(ModuleClassOf(node), "MultiheadAttention") &&
         absl::c_none_of(node.result()->uses(), [](const Use& use) {
           return ModeOf(*use.user).has_value();
         });
}

// Notes on each such call whether its dropout is known, for later switches, and
// warns where train mode needs one that is not.
void AccountForHiddenDropout(Mode mode, bool was_training, Graph& graph,
                             ModeReport& report) {
  for (Node* node : graph.AllNodes()) {
    if (!MayHideDropout(*node) || (mode == Mode::kEval && !was_training)) {
      continue;
    }
    const std::string& record = node->metadata()
                                    .try_emplace(std::string(kTrainDropout),
                                                 was_training ? "0.0" : kLost)
                                    .first->second;
    if (mode == Mode::kEval || record != kLost) continue;
    report.warnings.push_back(
        {std::string(node->op() == "aten.clone" ? kDropoutRule
                                                : kAttentionRule),
         node->label(),
         "an export in eval mode does not hold its dropout probability, so it "
         "drops nothing; export the model in train mode to keep p"});
  }
}

absl::Status Keep(const std::string& selector, Graph& graph) {
  bool found = false;
  for (Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kCallFunction ||
        !SelectsLayer(selector, node->label())) {
      continue;
    }
    RecordBinding(Binding::kFixed, *node);
    found = true;
  }
  if (found) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat("cannot keep '", selector,
                   "': the model has no such layer; `graft inspect --graph` "
                   "lists them"));
}

bool IsInOtherMode(Mode mode, const Node& node) {
  if (ModeOf(node).value_or(mode) == mode) return false;
  return mode == Mode::kEval || !IsAttention(node) ||
         RecordedDropout(node) != 0;
}

// Each decision is recorded, since the switch changes the evidence for it.
Selection Select(Mode mode, std::optional<Mode> shown, Graph& graph,
                 ModeReport& report) {
  Selection selection;
  for (Node* node : graph.AllNodes()) {
    if (!IsInOtherMode(mode, *node)) continue;
    const Binding binding = BindingOf(*node, shown);
    if (binding == Binding::kUnknown) report.assumed.push_back(node->label());
    if (binding != Binding::kFixed) {
      selection.calls.insert(node);
      selection.counters.insert(CounterOf(*node));
    } else if (RecordedBinding(*node) != Binding::kFixed) {
      report.warnings.push_back(
          {std::string(FindModalOperator(*node)->rule), node->label(),
           "its code fixes the other mode, so it was not switched"});
    }
    RecordBinding(binding, *node);
  }
  return selection;
}

absl::Status AskForMode(absl::Span<const std::string> layers) {
  return absl::FailedPreconditionError(absl::StrCat(
      "layer ", layers[0],
      layers.size() > 1 ? absl::StrCat(" (and ", layers.size() - 1, " more)")
                        : "",
      ": the file does not show whether its mode is the module's, or fixed by "
      "its code, as in `training=True`; name the mode first: `graft mode eval` "
      "switches it to eval mode, and `graft mode eval --keep ",
      layers[0], "` leaves it as it is"));
}

absl::StatusOr<ModeReport> Switch(Mode mode, Graph& graph,
                                  const ModeOptions& options) {
  for (const std::string& selector : options.keep) {
    ABSL_RETURN_IF_ERROR(Keep(selector, graph));
  }
  const std::optional<Mode> shown = ShownMode(graph);
  if (mode == Mode::kTrain && shown == Mode::kEval) KeepLeftovers(graph);
  ModeReport report;
  const Selection selection = Select(mode, shown, graph, report);
  const bool was_training = IsEvidentlyTraining(graph);
  std::vector<Rule> rules;
  ABSL_RETURN_IF_ERROR(AddCallRules(mode, graph, selection, report, rules));
  if (mode == Mode::kEval) {
    ABSL_RETURN_IF_ERROR(AddStateRules(graph.schemas(), selection, rules));
    ABSL_RETURN_IF_ERROR(AddSpeltOutDropoutRules(graph, rules));
  }
  ABSL_ASSIGN_OR_RETURN(
      RewriteReport rewrites,
      ApplyRules(rules, graph,
                 {.restore_on_error = false, .infer_types = false}));
  report.switched = std::move(rewrites.fired);
  absl::c_move(rewrites.refusals, std::back_inserter(report.warnings));
  AccountForHiddenDropout(mode, was_training, graph, report);
  if (mode == Mode::kEval) {
    ABSL_RETURN_IF_ERROR(CheckLeftovers(graph, shown, report));
  }
  if (options.ask && !report.assumed.empty()) return AskForMode(report.assumed);
  RecordSavedMode(mode, graph);
  return report;
}

}  // namespace

absl::StatusOr<ModeReport> SetMode(Mode mode, Graph& graph,
                                   const ModeOptions& options) {
  Graph original = graph.Clone();
  absl::StatusOr<ModeReport> report = Switch(mode, graph, options);
  if (!report.ok()) graph = std::move(original);
  return report;
}

}  // namespace graft
