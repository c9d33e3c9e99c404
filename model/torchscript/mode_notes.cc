#include "graft/model/torchscript/mode_notes.h"

#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graft/ir/effects.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/script_effects.h"
#include "graft/rewriter/mode_operators.h"

namespace graft {
namespace {

// For its source text, a traced node has a stack of "FILE(LINE): FUNCTION".
// Nullopt for a file without debug records.
std::optional<bool> WasTraced(const jit::Node& node) {
  const std::optional<jit::SourceRange> range =
      node.sourceRange().findSourceRangeThatGenerated();
  if (!range || !range->source()) return std::nullopt;
  const std::string file = range->source()->filename().value_or("");
  if (file.empty()) return std::nullopt;
  return absl::StrContains(range->source()->text_str().str(), file + "(");
}

bool IsBeyondTracing(const jit::Node& node) {
  switch (node.kind()) {
    case c10::prim::CallFunction:
    case c10::prim::If:
    case c10::prim::Loop:
    case c10::prim::SetAttr:
      return true;
    default:
      return node.kind() == c10::prim::GetAttr &&
             node.s(c10::attr::name) == "training";
  }
}

}  // namespace

void ModeNotes::Add(const jit::Node& origin, const std::string& path,
                    Node& call) {
  const NodeEffects effects = EffectsOf(call);
  if (FindModalOperator(call) == nullptr && !effects.random &&
      (effects.writes.empty() || effects.barrier)) {
    return;
  }
  const ScriptObject module = ModuleAt(path);
  if (module) {
    call.metadata().emplace(kModuleClassKey, PythonNameOf(*module->type()));
  }
  const absl::string_view mode = SavedMode(origin, module);
  if (!mode.empty()) call.metadata().emplace(kSavedModeKey, mode);
}

ScriptObject ModeNotes::ModuleAt(const std::string& path) {
  ScriptObject module = root_;
  for (const absl::string_view name :
       absl::StrSplit(path, '.', absl::SkipEmpty())) {
    const c10::IValue* child = reader_.Find(*module, name);
    if (child == nullptr || !IsModule(*child)) return {};
    module = child->toObject();
  }
  return module;
}

absl::string_view ModeNotes::SavedMode(const jit::Node& origin,
                                       const ScriptObject& module) {
  const std::optional<bool> traced = WasTraced(origin);
  if (traced ? !*traced : module && NoTraceMakes(*module->type())) {
    return kSavedAsScript;
  }
  // PyTorch freezes a module in eval mode alone, and then drops its flag.
  const c10::IValue* flag =
      module ? reader_.Find(*module, "training") : nullptr;
  if (flag == nullptr || *flag == c10::IValue(false)) return kSavedInEvalMode;
  // Scripts are often saved in train mode, and are none the worse for it.
  return traced ? kSavedInTrainMode : "";
}

bool ModeNotes::NoTraceMakes(const c10::ClassType& type) {
  const auto [known, is_new] =
      scripted_.try_emplace(&type, type.numConstants() > 0);
  bool& scripted = known->second;
  if (!is_new) return scripted;
  for (jit::Function* method : type.methods()) {
    ForEachNode(*BodyOf(*method).block(),
                [&](jit::Node& node) { scripted |= IsBeyondTracing(node); });
  }
  return scripted;
}

}  // namespace graft
