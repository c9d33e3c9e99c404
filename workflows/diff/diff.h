// What became of each layer of a model in another.

#ifndef GRAFT_WORKFLOWS_DIFF_DIFF_H_
#define GRAFT_WORKFLOWS_DIFF_DIFF_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/model.h"

namespace graft {

struct LayerChange {
  enum class Kind : uint8_t {
    kFolded,     // Into a neighbour's weights, or into a constant.
    kReplaced,   // By calls of other operators.
    kQuantized,  // Its weights or its inputs have another encoding.
    kRemoved,
    kAdded,
    kChanged,  // The same operator, with other arguments, weights or inputs.
  };

  Kind kind = Kind::kChanged;
  // The principal one first. Only a replacement has several.
  std::vector<std::string> layers = {};
  std::string detail = {};  // "batch_norm, into layer1.0.conv1".
  // The nodes concerned, in each model.
  std::vector<const Node*> before = {};
  std::vector<const Node*> after = {};
};

// "folded", "replaced" and so on.
absl::string_view KindName(LayerChange::Kind kind);

// It points into both models, and is void after an edit of either.
struct ModelDiff {
  std::vector<LayerChange> changes = {};  // Mostly in the first model's order.
  size_t calls_before = 0;
  size_t calls_after = 0;
  std::vector<std::string> warnings = {};
};

// Compares the main methods. Calls are paired by their layers, which every pass
// hands on, so `after` should be made from `before`, or from the same module.
// Nothing is run: a folded constant is not compared with what it was made from.
absl::StatusOr<ModelDiff> DiffModels(const Model& before, const Model& after);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_DIFF_DIFF_H_
