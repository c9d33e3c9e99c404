#include "graft/rewriter/mode_evidence.h"

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "graft/rewriter/mode_operators.h"

namespace graft {
namespace {

constexpr absl::string_view kBindingKey = "graft.mode";
constexpr absl::string_view kFollows = "follows";
constexpr absl::string_view kFixed = "fixed";

// An export records the line of Python that made each call.
bool SourceAsksForMode(const Node& call) {
  const absl::string_view trace =
      absl::StripTrailingAsciiWhitespace(NoteOf(call, "stack_trace"));
  const absl::string_view line = trace.substr(trace.rfind('\n') + 1);
  const absl::string_view code = line.substr(0, line.find('#'));
  return absl::StrContains(code, ".training") &&
         !absl::StrContains(code, "True") && !absl::StrContains(code, "not ");
}

// A BatchNorm module has a counter, and adds to it in train mode.
bool KeepsCount(const Node& norm) {
  const auto adds = [](const Use& use) {
    return FunctionalName(use.user->op()) == "aten.add";
  };
  return absl::c_any_of(
      norm.parent()->graph().NodesWithTarget(CounterOf(norm)),
      [&](const Node* counter) {
        return counter->kind() == NodeKind::kGetAttr &&
               (ModeOf(norm) == Mode::kEval ||
                absl::c_any_of(counter->result()->uses(), adds));
      });
}

// What `call` shows by itself.
Binding OwnBinding(const Node& call) {
  const Binding recorded = RecordedBinding(call);
  if (recorded != Binding::kUnknown) return recorded;
  if (absl::StartsWith(ModuleClassOf(call), "torch.nn.modules.")) {
    return Binding::kFollows;
  }
  if (IsScripted(call)) return Binding::kFixed;
  const bool counts = HasRule(call, kBatchNormRule) && KeepsCount(call);
  return counts || SourceAsksForMode(call) ? Binding::kFollows
                                           : Binding::kUnknown;
}

bool DropsNothing(const Node& call) {
  return call.arg("p").AsNumber() == 0 || call.arg("dropout").AsNumber() == 0;
}

}  // namespace

std::optional<Mode> ShownMode(const Graph& graph) {
  std::optional<Mode> shown;
  for (const Node* node : graph.AllNodes()) {
    if (RecordedBinding(*node) == Binding::kFixed) continue;
    const absl::string_view saved = NoteOf(*node, kSavedModeKey);
    std::optional<Mode> mode = ModeOf(*node);
    if (mode.has_value() && OwnBinding(*node) != Binding::kFollows) {
      mode.reset();
    }
    // Decomposition spells some dropout modules out.
    if (node->op() == "aten.bernoulli" && IsMadeByDropoutModule(*node)) {
      mode = Mode::kTrain;
    }
    if (mode == Mode::kTrain || saved == kSavedInTrainMode) return Mode::kTrain;
    // Attention may drop nothing in either mode.
    if ((mode == Mode::kEval && !HasRule(*node, kAttentionRule)) ||
        saved == kSavedInEvalMode ||
        (node->op() == "aten.clone" && IsMadeByDropoutModule(*node))) {
      shown = Mode::kEval;
    }
  }
  return shown;
}

Binding BindingOf(const Node& call, std::optional<Mode> shown) {
  const Binding own = OwnBinding(call);
  if (own != Binding::kUnknown) return own;
  if (DropsNothing(call)) return Binding::kFollows;
  const std::optional<Mode> mode = ModeOf(call);
  if (shown.has_value() && shown != mode) return Binding::kFixed;
  // With neither a module nor a counter, nothing suggests that the statistics
  // are ever learnt.
  const bool learns_nothing =
      !call.arg("running_mean").is_none() &&
      (mode == Mode::kEval || call.arg("momentum").AsNumber() == 0);
  return learns_nothing ? Binding::kFixed : Binding::kUnknown;
}

Binding RecordedBinding(const Node& call) {
  const absl::string_view note = NoteOf(call, kBindingKey);
  if (note == kFollows) return Binding::kFollows;
  return note == kFixed ? Binding::kFixed : Binding::kUnknown;
}

void RecordBinding(Binding binding, Node& call) {
  call.metadata()[std::string(kBindingKey)] =
      binding == Binding::kFixed ? kFixed : kFollows;
}

bool IsScripted(const Node& call) {
  const Node* owner = call.parent()->owner();
  return NoteOf(call, kSavedModeKey) == kSavedAsScript ||
         (owner != nullptr && absl::StartsWith(owner->op(), "prim.") &&
          owner->op() != "prim.fork" && NoteOf(call, kSavedModeKey).empty());
}

void RecordSavedMode(Mode mode, Graph& graph) {
  for (Node* node : graph.AllNodes()) {
    const auto note = node->metadata().find(kSavedModeKey);
    if (note == node->metadata().end() || IsScripted(*node)) continue;
    note->second = mode == Mode::kTrain ? kSavedInTrainMode : kSavedInEvalMode;
  }
}

std::string StatisticsOf(const Node& norm, absl::string_view parameter) {
  const Value* value = norm.arg(parameter).value();
  // A decomposed InstanceNorm repeats them for each sample.
  if (value != nullptr && value->node()->op() == "aten.repeat") {
    value = value->node()->arg("self").value();
  }
  return value != nullptr && value->node()->kind() == NodeKind::kGetAttr
             ? value->node()->target()
             : "";
}

std::string CounterOf(const Node& norm) {
  const std::string mean = StatisticsOf(norm, "running_mean");
  absl::string_view module = mean;
  return absl::ConsumeSuffix(&module, "running_mean")
             ? absl::StrCat(module, kCounterName)
             : "";
}

}  // namespace graft
