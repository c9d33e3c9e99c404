#include "graft/model/pt2/tree_spec.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/io/bytes.h"
#include "graft/model/io/json.h"

namespace graft::pt2 {
namespace {

using Access = TreeSpec::Access;

bool IsDict(const TreeSpec& tree) {
  return absl::EndsWithIgnoreCase(tree.type, "dict");
}

// Empty unless they are all strings or integers.
std::vector<c10::IValue> KeysIn(const Json& list) {
  if (!list.is_array()) return {};
  std::vector<c10::IValue> keys;
  for (const Json& key : Items(list)) {
    if (!key.is_string() && !key.is_number_integer()) return {};
    keys.push_back(key.is_string() ? c10::IValue(Text(key)) : Integer(key));
  }
  return keys;
}

// A node's context says what its children are called, in a way of its class's.
void ReadKeys(const Json& context, const TreeSpec::FieldNames& fields,
              TreeSpec& tree) {
  if (context.is_object()) {  // A defaultdict's.
    tree.access = Access::kKey;
    tree.keys = KeysIn(context.value("dict_context", Json()));
  } else if (!context.is_string()) {
    return;
  } else if (tree.type == "collections.namedtuple") {
    tree.access = Access::kField;
    const auto names = fields.find(Text(context));
    if (names != fields.end()) tree.keys = names->second;
  } else if (const Json list = ParseJson(Text(context)).value_or(Json());
             list.is_array() && list.size() == 2 && list[0].is_array() &&
             !IsDict(tree)) {
    tree.access = Access::kAttribute;
    tree.keys = KeysIn(list[0]);
    tree.none_keys = KeysIn(list[1]);
  } else if (list.is_array()) {
    tree.access = Access::kKey;
    tree.keys = KeysIn(list);
  }
  if (tree.keys.size() != tree.children.size()) {
    tree.access = Access::kIndex;
    tree.keys.clear();
  }
}

absl::StatusOr<TreeSpec> FromJson(const Json& json,
                                  const TreeSpec::FieldNames& fields,
                                  int depth) {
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
                          FromJson(child, fields, depth + 1));
  }
  if (const Json* context = OptionalField(json, "context")) {
    ReadKeys(*context, fields, tree);
  }
  return tree;
}

void AppendJson(std::string* out, const TreeSpec& tree) {
  if (tree.is_leaf()) {
    out->append(R"({"type": null, "context": null, "children_spec": []})");
    return;
  }
  absl::StrAppend(out, R"({"type": ")", tree.type, R"(", "context": ")",
                  tree.type == TreeSpec::kDict ? "[]" : "null",
                  R"(", "children_spec": [)",
                  absl::StrJoin(tree.children, ", ", AppendJson), "]}");
}

// `key` is a string or an integer.
bool SameKey(const c10::IValue& key, const c10::IValue& other) {
  return key.isInt()
             ? other.isInt() && key.toInt() == other.toInt()
             : other.isString() && key.toStringRef() == other.toStringRef();
}

std::string StepTo(const TreeSpec& tree, size_t child) {
  return tree.keys.empty() ? absl::StrCat(child) : KeyText(tree.keys[child]);
}

std::string Joined(absl::string_view path, absl::string_view step) {
  // Each leaf repeats its path, so a long one would exhaust memory.
  constexpr size_t kLongest = 1000;
  return absl::StrCat(path, path.empty() ? "" : ".", step.substr(0, kLongest))
      .substr(0, kLongest);
}

absl::Status Misfit(absl::string_view path, absl::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.empty() ? "it" : Quoted(path), " ", cause));
}

// What `dict` has for each child of `tree`.
absl::StatusOr<TreeSpec::Leaves> ItemsByKey(const TreeSpec& tree,
                                            const c10::impl::GenericDict& dict,
                                            absl::string_view path) {
  TreeSpec::Leaves items;
  c10::impl::GenericDict rest = dict.copy();
  for (const c10::IValue& key : tree.keys) {
    items.emplace_back();
    const auto entry = rest.find(key);
    if (entry == rest.end()) continue;
    items.back() = entry->value();
    rest.erase(entry);
  }
  if (tree.access != Access::kAttribute && !rest.empty()) {
    return Misfit(path,
                  absl::StrCat("has ", Quoted(KeyText(rest.begin()->key())),
                               ", which the model was exported without"));
  }
  for (const c10::IValue& key : tree.none_keys) {
    if (!rest.contains(key) || rest.at(key).isNone()) continue;
    return Misfit(Joined(path, KeyText(key)), "was exported as None");
  }
  return items;
}

absl::StatusOr<TreeSpec::Leaves> ItemsOf(const TreeSpec& tree,
                                         const c10::IValue& value,
                                         absl::string_view path) {
  // An object whose one attribute is `data` is read as that attribute.
  if (tree.access == Access::kAttribute && tree.keys.size() == 1 &&
      SameKey(tree.keys[0], "data") && !tree.children[0].is_leaf() &&
      !(value.isGenericDict() && value.toGenericDict().contains("data"))) {
    return TreeSpec::Leaves{value};
  }
  if (value.isGenericDict() && tree.access != Access::kIndex) {
    return ItemsByKey(tree, value.toGenericDict(), path);
  }
  if (tree.access == Access::kKey) return Misfit(path, "is not a dict");
  if (!value.isTuple() && !value.isList()) {
    return Misfit(path, "is not a tuple or a list");
  }
  std::vector<c10::IValue> given = value.isList()
                                       ? value.toListRef().vec()
                                       : value.toTupleRef().elements().vec();
  // A frozen dataclass with slots is pickled as a list of all its fields.
  if (!tree.none_keys.empty() &&
      given.size() == tree.keys.size() + tree.none_keys.size()) {
    std::erase_if(given, [](const c10::IValue& item) { return item.isNone(); });
  }
  // Only fields may be left to their defaults.
  if (given.size() > tree.children.size() ||
      (given.size() < tree.children.size() && tree.access != Access::kField)) {
    return Misfit(path, absl::StrCat("has ", given.size(), " items instead of ",
                                     tree.children.size()));
  }
  TreeSpec::Leaves items(given.begin(), given.end());
  items.resize(tree.children.size());
  return items;
}

absl::Status AppendLeaves(const TreeSpec& tree, const c10::IValue& value,
                          absl::string_view path, TreeSpec::Leaves& leaves) {
  if (tree.is_leaf()) {
    if (IsContainer(value)) return Misfit(path, "is not a tensor or a number");
    leaves.emplace_back(value);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const TreeSpec::Leaves items,
                        ItemsOf(tree, value, path));
  for (size_t i = 0; i < items.size(); ++i) {
    const TreeSpec& child = tree.children[i];
    if (const std::optional<c10::IValue>& item = items[i]) {
      ABSL_RETURN_IF_ERROR(
          AppendLeaves(child, *item, Joined(path, StepTo(tree, i)), leaves));
    } else {
      leaves.resize(leaves.size() + child.CountLeaves());
    }
  }
  return absl::OkStatus();
}

void AppendNames(const TreeSpec& tree, const std::string& path, bool named,
                 std::vector<std::string>& names) {
  if (tree.is_leaf()) names.push_back(named ? path : "");
  for (size_t i = 0; i < tree.children.size(); ++i) {
    AppendNames(tree.children[i], Joined(path, StepTo(tree, i)),
                named || !tree.keys.empty(), names);
  }
}

}  // namespace

bool IsContainer(const c10::IValue& value) {
  return value.isTuple() || value.isList() || value.isGenericDict();
}

std::string KeyText(const c10::IValue& key) {
  return key.isInt() ? absl::StrCat(key.toInt()) : key.toStringRef();
}

absl::StatusOr<TreeSpec> TreeSpec::Parse(absl::string_view text,
                                         const FieldNames& fields) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  if (Items(json).size() != 2 || Integer(json[0]) != 1) {
    return absl::UnimplementedError(
        "the structure of its inputs or outputs is in an unknown format");
  }
  return FromJson(json[1], fields, 0);
}

std::string TreeSpec::Serialize() const {
  std::string text = "[1, ";
  AppendJson(&text, *this);
  return text + "]";
}

size_t TreeSpec::CountLeaves() const {
  size_t count = is_leaf() ? 1 : 0;
  for (const TreeSpec& child : children) count += child.CountLeaves();
  return count;
}

bool TreeSpec::IsPlain() const {
  return (is_leaf() || type == kTuple || type == kList ||
          (type == kDict && keys.size() == children.size())) &&
         std::ranges::all_of(children, &TreeSpec::IsPlain);
}

std::optional<size_t> TreeSpec::FindChild(const c10::IValue& step) const {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (SameKey(keys[i], step)) return i;
  }
  // A dict whose keys could not be read has no order to go by.
  if (access == Access::kKey || IsDict(*this) || !step.isInt() ||
      step.toInt() < 0 || step.toInt() >= std::ssize(children)) {
    return std::nullopt;
  }
  return step.toInt();
}

std::optional<size_t> TreeSpec::FindLeaf(
    absl::Span<const c10::IValue> path) const {
  const TreeSpec* tree = this;
  size_t before = 0;
  for (const c10::IValue& step : path) {
    const std::optional<size_t> child = tree->FindChild(step);
    if (!child) return std::nullopt;
    for (size_t i = 0; i < *child; ++i) {
      before += tree->children[i].CountLeaves();
    }
    tree = &tree->children[*child];
  }
  return tree->is_leaf() ? std::optional(before) : std::nullopt;
}

std::vector<std::string> TreeSpec::LeafNames() const {
  std::vector<std::string> names;
  AppendNames(*this, "", /*named=*/false, names);
  return names;
}

absl::StatusOr<TreeSpec::Leaves> TreeSpec::Flatten(
    const c10::IValue& value) const {
  Leaves leaves;
  ABSL_RETURN_IF_ERROR(AppendLeaves(*this, value, "", leaves));
  return leaves;
}

c10::IValue TreeSpec::Unflatten(absl::Span<const c10::IValue>& leaves) const {
  if (is_leaf()) return std::exchange(leaves, leaves.subspan(1)).front();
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

}  // namespace graft::pt2
