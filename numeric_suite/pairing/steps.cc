#include "graft/numeric_suite/pairing/steps.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/numeric_suite/pairing/dataflow.h"
#include "graft/numeric_suite/pairing/operators.h"
#include "graft/numeric_suite/pairing/weights.h"
#include "graft/ops/quantization.h"
#include "graft/ops/stems.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quant_patterns/pattern_table.h"

namespace graft::pairing {
namespace {

// How many calls in a row a rewrite may have taken out of the reference.
constexpr int kMaxGap = 3;
// The most calls that stand for one layer on either side.
constexpr size_t kMaxStep = 64;
// Weights this alike are the same layer's, wherever it is.
constexpr double kSameWeights = 0.9;

// True if only the last of `nodes` has a result that is read elsewhere.
bool HasOneExit(const Dataflow& flow, const Nodes& nodes) {
  return absl::c_all_of(nodes, [&](const Node* node) {
    return node == nodes.back() ||
           absl::c_all_of(node->results(), [&](const Value* result) {
             return absl::c_all_of(
                 flow.ReadersOf(*result), [&](const Node* reader) {
                   return absl::c_linear_search(nodes, reader);
                 });
           });
  });
}

bool IsBatchNorm(const Node* node) {
  return Stems(*node).front() == "batch_norm";
}

bool IsAffine(const Dataflow& flow, const Node& node) {
  return !IsQuantizedKernel(node) && flow.InputsOf(node).size() == 1 &&
         (IsBatchNorm(&node) || node.Has(Trait::kAffine));
}

// A multiplication that belongs to the rounding of the next layer's input.
bool IsSmoothing(const Node& node) {
  return ScalesChannels(node) &&
         absl::c_any_of(node.result()->uses(), [](const Use& use) {
           return IsConversion(*use.user) && !use.user->Has(Trait::kConverts) &&
                  (IsQuantize(*use.user) || !IsRounding(*use.user));
         });
}

// One of LibTorch's kernels keeps its bias with its weight.
bool HasBias(const Node& call, const PatternTable& patterns) {
  const std::optional<WeightedLayer> layer = AsWeightedLayer(call, patterns);
  return !layer || !layer->bias().is_none();
}

class StepMatcher {
 public:
  StepMatcher(const Dataflow& reference, const Dataflow& other)
      : reference_(reference), other_(other) {}

  std::vector<Step> Run() && {
    Link(reference_.graph().inputs(), other_.graph().inputs());
    for (const Node* call : other_.calls()) {
      if (taken_.contains(call)) continue;
      if (!Take(ByProvenance(*call)) && !Take(ByStructure(*call)) &&
          !Take(ByWeights(*call))) {
        Skip(*call);
      }
    }
    return std::move(steps_);
  }

 private:
  struct Partner {
    const Value* value;
    bool exact;  // If not, calls without a counterpart lie in between.
  };

  void Link(absl::Span<Value* const> reference,
            absl::Span<Value* const> other) {
    for (size_t i = 0; i < std::min(reference.size(), other.size()); ++i) {
      partners_[other[i]] = {.value = reference[i], .exact = true};
    }
  }

  const Value* NearestPartner(const Node& call) const {
    for (const Value* input : other_.InputsOf(call)) {
      const auto partner = partners_.find(input);
      if (partner != partners_.end()) return partner->second.value;
    }
    return nullptr;
  }

  void Skip(const Node& call) {
    const Value* nearest = NearestPartner(call);
    if (nearest == nullptr) return;
    for (const Value* result : call.results()) {
      partners_[result] = {.value = nearest, .exact = false};
    }
  }

  // True if `call` of the reference reads `value`, or does across a gap.
  bool Reads(const Node& call, const Value* value, int gap) const {
    return absl::c_any_of(reference_.InputsOf(call), [&](const Value* input) {
      return input == value || (gap > 0 && !taken_.contains(input->node()) &&
                                Reads(*input->node(), value, gap - 1));
    });
  }

  // True unless the other side is known to read what the reference does not.
  bool InputsAgree(const Step& step) const {
    for (const Node* call : step.other) {
      for (const Value* input : other_.InputsOf(*call)) {
        const auto partner = partners_.find(input);
        if (partner != partners_.end() && partner->second.exact &&
            absl::c_none_of(step.reference, [&](const Node* node) {
              return Reads(*node, partner->second.value, kMaxGap);
            })) {
          return false;
        }
      }
    }
    return true;
  }

  std::optional<double> WeightLikeness(const Node& reference,
                                       const Node& other) const {
    return Likeness(reference_.weights(reference), other_.weights(other));
  }

  bool IsPruned(const Node& reference, const Node& other) const {
    return PrunedLikeness(reference_.weights(reference),
                          other_.weights(other)) > kPrunedFromOneAnother;
  }

  // The calls on both sides that share layers with `call`. Names such as
  // "add@2" can coincide by chance, so the inputs or the weights must agree.
  std::optional<Step> ByProvenance(const Node& call) const {
    Step step;
    std::vector<absl::string_view> layers(call.layers().begin(),
                                          call.layers().end());
    const auto gather = [&](const Dataflow& flow, absl::string_view layer,
                            Nodes& nodes) {
      for (const Node* node : flow.CallsOfLayer(layer)) {
        if (taken_.contains(node) || nodes.size() > kMaxStep) return false;
        if (absl::c_linear_search(nodes, node)) continue;
        nodes.push_back(node);
        for (const std::string& name : node->layers()) {
          if (!absl::c_linear_search(layers, name)) layers.push_back(name);
        }
      }
      return true;
    };
    for (size_t i = 0; i < layers.size(); ++i) {
      if (!gather(reference_, layers[i], step.reference) ||
          !gather(other_, layers[i], step.other)) {
        return std::nullopt;
      }
    }
    if (step.reference.empty()) return std::nullopt;
    // A decomposed layer may have left its name to a mere view.
    if (!reference_.weights(*step.reference.front()).empty() &&
        absl::c_all_of(step.other,
                       [](const Node* node) { return IsView(*node); })) {
      return std::nullopt;
    }
    for (Nodes* nodes : {&step.reference, &step.other}) {
      absl::c_sort(
          *nodes, [](const Node* a, const Node* b) { return a->IsBefore(*b); });
    }
    if (!HasOneExit(reference_, step.reference) ||
        !HasOneExit(other_, step.other)) {
      return std::nullopt;
    }
    if (InputsAgree(step) ||
        WeightLikeness(*step.reference.front(), call) > kSameWeights) {
      return step;
    }
    return std::nullopt;
  }

  bool MayStandFor(const Node& reference, const Node& call) const {
    if (!AreRelated(reference, call, other_.patterns())) return false;
    if (!other_.weights(call).empty()) {
      return WeightLikeness(reference, call) || IsPruned(reference, call);
    }
    return reference_.InputsOf(reference).size() ==
               other_.InputsOf(call).size() &&
           InputsAgree({.reference = {&reference}, .other = {&call}});
  }

  // The related call that reads what `call` reads. Siblings, such as the three
  // projections of an attention layer, are told apart by their weights.
  std::optional<Step> ByStructure(const Node& call) const {
    const Value* nearest = NearestPartner(call);
    if (nearest == nullptr) return std::nullopt;
    std::vector<const Value*> frontier = {nearest};
    for (int gap = 0; gap <= kMaxGap; ++gap) {
      const Node* best = nullptr;
      std::pair<std::optional<double>, bool> best_score;
      for (const Value* value : std::exchange(frontier, {})) {
        for (const Node* reader : reference_.ReadersOf(*value)) {
          if (taken_.contains(reader)) continue;
          if (MayStandFor(*reader, call)) {
            const std::pair score(WeightLikeness(*reader, call),
                                  reader->label() == call.label());
            if (best == nullptr || score > best_score) {
              best = reader;
              best_score = score;
            }
          } else if (reference_.weights(*reader).empty()) {
            frontier.push_back(reader->result());
          }
        }
      }
      if (best != nullptr) return Step{.reference = {best}, .other = {&call}};
    }
    return std::nullopt;
  }

  // Finds the thread again after a stretch that has no counterpart.
  std::optional<Step> ByWeights(const Node& call) const {
    if (other_.weights(call).empty()) return std::nullopt;
    for (const Node* node : reference_.calls()) {
      if (!taken_.contains(node) &&
          WeightLikeness(*node, call) > kSameWeights &&
          AreRelated(*node, call, other_.patterns())) {
        return Step{.reference = {node}, .other = {&call}};
      }
    }
    for (const Node* node : reference_.calls()) {
      if (!taken_.contains(node) && IsPruned(*node, call) &&
          AreRelated(*node, call, other_.patterns())) {
        return Step{.reference = {node}, .other = {&call}};
      }
    }
    return std::nullopt;
  }

  // Appends the call that alone reads the last of `nodes`, if it does `stem`.
  bool Extend(Nodes& nodes, absl::string_view stem) const {
    const Node* next = reference_.SoleReader(*nodes.back());
    if (next == nullptr || taken_.contains(next) ||
        Stems(*next).front() != stem) {
      return false;
    }
    nodes.push_back(next);
    return true;
  }

  // The calls after `layer` that only scale or shift it by constants.
  Nodes AffineTail(const Dataflow& flow, const Node& layer) const {
    Nodes tail;
    for (const Node* next = flow.SoleReader(layer);
         next != nullptr && !taken_.contains(next) && IsAffine(flow, *next);
         next = flow.SoleReader(*next)) {
      tail.push_back(next);
    }
    return tail;
  }

  // The reference has folded into its layer what the other model, which is
  // measured as it is, does after it. Only the end of that means the same.
  void TakeInFolded(Step& step) const {
    const Node& layer = *step.reference.back();
    if (reference_.weights(layer).empty() ||
        other_.weights(*step.other.back()).empty()) {
      return;
    }
    const Nodes kept = AffineTail(reference_, layer);
    Nodes tail = AffineTail(other_, *step.other.back());
    const auto norm = absl::c_find_if(tail, IsBatchNorm);
    const auto kept_norm = absl::c_find_if(kept, IsBatchNorm);
    // Training for quantization undoes a fold before the batch norm.
    if (norm != tail.end() && kept_norm != kept.end()) {
      if (norm - tail.begin() == kept_norm - kept.begin()) return;
      step.reference.insert(step.reference.end(), kept.begin(), kept_norm + 1);
      step.other.insert(step.other.end(), tail.begin(), norm + 1);
      return;
    }
    size_t folded = layer.layers().empty() ? 0 : layer.layers().size() - 1;
    if (HasBias(layer, other_.patterns()) &&
        !HasBias(*step.other.back(), other_.patterns()))
      ++folded;
    if (norm != tail.end()) folded += norm - tail.begin();
    if (!tail.empty() && IsSmoothing(*tail.back())) tail.pop_back();
    const size_t more = tail.size() - std::min(tail.size(), kept.size());
    tail.resize(std::min(folded, more));
    step.other.insert(step.other.end(), tail.begin(), tail.end());
  }

  // A product of integers may be scaled by further calls of the same layer.
  void TakeInRescaling(Step& step) const {
    const Node& layer = *step.other.back();
    if (other_.weights(layer).empty() || layer.layers().empty()) return;
    for (const Node* next = other_.SoleReader(layer);
         next != nullptr && next->layers() == layer.layers() &&
         next->Has(Trait::kAffine);
         next = other_.SoleReader(*next)) {
      step.other.push_back(next);
    }
  }

  bool Take(std::optional<Step> step) {
    if (!step) return false;
    TakeInRescaling(*step);
    TakeInFolded(*step);
    const Node& last = *step->other.back();
    const std::vector<std::string> stems = Stems(last);
    if (stems.back() != Stems(*step->reference.back()).back() ||
        stems.size() == 1) {
      // The other side may have folded a batch norm that the reference kept.
      const Node* next = other_.SoleReader(last);
      if (!other_.weights(last).empty() &&
          (next == nullptr || Stems(*next).front() != "batch_norm")) {
        Extend(step->reference, "batch_norm");
      }
      for (size_t i = 1; i < stems.size(); ++i) {
        if (!Extend(step->reference, stems[i])) return false;
      }
    }
    taken_.insert(step->reference.begin(), step->reference.end());
    taken_.insert(step->other.begin(), step->other.end());
    Link(step->reference.back()->results(), last.results());
    steps_.push_back(*std::move(step));
    return true;
  }

  const Dataflow& reference_;
  const Dataflow& other_;
  absl::flat_hash_map<const Value*, Partner> partners_;  // By the other's.
  absl::flat_hash_set<const Node*> taken_;
  std::vector<Step> steps_;
};

}  // namespace

std::vector<Step> MatchSteps(const Dataflow& reference, const Dataflow& other) {
  return StepMatcher(reference, other).Run();
}

}  // namespace graft::pairing
