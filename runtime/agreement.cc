#include "graft/runtime/agreement.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/jitter.h"

namespace graft {
namespace {

// A number or a tensor, as a dense tensor of real numbers.
at::Tensor AsReal(const c10::IValue& value) {
  if (value.isDouble()) return at::scalar_tensor(value.toDouble(), at::kDouble);
  at::Tensor tensor = value.toTensor();
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  if (tensor.layout() != at::kStrided) tensor = tensor.to_dense();
  if (tensor.is_complex()) tensor = at::view_as_real(tensor.resolve_conj());
  return tensor.detach();
}

at::Tensor FinitePart(const at::Tensor& tensor) {
  return tensor.to(at::kDouble).nan_to_num(0, 0, 0);
}

at::Tensor Distance(const at::Tensor& a, const at::Tensor& b) {
  return FinitePart(a.to(at::kDouble).sub(b.to(at::kDouble))).abs();
}

// Two float tensors that differ in some finite elements.
struct Difference {
  std::string name;
  size_t position;  // Among all the flattened values.
  at::ScalarType dtype;
  at::Tensor expected;  // Its FinitePart().
  at::Tensor error;
  at::Tensor limit = {};  // Broadcasts to `error`.

  bool IsAllowed() const { return error.le(limit).all().item<bool>(); }

  // Names the element that is furthest beyond its limit.
  std::string Describe() const {
    auto rest = error.sub(limit).argmax().item<int64_t>();
    const auto at = [&, worst = rest](const at::Tensor& tensor) {
      return tensor.expand_as(error).flatten()[worst].item<double>();
    };
    std::vector<int64_t> index(error.dim());
    for (int64_t axis = error.dim() - 1; axis >= 0; --axis) {
      index[axis] = rest % error.size(axis);
      rest /= error.size(axis);
    }
    return absl::StrCat(name, " differs by ", at(error), ", where ", at(limit),
                        " is allowed (element [", absl::StrJoin(index, ", "),
                        "] should be ", at(expected), ")");
  }
};

// Judges all that must be equal, and collects the floats that are not.
class Comparison {
 public:
  void Add(absl::string_view what, absl::Span<const c10::IValue> expected,
           absl::Span<const c10::IValue> actual) {
    const Values left = Flatten(expected);
    const Values right = Flatten(actual);
    if (expected.size() != actual.size() || left.size() != right.size()) {
      Report(absl::StrCat("there are ", right.size(), " ", what,
                          "s instead of ", left.size()));
      return;
    }
    for (size_t i = 0; i < left.size(); ++i, ++position_) {
      const std::string name = absl::StrCat(what, " ", i);
      const std::string problem = Compare(name, left[i], right[i]);
      if (!problem.empty()) Report(absl::StrCat(name, " ", problem));
    }
  }

  // The differences that are larger than `limit` allows.
  std::vector<Difference> Beyond(
      const std::function<at::Tensor(const Difference&)>& limit) const {
    std::vector<Difference> beyond = differences_;
    for (Difference& difference : beyond) difference.limit = limit(difference);
    std::erase_if(beyond, std::mem_fn(&Difference::IsAllowed));
    return beyond;
  }

  Agreement Verdict(absl::Span<const Difference> too_large) const {
    if (!result_.ok() || too_large.empty()) return result_;
    return {result_.max_abs_error, too_large.front().Describe()};
  }

 private:
  void Report(std::string mismatch) {
    if (result_.ok()) result_.mismatch = std::move(mismatch);
  }

  std::string Compare(const std::string& name, const c10::IValue& expected,
                      const c10::IValue& actual) {
    if (TypeOf(expected) != TypeOf(actual)) {
      return absl::StrCat("is ", TypeOf(actual).ToString(), " instead of ",
                          TypeOf(expected).ToString());
    }
    if (expected.isTensor() && !expected.toTensor().defined()) return "";
    if (expected.isTensor() || expected.isDouble())
      return CompareTensors(name, AsReal(expected), AsReal(actual));
    // Objects have no value to compare.
    const std::optional<Argument> left = ToLiteral(expected);
    const std::optional<Argument> right = ToLiteral(actual);
    if (left == right) return "";
    return absl::StrCat("is ", right ? right->ToString() : "an object",
                        " instead of ", left ? left->ToString() : "an object");
  }

  std::string CompareTensors(const std::string& name,
                             const at::Tensor& expected,
                             const at::Tensor& actual) {
    if (expected.numel() == 0) return "";
    const at::Tensor left = expected.to(at::kDouble);
    const at::Tensor right = actual.to(at::kDouble);
    const at::Tensor error = Distance(left, right);
    const auto largest = error.max().item<double>();
    result_.max_abs_error = std::max(result_.max_abs_error, largest);
    if (!expected.is_floating_point()) {
      return expected.equal(actual) ? "" : absl::StrCat("differs by ", largest);
    }
    const at::Tensor finite = left.sub(right).isfinite();
    const at::Tensor same =
        left.eq(right).logical_or(left.isnan().logical_and(right.isnan()));
    if (!finite.logical_or(same).all().item<bool>()) {
      return "has its infinities or NaNs in other places";
    }
    if (largest > 0) {
      differences_.push_back(
          {name, position_, expected.scalar_type(), FinitePart(left), error});
    }
    return "";
  }

  Agreement result_;
  std::vector<Difference> differences_;
  size_t position_ = 0;
};

Agreement CompareWithin(
    absl::Span<const c10::IValue> expected,
    absl::Span<const c10::IValue> actual,
    const std::function<at::Tensor(const Difference&)>& limit) {
  const absl::StatusOr<Agreement> agreement =
      CatchExceptions([&]() -> absl::StatusOr<Agreement> {
        Comparison comparison;
        comparison.Add("value", expected, actual);
        return comparison.Verdict(comparison.Beyond(limit));
      });
  if (agreement.ok()) return *agreement;
  return {.mismatch = std::string(agreement.status().message())};
}

// The absolute and relative terms of torch.testing.assert_close().
std::pair<double, double> PyTorchTolerance(at::ScalarType dtype) {
  if (dtype == at::kDouble) return {1e-7, 1e-7};
  if (dtype == at::kFloat) return {1e-5, 1.3e-6};
  if (dtype == at::kHalf) return {1e-5, 1e-3};
  if (dtype == at::kBFloat16) return {1e-5, 1.6e-2};
  return {0, 0};
}

// For each element, the largest magnitude in the smallest of its channels. With
// `only_varied`, a channel of few values does not count, since they may all be
// small by chance.
at::Tensor ChannelScales(const at::Tensor& values, bool only_varied = false) {
  constexpr int kFewestValues = 4;
  const at::Tensor magnitudes = values.abs();
  if (values.dim() < 2) return only_varied ? magnitudes.max() : magnitudes;
  at::Tensor scales = magnitudes.max();
  for (int64_t axis = 0; axis < values.dim(); ++axis) {
    std::vector<int64_t> others;
    for (int64_t other = 0; other < values.dim(); ++other) {
      if (other != axis) others.push_back(other);
    }
    at::Tensor largest = magnitudes.amax(others, /*keepdim=*/true);
    if (only_varied) {
      const at::Tensor varied =
          values.ne(0)
              .sum(others, true)
              .ge(kFewestValues)
              .logical_and(
                  values.amax(others, true).gt(values.amin(others, true)));
      largest = largest.where(varied, magnitudes.max());
    }
    scales = scales.minimum(largest);
  }
  return scales;
}

struct Call {
  Values inputs;  // As the call left them.
  Values outputs;
};

// A call with rounding errors of its own; see Jitter.
struct Probe {
  uint64_t seed;
  bool exact_half_inputs;
};

// Leaves the random number generator as it was.
absl::StatusOr<std::vector<Call>> CallCopy(const Model& model,
                                           const Values& inputs, int times,
                                           std::optional<Probe> probe = {}) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const absl::Cleanup restore = [&, state = generator.get_state()] {
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state);
  };
  {
    // A verdict must not depend on the numbers that the process starts with.
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(c10::default_rng_seed_val);
  }
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  std::optional<Jitter> jitter;
  if (probe) jitter.emplace(copy, probe->seed, probe->exact_half_inputs);
  std::vector<Call> calls(times);
  for (Call& call : calls) {
    call.inputs = DeepCopy(inputs);
    if (jitter) jitter->MoveInputs(call.inputs);
    ABSL_ASSIGN_OR_RETURN(
        const Values outputs,
        interpreter.Run(call.inputs, jitter ? &*jitter : nullptr));
    // An output may be state that the next call writes.
    call.outputs = DeepCopy(outputs);
  }
  return calls;
}

// In the order of Difference::position.
Values AllValues(absl::Span<const Call> calls) {
  Values all;
  for (const Call& call : calls) {
    all.insert(all.end(), call.outputs.begin(), call.outputs.end());
    all.insert(all.end(), call.inputs.begin(), call.inputs.end());
  }
  return Flatten(all);
}

// Drops the differences that rounding alone could make in `model`. One probe
// may leave an element in place by chance, so a difference gets several.
void DropWhatRoundingExplains(const Model& model, const Values& inputs,
                              int times, bool exact_half_inputs,
                              std::vector<Difference>& differences) {
  constexpr uint64_t kProbes = 16;
  constexpr double kMargin = 2;
  for (uint64_t seed = 0; seed < kProbes && !differences.empty(); ++seed) {
    // Moved values may fail an assertion, or change the sizes of outputs.
    const absl::StatusOr<std::vector<Call>> calls =
        CallCopy(model, inputs, times, Probe{seed, exact_half_inputs});
    if (!calls.ok()) continue;
    const Values moved = AllValues(*calls);
    for (Difference& difference : differences) {
      if (difference.position >= moved.size()) continue;
      const c10::IValue& value = moved[difference.position];
      if (!value.isTensor() && !value.isDouble()) continue;
      const at::Tensor real = AsReal(value);
      if (real.sizes() != difference.expected.sizes()) continue;
      difference.limit = difference.limit.maximum(
          ChannelScales(Distance(real, difference.expected)).mul(kMargin));
    }
    std::erase_if(differences, std::mem_fn(&Difference::IsAllowed));
  }
}

}  // namespace

Agreement CompareElements(absl::Span<const c10::IValue> expected,
                          absl::Span<const c10::IValue> actual,
                          const Tolerance& tolerance) {
  return CompareWithin(expected, actual, [&](const Difference& difference) {
    const auto [absolute, relative] = PyTorchTolerance(difference.dtype);
    return difference.expected.abs()
        .mul(tolerance.relative.value_or(relative))
        .add(tolerance.absolute.value_or(absolute));
  });
}

Agreement CompareValues(absl::Span<const c10::IValue> expected,
                        absl::Span<const c10::IValue> actual,
                        double tolerance) {
  return CompareWithin(expected, actual, [&](const Difference& difference) {
    const at::Tensor magnitudes = difference.expected.abs();
    return magnitudes.maximum(magnitudes.max().clamp_max(1)).mul(tolerance);
  });
}

absl::StatusOr<Agreement> CompareModels(const Model& expected,
                                        const Model& actual,
                                        const Values& inputs,
                                        std::optional<double> tolerance) {
  // Folding moves one rounding of each layer, and a deep network has many.
  constexpr double kUnitsOfTensor = 16;
  constexpr double kUnitsOfChannel = 4;
  const auto share = [&](const Difference& difference, double units) {
    return tolerance.value_or(
        std::max(1e-4, units * HalfPrecisionUnit(difference.dtype)));
  };
  return CatchExceptions([&]() -> absl::StatusOr<Agreement> {
    const bool stateless =
        WrittenState(expected).empty() && WrittenState(actual).empty();
    const int times = stateless ? 1 : 2;
    ABSL_ASSIGN_OR_RETURN(const std::vector<Call> left,
                          CallCopy(expected, inputs, times));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Call> right,
                          CallCopy(actual, inputs, times));
    Comparison comparison;
    for (int i = 0; i < times; ++i) {
      comparison.Add(i == 0 ? "output" : "second output", left[i].outputs,
                     right[i].outputs);
      comparison.Add("written input", left[i].inputs, right[i].inputs);
    }
    Agreement agreement =
        comparison.Verdict(comparison.Beyond([&](const Difference& each) {
          return each.expected.abs().max().mul(share(each, kUnitsOfTensor));
        }));
    // Moved half-precision inputs stand for rounded weights. They excuse a few
    // values that cancel by chance, but not a channel whose values all cancel.
    for (const bool only_varied : {true, false}) {
      if (!agreement.ok()) break;
      std::vector<Difference> doubts =
          comparison.Beyond([&](const Difference& each) {
            // A ReLU's zero has no size of its own, and hides a probe's moves.
            const at::Tensor for_zeros = each.expected.eq(0).mul(
                each.expected.abs().max().mul(HalfPrecisionUnit(each.dtype)));
            return ChannelScales(each.expected, only_varied)
                .mul(share(each, kUnitsOfChannel))
                .maximum(for_zeros);
          });
      DropWhatRoundingExplains(expected, inputs, times, only_varied, doubts);
      agreement = comparison.Verdict(doubts);
    }
    return agreement;
  });
}

}  // namespace graft
