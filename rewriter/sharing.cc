#include "graft/rewriter/sharing.h"

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

// Past this many views of one tensor, it counts as seen.
constexpr size_t kMaxViewsFollowed = 256;

// True for an operator that returns a view or a copy, as strides or dtypes
// fall.
bool MayCopy(const Node& node) {
  constexpr auto kOperators = std::to_array<absl::string_view>(
      {"aten.contiguous", "aten.cpu", "aten.flatten", "aten.ravel",
       "aten.reshape", "aten.reshape_as", "aten.resolve_conj",
       "aten.resolve_neg", "aten.to", "aten.type_as"});
  if (absl::c_linear_search(kOperators, node.op())) return true;
  const Schema* schema = node.schema();
  const bool is_marked = schema != nullptr && !schema->results.empty() &&
                         !schema->results.front().alias_sets.empty();
  return !is_marked && !absl::StrContains(node.op(), "dropout");
}

// True for a view in which several elements may be one, so that it cannot be
// written.
bool MayOverlapItself(const Node& node) {
  constexpr auto kOperators = std::to_array<absl::string_view>(
      {"aten.as_strided", "aten.broadcast_tensors", "aten.broadcast_to",
       "aten.expand", "aten.expand_as", "aten.meshgrid", "aten.unfold"});
  return absl::c_linear_search(kOperators, node.op());
}

// The memory that a value may lie in.
struct Memory {
  bool Has(const Value* owner) const {
    return absl::c_linear_search(owners, owner);
  }
  bool Meets(const Memory& other) const {
    return absl::c_any_of(owners, [&](const Value* v) { return other.Has(v); });
  }
  void Add(const Memory& other) {
    uncertain = uncertain || other.uncertain;
    for (const Value* owner : other.owners) {
      if (!Has(owner)) owners.push_back(owner);
    }
  }

  // Values from outside the run of nodes, and those in it that made memory.
  absl::InlinedVector<const Value*, 2> owners = {};
  bool uncertain = false;
};

// The sharing and the writes within one run of nodes. The rule vouches for
// unknown operators, so they count as making fresh results.
class Flow {
 public:
  explicit Flow(absl::Span<Node* const> nodes) {
    for (const Node* node : nodes) Add(*node);
  }

  Memory Of(const Argument& argument) const {
    Memory memory;
    argument.ForEachValue([&](const Value* value) {
      if (!value->type().may_be_mutable()) return;
      const auto inside = memories_.find(value);
      memory.Add(inside != memories_.end() ? inside->second : Memory{{value}});
    });
    return memory;
  }
  bool IsOutside(const Value* value) const {
    return !memories_.contains(value);
  }
  const Memory& written() const { return written_; }

 private:
  void Add(const Node& node) {
    if (node.kind() == NodeKind::kGetAttr) return;
    Memory shared;
    if (const NodeEffects effects = EffectsOf(node); !effects.barrier) {
      for (Value* value : effects.writes) written_.Add(Of(value));
      for (Value* value : effects.aliases) shared.Add(Of(value));
    }
    for (const Block* block : node.blocks()) shared.Add(AddBlock(node, *block));
    if (!shared.owners.empty() && MayCopy(node)) shared.uncertain = true;
    for (const Value* result : node.results()) {
      Memory& memory = memories_[result] = shared;
      memory.owners.push_back(result);
    }
  }

  // Returns the memory of the block's results.
  Memory AddBlock(const Node& owner, const Block& block) {
    for (const Node* node : block) {
      if (node->kind() == NodeKind::kPlaceholder) {
        Memory memory = Of(Argument::Values(owner.operands()));
        memory.Add(Of(Argument::Values(CapturedValues(owner))));
        memories_[node->result()] = std::move(memory);
      } else {
        Add(*node);
      }
    }
    return Of(Argument::Values(block.output()->operands()));
  }

  absl::flat_hash_map<const Value*, Memory> memories_;
  Memory written_;
};

class Comparison {
 public:
  Comparison(const Effects& effects, Draft& draft)
      : effects_(effects),
        draft_(draft),
        old_(draft.doomed),
        new_(draft.builder.inserted()) {}

  absl::Status Reconcile() {
    ABSL_RETURN_IF_ERROR(CheckWrites(old_, new_, "drop a write to %"));
    ABSL_RETURN_IF_ERROR(CheckWrites(new_, old_, "write %"));
    for (size_t i = 0; i < draft_.old_outputs.size(); ++i) {
      before_.push_back(old_.Of(draft_.old_outputs[i]));
      after_.push_back(new_.Of(draft_.new_outputs[i]));
      if (NewlyShares(i)) {
        ABSL_RETURN_IF_ERROR(Copy(i));
      }
      ABSL_RETURN_IF_ERROR(CheckStillShares(i));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckWrites(const Flow& flow, const Flow& other,
                           absl::string_view deed) const {
    for (const Value* value : flow.written().owners) {
      if (flow.IsOutside(value) && !other.written().Has(value) &&
          IsSeenLater(*value)) {
        return Refuse(absl::StrCat("the replacement would ", deed,
                                   value->name(), ", which others can see"));
      }
    }
    return absl::OkStatus();
  }

  // True if output `i` shares memory that it did not, and that matters.
  bool NewlyShares(size_t i) const {
    const Value& output = *draft_.old_outputs[i];
    for (const Value* owner : after_[i].owners) {
      if (!new_.IsOutside(owner) || before_[i].Has(owner)) continue;
      const bool takes_over =
          draft_.new_outputs[i].value() == owner && !IsSeenLater(*owner);
      if (!takes_over && SharingShows(output, *owner)) return true;
    }
    for (size_t j = 0; j < i; ++j) {
      if (after_[i].Meets(after_[j]) && !before_[i].Meets(before_[j]) &&
          SharingShows(output, *draft_.old_outputs[j])) {
        return true;
      }
    }
    return false;
  }

  absl::Status CheckStillShares(size_t i) const {
    const Value& output = *draft_.old_outputs[i];
    const auto refuse = [&](const Value& other) {
      return Refuse(absl::StrCat(
          "%", output.name(), " may share memory with %", other.name(),
          ", which is written later, and its replacement may not"));
    };
    const bool certain = !before_[i].uncertain && !after_[i].uncertain;
    for (const Value* owner : before_[i].owners) {
      if (old_.IsOutside(owner) && !(certain && after_[i].Has(owner)) &&
          EitherIsWrittenLater(output, *owner) && IsSeenLater(*owner)) {
        return refuse(*owner);
      }
    }
    for (size_t j = 0; j < i; ++j) {
      const bool still = certain && !before_[j].uncertain &&
                         !after_[j].uncertain && after_[i].Meets(after_[j]);
      if (before_[i].Meets(before_[j]) && !still &&
          EitherIsWrittenLater(output, *draft_.old_outputs[j])) {
        return refuse(*draft_.old_outputs[j]);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Copy(size_t i) {
    const Value& output = *draft_.old_outputs[i];
    Value* value = draft_.new_outputs[i].value();
    // Putting a copy in the place of a copy would go on for ever.
    const bool gains_nothing =
        absl::c_none_of(draft_.doomed, [&](const Node* node) {
          return node->kind() != NodeKind::kGetAttr &&
                 (node != output.node() || node->op() != "aten.clone");
        });
    const bool is_tensor =
        value != nullptr && (value->type().is_tensor() ||
                             value->type().kind == Type::Kind::kUnknown);
    if (!is_tensor || gains_nothing) {
      return Refuse(absl::StrCat(
          "%", output.name(),
          " is written or returned, so it needs memory of its own"));
    }
    ABSL_ASSIGN_OR_RETURN(Value * copy,
                          draft_.builder.Call("aten.clone.default", {value}));
    draft_.new_outputs[i] = copy;
    after_[i] = {{copy}};
    return absl::OkStatus();
  }

  bool EitherIsWrittenLater(const Value& a, const Value& b) const {
    const Node& here = *draft_.builder.position()->prev();
    return effects_.WriterAfter(a, here) != nullptr ||
           effects_.WriterAfter(b, here) != nullptr;
  }

  // The caller may write what escapes.
  bool SharingShows(const Value& a, const Value& b) const {
    return EitherIsWrittenLater(a, b) ||
           (effects_.Escapes(a) && effects_.Escapes(b));
  }

  // True if the memory of `start` can be reached after the replacement other
  // than through its outputs. The graph's analysis cannot tell: to it, the
  // result of a doomed `relu_` is one more alias.
  bool IsSeenLater(const Value& start) const {
    const Node& position = *draft_.builder.position();
    std::vector<const Value*> pending = {&start};
    absl::flat_hash_set<const Value*> seen = {&start};
    const auto follow = [&](absl::Span<Value* const> values) {
      for (const Value* value : values) {
        if (seen.insert(value).second) pending.push_back(value);
      }
    };
    const auto is_opaque = [&](const Node& node, const NodeEffects& effects) {
      return effects.barrier || node.parent() != position.parent() ||
             !node.blocks().empty() ||
             absl::c_any_of(effects.writes, [](const Value* container) {
               return container->type().kind == Type::Kind::kList ||
                      container->type().kind == Type::Kind::kOther;
             });
    };
    while (!pending.empty() && seen.size() <= kMaxViewsFollowed) {
      const Value& value = *pending.back();
      pending.pop_back();
      const Node& maker = *value.node();
      const NodeEffects making = EffectsOf(maker);
      if (maker.kind() == NodeKind::kPlaceholder ||
          maker.kind() == NodeKind::kGetAttr || is_opaque(maker, making) ||
          MayOverlapItself(maker)) {
        return true;
      }
      follow(making.aliases);
      for (const Use& use : value.uses()) {
        const Node& reader = *use.user;
        if (draft_.IsNew(reader) || draft_.IsDoomed(reader) ||
            draft_.Redirects(value, reader)) {
          continue;
        }
        const NodeEffects reading = EffectsOf(reader);
        if (!reader.IsBefore(position) || is_opaque(reader, reading)) {
          return true;
        }
        if (absl::c_linear_search(reading.aliases, &value)) {
          follow(reader.results());
        }
      }
    }
    return !pending.empty();
  }

  const Effects& effects_;
  Draft& draft_;
  const Flow old_;
  const Flow new_;
  // The memory of each output so far, before and after the rewrite.
  absl::InlinedVector<Memory, 2> before_;
  absl::InlinedVector<Memory, 2> after_;
};

}  // namespace

absl::Status PreserveSharing(const Effects& effects, Draft& draft) {
  return Comparison(effects, draft).Reconcile();
}

}  // namespace graft
