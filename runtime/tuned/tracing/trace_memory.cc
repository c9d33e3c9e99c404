#include "graft/runtime/tuned/tracing/trace_memory.h"

#include <ATen/ops/zeros.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/runtime/tuned/operators/layers.h"

namespace graft::tuned {
namespace {

// The call, without the names of the values in it.
std::string Spelling(const Node& node) {
  std::string text = node.target();
  for (const Argument& argument : node.args()) {
    absl::StrAppend(
        &text, " ",
        argument.MapValues([](const Value*) { return "%"; }).ToString());
  }
  return text;
}

}  // namespace

TraceMemory::TraceMemory(const MethodFacts& facts, bool raises)
    : facts_(facts),
      nodes_(facts.graph().node_id_limit()),
      placeholder_(at::zeros({0})) {
  absl::flat_hash_map<std::string, int> kinds;
  const auto kind_of = [&](std::string spelling) {
    return kinds.try_emplace(std::move(spelling), kinds.size()).first->second;
  };
  for (const Node* node : facts.graph().AllNodes()) {
    if (!facts.IsWork(*node)) continue;
    OfNode& known = of(*node);
    known.kind = kind_of(Spelling(*node));
    known.weight = WeightOperand(*node);
    if (known.weight == nullptr || !facts.IsConstant(*known.weight)) continue;
    if (std::optional<EncodedWeight> narrow =
            NarrowWeight(facts, *known.weight)) {
      known.narrow = std::make_unique<EncodedWeight>(*std::move(narrow));
    }
  }
  if (!raises) return;
  for (Composite& composite : FindComposites(facts)) {
    std::string spelling = "composite";
    for (const Node* node : composite.nodes) {
      absl::StrAppend(&spelling, " ", of(*node).kind);
    }
    OfNode& first = of(*composite.nodes.front());
    first.composites.push_back(
        {std::move(composite), kind_of(std::move(spelling))});
  }
}

}  // namespace graft::tuned
