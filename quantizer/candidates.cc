#include "graft/quantizer/candidates.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/effects.h"
#include "graft/ir/layers.h"
#include "graft/model/autocast.h"
#include "graft/model/constants.h"
#include "graft/ops/groups.h"
#include "graft/quant_patterns/layer_role.h"

namespace graft::quantizer {
namespace {

bool MayBeTensor(const Value* value) {
  return value->type().is_tensor() ||
         value->type().kind == Type::Kind::kUnknown;
}

// Each once.
std::vector<Value*> TensorOperands(const Node& node) {
  std::vector<Value*> tensors;
  for (Value* operand : node.operands()) {
    if (MayBeTensor(operand) && !absl::c_linear_search(tensors, operand)) {
      tensors.push_back(operand);
    }
  }
  return tensors;
}

Node* FirstPositionAfter(const Value& value) {
  Node* position = value.node()->next();
  while (position->kind() == NodeKind::kPlaceholder) {
    position = position->next();
  }
  return position;
}

bool IsDenseWeight(const at::Tensor& weight) {
  const at::ScalarType type = weight.scalar_type();
  return (type == at::kFloat || type == at::kHalf || type == at::kBFloat16) &&
         weight.layout() == at::kStrided;
}

// Folding may have copied a table to transpose it, so its numbers count too.
bool SharesWeight(const Candidate& a, const Candidate& b) {
  const auto by_output = [](const Candidate& layer) {
    return layer.is(Role::Kind::kMatrixProduct) ? layer.weights[0].t()
                                                : layer.weights[0];
  };
  if (a.role.kind != b.role.kind && !(a.can_group() && b.can_group())) {
    return false;
  }
  const at::Tensor first = by_output(a);
  const at::Tensor second = by_output(b);
  return first.dtype() == second.dtype() && first.sizes() == second.sizes() &&
         ((first.data_ptr() == second.data_ptr() &&
           first.strides() == second.strides()) ||
          first.equal(second));
}

void FindSharers(std::vector<Candidate>& layers) {
  std::vector<std::vector<size_t>> sets;
  // The sets to look in: by their weight's address, and those with a table.
  absl::flat_hash_map<const void*, std::vector<size_t>> by_address;
  std::vector<size_t> with_table;
  for (size_t i = 0; i < layers.size(); ++i) {
    Candidate& layer = layers[i];
    layer.sharers = {i};
    if (layer.weights.size() != 1 || !layer.obstacle.empty()) continue;
    std::vector<size_t>& here = by_address[layer.weights[0].data_ptr()];
    std::vector<size_t> tried(layer.is_table ? sets.size() : 0);
    absl::c_iota(tried, 0);
    tried.insert(tried.end(), here.begin(), here.end());
    tried.insert(tried.end(), with_table.begin(), with_table.end());
    const auto same = absl::c_find_if(tried, [&](size_t set) {
      return SharesWeight(layers[sets[set].front()], layer);
    });
    const size_t set = same == tried.end() ? sets.size() : *same;
    if (set == sets.size()) {
      sets.emplace_back();
      here.push_back(set);
    }
    if (layer.is_table) with_table.push_back(set);
    sets[set].push_back(i);
  }
  for (const std::vector<size_t>& set : sets) {
    const bool tied = set.size() > 1 && absl::c_any_of(set, [&](size_t i) {
                        return layers[i].is_table;
                      });
    for (const size_t i : set) {
      layers[i].sharers = set;
      layers[i].tied_to_table = tied;
    }
  }
}

class Finder {
 public:
  explicit Finder(const Graph& graph) : effects_(graph) {}

  void Add(Candidate layer) {
    const std::optional<std::vector<Value*>> inputs =
        layer.has_weight() ? WeightedInputs(layer) : PlainInputs(layer);
    if (!inputs) return;
    Name(layer);
    for (Value* input : *inputs) {
      layer.inputs.push_back(ReadOf(*input, layer.base(), layer));
    }
    if (layer.has_weight() && layer.obstacle.empty()) {
      auto& axis = found_.sites[layer.inputs[0].site].channel_axis;
      if (!axis) axis = layer.channel_axis();
      AddResiduals(layer);
    }
    found_.layers.push_back(std::move(layer));
  }

  void AddTable(const FusedGroup& group, const Lookup& lookup) {
    Candidate layer = {.group = group,
                       .role = {.weight = 0},
                       .weights = ConstantTensors(lookup.table),
                       .is_table = true};
    if (layer.weights.empty() || !IsDenseWeight(layer.weights[0]) ||
        layer.weights[0].dim() != 2 || layer.weights[0].numel() == 0) {
      return;
    }
    Name(layer);
    found_.layers.push_back(std::move(layer));
  }

  Candidates Take() {
    FindSharers(found_.layers);
    return std::move(found_);
  }

 private:
  // Empty unless all are constant.
  std::vector<at::Tensor> ConstantTensors(const Argument& argument) const {
    std::vector<at::Tensor> tensors;
    if (const Value* value = argument.value()) {
      const c10::IValue* held = AttributeValue(*value);
      if (held != nullptr && held->isTensorList() &&
          effects_.IsConstant(*value)) {
        return held->toTensorVector();
      }
    }
    for (const Argument& item :
         argument.list() ? *argument.list() : Argument::List{argument}) {
      std::optional<at::Tensor> tensor = ConstantTensor(item, effects_);
      if (!tensor) return {};
      tensors.push_back(*std::move(tensor));
    }
    return tensors;
  }

  static std::string Obstacle(const Candidate& layer) {
    if (layer.weights.empty()) return "its weight is not constant";
    for (const at::Tensor& weight : layer.weights) {
      if (!IsDenseWeight(weight) ||
          weight.dtype() != layer.weights[0].dtype()) {
        return "its weight is not a dense tensor of 16- or 32-bit floats";
      }
    }
    if (layer.weights[0].dim() < 2 || layer.weights[0].numel() == 0) {
      return "its weight is empty or a vector";
    }
    if (IsUnderAutocast(layer.base())) return "it runs under autocast";
    const Value* input = layer.base().arg(layer.role.input).value();
    return input == nullptr ? "its input is not a tensor" : "";
  }

  // Nothing for a product of two computed tensors, which is no layer.
  std::optional<std::vector<Value*>> WeightedInputs(Candidate& layer) const {
    const Node& base = layer.base();
    layer.weights = ConstantTensors(layer.weight_argument());
    if (layer.is(Role::Kind::kMatrixProduct) &&
        (layer.weights.empty() || layer.weights[0].dim() != 2)) {
      return std::nullopt;
    }
    layer.obstacle = Obstacle(layer);
    if (!layer.obstacle.empty()) return std::vector<Value*>();
    if (layer.role.bias) {
      layer.bias = ConstantTensor(base.arg(*layer.role.bias), effects_);
    }
    return std::vector<Value*>{base.arg(layer.role.input).value()};
  }

  // Nothing for a call that cannot be given rounded copies of its tensors.
  std::optional<std::vector<Value*>> PlainInputs(const Candidate& layer) const {
    const Node& base = layer.base();
    std::vector<Value*> tensors = TensorOperands(base);
    if (layer.is(Role::Kind::kActivation) || tensors.empty() ||
        base.results().size() != 1 || !base.arg("dtype").is_none()) {
      return std::nullopt;
    }
    for (const Value* tensor : tensors) {
      if (!CanStandIn(*tensor, base)) return std::nullopt;
    }
    return tensors;
  }

  void AddResiduals(Candidate& layer) {
    for (Node* node : layer.group.nodes) {
      if (node == &layer.base()) continue;
      for (Value* value : TensorOperands(*node)) {
        if (!absl::c_linear_search(layer.group.nodes, value->node()) &&
            value->node()->kind() != NodeKind::kGetAttr &&
            CanStandIn(*value, *node)) {
          layer.residuals.push_back(ReadOf(*value, *node, layer));
        }
      }
    }
  }

  static bool Overwrites(const Node& reader, const Value& value) {
    return absl::c_linear_search(EffectsOf(reader).writes, &value);
  }

  // True if no write goes astray when `reader` is given a copy of `value`.
  bool CanStandIn(const Value& value, const Node& reader) const {
    if (Overwrites(reader, value)) return IsDeadAfter(value, reader);
    return !absl::c_linear_search(EffectsOf(reader).aliases, &value) ||
           effects_.WriterAfter(value, reader) == nullptr;
  }

  // True if only the result of `writer` can show what it wrote to `value`.
  bool IsDeadAfter(const Value& value, const Node& writer) const {
    if (effects_.Escapes(value)) return false;
    for (const Value* alias : effects_.Aliases(value)) {
      if (!alias->node()->IsBefore(writer)) continue;
      if (alias->node()->parent() != writer.parent()) return false;
      for (const Use& use : alias->uses()) {
        if (writer.IsBefore(*use.user)) return false;
      }
    }
    return true;
  }

  void Name(Candidate& layer) {
    const std::string label = layer.base().label();
    layer.name = label;
    for (int n = 2; !names_.insert(layer.name).second; ++n) {
      layer.name = absl::StrCat(label, "#", n);
    }
    layer.layers = MergedLayers(layer.group.nodes);
    std::erase(layer.layers, layer.name);
    layer.layers.insert(layer.layers.begin(), layer.name);
  }

  Read ReadOf(Value& value, Node& reader, const Candidate& layer) {
    const bool unchanged =
        effects_.WriterBetween(value, *value.node(), reader) == nullptr;
    size_t site = found_.sites.size();
    if (unchanged) site = shared_sites_.try_emplace(&value, site).first->second;
    if (site == found_.sites.size()) {
      found_.sites.push_back(
          {.name = absl::StrCat(layer.name, ":",
                                layer.inputs.size() + layer.residuals.size()),
           .value = &value,
           .position = unchanged ? FirstPositionAfter(value) : &reader,
           .follows_definition = unchanged});
    }
    return {&reader, site, Overwrites(reader, value)};
  }

  Effects effects_;
  Candidates found_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<const Value*, size_t> shared_sites_;
};

}  // namespace

Argument Candidate::weight_argument() const {
  const Argument& weight = base().arg(*role.weight);
  if (!role.state_weight) return weight;
  return Argument::List{weight, base().arg(*role.state_weight)};
}

Candidates FindCandidates(const Graph& graph, const PatternTable& patterns) {
  Finder finder(graph);
  for (const FusedGroup& group : FindFusedGroups(graph, patterns)) {
    if (const std::optional<Role> role = patterns.RoleOf(*group.base)) {
      finder.Add({.group = group,
                  .role = *role,
                  .weighted = AsWeightedLayer(*group.base, patterns)});
    } else if (const std::optional<Lookup> lookup = AsLookup(*group.base)) {
      finder.AddTable(group, *lookup);
    }
  }
  return finder.Take();
}

}  // namespace graft::quantizer
