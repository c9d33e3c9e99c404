#include "graft/workflows/check/comparison.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/runtime/interpreter.h"
#include "graft/workflows/check/assumptions.h"
#include "graft/workflows/check/elements.h"
#include "graft/workflows/check/operators.h"
#include "graft/workflows/check/outcome.h"
#include "graft/workflows/check/rounding.h"
#include "graft/workflows/check/runner.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

using Kind = Counterexample::Kind;
using Finding = std::optional<Counterexample>;

Finding Differs(Kind kind, absl::string_view subject, absl::string_view wanted,
                absl::string_view found) {
  return Counterexample{.kind = kind,
                        .difference = absl::StrCat(
                            subject, " is ", wanted, " in the pattern and ",
                            found, " in the replacement")};
}

std::string NumberText(Element number, DType dtype) {
  if (dtype == DType::kBool) return Argument(number != 0).ToString();
  if (!IsFloatingPoint(dtype) && FormatOf(dtype) != nullptr) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  return Argument(RoundToDigits(static_cast<double>(number),
                                dtype == DType::kFloat64 ? 17 : 8))
      .ToString();
}

// "[1, 0]"; empty for a tensor of one element.
std::string PositionText(const at::Tensor& tensor, size_t element) {
  if (tensor.numel() == 1) return "";
  auto rest = static_cast<int64_t>(element) / (tensor.is_complex() ? 2 : 1);
  Sizes position = tensor.sizes().vec();
  for (auto size = position.rbegin(); size != position.rend(); ++size) {
    const int64_t length = std::exchange(*size, rest % *size);
    rest /= length;
  }
  return absl::StrCat(" at [", absl::StrJoin(position, ", "), "]");
}

// A number is compared as a tensor of one element. Undefined for anything else.
at::Tensor AsTensor(const c10::IValue& value) {
  if (value.isScalar()) return at::scalar_to_tensor(value.toScalar());
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

// The results, then the inputs.
c10::IValue Observed(const Outcome& outcome, size_t index) {
  const size_t results = outcome.results.size();
  return index < results ? outcome.results[index]
                         : outcome.inputs[index - results];
}

bool ShareMemory(const c10::IValue& a, const c10::IValue& b) {
  return a.isTensor() && b.isTensor() && a.isAliasOf(b) &&
         a.toTensor().numel() > 0 && b.toTensor().numel() > 0;
}

bool AnyCall(const Model& model, bool (*test)(const Node&)) {
  return absl::c_any_of(model.graph().AllNodes(), [&](const Node* node) {
    return node->kind() == NodeKind::kCallFunction && test(*node);
  });
}

std::set<DType> NamedDTypes(const Model& model) {
  std::set<DType> dtypes;
  for (const Node* node : model.graph().AllNodes()) {
    for (const Argument& argument : node->args()) {
      if (const auto* dtype = argument.get_if<DType>()) dtypes.insert(*dtype);
    }
  }
  return dtypes;
}

class Comparison {
 public:
  Comparison(const Instance& instance, const Example& example, Outcome pattern,
             Outcome replacement)
      : instance_(instance),
        example_(example),
        pattern_(std::move(pattern)),
        replacement_(std::move(replacement)),
        results_(pattern_.results.size()) {}

  int runs() const { return runs_; }

  Verdict Run(bool strict_aliasing) {
    if (replacement_.results.size() != results_) {
      return {.counterexample = Differs(
                  Kind::kShape, "the number of results", absl::StrCat(results_),
                  absl::StrCat(replacement_.results.size()))};
    }
    // Results first: a replacement that writes its input often returns it, and
    // a wrong result is the plainer fault.
    for (size_t i = 0; i < results_ + pattern_.inputs.size(); ++i) {
      if (Finding finding = CompareObserved(i)) {
        if (i >= results_) finding->kind = Kind::kWrites;
        return {.counterexample = std::move(finding)};
      }
    }
    return CompareSharing(strict_aliasing);
  }

 private:
  std::string NameOf(size_t index) const {
    if (index >= results_) return "%" + instance_.inputs[index - results_];
    return results_ == 1 ? "the result" : absl::StrCat("result ", index);
  }

  Finding CompareObserved(size_t index) {
    const c10::IValue wanted = Observed(pattern_, index);
    const c10::IValue found = Observed(replacement_, index);
    const std::string name =
        index < results_ ? NameOf(index) : "after the call, " + NameOf(index);
    const Type wanted_type = TypeOf(wanted);
    const Type found_type = TypeOf(found);
    if (wanted_type != found_type) {
      return Differs(
          wanted_type.shape == found_type.shape ? Kind::kDType : Kind::kShape,
          name, wanted_type.ToString(), found_type.ToString());
    }
    const at::Tensor tensor = AsTensor(wanted);
    if (!tensor.defined()) {
      if (wanted.isTensor() || wanted == found) return std::nullopt;
      return Differs(Kind::kValues, name, c10::str(wanted), c10::str(found));
    }
    const Contest contest = {
        .dtype = ToDType(c10::toRealValueType(tensor.scalar_type()))
                     .value_or(DType::kFloat32),
        .pattern = ElementsOf(tensor),
        .replacement = ElementsOf(AsTensor(found)),
        .reference = [&](double noise,
                         int seed) { return Reference(index, noise, seed); },
        .sums = sums_,
        .signed_zeros = absl::c_none_of(
            instance_.assumptions, [](const BoundAssumption& assumption) {
              return assumption.name == kUnsignedZeros;
            })};
    const std::optional<size_t> wrong = IsUnwrittenInput(index)
                                            ? FindChangedElement(contest)
                                            : FindWrongElement(contest);
    if (!wrong) return std::nullopt;
    return Differs(Kind::kValues, name + PositionText(tensor, *wrong),
                   NumberText(contest.pattern[*wrong], contest.dtype),
                   NumberText(contest.replacement[*wrong], contest.dtype));
  }

  bool IsUnwrittenInput(size_t index) const {
    return index >= results_ && !AnyCall(instance_.pattern, [](const Node& n) {
             return !EffectsOf(n).writes.empty();
           });
  }

  static std::optional<size_t> FindChangedElement(const Contest& contest) {
    for (size_t i = 0; i < contest.pattern.size(); ++i) {
      if (Argument(static_cast<double>(contest.pattern[i])) !=
          Argument(static_cast<double>(contest.replacement[i]))) {
        return i;
      }
    }
    return std::nullopt;
  }

  // A cast to a dtype that is coarser than every input and result is there to
  // round, so a replacement without it has no excuse in being more exact.
  bool DropsNarrowing() const {
    const auto unit = [](std::optional<DType> dtype) {
      const NumberFormat* format = dtype ? FormatOf(*dtype) : nullptr;
      return format == nullptr ? 0 : format->unit;
    };
    double coarsest = 0;
    for (size_t i = 0; i < results_ + pattern_.inputs.size(); ++i) {
      coarsest = std::max(coarsest, unit(TypeOf(Observed(pattern_, i)).dtype));
    }
    const std::set<DType> kept = NamedDTypes(instance_.replacement);
    return absl::c_any_of(NamedDTypes(instance_.pattern), [&](DType dtype) {
      return unit(dtype) > coarsest && !kept.contains(dtype);
    });
  }

  // Random numbers differ from one dtype to another, and some calls, such as a
  // view as another dtype, have no float64 form. Those run as they are.
  std::optional<Elements> Reference(size_t index, double noise, int seed) {
    if (DropsNarrowing()) return std::nullopt;
    const Sizes sizes = AsTensor(Observed(pattern_, index)).sizes().vec();
    const auto run = [&](const Model& model,
                         bool widen) -> std::optional<Elements> {
      ++runs_;
      const absl::StatusOr<Outcome> outcome =
          RunOn(model, instance_.inputs, example_,
                {.widen = widen,
                 .noise = noise,
                 .noise_seed = static_cast<uint64_t>(seed)});
      if (!outcome.ok() || outcome->results.size() != results_) {
        return std::nullopt;
      }
      const at::Tensor tensor = AsTensor(Observed(*outcome, index));
      if (!tensor.defined() || tensor.sizes().vec() != sizes)
        return std::nullopt;
      return ElementsOf(tensor);
    };
    if (noise == 0) {
      widened_.reset();
      if (!AnyCall(instance_.pattern,
                   [](const Node& call) { return EffectsOf(call).random; })) {
        widened_ = Widened(instance_.pattern);
        if (std::optional<Elements> exact = run(*widened_, true)) return exact;
        widened_.reset();
      }
    }
    return widened_ ? run(*widened_, true) : run(instance_.pattern, false);
  }

  bool EndsInCopy() const {
    return absl::c_any_of(
        instance_.pattern.graph().body().output()->operands(),
        [](const Value* result) { return IsCopy(*result->node()); });
  }

  // A result that was computed from weights alone is a new constant. Nothing
  // writes a constant, so what it shares cannot be seen.
  bool IsFolded(size_t index) const {
    const absl::Span<const Argument> outputs =
        instance_.replacement.graph().outputs();
    const Value* value =
        index < outputs.size() ? outputs[index].value() : nullptr;
    return value != nullptr && value->node()->kind() == NodeKind::kGetAttr &&
           value->node()->attribute().role == Attribute::Role::kConstant;
  }

  Verdict CompareSharing(bool strict) const {
    Verdict verdict;
    for (size_t i = 0; i < results_; ++i) {
      if (IsFolded(i)) continue;
      for (size_t j = i + 1; j < results_ + pattern_.inputs.size(); ++j) {
        const c10::IValue result = Observed(replacement_, i);
        const c10::IValue other = Observed(replacement_, j);
        const bool wanted =
            ShareMemory(Observed(pattern_, i), Observed(pattern_, j));
        if (wanted == ShareMemory(result, other)) continue;
        if (!wanted && j < results_ &&
            result.toTensor().const_data_ptr() !=
                other.toTensor().const_data_ptr()) {
          continue;  // Two parts of one tensor, as a split gives.
        }
        if (!wanted && !strict && !EndsInCopy()) {
          verdict.needs_copy = true;
          continue;
        }
        verdict.counterexample = {
            .kind = Kind::kAliasing,
            .difference = absl::StrCat(
                NameOf(i), " shares memory with ", NameOf(j), " in the ",
                wanted ? "pattern and not in the replacement"
                       : "replacement and not in the pattern")};
        return verdict;
      }
    }
    return verdict;
  }

  const Instance& instance_;
  const Example& example_;
  const Outcome pattern_;
  const Outcome replacement_;
  const size_t results_;
  const bool sums_ = AnyCall(instance_.pattern, MaySum) ||
                     AnyCall(instance_.replacement, MaySum);
  std::optional<Model> widened_;
  int runs_ = 2;
};

}  // namespace

absl::StatusOr<Verdict> Compare(const Instance& instance,
                                const Example& example, bool strict_aliasing) {
  std::vector<std::string> assumed;
  for (const BoundAssumption& assumption : instance.assumptions) {
    assumed.insert(assumed.end(), assumption.values.begin(),
                   assumption.values.end());
  }
  absl::StatusOr<Outcome> pattern =
      RunOn(instance.pattern, instance.inputs, example, {.keep = assumed});
  if (!pattern.ok()) {
    return Verdict{.skipped = std::string(pattern.status().message())};
  }
  for (const BoundAssumption& assumption : instance.assumptions) {
    ABSL_ASSIGN_OR_RETURN(const bool kept, IsKept(assumption, *pattern));
    if (!kept) return Verdict{.skipped = "it assumes " + assumption.name};
  }
  absl::StatusOr<Outcome> replacement =
      RunOn(instance.replacement, instance.inputs, example);
  if (replacement.ok()) {
    Comparison comparison(instance, example, *std::move(pattern),
                          *std::move(replacement));
    Verdict verdict = comparison.Run(strict_aliasing);
    verdict.runs = comparison.runs();
    return verdict;
  }
  ABSL_RETURN_IF_ERROR(Interpreter::Create(instance.replacement).status());
  if (IsUnsurvivable(replacement.status())) {
    return Verdict{.skipped = std::string(replacement.status().message())};
  }
  return Verdict{.counterexample = Counterexample{
                     .kind = Kind::kFailure,
                     .difference = absl::StrCat(
                         "the pattern runs and the replacement fails: ",
                         replacement.status().message())}};
}

}  // namespace graft::checking
