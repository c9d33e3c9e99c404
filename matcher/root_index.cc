#include "graft/matcher/root_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "graft/matcher/calls.h"
#include "graft/matcher/formula_tree.h"
#include "graft/matcher/pattern_plan.h"

namespace graft {
namespace {

// Bounds on the index, not on patterns: the search checks all that it leaves.
constexpr size_t kLongestPath = 12;
constexpr size_t kMostPlacesOfPattern = 128;
constexpr size_t kMostProbes = 32;

// The way from a root to a place in a pattern. A hop is the position of an
// argument, or one of the two below.
using Path = std::vector<int>;
constexpr int kEitherOperand = -1;  // Of a call that may commute.
constexpr int kPastOptional = -2;   // The argument, or its maker's first.

// Equal for literals that may match.
size_t KeyOf(const Argument& literal) {
  if (const std::optional<double> number = literal.AsNumber()) {
    return std::isnan(*number) ? 0 : absl::HashOf(*number);
  }
  const Argument::List* list = literal.list();
  if (list == nullptr) return absl::HashOf(literal.ToString());
  if (list->empty()) return 0;
  // 3 stands for [3, 3].
  const size_t first = KeyOf(list->front());
  size_t key = first;
  bool uniform = true;
  for (const Argument& item : absl::MakeConstSpan(*list).subspan(1)) {
    const size_t next = KeyOf(item);
    uniform &= next == first;
    key = absl::HashOf(key, next);
  }
  return uniform ? first : key;
}

// What a pattern has at a place: a literal, or else a call.
struct Demand {
  const PatternStep* step = nullptr;
  size_t literal = 0;
};

// True if only the node's target decides whether `step` stands for it.
bool GoesByTarget(const PatternStep& step) {
  return absl::c_all_of(step.entries, [](const PatternStep* entry) {
    return entry->family == nullptr || !entry->family->accepts;
  });
}

// The literal of a condition `%input == literal`, or null.
const Argument* LiteralOf(const Value& input, const PatternPlan& plan) {
  for (const Formula& condition : plan.options.conditions) {
    const FormulaTree& tree = condition.tree();
    if (tree.Calls("==") &&
        tree.operands[0].kind == FormulaTree::Kind::kCapture &&
        tree.operands[1].kind == FormulaTree::Kind::kLiteral &&
        plan.Find(tree.operands[0].capture) == &input &&
        input.node()->kind() == NodeKind::kPlaceholder) {
      return &tree.operands[1].literal;
    }
  }
  return nullptr;
}

// Lists places of one pattern, the nearest to its root first.
std::vector<std::pair<Path, Demand>> DemandsOf(const PatternPlan& plan) {
  std::vector<std::pair<Path, Demand>> demands;
  std::vector<std::pair<Path, const PatternStep*>> calls;
  const auto reach = [&](Path path, const PatternStep* step) {
    while (step->optional && !step->repeated && path.size() < kLongestPath &&
           !(plan.options.commutative && MayCommute(*step))) {
      path.push_back(kPastOptional);
      step = &plan.StepOf(*step->node->arg(size_t{0}).value()->node());
    }
    if (step->may_be_input) return;
    if (!path.empty() && GoesByTarget(*step)) demands.push_back({path, {step}});
    if (!step->is_flexible() && path.size() < kLongestPath) {
      calls.emplace_back(std::move(path), step);
    }
  };
  reach({}, &plan.root());
  for (size_t i = 0; i < calls.size() && i < kMostPlacesOfPattern; ++i) {
    const PatternStep& step = *calls[i].second;
    const bool commutes = plan.options.commutative && MayCommute(step);
    for (int index = 0; index < std::ssize(step.node->args()); ++index) {
      const Argument& argument = step.node->arg(index);
      Path path = calls[i].first;
      path.push_back(commutes && index < 2 ? kEitherOperand : index);
      const Value* value = argument.value();
      const Argument* literal = value ? LiteralOf(*value, plan) : &argument;
      if (literal == nullptr) {
        reach(std::move(path), &plan.StepOf(*value->node()));
      } else if (literal->is_literal() && !plan.options.ignore_literals) {
        demands.emplace_back(std::move(path),
                             Demand{.literal = KeyOf(*literal)});
      }
    }
  }
  return demands;
}

using Bits = absl::InlinedVector<uint64_t, 8>;

void Set(Bits& bits, size_t index) {
  bits[index / 64] |= uint64_t{1} << (index % 64);
}

void Unite(Bits& bits, const Bits& other) {
  for (size_t i = 0; i < bits.size(); ++i) bits[i] |= other[i];
}

// Looks at one place, and tells which patterns could have what is there.
class Probe {
 public:
  // `demands` has one entry for each pattern.
  Probe(Path path, absl::Span<const std::optional<Demand>> demands)
      : path_(std::move(path)), indifferent_((demands.size() + 63) / 64) {
    absl::flat_hash_map<absl::string_view, int> operators;
    for (size_t i = 0; i < demands.size(); ++i) {
      if (!demands[i]) {
        Set(indifferent_, i);
      } else if (const PatternStep* step = demands[i]->step) {
        calls_.emplace_back(i, step);
        ++operators[step->node->target()];
      } else {
        Set(by_literal_.try_emplace(demands[i]->literal, indifferent_.size())
                .first->second,
            i);
      }
    }
    variety_ = operators.size() + by_literal_.size();
  }

  // How many different things the patterns have here.
  size_t variety() const { return variety_; }

  Bits Admitted(const Node& root) {
    Bits admitted = indifferent_;
    Walk(root, path_, admitted);
    return admitted;
  }

 private:
  void Walk(const Node& node, absl::Span<const int> path, Bits& admitted) {
    if (path.empty()) return Admit(node, admitted);
    const int hop = path.front();
    if (hop == kPastOptional) Walk(node, path.subspan(1), admitted);
    Visit(node.arg(std::max(hop, 0)), path.subspan(1), admitted);
    if (hop == kEitherOperand) Visit(node.arg(1), path.subspan(1), admitted);
  }

  void Visit(const Argument& argument, absl::Span<const int> path,
             Bits& admitted) {
    if (argument.value() != nullptr) {
      return Walk(*argument.value()->node(), path, admitted);
    }
    if (!path.empty() || by_literal_.empty()) return;
    const auto found = by_literal_.find(KeyOf(argument));
    if (found != by_literal_.end()) Unite(admitted, found->second);
  }

  void Admit(const Node& node, Bits& admitted) {
    const auto select = [&](Bits& bits) {
      for (const auto& [index, step] : calls_) {
        if (MayStandFor(*step, node)) Set(bits, index);
      }
    };
    if (node.kind() == NodeKind::kPlaceholder) return;
    if (node.kind() != NodeKind::kCallFunction) return select(admitted);
    auto [entry, is_new] =
        by_function_.try_emplace(&node.target(), indifferent_.size());
    if (is_new) select(entry->second);
    Unite(admitted, entry->second);
  }

  Path path_;
  Bits indifferent_;
  std::vector<std::pair<size_t, const PatternStep*>> calls_;
  absl::flat_hash_map<const std::string*, Bits> by_function_;  // As they come.
  absl::flat_hash_map<size_t, Bits> by_literal_;
  size_t variety_ = 0;
};

}  // namespace

// The patterns whose root may have one operator.
class RootIndex::Sieve {
 public:
  Sieve(std::vector<size_t> members, absl::Span<const Pattern> patterns)
      : members_(std::move(members)), all_((members_.size() + 63) / 64) {
    if (members_.size() < 2) return;
    std::map<Path, std::vector<std::optional<Demand>>> places;
    for (size_t i = 0; i < members_.size(); ++i) {
      Set(all_, i);
      for (auto& [path, demand] : DemandsOf(patterns[members_[i]].plan())) {
        // Both operands of a call that commutes have one path.
        std::vector<std::optional<Demand>>* demands = nullptr;
        do {
          demands = &places.try_emplace(path, members_.size()).first->second;
          path.push_back(kAgain);
        } while ((*demands)[i].has_value());
        (*demands)[i] = demand;
      }
    }
    for (const auto& [place, demands] : places) {
      Path path = place;
      std::erase(path, kAgain);
      probes_.emplace_back(std::move(path), demands);
    }
    absl::c_stable_sort(probes_, [](const Probe& a, const Probe& b) {
      return a.variety() > b.variety();
    });
    if (probes_.size() > kMostProbes) {
      probes_.erase(probes_.begin() + kMostProbes, probes_.end());
    }
  }

  absl::Span<const size_t> Sift(const Node& root, std::vector<size_t>& kept) {
    if (probes_.empty()) return members_;
    Bits left = all_;
    for (Probe& probe : probes_) {
      const Bits admitted = probe.Admitted(root);
      int count = 0;
      for (size_t i = 0; i < left.size(); ++i) {
        left[i] &= admitted[i];
        if (left[i] != 0) count += std::has_single_bit(left[i]) ? 1 : 2;
      }
      if (count < 2) break;
    }
    kept.clear();
    for (size_t i = 0; i < left.size(); ++i) {
      for (uint64_t bits = left[i]; bits != 0; bits &= bits - 1) {
        kept.push_back(members_[64 * i + std::countr_zero(bits)]);
      }
    }
    return kept;
  }

 private:
  // Tells a second demand on one place from the first.
  static constexpr int kAgain = -3;

  std::vector<size_t> members_;
  Bits all_;
  std::vector<Probe> probes_;
};

RootIndex::RootIndex(absl::Span<const Pattern> patterns)
    : patterns_(patterns.begin(), patterns.end()) {}
RootIndex::RootIndex(RootIndex&&) noexcept = default;
RootIndex::~RootIndex() = default;

absl::Span<const size_t> RootIndex::PatternsAt(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction) {
    selected_ = Select(node);
    return selected_;
  }
  std::unique_ptr<Sieve>& sieve = by_function_[&node.target()];
  if (sieve == nullptr)
    sieve = std::make_unique<Sieve>(Select(node), patterns_);
  return sieve->Sift(node, selected_);
}

std::vector<size_t> RootIndex::Select(const Node& node) const {
  std::vector<size_t> selected;
  if (node.kind() == NodeKind::kPlaceholder ||
      node.kind() == NodeKind::kOutput) {
    return selected;
  }
  for (size_t i = 0; i < patterns_.size(); ++i) {
    const PatternStep& root = patterns_[i].plan().root();
    // What is selected for a function is kept for all calls of it.
    const bool is_kept = node.kind() == NodeKind::kCallFunction;
    if ((is_kept && !GoesByTarget(root)) || MayStandFor(root, node)) {
      selected.push_back(i);
    }
  }
  return selected;
}

}  // namespace graft
