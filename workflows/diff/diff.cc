#include "graft/workflows/diff/diff.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/workflows/diff/encodings.h"
#include "graft/workflows/diff/pairing.h"

namespace graft {
namespace diffing {
namespace {

using Kind = LayerChange::Kind;
using Nodes = std::vector<const Node*>;

std::string Operators(const Nodes& calls) {
  std::vector<absl::string_view> names;
  for (const Node* call : calls) {
    if (call->kind() != NodeKind::kOutput)
      names.push_back(absl::StripPrefix(call->op(), "aten."));
  }
  return Abridged(absl::StrJoin(names, ", "));
}

class Differ {
 public:
  Differ(Both<const Graph*> graphs, std::vector<LayerChange>& changes)
      : graphs_(graphs), pairing_(graphs), changes_(changes) {}

  // Returns whether both models have calls of some layer.
  bool Run() {
    CompareInputs();
    bool paired = false;
    for (const Group& group : pairing_.groups()) {
      paired |= !group.unpaired[0].empty() && !group.unpaired[1].empty();
      const bool restructured = CompareStructure(group);
      for (const Both<const Node*>& pair : group.pairs) {
        paired |= pair[0]->kind() != NodeKind::kOutput;
        if (!CompareEncodings(pair) && !restructured)
          CompareArguments(pair, group);
      }
    }
    return paired;
  }

 private:
  void CompareInputs() {
    const Both<std::vector<Value*>> inputs = {graphs_[0]->inputs(),
                                              graphs_[1]->inputs()};
    for (size_t i = 0; i < std::max(inputs[0].size(), inputs[1].size()); ++i) {
      Both<Nodes> nodes;
      Both<std::string> types = {"nothing", "nothing"};
      for (const int side : {0, 1}) {
        if (i >= inputs[side].size()) continue;
        nodes[side] = {inputs[side][i]->node()};
        types[side] = inputs[side][i]->type().ToString();
      }
      if (types[0] == types[1]) continue;
      changes_.push_back({Kind::kChanged,
                          {absl::StrCat("(input ", i, ")")},
                          absl::StrCat(types[0], " → ", types[1]),
                          nodes[0],
                          nodes[1]});
    }
  }

  // Returns whether the group has other calls than it had.
  bool CompareStructure(const Group& group) {
    const auto& [gone, come] = group.unpaired;
    if (gone.empty() && come.empty()) return false;
    Both<Nodes> all = group.unpaired;
    const Node* host = nullptr;  // What the others may have been folded into.
    for (const Both<const Node*>& pair : group.pairs) {
      for (const int side : {0, 1}) all[side].push_back(pair[side]);
      if (host == nullptr &&
          std::ranges::any_of(pair[1]->operands(), [&](const Value* operand) {
            return pairing_.IsConstant(*operand->node());
          })) {
        host = pair[1];
      }
    }
    for (Nodes& calls : all) {
      std::ranges::sort(
          calls, [](const Node* a, const Node* b) { return a->IsBefore(*b); });
    }
    if (all[0].empty()) {
      changes_.push_back(
          {Kind::kAdded, {group.layers.front()}, Operators(come), {}, come});
    } else if (all[1].empty() || (come.empty() && host != nullptr)) {
      for (const Node* call : gone) NoteGone(*call, host);
    } else {
      changes_.push_back(
          {Kind::kReplaced, group.layers,
           absl::StrCat(Operators(all[0]), " → ", Operators(all[1])), all[0],
           all[1]});
    }
    return true;
  }

  void NoteGone(const Node& call, const Node* host) {
    if (call.kind() == NodeKind::kOutput) return;
    LayerChange change = {
        Kind::kFolded, {call.label()}, Operators({&call}), {&call}};
    if (host != nullptr) {
      absl::StrAppend(&change.detail, ", into ", host->label());
      change.after = {host};
    } else if (pairing_.IsConstant(call)) {
      change.detail += ", into a constant";
    } else {
      change.kind = Kind::kRemoved;
    }
    changes_.push_back(std::move(change));
  }

  // Returns whether they differ.
  bool CompareEncodings(Both<const Node*> pair) {
    if (pair[0]->kind() == NodeKind::kOutput) return false;
    Both<std::string> encodings;
    for (const int side : {0, 1}) {
      encodings[side] = DescribeEncodings(*pair[side], [&](const Node& node) {
        return pairing_.IsConstant(node);
      });
    }
    if (encodings[0] == encodings[1]) return false;
    changes_.push_back(
        {encodings[1].empty() ? Kind::kChanged : Kind::kQuantized,
         {pair[0]->label()},
         absl::StrCat(Operators({pair[0]}), ": ", encodings[0],
                      encodings[0].empty() ? "" : " → ",
                      encodings[1].empty() ? "floats" : encodings[1]),
         {pair[0]},
         {pair[1]}});
    return true;
  }

  // "stride: [1, 1] → [2, 2]", for each argument that differs.
  std::vector<std::string> Differences(const Node& before,
                                       const Node& after) const {
    std::vector<std::string> differences;
    const auto compare = [&](absl::string_view name, const Argument& a,
                             const Argument& b) {
      const std::string difference = Difference(a, b);
      if (!difference.empty())
        differences.push_back(absl::StrCat(name, ": ", difference));
    };
    for (size_t i = 0; i < std::max(before.args().size(), after.args().size());
         ++i) {
      const Schema* schema = before.schema();
      compare(schema && i < schema->parameters.size()
                  ? schema->parameters[i].name
                  : absl::StrCat(i),
              before.arg(i), after.arg(i));
    }
    for (const auto& [name, argument] : before.kwargs())
      compare(name, argument, after.arg(name));
    for (const auto& [name, argument] : after.kwargs()) {
      if (before.arg(name).is_none()) compare(name, Argument::None(), argument);
    }
    return differences;
  }

  void CompareArguments(Both<const Node*> pair, const Group& group) {
    const Node& before = *pair[0];
    const Node& after = *pair[1];
    const std::vector<std::string> differences = Differences(before, after);
    if (differences.empty()) return;
    const std::string op = Operators({&before});
    changes_.push_back(
        {Kind::kChanged,
         {group.layers.front()},
         Abridged(absl::StrCat(op, op.empty() ? "" : ", ",
                               absl::StrJoin(differences, "; "))),
         {&before},
         {&after}});
  }

  // Empty if there is none to be seen.
  std::string Difference(const Argument& a, const Argument& b) const {
    if (a.list() && b.list() && a.list()->size() == b.list()->size() &&
        !(a.is_literal() && b.is_literal())) {
      for (size_t i = 0; i < a.list()->size(); ++i) {
        std::string difference = Difference((*a.list())[i], (*b.list())[i]);
        if (!difference.empty()) return difference;
      }
      return "";
    }
    const Both<const Payload*> weights = {PayloadOf(a), PayloadOf(b)};
    if (weights[0] && weights[1]) {
      if (weights[0]->type() != weights[1]->type()) {
        return absl::StrCat(weights[0]->type().ToString(), " → ",
                            weights[1]->type().ToString());
      }
      return weights[0]->SameValue(*weights[1]) ? "" : "other values";
    }
    // A quantize has no lasting name, so it is compared as part of its reader.
    if (a.value() && b.value()) {
      const Node& left = *a.value()->node();
      const Node& right = *b.value()->node();
      if (pairing_.IsCoding(left) && pairing_.IsCoding(right) &&
          left.target() == right.target()) {
        const std::vector<std::string> inner = Differences(left, right);
        return inner.empty() ? "" : inner.back();
      }
    }
    // What has been folded is listed as that.
    if ((IsFolded(a) && IsFixed(b)) || (IsFolded(b) && IsFixed(a))) return "";
    const Both<std::string> texts = {Show(a), Show(b)};
    return texts[0] == texts[1] ? "" : absl::StrCat(texts[0], " → ", texts[1]);
  }

  static const Payload* PayloadOf(const Argument& argument) {
    return argument.value()
               ? argument.value()->node()->attribute().payload.get()
               : nullptr;
  }

  bool IsFolded(const Argument& argument) const {
    return argument.value() && !PayloadOf(argument) &&
           pairing_.SourceOf(argument.value()).empty();
  }

  bool IsFixed(const Argument& argument) const {
    return argument.is_literal() || PayloadOf(argument) || IsFolded(argument);
  }

  std::string Show(const Argument& argument) const {
    return argument
        .MapValues([&](const Value* value) -> Argument {
          const std::string source = pairing_.SourceOf(value);
          return source.empty() ? "a constant" : source;
        })
        .ToString();
  }

  const Both<const Graph*> graphs_;
  const Pairing pairing_;
  std::vector<LayerChange>& changes_;
};

size_t CountCalls(const Graph& graph) {
  return std::ranges::count_if(graph.AllNodes(), [](const Node* node) {
    return node->kind() != NodeKind::kPlaceholder &&
           node->kind() != NodeKind::kGetAttr &&
           node->kind() != NodeKind::kOutput;
  });
}

}  // namespace
}  // namespace diffing

absl::string_view KindName(LayerChange::Kind kind) {
  constexpr absl::string_view kNames[] = {"folded",  "replaced", "quantized",
                                          "removed", "added",    "changed"};
  return kNames[static_cast<int>(kind)];
}

absl::StatusOr<ModelDiff> DiffModels(const Model& before, const Model& after) {
  ABSL_ASSIGN_OR_RETURN(const Graph* first, before.FindMethod(""));
  ABSL_ASSIGN_OR_RETURN(const Graph* second, after.FindMethod(""));
  return CatchExceptions([&]() -> absl::StatusOr<ModelDiff> {
    ModelDiff diff = {.calls_before = diffing::CountCalls(*first),
                      .calls_after = diffing::CountCalls(*second)};
    const bool paired = diffing::Differ({first, second}, diff.changes).Run();
    if (!paired && diff.calls_before > 0 && diff.calls_after > 0) {
      diff.warnings.emplace_back(
          "the models have no layer name in common, so no call could be "
          "paired");
    }
    if (before.methods().size() > 1 || after.methods().size() > 1) {
      diff.warnings.emplace_back("only the main methods are compared");
    }
    return diff;
  });
}

}  // namespace graft
