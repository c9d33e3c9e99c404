#include "graft/quantizer/learning/stretches.h"

#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace graft::learning {
namespace {

constexpr size_t kFewestLayers = 3;
constexpr size_t kMostLayers = 8;

}  // namespace

std::vector<Stretch> FindStretches(const Stepper& model,
                                   absl::Span<const GroupEnds> layers) {
  absl::flat_hash_map<const Node*, size_t> bases;
  for (size_t i = 0; i < layers.size(); ++i) bases[layers[i].base] = i;
  std::vector<Stretch> stretches;
  Stretch current;
  size_t done = 0;
  // The tensors still to be read that some layer leads to, and those of them
  // that a layer of the current stretch does.
  std::vector<const Value*> alive;
  absl::flat_hash_set<const Value*> fresh;
  absl::flat_hash_set<const Node*> unfinished;
  for (const Node* node : model.graph().body()) {
    const auto layer = bases.find(node);
    bool is_fresh = layer != bases.end();
    bool is_computed = is_fresh;
    if (is_fresh) {
      if (current.layers.empty()) current.first = node;
      current.layers.push_back(layer->second);
      unfinished.insert(layers[layer->second].last);
    }
    std::vector<Value*> reads = CapturedValues(*node);
    absl::c_copy(node->operands(), std::back_inserter(reads));
    for (const Value* read : reads) {
      is_fresh |= fresh.contains(read);
      is_computed |= absl::c_linear_search(alive, read);
    }
    for (const Value* result : node->results()) {
      if (!result->type().may_be_mutable()) continue;  // A size, say.
      if (is_computed) alive.push_back(result);
      if (is_fresh) fresh.insert(result);
    }
    std::erase_if(alive, [&](const Value* value) {
      return &model.LastReader(*value) == node;
    });
    if (unfinished.erase(node) == 0 || !unfinished.empty()) continue;

    const auto carriers = absl::c_count_if(alive, [&](const Value* value) {
      return model.LastReader(*value).kind() != NodeKind::kOutput;
    });
    const size_t count = current.layers.size();
    if (count < (carriers <= 1 ? kFewestLayers : kMostLayers) &&
        done + count < layers.size()) {
      continue;
    }
    done += count;
    current.end = node->next();
    absl::c_copy_if(alive, std::back_inserter(current.results),
                    [&](const Value* value) { return fresh.contains(value); });
    stretches.push_back(std::exchange(current, {}));
    fresh.clear();
  }
  return stretches;
}

}  // namespace graft::learning
