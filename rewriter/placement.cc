#include "graft/rewriter/placement.h"

#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/calls.h"
#include "graft/rewriter/rule.h"

namespace graft {
namespace {

std::vector<Value*> ValuesRead(const Node& node) {
  std::vector<Value*> values = CapturedValues(node);
  values.insert(values.end(), node.operands().begin(), node.operands().end());
  return values;
}

// Gathering a match in one place carries its calls past the nodes between them.
class Gathering {
 public:
  Gathering(const Match& match, const Effects& effects)
      : match_(match), effects_(effects) {
    for (Node* node : match.nodes()) {
      if (node->kind() != NodeKind::kGetAttr) calls_.push_back(node);
    }
  }

  absl::StatusOr<Node*> Place() const {
    if (calls_.empty()) return match_.nodes().back()->next();
    if (calls_.size() == 1) return calls_.front()->next();
    Node* const earliest = AfterInputs();
    Node* const latest = BeforeReaders();
    if (latest->IsBefore(*earliest)) {
      return Refuse(absl::StrCat(Describe(*latest), " reads a result before ",
                                 Describe(*earliest->prev()),
                                 " has made an input"));
    }
    absl::Status at_latest = CheckPlace(*latest);
    if (at_latest.ok()) return latest;
    for (Node* call : calls_) {
      Node* place = call->IsBefore(*earliest) ? earliest : call->next();
      if (place->IsBefore(*latest) && CheckPlace(*place).ok()) return place;
    }
    return at_latest;
  }

 private:
  const Block& block() const { return *calls_.front()->parent(); }

  bool IsMatchedCall(const Node& node) const {
    return node.kind() != NodeKind::kGetAttr && match_.Contains(node);
  }

  Node* AfterInputs() const {
    Node* last = calls_.front();
    for (const Node* call : calls_) {
      for (const Value* value : ValuesRead(*call)) {
        Node* maker = value->node();
        if (maker->parent() == &block() && last->IsBefore(*maker) &&
            !IsMatchedCall(*maker)) {
          last = maker;
        }
      }
    }
    return last->next();
  }

  Node* BeforeReaders() const {
    Node* first = calls_.back()->next();
    for (const Value* output : match_.outputs()) {
      for (const Use& use : output->uses()) {
        const Node* reader = AncestorIn(block(), *use.user);
        if (reader != nullptr && reader->IsBefore(*first) &&
            calls_.front()->IsBefore(*reader) && !match_.Contains(*reader)) {
          first = reader->prev()->next();
        }
      }
    }
    return first;
  }

  // Checks each call against each run of other nodes between it and `place`.
  absl::Status CheckPlace(const Node& place) const {
    for (size_t gap = 0; gap + 1 < calls_.size(); ++gap) {
      const Node& from = *calls_[gap];
      const Node& to = *calls_[gap + 1];
      if (from.next() == &to) continue;
      for (size_t i = 0; i < calls_.size(); ++i) {
        if (i <= gap && from.IsBefore(place)) {
          ABSL_RETURN_IF_ERROR(
              CheckCrossing(*calls_[i], from, to.IsBefore(place) ? to : place));
        } else if (i > gap && place.IsBefore(to)) {
          ABSL_RETURN_IF_ERROR(CheckCrossing(
              *calls_[i], from.IsBefore(place) ? *place.prev() : from, to));
        }
      }
    }
    return absl::OkStatus();
  }

  // May `call` change places with all that is strictly between the two nodes?
  absl::Status CheckCrossing(const Node& call, const Node& from,
                             const Node& to) const {
    if (from.next() == &to) return absl::OkStatus();
    // A shared result may be written before the rest of the match reads it.
    std::vector<Value*> values = ValuesRead(call);
    if (!from.IsBefore(call)) {
      values.insert(values.end(), call.results().begin(), call.results().end());
    }
    for (const Value* value : values) {
      if (const Node* writer = effects_.WriterBetween(*value, from, to)) {
        return Refuse(absl::StrCat(Describe(*writer), " may write %",
                                   value->name(),
                                   " between the matched nodes"));
      }
    }
    if (effects_.IsPure(call)) return absl::OkStatus();
    const NodeEffects effects = EffectsOf(call);
    for (const Node* other = from.next(); other != &to; other = other->next()) {
      if (other->kind() != NodeKind::kGetAttr &&
          Disturbs(call, effects, *other)) {
        return Refuse(absl::StrCat(
            Describe(*other), " stands between the matched nodes, and ",
            "has to keep its order with ", Describe(call)));
      }
    }
    return absl::OkStatus();
  }

  bool Disturbs(const Node& call, const NodeEffects& effects,
                const Node& other) const {
    if (effects.barrier || !call.blocks().empty()) return true;
    const NodeEffects others = EffectsOf(other);
    if (others.barrier ||
        (!other.blocks().empty() && !effects_.IsPure(other)) ||
        (effects.random && others.random) ||
        (effects.observable && others.observable)) {
      return true;
    }
    return absl::c_any_of(ValuesRead(other), [&](const Value* read) {
      return absl::c_any_of(effects.writes, [&](const Value* written) {
        return effects_.MayAlias(*read, *written);
      });
    });
  }

  const Match& match_;
  const Effects& effects_;
  absl::InlinedVector<Node*, 8> calls_;
};

}  // namespace

absl::StatusOr<Node*> FindPlace(const Match& match, const Effects& effects) {
  return Gathering(match, effects).Place();
}

}  // namespace graft
