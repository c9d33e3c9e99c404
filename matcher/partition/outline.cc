#include "graft/matcher/partition/outline.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "graft/ir/effects.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/matcher/partition/dependencies.h"

namespace graft {
namespace {

using partition::kNone;

std::vector<Value*> ValuesRead(const Node& node) {
  std::vector<Value*> values = CapturedValues(node);
  values.insert(values.begin(), node.operands().begin(), node.operands().end());
  return values;
}

absl::Status Stale() {
  return absl::InvalidArgumentError(
      "the partition is not of this graph as it is now");
}

// A graph under construction, and what each value of the original is in it.
class Copy {
 public:
  explicit Copy(const Graph& original) : graph_(original.schemas()) {}

  Graph& graph() { return graph_; }
  bool Has(const Value* value) const { return copies_.contains(value); }
  Value* Of(const Value* value) const { return copies_.at(value); }
  void Set(const Value* value, Value* copy) { copies_[value] = copy; }

  // Attributes are copied when they are first read.
  absl::Status Provide(absl::Span<Value* const> values) {
    for (const Value* value : values) {
      if (Has(value)) continue;
      if (value->node()->kind() != NodeKind::kGetAttr) return Stale();
      ABSL_RETURN_IF_ERROR(Append(*value->node()));
    }
    return absl::OkStatus();
  }

  absl::Status Append(const Node& node) {
    ABSL_RETURN_IF_ERROR(Provide(node.operands()));
    if (!node.blocks().empty()) {
      ABSL_RETURN_IF_ERROR(Provide(CapturedValues(node)));
    }
    ABSL_ASSIGN_OR_RETURN(
        const Node* copy,
        graph_.InsertCopy(graph_.body().output(), node,
                          [this](Value* value) { return Of(value); }));
    for (const Value* result : node.results()) {
      Set(result, copy->result(result->index()));
    }
    return absl::OkStatus();
  }

 private:
  Graph graph_;
  absl::flat_hash_map<const Value*, Value*> copies_;
};

class Outliner {
 public:
  Outliner(const Graph& graph, const OutlineOptions& options)
      : graph_(graph),
        options_(options),
        region_of_(graph.node_id_limit(), kNone),
        rest_(graph) {}

  absl::StatusOr<Outline> Run(const Partition& partition) && {
    ABSL_RETURN_IF_ERROR(Index(partition));
    for (const Node* node : graph_.body()) {
      // An attribute that nothing reads is still part of the model.
      if (node->kind() == NodeKind::kPlaceholder ||
          (node->kind() == NodeKind::kGetAttr &&
           node->result()->uses().empty())) {
        ABSL_RETURN_IF_ERROR(rest_.Append(*node));
      }
    }
    for (const auto& [host, region] : partition.stages) {
      for (const Node* node : host) ABSL_RETURN_IF_ERROR(rest_.Append(*node));
      if (!region.empty()) ABSL_RETURN_IF_ERROR(AppendRegion(region));
    }
    ABSL_RETURN_IF_ERROR(Finish());
    return Outline{std::move(rest_.graph()), std::move(regions_)};
  }

 private:
  absl::Status Index(const Partition& partition) {
    std::ptrdiff_t missing = std::ranges::count_if(
        graph_.body(),
        [](const Node* node) { return partition::IsCall(*node); });
    uint32_t index = 0;
    for (const auto& [host, region] : partition.stages) {
      const auto is_foreign = [&](const Node* node) {
        return node->parent() != &graph_.body();
      };
      if (std::ranges::any_of(host, is_foreign) ||
          std::ranges::any_of(region, is_foreign)) {
        return Stale();
      }
      for (const Node* node : region) region_of_[node->id()] = index;
      if (!region.empty()) ++index;
      missing -= std::ssize(host) + std::ssize(region);
    }
    return missing == 0 ? absl::OkStatus() : Stale();
  }

  bool IsInside(const Node& node) const {
    return region_of_[AncestorIn(graph_.body(), node)->id()] == regions_.size();
  }

  bool IsPassedIn(const Value& value) {
    const Node& node = *value.node();
    if (node.kind() != NodeKind::kGetAttr) return !IsInside(node);
    if (!effects_) effects_.emplace(graph_);
    return effects_->IsWritten(value) ||
           (options_.stays_outside && options_.stays_outside(node));
  }

  absl::Status AppendRegion(absl::Span<const Node* const> nodes) {
    Copy region(graph_);
    Block& body = region.graph().body();
    NodeSpec call = {.target = std::string(kRegionTarget),
                     .args = {static_cast<int64_t>(regions_.size())},
                     .result_types = std::vector<Type>(),
                     .layers = MergedLayers(nodes)};
    for (const Node* node : nodes) {
      for (Value* value : ValuesRead(*node)) {
        if (region.Has(value) || !IsPassedIn(*value)) continue;
        region.Set(value, region.graph().AddParameter(body, value->name(),
                                                      value->type()));
        ABSL_RETURN_IF_ERROR(rest_.Provide({value}));
        call.args.emplace_back(rest_.Of(value));
      }
    }

    std::vector<const Value*> outputs;
    std::vector<Argument> results;
    for (const Node* node : nodes) {
      ABSL_RETURN_IF_ERROR(region.Append(*node));
      for (const Value* result : node->results()) {
        if (std::ranges::all_of(result->uses(), [&](const Use& use) {
              return IsInside(*use.user);
            })) {
          continue;
        }
        outputs.push_back(result);
        results.emplace_back(region.Of(result));
        call.result_types->push_back(result->type());
        call.result_names.push_back(result->name());
      }
    }
    region.graph().SetResults(body, std::move(results));
    regions_.push_back(std::move(region.graph()));

    Graph& rest = rest_.graph();
    ABSL_ASSIGN_OR_RETURN(const Node* inserted,
                          rest.Insert(rest.body().output(), std::move(call)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      rest_.Set(outputs[i], inserted->result(i));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    const Node& output = *graph_.body().output();
    ABSL_RETURN_IF_ERROR(rest_.Provide(output.operands()));
    NodeSpec spec = NodeSpec::From(output);
    const auto map = [this](Value* value) { return rest_.Of(value); };
    for (Argument& result : spec.args) result = result.MapValues(map);
    for (NamedArgument& named : spec.kwargs) {
      named.argument = named.argument.MapValues(map);
    }
    Graph& rest = rest_.graph();
    rest.SetResults(rest.body(), std::move(spec.args), std::move(spec.kwargs));
    rest.body().output()->metadata() = std::move(spec.metadata);
    return absl::OkStatus();
  }

  const Graph& graph_;
  const OutlineOptions& options_;
  std::optional<Effects> effects_;
  std::vector<uint32_t> region_of_;  // By node id.
  Copy rest_;
  std::vector<Graph> regions_;
};

}  // namespace

std::optional<size_t> RegionIndex(const Node& node) {
  if (node.target() != kRegionTarget || node.args().empty()) {
    return std::nullopt;
  }
  const std::optional<int64_t> index = node.args().front().AsInt();
  if (!index || *index < 0) return std::nullopt;
  return *index;
}

absl::StatusOr<Outline> OutlineRegions(const Graph& graph,
                                       const Partition& partition,
                                       const OutlineOptions& options) {
  return Outliner(graph, options).Run(partition);
}

}  // namespace graft
