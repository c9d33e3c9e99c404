#include "graft/model/torchscript/script_effects.h"

#include <torch/csrc/jit/ir/constants.h>

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/quantized_functions.h"

namespace graft {
namespace {

namespace prim = c10::prim;

// A custom class keeps its state where no schema tells of it.
bool IsStatefulCustomClass(const c10::Argument& parameter) {
  const auto* type = parameter.type()->castRaw<c10::ClassType>();
  return type != nullptr && !IsPackedWeights(*type);
}

bool UpdatesStatistics(const jit::Node& node,
                       const c10::FunctionSchema& schema) {
  for (const char* name : {"training", "use_input_stats"}) {
    if (const auto flag = schema.argumentIndexWithName(name)) {
      return jit::constant_as<bool>(node.input(*flag)) != false;
    }
  }
  return absl::StrContains(schema.name(), "_stats") ||
         absl::StrContains(schema.name(), "_with_update");
}

// State that PyTorch's normalizations and observers write without a mark.
bool IsUnmarkedWrite(const jit::Node& node, const c10::FunctionSchema& schema,
                     const std::string& parameter) {
  if (parameter == "running_mean" || parameter == "running_var") {
    return UpdatesStatistics(node, schema);
  }
  if (schema.name() == "aten::fused_moving_avg_obs_fake_quant") {
    return parameter != "self";
  }
  // These make two tensors one, so that a later write reaches both.
  return schema.name() == "aten::set_data" || schema.name() == "aten::set_";
}

bool IsEmpty(jit::Block* block) {
  return block->nodes().begin() == block->nodes().end();
}

bool HasNoEffect(jit::Node& node) {
  if (node.kind() == prim::If) {
    return std::ranges::all_of(node.blocks(), IsEmpty);
  }
  if (node.kind() == prim::Loop || node.hasSideEffects()) return false;
  if (IsHarmlessPrimitive(node) || node.kind() == prim::GetAttr) return true;
  return FullSchema(node) != nullptr && !node.outputs().empty() &&
         !node.isNondeterministic() && WrittenInputs(node).empty();
}

void EraseUnusedResults(jit::Node& branch) {
  for (size_t i = branch.outputs().size(); i-- > 0;) {
    if (branch.output(i)->hasUses()) continue;
    branch.eraseOutput(i);
    for (jit::Block* block : branch.blocks()) block->eraseOutput(i);
  }
}

void EraseUnusedInputs(jit::Node& node, jit::Graph& subgraph) {
  for (size_t i = node.inputs().size(); i-- > 0;) {
    if (subgraph.inputs()[i]->hasUses()) continue;
    subgraph.eraseInput(i);
    node.removeInput(i);
  }
}

}  // namespace

jit::Graph* SubgraphOf(const jit::Node& node) {
  return node.kind() == prim::fork || node.kind() == prim::awaitable
             ? node.g(c10::attr::Subgraph).get()
             : nullptr;
}

void ForEachNode(jit::Block& block, absl::FunctionRef<void(jit::Node&)> visit) {
  for (jit::Node* node : block.nodes()) {
    visit(*node);
    for (jit::Block* nested : node->blocks()) ForEachNode(*nested, visit);
    if (jit::Graph* body = SubgraphOf(*node))
      ForEachNode(*body->block(), visit);
  }
}

const c10::FunctionSchema* FullSchema(const jit::Node& node) {
  // The interpreter implements these itself.
  if (node.kind() == c10::aten::warn || node.kind() == c10::aten::wait ||
      IsHarmlessPrimitive(node)) {
    return nullptr;
  }
  const jit::Operator* op = node.maybeOperator();
  if (op == nullptr || !op->hasOperation()) return nullptr;
  const c10::FunctionSchema& schema = op->schema();
  const bool declared =
      schema.aliasAnalysis() == c10::AliasAnalysisKind::FROM_SCHEMA ||
      schema.aliasAnalysis() == c10::AliasAnalysisKind::PURE_FUNCTION;
  return declared && !schema.is_varret() &&
                 std::ranges::none_of(schema.arguments(), IsStatefulCustomClass)
             ? &schema
             : nullptr;
}

bool IsHarmlessPrimitive(const jit::Node& node) {
  switch (node.kind()) {
    case prim::Constant:
    case prim::CreateObject:
    case prim::DictConstruct:
    case prim::EnumName:
    case prim::EnumValue:
    case prim::If:
    case prim::ListConstruct:
    case prim::ListUnpack:
    case prim::Loop:
    case prim::Print:
    case prim::TupleConstruct:
    case prim::TupleIndex:
    case prim::TupleSlice:
    case prim::TupleUnpack:
    case prim::Uninitialized:
    case prim::isinstance:
    case prim::tolist:
    case prim::unchecked_cast:
    case c10::aten::wait:
    case c10::aten::warn:
      return true;
    default:
      return QuantizedTargetOf(node).has_value();
  }
}

std::vector<jit::Value*> WrittenInputs(jit::Node& node) {
  const c10::FunctionSchema& schema = node.schema();
  std::vector<jit::Value*> written;
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::Argument& parameter = schema.arguments()[i];
    const c10::AliasInfo* marks = parameter.alias_info();
    const bool marked =
        marks != nullptr &&
        (marks->isWrite() || std::ranges::any_of(marks->containedTypes(),
                                                 &c10::AliasInfo::isWrite));
    if (marked || IsUnmarkedWrite(node, schema, parameter.name())) {
      written.push_back(node.input(i));
    }
  }
  return written;
}

void AddAssignedSlots(jit::Graph& graph, ClassSlots& slots) {
  ForEachNode(*graph.block(), [&](jit::Node& node) {
    if (node.kind() == prim::SetAttr) {
      slots.emplace(node.input(0)->type().get(), node.s(c10::attr::name));
    }
  });
}

ClassSlots SlotsAssignedByAnyMethod(const ScriptObject& root) {
  ClassSlots slots;
  absl::flat_hash_set<const c10::Type*> seen;
  for (const ScriptObject& module : ModulesOf(root)) {
    const c10::ClassTypePtr type = module->type();
    if (!seen.insert(type.get()).second) continue;
    for (jit::Function* method : type->methods()) {
      if (IsCallable(*method)) AddAssignedSlots(BodyOf(*method), slots);
    }
    for (jit::Function* hook : HooksOf(*type)) {
      AddAssignedSlots(BodyOf(*hook), slots);
    }
  }
  return slots;
}

void EraseUnusedNodes(jit::Block& block) {
  jit::Node* node = block.return_node()->prev();
  while (node != block.param_node()) {
    jit::Node* previous = node->prev();
    if (node->kind() == prim::If) EraseUnusedResults(*node);
    for (jit::Block* nested : node->blocks()) EraseUnusedNodes(*nested);
    if (jit::Graph* body = SubgraphOf(*node)) {
      EraseUnusedNodes(*body->block());
      EraseUnusedInputs(*node, *body);
    }
    if (!node->hasUses() && HasNoEffect(*node)) node->destroy();
    node = previous;
  }
}

}  // namespace graft
