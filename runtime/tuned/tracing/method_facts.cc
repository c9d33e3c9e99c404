#include "graft/runtime/tuned/tracing/method_facts.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <memory>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/runtime/tuned/tracing/node_facts.h"
#include "graft/runtime/tuned/tracing/tensors.h"
#include "graft/runtime/tuned/tracing/written_state.h"

namespace graft::tuned {
namespace {

bool IsCall(const Node& node) {
  return node.kind() != NodeKind::kPlaceholder &&
         node.kind() != NodeKind::kGetAttr && node.kind() != NodeKind::kOutput;
}

// Inference tensors, like anything but a tensor, count no writes.
uint32_t VersionOf(const c10::IValue& value) {
  if (!value.isTensor()) return 0;
  c10::VariableVersion counter = value.unsafeToTensorImpl()->version_counter();
  return counter.enabled() ? counter.current_version() : 0;
}

bool IsKnownToBeNoTensor(const Value& value) {
  return !value.type().is_tensor() && value.type().kind != Type::Kind::kUnknown;
}

// True if the numbers that `node` gives are too many to plan for each.
bool GivesVaryingNumbers(const Node& node) {
  if (node.kind() == NodeKind::kPlaceholder) {
    return node.parent()->owner() != nullptr ||
           node.result()->type().kind == Type::Kind::kFloat;
  }
  return node.Has(Trait::kReadsNumber) &&
         absl::c_any_of(node.operands(), [](const Value* read) {
           return !IsKnownToBeNoTensor(*read);
         });
}

}  // namespace

MethodFacts::MethodFacts(const Graph& graph)
    : graph_(graph),
      nodes_(graph.node_id_limit()),
      values_(graph.value_id_limit()),
      computed_(graph.value_id_limit()) {}

absl::StatusOr<std::unique_ptr<MethodFacts>> MethodFacts::Analyze(
    const Model& model, const Graph& graph) {
  auto facts = absl::WrapUnique(new MethodFacts(graph));
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kGetAttr &&
        AttributeValue(*node->result()) == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("attribute \"", node->target(), "\" has no value"));
    }
    if (!IsCall(*node)) continue;
    NodeFacts& known = facts->nodes_[node->id()];
    ABSL_ASSIGN_OR_RETURN(known.call, NodeCall::Prepare(*node, model.source()));
    known.static_shapes = tuned::HasStaticShapes(*node);
    known.function = tuned::IsFunction(*node);
  }
  const Effects effects(graph);
  facts->FindConstants(model, effects);
  facts->FindUnstableValues(effects);
  facts->FindWrites();
  facts->Survey(graph.body());
  return facts;
}

bool MethodFacts::IsCurrent() const {
  return absl::c_all_of(versions_, [](const auto& constant) {
    return VersionOf(constant.first) == constant.second;
  });
}

void MethodFacts::FindConstants(const Model& model, const Effects& effects) {
  absl::flat_hash_set<const void*> written;
  AddWrittenStorages(graph_, effects, written);
  for (const Method& method : model.methods()) {
    if (&method.graph == &graph_) continue;
    AddWrittenStorages(method.graph, Effects(method.graph), written);
  }
  for (const Node* node : graph_.AllNodes()) {
    bool constant = false;
    if (node->kind() == NodeKind::kGetAttr) {
      const Attribute& attribute = node->attribute();
      const c10::IValue& content = *AttributeValue(*node->result());
      values_[node->result()->id()].attribute = &content;
      const bool is_written = absl::c_any_of(
          StoragesOf(*node),
          [&](const void* storage) { return written.contains(storage); });
      // The model's owner may edit a list or an object between calls.
      constant = !is_written && (attribute.role == Attribute::Role::kConstant ||
                                 content.isTensor() || !content.isPtrType());
      if (constant) {
        versions_.emplace_back(content, VersionOf(content));
      } else {
        variables_.push_back({node->result(), is_written});
      }
    } else {
      constant = !node->results().empty() && IsFunction(*node) &&
                 absl::c_all_of(
                     node->operands(),
                     [&](const Value* read) { return IsConstant(*read); }) &&
                 absl::c_none_of(node->results(),
                                 [&](const Value* result) {
                                   return result->type().may_be_mutable() &&
                                          (effects.IsWritten(*result) ||
                                           effects.MayAliasOutput(*result));
                                 }) &&
                 !IsUnderAutocast(*node);
    }
    for (const Value* result : node->results()) {
      values_[result->id()].constant = constant;
    }
    nodes_[node->id()].work = IsCall(*node) && !constant;
  }
}

void MethodFacts::FindUnstableValues(const Effects& effects) {
  const std::vector<Node*> nodes = graph_.AllNodes();
  // Effects analysis counts a write to an element as one to its list, so it is
  // asked only if some list really is edited.
  const bool edits_lists = absl::c_any_of(nodes, [](const Node* node) {
    const NodeEffects own = EffectsOf(*node);
    return own.barrier || absl::c_any_of(own.writes, [](const Value* written) {
             return !written->type().is_tensor();
           });
  });
  for (const Node* node : nodes) {
    const bool varies =
        GivesVaryingNumbers(*node) ||
        absl::c_any_of(node->operands(), [&](const Value* read) {
          return Varies(*read) && IsKnownToBeNoTensor(*read);
        });
    for (const Value* result : node->results()) {
      ValueFacts& facts = values_[result->id()];
      facts.varies = varies && !facts.constant && !result->type().is_tensor();
      facts.edited = edits_lists && effects.IsWritten(*result);
    }
  }
}

void MethodFacts::FindWrites() {
  bool writes_state = false;
  for (const auto& [value, written] : variables_) {
    const c10::IValue& content = *AttributeValue(*value);
    writes_state |= written;
    writes_only_elements_ &=
        !written || (content.isTensor() && IsPlain(content.toTensor()));
  }
  if (!writes_state) return;
  for (const Node* node : graph_.AllNodes()) {
    NodeEffects effects = EffectsOf(*node);
    // An `out` argument may be resized.
    writes_only_elements_ &= !effects.barrier &&
                             !node->Has(Trait::kReshapesInPlace) &&
                             node->arg("out").is_none();
    nodes_[node->id()].written = std::move(effects.writes);
  }
}

bool MethodFacts::Survey(const Block& block) {
  absl::flat_hash_set<const Value*> read_later;
  bool heavy_anywhere = false;
  bool heavy_ahead = false;  // Before the next node that ends every program.
  const Node* first_work = nullptr;
  for (const Node* node = block.output(); node != nullptr;
       node = node->prev()) {
    NodeFacts& facts = nodes_[node->id()];
    std::vector<Value*> touched = CapturedValues(*node);
    absl::c_copy(node->operands(), std::back_inserter(touched));
    absl::c_copy(node->results(), std::back_inserter(touched));
    for (const Value* value : touched) {
      if (value->node()->parent() == &block &&
          read_later.insert(value).second) {
        facts.dead.push_back(value);
      }
    }
    if (!facts.work) continue;

    bool heavy = IsHeavy(*node);
    for (const Block* nested : node->blocks()) heavy |= Survey(*nested);
    // Autocast changes what operators compute, and only LibTorch knows how.
    facts.traceable = (HasStaticShapes(*node) || IsFunction(*node) ||
                       IsBranchOrWrapper(*node)) &&
                      !IsUnderAutocast(*node);
    heavy_anywhere |= heavy;
    heavy_ahead = facts.traceable && (heavy_ahead || heavy);
    facts.worthwhile = heavy_ahead;
    first_work = node;
  }
  // The start of a method is planned once for each input shape, at most.
  if (block.owner() == nullptr && first_work != nullptr) {
    nodes_[first_work->id()].worthwhile = MayTrace(*first_work);
  }
  return heavy_anywhere;
}

absl::StatusOr<c10::IValue> MethodFacts::Constant(const Value& value) const {
  if (const c10::IValue* stored = of(value).attribute) return *stored;
  // The first reader may be under autocast, though the constant is not.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  const std::scoped_lock lock(mutex_);
  std::vector<const Value*> pending = {&value};
  while (!pending.empty()) {
    const Node& node = *pending.back()->node();
    if (computed_[pending.back()->id()]) {
      pending.pop_back();
      continue;
    }
    Stack operands;
    for (const Value* operand : node.operands()) {
      if (const c10::IValue* stored = AttributeValue(*operand)) {
        operands.push_back(*stored);
      } else if (computed_[operand->id()]) {
        operands.push_back(*computed_[operand->id()]);
      } else {
        pending.push_back(operand);
      }
    }
    if (operands.size() < node.operands().size()) continue;
    Stack results;
    ABSL_RETURN_IF_ERROR(call(node).Run(operands, results));
    for (const Value* result : node.results()) {
      computed_[result->id()] = std::move(results[result->index()]);
    }
  }
  return *computed_[value.id()];
}

}  // namespace graft::tuned
