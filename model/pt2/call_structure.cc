// What an archive says of the Python around its graph: how a call's arguments
// and its results nest.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/model/pt2/pt2_source.h"

namespace graft {
namespace {

using c10::IValue;
using pt2::IsContainer;
using pt2::TreeSpec;

// The archive's, unless there is none or a pass changed the graph's inputs.
TreeSpec ArgumentsOf(const Model& model, const Graph& graph) {
  const std::vector<Value*> inputs = graph.inputs();
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  if (remainder && remainder->arguments.CountLeaves() == inputs.size()) {
    return remainder->arguments;
  }
  TreeSpec arguments = {.type = std::string(TreeSpec::kTuple),
                        .children = std::vector<TreeSpec>(inputs.size()),
                        .access = TreeSpec::Access::kField};
  for (const Value* input : inputs) arguments.keys.emplace_back(input->name());
  return arguments;
}

// The items of a tuple or a list, or the values of a dict.
Values Parts(const IValue& value) {
  if (value.isTuple()) return value.toTupleRef().elements().vec();
  if (value.isList()) return value.toListRef().vec();
  if (!value.isGenericDict()) return {value};
  Values parts;
  for (const auto& entry : value.toGenericDict()) {
    parts.push_back(entry.value());
  }
  return parts;
}

TreeSpec StructureOf(const IValue& value) {
  if (!IsContainer(value)) return {};
  TreeSpec tree = {.type = std::string(TreeSpec::kTuple)};
  for (const IValue& part : Parts(value)) {
    tree.children.push_back(StructureOf(part));
  }
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      const IValue& key = entry.key();
      tree.keys.push_back(key.isString() || key.isInt() ? key : c10::str(key));
    }
  } else if (value.isTuple() && value.toTupleRef().type()->names()) {
    for (const auto names = value.toTupleRef().type()->names();
         const std::string_view name : *names) {
      tree.keys.emplace_back(std::string(name));
    }
  }
  return tree;
}

// The arguments of `model(*positional, **keywords)` by name, if that is a call.
std::optional<IValue> ByName(const TreeSpec& arguments,
                             absl::Span<const IValue> positional,
                             const IValue& keywords) {
  if (positional.size() > arguments.keys.size()) return std::nullopt;
  c10::impl::GenericDict named(c10::AnyType::get(), c10::AnyType::get());
  for (size_t i = 0; i < positional.size(); ++i) {
    named.insert(arguments.keys[i], positional[i]);
  }
  for (const auto& entry : keywords.toGenericDict()) {
    if (!entry.key().isString() ||
        !named.insert(entry.key(), entry.value()).second) {
      return std::nullopt;
    }
  }
  return named;
}

// The calls that `saved` may stand for, the likeliest first.
Values Readings(const TreeSpec& arguments, const IValue& saved) {
  Values readings;
  const auto add = [&](std::optional<IValue> reading) {
    if (reading) readings.push_back(*std::move(reading));
  };
  const Values parts = Parts(saved);
  if (saved.isGenericDict()) {
    add(ByName(arguments, {}, saved));  // model(**saved)
  } else if (IsContainer(saved)) {
    add(saved);  // model(*saved)
    if (!parts.empty() && parts.back().isGenericDict()) {
      if (parts.size() == 2 && (parts[0].isTuple() || parts[0].isList())) {
        add(ByName(arguments, Parts(parts[0]), parts[1]));
      }
      add(ByName(arguments, absl::MakeConstSpan(parts).first(parts.size() - 1),
                 parts.back()));
    }
  }
  add(c10::ivalue::Tuple::create(saved));  // model(saved)
  return readings;
}

absl::StatusOr<Values> WithDefaults(TreeSpec::Leaves leaves,
                                    absl::Span<Value* const> inputs) {
  Values bound;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const absl::Span<const Argument> fallback = inputs[i]->node()->args();
    if (!leaves[i] && fallback.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("input ", Quoted(inputs[i]->name()), " is missing"));
    }
    if (!leaves[i]) {
      ABSL_ASSIGN_OR_RETURN(leaves[i], ToIValue(fallback[0]));
    }
    bound.push_back(*std::move(leaves[i]));
  }
  return bound;
}

absl::StatusOr<Values> Bind(const TreeSpec& arguments, const IValue& reading,
                            absl::Span<Value* const> inputs) {
  ABSL_ASSIGN_OR_RETURN(TreeSpec::Leaves leaves, arguments.Flatten(reading));
  return WithDefaults(std::move(leaves), inputs);
}

// A TorchScript method takes containers as they are.
absl::StatusOr<Values> BindWhole(const TreeSpec& arguments, const IValue& named,
                                 absl::Span<Value* const> inputs) {
  TreeSpec::Leaves leaves(inputs.size());
  for (const auto& entry : named.toGenericDict()) {
    const std::optional<size_t> index = arguments.FindChild(entry.key());
    if (!index) {
      return absl::InvalidArgumentError("there is no argument " +
                                        Quoted(pt2::KeyText(entry.key())));
    }
    leaves[*index] = entry.value();
  }
  return WithDefaults(std::move(leaves), inputs);
}

// True if "0" and "1" in `saved` are positions, and also the keys, in another
// order, of the dict that the model takes.
bool KeysCouldBePositions(const TreeSpec& arguments, const IValue& saved) {
  if (!saved.isGenericDict() || arguments.children.empty()) return false;
  const std::vector<IValue>& keys = arguments.children[0].keys;
  const c10::impl::GenericDict dict = saved.toGenericDict();
  if (dict.size() != keys.size()) return false;
  bool reordered = false;
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::string key = pt2::KeyText(keys[i]);
    if (!dict.contains(key) || !dict.contains(absl::StrCat(i))) return false;
    reordered |= key != absl::StrCat(i);
  }
  return reordered;
}

std::string Describe(const TreeSpec& tree) {
  if (tree.is_leaf()) return "_";
  constexpr size_t kLongest = 200;
  const bool keyed = tree.access != TreeSpec::Access::kIndex;
  std::string text;
  for (size_t i = 0; i < tree.children.size(); ++i) {
    if (i > 0) text += ", ";
    if (text.size() > kLongest) {
      text += "...";
      break;
    }
    if (keyed) {
      absl::StrAppend(&text,
                      tree.keys[i].isInt() ? pt2::KeyText(tree.keys[i])
                                           : Quoted(pt2::KeyText(tree.keys[i])),
                      ": ");
    }
    text += Describe(tree.children[i]);
  }
  return keyed ? "{" + text + "}" : "[" + text + "]";
}

}  // namespace

absl::StatusOr<std::optional<Values>> BindByStructure(const Model& model,
                                                      const IValue& saved) {
  const TreeSpec arguments = ArgumentsOf(model, model.graph());
  const std::vector<Value*> inputs = model.graph().inputs();
  if (KeysCouldBePositions(arguments, saved)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its keys may be positions, or the keys of the dict that the model "
        "takes, which come in another order; key it by the inputs' names, such "
        "as ",
        Quoted(inputs.empty() ? "" : inputs[0]->name())));
  }
  absl::Status first_error;
  for (const IValue& reading : Readings(arguments, saved)) {
    absl::StatusOr<Values> bound = Bind(arguments, reading, inputs);
    if (bound.ok()) return *std::move(bound);
    first_error.Update(bound.status());
  }
  if (std::ranges::none_of(Parts(saved), IsContainer)) return std::nullopt;
  return absl::InvalidArgumentError(
      absl::StrCat(first_error.message(), "; the model's arguments are ",
                   Describe(arguments), ", so save them nested in that way"));
}

absl::StatusOr<Values> BindCall(const Model& model, const Graph& graph,
                                const Values& positional,
                                const c10::impl::GenericDict& keywords) {
  const TreeSpec arguments = ArgumentsOf(model, graph);
  const std::optional<IValue> named = ByName(arguments, positional, keywords);
  absl::StatusOr<Values> bound;
  if (!named) {
    bound = absl::InvalidArgumentError(
        positional.size() > arguments.keys.size()
            ? absl::StrCat("the call has ", positional.size(),
                           " positional arguments")
            : "the call gives an argument twice, or by a key that is no name");
  } else if (model.format() == Format::kExported) {
    bound = Bind(arguments, *named, graph.inputs());
  } else {
    bound = BindWhole(arguments, *named, graph.inputs());
  }
  if (bound.ok()) return bound;
  return absl::InvalidArgumentError(absl::StrCat(bound.status().message(),
                                                 "; the model's arguments are ",
                                                 Describe(arguments)));
}

std::string SerializedResultSpec(const Model& model) {
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  if (remainder == nullptr ||
      remainder->out_spec.CountLeaves() != model.graph().outputs().size()) {
    return "";
  }
  const Json& calls =
      Field(Field(remainder->program, "graph_module"), "module_call_graph");
  return Text(Field(Field(Items(calls).front(), "signature"), "out_spec"));
}

std::vector<std::string> ResultKeys(const Model& model, const Values& results) {
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  if (remainder != nullptr &&
      remainder->out_spec.CountLeaves() == Flatten(results).size()) {
    return remainder->out_spec.LeafNames();
  }
  return StructureOf(results.size() == 1 ? results[0]
                                         : c10::ivalue::Tuple::create(results))
      .LeafNames();
}

std::vector<SizeRange> SizeRanges(const Model& model) {
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  if (remainder == nullptr) return {};
  std::vector<SizeRange> ranges;
  for (const pt2::InputConstraints::Range& range :
       remainder->constraints.ranges) {
    ranges.push_back({range.size.ToInfix(), range.least(), range.max});
  }
  return ranges;
}

std::vector<std::string> TrailingOutputKeys(const Model& model) {
  const pt2::Remainder* remainder = pt2::Pt2Source::RemainderOf(model);
  if (remainder == nullptr) return {};
  const TreeSpec* last = &remainder->out_spec;
  if (last->access != TreeSpec::Access::kKey && !last->children.empty()) {
    last = &last->children.back();
  }
  if (last->access != TreeSpec::Access::kKey) return {};
  std::vector<std::string> keys;
  for (size_t i = 0; i < last->keys.size(); ++i) {
    if (!last->keys[i].isString() || !last->children[i].is_leaf()) return {};
    keys.push_back(last->keys[i].toStringRef());
  }
  return keys;
}

}  // namespace graft
