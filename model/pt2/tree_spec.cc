#include "graft/model/pt2/tree_spec.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/io/json.h"

namespace graft::pt2 {
namespace {

// A mapping's context is its keys, as JSON inside a string.
std::vector<c10::IValue> KeysIn(const Json* context) {
  if (context == nullptr || !context->is_string()) return {};
  const absl::StatusOr<Json> parsed = ParseJson(Text(*context));
  if (!parsed.ok() || !parsed->is_array()) return {};
  std::vector<c10::IValue> keys;
  for (const Json& key : Items(*parsed)) {
    if (!key.is_string() && !key.is_number_integer()) return {};
    keys.push_back(key.is_string() ? c10::IValue(Text(key)) : Integer(key));
  }
  return keys;
}

absl::StatusOr<TreeSpec> FromJson(const Json& json, int depth) {
  if (depth > kMaxNesting) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "its inputs or outputs nest deeper than the limit of ", kMaxNesting));
  }
  TreeSpec tree;
  const Json* type = OptionalField(json, "type");
  if (type == nullptr || Text(*type).empty()) return tree;
  tree.type = Text(*type);
  for (const Json& child : Items(Field(json, "children_spec"))) {
    ABSL_ASSIGN_OR_RETURN(tree.children.emplace_back(),
                          FromJson(child, depth + 1));
  }
  tree.keys = KeysIn(OptionalField(json, "context"));
  if (tree.keys.size() != tree.children.size()) tree.keys.clear();
  return tree;
}

void AppendJson(std::string* out, const TreeSpec& tree) {
  if (tree.type.empty()) {
    out->append(R"({"type": null, "context": null, "children_spec": []})");
    return;
  }
  absl::StrAppend(out, R"({"type": ")", tree.type, R"(", "context": ")",
                  tree.type == TreeSpec::kDict ? "[]" : "null",
                  R"(", "children_spec": [)",
                  absl::StrJoin(tree.children, ", ", AppendJson), "]}");
}

bool AppendLeaves(const TreeSpec& tree, const c10::IValue& value,
                  std::vector<c10::IValue>& leaves) {
  if (tree.type.empty()) {
    leaves.push_back(value);
    return true;
  }
  std::vector<c10::IValue> items;
  if (value.isGenericDict()) {
    const c10::impl::GenericDict dict = value.toGenericDict();
    for (const c10::IValue& key : tree.keys) {
      if (dict.contains(key)) items.push_back(dict.at(key));
    }
  } else if (value.isTuple()) {
    items = value.toTupleRef().elements().vec();
  } else if (value.isList()) {
    items = value.toListRef().vec();
  }
  if (items.size() != tree.children.size()) return false;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!AppendLeaves(tree.children[i], items[i], leaves)) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<TreeSpec> TreeSpec::Parse(absl::string_view text) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  if (Items(json).size() != 2 || Integer(json[0]) != 1) {
    return absl::UnimplementedError(
        "the structure of its inputs or outputs is in an unknown format");
  }
  return FromJson(json[1], 0);
}

std::string TreeSpec::Serialize() const {
  std::string text = "[1, ";
  AppendJson(&text, *this);
  return text + "]";
}

size_t TreeSpec::CountLeaves() const {
  size_t count = type.empty() ? 1 : 0;
  for (const TreeSpec& child : children) count += child.CountLeaves();
  return count;
}

bool TreeSpec::IsPlain() const {
  return (type.empty() || type == kTuple || type == kList ||
          (type == kDict && keys.size() == children.size())) &&
         std::ranges::all_of(children, &TreeSpec::IsPlain);
}

std::optional<std::vector<c10::IValue>> TreeSpec::Flatten(
    const c10::IValue& value) const {
  std::vector<c10::IValue> leaves;
  if (!AppendLeaves(*this, value, leaves)) return std::nullopt;
  return leaves;
}

c10::IValue TreeSpec::Unflatten(absl::Span<const c10::IValue>& leaves) const {
  if (type.empty()) return std::exchange(leaves, leaves.subspan(1)).front();
  if (type == kDict) {
    c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
    for (size_t i = 0; i < children.size(); ++i) {
      dict.insert(keys[i], children[i].Unflatten(leaves));
    }
    return dict;
  }
  c10::impl::GenericList items(c10::AnyType::get());
  for (const TreeSpec& child : children) {
    items.push_back(child.Unflatten(leaves));
  }
  if (type == kList) return items;
  return c10::ivalue::Tuple::create(items.vec());
}

void TreeSpec::AppendPaths(const std::string& root,
                           std::vector<std::string>& paths) const {
  // No guard is this long, and each leaf would repeat it.
  constexpr size_t kLongest = 1000;
  if (type.empty()) paths.push_back(root);
  for (size_t i = 0; i < children.size(); ++i) {
    std::string step = absl::StrCat(i);
    if (!keys.empty()) {
      step = keys[i].isInt() ? absl::StrCat(keys[i].toInt())
                             : absl::StrCat("'", keys[i].toStringRef(), "'");
    }
    children[i].AppendPaths(
        absl::StrCat(root, "[", step, "]").substr(0, kLongest), paths);
  }
}

}  // namespace graft::pt2
