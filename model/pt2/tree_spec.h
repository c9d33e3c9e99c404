#ifndef GRAFT_MODEL_PT2_TREE_SPEC_H_
#define GRAFT_MODEL_PT2_TREE_SPEC_H_

#include <ATen/core/ivalue.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graft::pt2 {

// How Python nests a call's inputs or outputs, whose leaves are the graph's:
// PyTorch's pytree.TreeSpec. The default is a leaf.
struct TreeSpec {
  static constexpr absl::string_view kTuple = "builtins.tuple";
  static constexpr absl::string_view kList = "builtins.list";
  static constexpr absl::string_view kDict = "builtins.dict";

  // Reads an archive's in_spec or out_spec. May throw.
  static absl::StatusOr<TreeSpec> Parse(absl::string_view text);
  // The reverse, for tuples, lists and dicts without keys.
  std::string Serialize() const;

  size_t CountLeaves() const;
  // True if it has only tuples, lists and dicts.
  bool IsPlain() const;

  // The leaves of `value`; empty if it is nested in another way.
  std::optional<std::vector<c10::IValue>> Flatten(
      const c10::IValue& value) const;
  // The reverse, if IsPlain(). Takes its leaves off the front of `leaves`.
  c10::IValue Unflatten(absl::Span<const c10::IValue>& leaves) const;

  // Appends the Python that reaches each leaf from `root`: "root['a'][0]".
  void AppendPaths(const std::string& root,
                   std::vector<std::string>& paths) const;

  std::string type = {};  // Empty for a leaf.
  std::vector<TreeSpec> children = {};
  std::vector<c10::IValue> keys = {};  // Of a mapping, one for each child.
};

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_TREE_SPEC_H_
