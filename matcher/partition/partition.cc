#include "graft/matcher/partition/partition.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/partition/dependencies.h"
#include "graft/matcher/partition/units.h"

namespace graft {
namespace {

using partition::Dependencies;
using partition::IsCall;
using partition::kNone;
using partition::Units;
using Cause = LeftOut::Cause;

std::string Describe(const Node& node) {
  if (!IsCall(node)) return absl::StrCat("the input ", node.result()->name());
  return absl::StrCat(node.label(), " (", node.target(), ")");
}

// Even phases run on the host, and each odd one is a region. Every unit takes
// the first phase of its kind that its dependencies allow. A phase then opens
// only where some path alternates that often, so no partition has fewer.
class Partitioner {
 public:
  Partitioner(const Graph& graph, const PartitionOptions& options)
      : graph_(graph),
        options_(options),
        dependencies_(graph),
        calls_(dependencies_.calls()),
        verdicts_(calls_.size()),
        rings_(calls_.size()),
        phases_(calls_.size(), 0) {
    std::iota(rings_.begin(), rings_.end(), 0);
  }

  absl::StatusOr<Partition> Run() && {
    for (size_t call = 0; call < calls_.size(); ++call) {
      const Node* unsupported = FirstUnsupported(*calls_[call]);
      if (unsupported == nullptr) continue;
      LeaveOut(call,
               unsupported == calls_[call] ? Cause::kUnsupported
                                           : Cause::kHoldsUnsupported,
               unsupported);
    }
    ABSL_RETURN_IF_ERROR(LinkGroups());
    Units units(dependencies_, rings_);
    if (DissolveInterruptedGroups(units)) units = Units(dependencies_, rings_);
    AssignPhases(units);
    DelayPreparations(units);
    return Collect();
  }

 private:
  bool IsOut(uint32_t call) const { return verdicts_[call].node != nullptr; }

  void LeaveOut(uint32_t call, Cause cause, const Node* culprit) {
    if (!IsOut(call)) verdicts_[call] = {calls_[call], cause, culprit};
  }

  const Node* FirstUnsupported(const Node& call) const {
    if (!options_.supports(call)) return &call;
    for (const Block* block : call.blocks()) {
      for (const Node* inner : *block) {
        if (!IsCall(*inner)) continue;
        if (const Node* found = FirstUnsupported(*inner)) return found;
      }
    }
    return nullptr;
  }

  // Leaves out the whole group of `member`, and unlinks it.
  void Dissolve(uint32_t member, Cause cause, const Node* culprit) {
    uint32_t call = member;
    do {
      LeaveOut(call, cause, culprit);
      call = std::exchange(rings_[call], call);
    } while (call != member);
  }

  absl::Status LinkGroups() {
    if (options_.groups.empty()) return absl::OkStatus();
    std::vector<uint32_t> leaders = rings_;
    const auto leader = [&](uint32_t call) {
      while (leaders[call] != call) {
        call = leaders[call] = leaders[leaders[call]];
      }
      return call;
    };
    // A member of each group that cannot be whole, and what keeps it out.
    std::vector<std::pair<uint32_t, const Node*>> spoiled;
    for (const std::vector<const Node*>& group : options_.groups) {
      uint32_t first = kNone;
      const Node* culprit = nullptr;
      for (const Node* node : group) {
        if (node == nullptr || node->erased() ||
            &node->parent()->graph() != &graph_) {
          return absl::InvalidArgumentError(
              "a group has a node that is not in the graph");
        }
        node = AncestorIn(graph_.body(), *node);
        if (node->kind() == NodeKind::kPlaceholder) culprit = node;
        const uint32_t call = dependencies_.PositionOf(*node);
        if (call == kNone) continue;
        if (IsOut(call)) culprit = verdicts_[call].culprit;
        if (first == kNone) first = call;
        const uint32_t ours = leader(first);
        const uint32_t theirs = leader(call);
        if (ours == theirs) continue;
        leaders[theirs] = ours;
        std::swap(rings_[first], rings_[call]);  // Splices the two circles.
      }
      if (culprit != nullptr && first != kNone) {
        spoiled.emplace_back(first, culprit);
      }
    }
    for (const auto& [member, culprit] : spoiled) {
      Dissolve(member, Cause::kGrouped, culprit);
    }
    return absl::OkStatus();
  }

  // A unit with a call that is left out cannot become part of a region.
  bool DissolveInterruptedGroups(const Units& units) {
    bool changed = false;
    for (size_t i = 0; i < units.size(); ++i) {
      const absl::Span<const uint32_t> unit = units[i];
      if (unit.size() == 1) continue;
      const auto* out = std::ranges::find_if(
          unit, [&](uint32_t call) { return IsOut(call); });
      if (out == unit.end()) continue;
      changed = true;
      for (const uint32_t call : unit) {
        if (rings_[call] != call) {
          Dissolve(call, Cause::kInterrupted, calls_[*out]);
        }
      }
    }
    return changed;
  }

  void AssignPhases(const Units& units) {
    for (size_t i = 0; i < units.size(); ++i) {
      uint32_t phase = 0;
      for (const uint32_t call : units[i]) {
        for (const uint32_t earlier : dependencies_.Before(call)) {
          phase = std::max(phase, phases_[earlier]);
        }
      }
      if ((phase % 2 == 0) != IsOut(units[i].front())) ++phase;
      for (const uint32_t call : units[i]) phases_[call] = phase;
    }
  }

  // Work on weights alone could all go first, but its results would then be
  // handed from region to region. It moves up to its first reader instead.
  void DelayPreparations(const Units& units) {
    std::vector<uint32_t> needed(calls_.size(), kNone);
    for (size_t i = units.size(); i-- > 0;) {
      const absl::Span<const uint32_t> unit = units[i];
      uint32_t latest = kNone;
      bool movable = true;
      for (const uint32_t call : unit) {
        latest = std::min(latest, needed[call]);
        movable &= dependencies_.IsPreparation(call);
      }
      uint32_t phase = phases_[unit.front()];
      if (movable && latest != kNone) phase = latest - ((latest - phase) % 2);
      for (const uint32_t call : unit) {
        phases_[call] = phase;
        for (const uint32_t earlier : dependencies_.Before(call)) {
          needed[earlier] = std::min(needed[earlier], phase);
        }
      }
    }
  }

  static void ListNested(const Node& node, const Node& outermost,
                         std::vector<LeftOut>& left_out) {
    for (const Block* block : node.blocks()) {
      for (const Node* inner : *block) {
        if (!IsCall(*inner)) continue;
        left_out.push_back({inner, Cause::kNested, &outermost});
        ListNested(*inner, outermost, left_out);
      }
    }
  }

  Partition Collect() const {
    Partition result;
    const uint32_t last = phases_.empty() ? 0 : std::ranges::max(phases_);
    result.stages.resize(((last + 1) / 2) + 1);
    for (size_t call = 0; call < calls_.size(); ++call) {
      Partition::Stage& stage = result.stages[phases_[call] / 2];
      (IsOut(call) ? stage.host : stage.region).push_back(calls_[call]);
      if (!IsOut(call)) continue;
      result.left_out.push_back(verdicts_[call]);
      ListNested(*calls_[call], *calls_[call], result.left_out);
    }
    return result;
  }

  const Graph& graph_;
  const PartitionOptions& options_;
  const Dependencies dependencies_;
  const absl::Span<const Node* const> calls_;
  // By the position of a call.
  std::vector<LeftOut> verdicts_;  // Without a node for one that may go in.
  std::vector<uint32_t> rings_;
  std::vector<uint32_t> phases_;
};

}  // namespace

Support SupportOperators(absl::Span<const std::string> operators) {
  return [names = absl::flat_hash_set<std::string>(
              operators.begin(), operators.end())](const Node& call) {
    const absl::string_view op = call.op();
    return names.contains(op) || names.contains(call.target()) ||
           names.contains(FunctionalName(op));
  };
}

std::string LeftOut::Reason() const {
  switch (cause) {
    case Cause::kHoldsUnsupported:
      return absl::StrCat("its blocks call ", Describe(*culprit),
                          ", which is not supported");
    case Cause::kGrouped:
      return absl::StrCat("it is grouped with ", Describe(*culprit),
                          IsCall(*culprit) ? ", which is not supported" : "");
    case Cause::kInterrupted:
      return absl::StrCat(Describe(*culprit),
                          " is left out, and would have to run in the middle "
                          "of its group");
    case Cause::kNested:
      return absl::StrCat("it is inside ", Describe(*culprit),
                          ", which is left out");
    case Cause::kUnsupported:
      break;
  }
  return absl::StrCat(node->target(), " is not supported");
}

absl::StatusOr<Partition> FindRegions(const Graph& graph,
                                      const PartitionOptions& options) {
  if (!options.supports) {
    return absl::InvalidArgumentError(
        "the options do not say which calls are supported");
  }
  return Partitioner(graph, options).Run();
}

}  // namespace graft
