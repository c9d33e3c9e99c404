#ifndef GRAFT_REWRITER_DRAFT_H_
#define GRAFT_REWRITER_DRAFT_H_

#include <cstddef>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/builder.h"
#include "graft/matcher/match.h"

namespace graft {

// A replacement that is built, and that nothing reads yet.
struct Draft {
  bool IsNew(const Node& node) const { return node.id() >= first_new_id; }
  bool IsDoomed(const Node& node) const {
    return absl::c_linear_search(doomed, &node);
  }
  // True if `reader` is going to read something else in place of `value`.
  bool Redirects(const Value& value, const Node& reader) const {
    const auto output = absl::c_find(old_outputs, &value);
    return output != old_outputs.end() &&
           new_outputs[output - old_outputs.begin()].value() != &value &&
           !IsNew(reader) && !match.Contains(reader);
  }

  const Match& match;
  Builder& builder;
  size_t first_new_id;
  std::vector<Value*> old_outputs;
  std::vector<Argument> new_outputs = {};
  // The matched nodes that nothing will read, in program order.
  std::vector<Node*> doomed = {};
};

}  // namespace graft

#endif  // GRAFT_REWRITER_DRAFT_H_
