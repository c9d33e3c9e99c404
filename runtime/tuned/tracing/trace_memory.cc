#include "graft/runtime/tuned/tracing/trace_memory.h"

#include <ATen/ops/zeros.h>

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "graft/model/constants.h"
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
  const auto kind_of = [&](const std::string& spelling) {
    return kinds.try_emplace(spelling, kinds.size()).first->second;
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
  ListLines();
  if (!raises) return;
  for (Composite& composite : FindComposites(facts)) {
    std::string spelling = "composite";
    for (const Node* node : composite.nodes) {
      absl::StrAppend(&spelling, " ", of(*node).kind);
    }
    OfNode& first = of(*composite.nodes.front());
    first.composites.push_back({std::move(composite), kind_of(spelling)});
  }
}

void TraceMemory::ListLines() {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kNodesAhead = 8;
  const auto add = [&]<typename T>(const T* first, size_t count = 1) {
    for (size_t i = 0; i < count * sizeof(T); i += kCacheLine) {
      lines_.push_back(reinterpret_cast<const char*>(first) + i);
    }
  };
  const std::vector<Node*> nodes = facts_.graph().AllNodes();
  for (size_t i = kNodesAhead; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    const auto first = static_cast<uint32_t>(lines_.size());
    add(&node);
    add(node.args().data(), node.args().size());
    for (const Argument& argument : node.args()) {
      if (const Argument::List* list = argument.list())
        add(list->data(), list->size());
    }
    lines_.push_back(static_cast<const void*>(node.operands().data()));
    lines_.push_back(static_cast<const void*>(node.results().data()));
    lines_.push_back(static_cast<const void*>(facts_.DeadAfter(node).data()));
    for (const Value* result : node.results()) {
      lines_.push_back(result);
      const c10::IValue* attribute = AttributeValue(*result);
      if (attribute == nullptr || !attribute->isTensor()) continue;
      add(attribute);
      add(attribute->unsafeToTensorImpl());
    }
    of(*nodes[i - kNodesAhead]).ahead = {first, lines_.size()};
  }
}

}  // namespace graft::tuned
