#include "graft/model/pt2/lifting.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/tensors/raw_tensor.h"

namespace graft::pt2 {
namespace {

using Kind = StoredTensor::Kind;

constexpr absl::string_view kReservedWords =
    "False None True and as assert async await break class continue def del "
    "elif else except finally for from global if import in is lambda nonlocal "
    "not or pass raise return try while with yield self torch";

// What the module that torch.export.load returns has already.
constexpr absl::string_view kModuleMembers =
    "apply bfloat16 buffers children code compile cpu cuda double eval float "
    "forward half modules parameters to train training type";
constexpr absl::string_view kRootMembers = "graph meta recompile";

bool IsAmong(absl::string_view words, absl::string_view word) {
  for (const absl::string_view candidate : absl::StrSplit(words, ' ')) {
    if (candidate == word) return true;
  }
  return false;
}

bool SameView(const at::Tensor& a, const at::Tensor& b) {
  return a.is_same(b) || (a.scalar_type() == b.scalar_type() &&
                          a.has_storage() && b.has_storage() && a.is_set_to(b));
}

absl::Status InlineLiteral(Graph& graph, Node* get_attr,
                           const c10::IValue* value) {
  const std::optional<Argument> literal =
      value == nullptr ? std::nullopt : ToLiteral(*value);
  if (!literal) {
    return absl::InvalidArgumentError(absl::StrCat(
        "attribute ", Quoted(get_attr->target()), " has ",
        value == nullptr ? "no value" : "a value of kind " + value->tagKind(),
        ", and a .pt2 needs a tensor or a literal"));
  }
  graph.ReplaceUses(get_attr->result(), *literal);
  graph.Erase(get_attr);
  return absl::OkStatus();
}

// Returns the get_attr nodes that are left, in program order.
absl::StatusOr<std::vector<Node*>> MergeAttributes(Graph& graph) {
  std::vector<Node*> merged;
  absl::flat_hash_map<std::string, std::vector<Node*>> by_name;
  for (Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    const c10::IValue* value = AttributeValue(*node->result());
    if (value == nullptr || !value->isTensor()) {
      ABSL_RETURN_IF_ERROR(InlineLiteral(graph, node, value));
      continue;
    }
    std::vector<Node*>& namesakes = by_name[node->target()];
    const auto same = std::ranges::find_if(namesakes, [&](const Node* other) {
      return SameView(AttributeValue(*other->result())->toTensor(),
                      value->toTensor());
    });
    Node* kept = same == namesakes.end() ? node : *same;
    if (same == namesakes.end()) {
      Node* outermost = node;
      while (outermost->parent()->owner())
        outermost = outermost->parent()->owner();
      if (outermost != node) {
        ABSL_ASSIGN_OR_RETURN(kept,
                              graph.Insert(outermost, NodeSpec::From(*node)));
      }
      namesakes.push_back(kept);
      merged.push_back(kept);
    }
    if (kept == node) continue;
    // If any reader may see it change, it is not a constant.
    if (node->attribute().role < kept->attribute().role) {
      graph.SetAttribute(kept, node->attribute());
    }
    graph.ReplaceUses(node->result(), kept->result());
    graph.Erase(node);
  }
  return merged;
}

Kind KindOf(const Node& get_attr, const Remainder& remainder) {
  switch (get_attr.attribute().role) {
    case Attribute::Role::kParameter:
      return Kind::kParameter;
    case Attribute::Role::kBuffer:
      return remainder.non_persistent_buffers.contains(get_attr.target())
                 ? Kind::kNonPersistentBuffer
                 : Kind::kBuffer;
    case Attribute::Role::kConstant:
      break;
  }
  return Kind::kConstant;
}

// Weights and constants cannot share a record, so a constant that shares memory
// with a weight becomes a buffer, and stays tied.
void KeepTies(std::vector<StoredTensor>& tensors) {
  const auto storage = [](const StoredTensor& stored) {
    return stored.tensor.storage().unsafeGetStorageImpl();
  };
  absl::flat_hash_set<const void*> weights;
  for (const StoredTensor& stored : tensors) {
    if (stored.is_weight()) weights.insert(storage(stored));
  }
  for (StoredTensor& stored : tensors) {
    if (!stored.is_weight() && weights.contains(storage(stored))) {
      stored.kind = Kind::kBuffer;
    }
  }
}

// Python makes a submodule of each dotted prefix, so "a" cannot stand beside
// "a.b". The earlier of two such names is kept, and the other is flattened.
void MakeNamesFit(std::vector<StoredTensor>& tensors) {
  absl::flat_hash_set<std::string> leaves;
  absl::flat_hash_set<std::string> modules;
  Identifiers roots;
  std::vector<StoredTensor*> misfits;
  for (StoredTensor& stored : tensors) {
    const std::string& name = stored.name;
    bool fits = !modules.contains(name);
    std::vector<std::string> prefixes;
    for (const absl::string_view part : absl::StrSplit(name, '.')) {
      const bool root = prefixes.empty();
      if (root) roots.Reserve(part);
      prefixes.emplace_back(name.data(), part.data() + part.size());
      fits = fits && !part.empty() && !leaves.contains(prefixes.back()) &&
             !IsAmong(kModuleMembers, part) &&
             !(root && IsAmong(kRootMembers, part));
      if (!fits) break;
    }
    if (!fits) {
      misfits.push_back(&stored);
      continue;
    }
    leaves.insert(name);
    modules.insert(prefixes.begin(), prefixes.end() - 1);
  }
  for (StoredTensor* stored : misfits) stored->name = roots.Fresh(stored->name);
}

}  // namespace

Identifiers::Identifiers() {
  for (const absl::string_view word : absl::StrSplit(kReservedWords, ' ')) {
    Reserve(word);
  }
}

std::string Identifiers::Fresh(absl::string_view hint) {
  std::string base(hint);
  std::ranges::replace_if(
      base, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  if (base.empty() || absl::ascii_isdigit(base[0])) base.insert(0, "_");
  std::string name = base;
  while (!suffixes_.try_emplace(name, 0).second) {
    name = absl::StrCat(base, "_", ++suffixes_[base]);
  }
  return name;
}

absl::StatusOr<LiftedState> LiftState(Graph& graph,
                                      const Remainder& remainder) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Node*> attributes,
                        MergeAttributes(graph));
  std::vector<StoredTensor> tensors;
  for (const Node* node : attributes) {
    const absl::StatusOr<at::Tensor> tensor =
        Storable(AttributeValue(*node->result())->toTensor());
    ABSL_RETURN_IF_ERROR(
        InContext("attribute " + Quoted(node->target()), tensor.status()));
    const Kind kind = KindOf(*node, remainder);
    const bool trained =
        kind == Kind::kParameter &&
        (tensor->is_floating_point() || tensor->is_complex()) &&
        !remainder.untrained_parameters.contains(node->target());
    tensors.push_back({node->target(), *tensor, kind, trained});
  }
  KeepTies(tensors);

  LiftedState state;
  for (const Kind kind : {Kind::kParameter, Kind::kBuffer, Kind::kConstant}) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Kind own = tensors[i].kind;
      if ((own == Kind::kNonPersistentBuffer ? Kind::kBuffer : own) != kind)
        continue;
      state.tensors.push_back(tensors[i]);
      state.values.push_back(attributes[i]->result());
    }
  }
  MakeNamesFit(state.tensors);
  return state;
}

}  // namespace graft::pt2
