#include "graft/ops/parts.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"

namespace graft {

std::vector<const Value*> PartsOf(const Value& whole) {
  if (const Node* reader = whole.sole_user()) {
    const bool splits = absl::StartsWith(reader->op(), "aten.split") ||
                        reader->op() == "aten.chunk" ||
                        reader->op() == "aten.tensor_split";
    if (!splits) return {};
    return {reader->results().begin(), reader->results().end()};
  }
  std::vector<const Value*> parts;
  for (const Use& use : whole.uses()) {
    if (use.user->op() != "aten.slice" || use.user->arg("step").AsInt() != 1) {
      return {};
    }
    parts.push_back(use.user->result());
  }
  const auto start = [](const Value* part) {
    return part->node()->arg("start").AsInt().value_or(0);
  };
  absl::c_sort(parts, [&](const Value* a, const Value* b) {
    return start(a) < start(b);
  });
  std::optional<int64_t> end = 0;
  for (const Value* part : parts) {
    if (end != start(part)) return {};
    end = part->node()->arg("end").AsInt();
  }
  return parts;
}

}  // namespace graft
