#include "graft/quantizer/half_layers.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/ir/builder.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/ops/quantization.h"

namespace graft::quantizer {
namespace {

DType HalfTypeOf(const Candidate& layer) {
  return *ToDType(layer.weights[0].scalar_type());
}

absl::StatusOr<Value*> Cast(Node* position, Value* value, DType dtype) {
  ABSL_ASSIGN_OR_RETURN(
      Value * cast, Builder(position).Call("aten.to.dtype", {value, dtype}));
  cast->set_type(Retyped(*value, dtype));
  return cast;
}

// The base, and the calls after it that can follow it into float32.
std::vector<Node*> WidenedNodes(const Candidate& layer,
                                const Candidates& found) {
  std::vector<Node*> nodes;
  const auto is_free = [&](const Node* node, const Value* operand) {
    return absl::c_linear_search(nodes, operand->node()) ||
           (operand->type().dtype == HalfTypeOf(layer) &&
            absl::c_any_of(layer.residuals, [&](const Read& read) {
              return read.reader == node && !read.overwrites &&
                     found.sites[read.site].value == operand;
            }));
  };
  for (Node* node : layer.group.nodes) {
    if (node == &layer.base()) {
      nodes.push_back(node);
    } else if (!nodes.empty()) {
      for (const Value* operand : node->operands()) {
        if (!is_free(node, operand)) return nodes;
      }
      nodes.push_back(node);
    }
  }
  return nodes;
}

class Widener {
 public:
  Widener(Candidates& found, Graph& graph) : found_(found), graph_(graph) {}

  absl::Status WidenOperands(const Candidate& layer,
                             absl::Span<Node* const> nodes) {
    if (layer.is_table) return absl::OkStatus();
    for (const auto* reads : {&layer.inputs, &layer.residuals}) {
      for (const Read& read : *reads) {
        if (!absl::c_linear_search(nodes, read.reader)) continue;
        ABSL_RETURN_IF_ERROR(WidenRead(read));
      }
    }
    // What is left is a bias, or a recurrent layer's state.
    Node& base = layer.base();
    std::vector<Value*> rest(base.operands().begin(), base.operands().end());
    for (const Argument& other :
         {layer.weight_argument(), base.arg(layer.role.input),
          base.arg("batch_sizes")}) {
      other.ForEachValue([&](Value* value) { std::erase(rest, value); });
    }
    for (Value* value : rest) {
      if (!value->type().is_tensor()) continue;
      Value* wide = nullptr;
      if (layer.bias && value == layer.weighted->bias().value()) {
        wide = Builder(&base).Constant(
            "bias", MakePayload(layer.bias->detach().to(at::kFloat)));
      } else {
        ABSL_ASSIGN_OR_RETURN(wide, Cast(&base, value, DType::kFloat32));
      }
      Redirect(value, wide, base);
    }
    return absl::OkStatus();
  }

  absl::Status NarrowResults(const Candidate& layer,
                             absl::Span<Node* const> nodes) {
    for (const Node* node : nodes) {
      for (Value* result : node->results()) {
        if (result->type().dtype) {
          result->set_type(Retyped(*result, DType::kFloat32));
        }
      }
    }
    for (Value* result : nodes.back()->results()) {
      ABSL_ASSIGN_OR_RETURN(Value * narrow, Cast(nodes.back()->next(), result,
                                                 HalfTypeOf(layer)));
      graph_.ReplaceUsesIf(result, narrow, [&](const Node& user) {
        return &user != narrow->node();
      });
      // Later layers skip the round trip.
      const auto site = first_sites_.find(result);
      if (site == first_sites_.end()) continue;
      graph_.ReplaceUses(site->second->value, result);
      site->second->value = result;
    }
    return absl::OkStatus();
  }

 private:
  void Redirect(Value* from, Value* to, const Node& reader) {
    graph_.ReplaceUsesIf(from, to,
                         [&](const Node& user) { return &user == &reader; });
  }

  absl::Status WidenRead(const Read& read) {
    Site& site = found_.sites[read.site];
    const auto [narrow, is_new] = narrow_.try_emplace(read.site, site.value);
    if (is_new) {
      if (site.follows_definition) first_sites_[site.value] = &site;
      ABSL_ASSIGN_OR_RETURN(site.value,
                            Cast(site.position, site.value, DType::kFloat32));
    }
    Redirect(narrow->second, site.value, *read.reader);
    return absl::OkStatus();
  }

  Candidates& found_;
  Graph& graph_;
  // What each widened site had.
  absl::flat_hash_map<size_t, Value*> narrow_;
  // The widened site that sees each value as it is made.
  absl::flat_hash_map<const Value*, Site*> first_sites_;
};

}  // namespace

absl::Status WidenHalfLayers(absl::Span<const size_t> layers, Candidates& found,
                             Graph& graph) {
  std::vector<std::pair<const Candidate*, std::vector<Node*>>> widened;
  for (const size_t index : layers) {
    const Candidate& layer = found.layers[index];
    if (layer.is_half())
      widened.emplace_back(&layer, WidenedNodes(layer, found));
  }
  Widener widener(found, graph);
  for (const auto& [layer, nodes] : widened) {
    ABSL_RETURN_IF_ERROR(widener.WidenOperands(*layer, nodes));
  }
  for (const auto& [layer, nodes] : widened) {
    ABSL_RETURN_IF_ERROR(widener.NarrowResults(*layer, nodes));
  }
  return absl::OkStatus();
}

}  // namespace graft::quantizer
