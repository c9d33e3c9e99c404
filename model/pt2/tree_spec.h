#ifndef GRAFT_MODEL_PT2_TREE_SPEC_H_
#define GRAFT_MODEL_PT2_TREE_SPEC_H_

#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <map>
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

  // How Python reaches the children.
  enum class Access : uint8_t {
    kIndex,
    kKey,
    kField,  // By name or by position: a named tuple, or a call's arguments.
    kAttribute,  // The same, of an object that may have more: a dataclass.
  };
  // The fields of each named tuple, by the name of its class.
  using FieldNames = std::map<std::string, std::vector<c10::IValue>>;
  // Empty where a value has nothing for that leaf.
  using Leaves = std::vector<std::optional<c10::IValue>>;

  // Reads an archive's in_spec or out_spec. May throw.
  static absl::StatusOr<TreeSpec> Parse(absl::string_view text,
                                        const FieldNames& fields);
  // The reverse, for tuples, lists and dicts without keys.
  std::string Serialize() const;

  bool is_leaf() const { return type.empty(); }
  size_t CountLeaves() const;
  // True if it has only tuples, lists and dicts.
  bool IsPlain() const;

  // The position of the child that a key, a field's name or an index reaches.
  std::optional<size_t> FindChild(const c10::IValue& step) const;
  // The position among all leaves of the one that these steps reach.
  std::optional<size_t> FindLeaf(absl::Span<const c10::IValue> path) const;
  // For each leaf, the steps to it between dots, "boxes" or "0.boxes"; or "" if
  // none of them is a name.
  std::vector<std::string> LeafNames() const;

  // The leaves of `value`, in which an object is a dict of its attributes. The
  // error says where it is nested in another way.
  absl::StatusOr<Leaves> Flatten(const c10::IValue& value) const;
  // The reverse, if IsPlain(). Takes its leaves off the front of `leaves`.
  c10::IValue Unflatten(absl::Span<const c10::IValue>& leaves) const;

  std::string type = {};  // Empty for a leaf.
  std::vector<TreeSpec> children = {};
  Access access = Access::kIndex;
  std::vector<c10::IValue> keys = {};  // One for each child, unless kIndex.
  std::vector<c10::IValue> none_keys = {};  // Attributes that were None.
};

bool IsContainer(const c10::IValue& value);
// A string as it is, and an integer in decimal.
std::string KeyText(const c10::IValue& key);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_TREE_SPEC_H_
