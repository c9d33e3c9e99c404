#include "graft/runtime/agreement.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

// Folding moves one rounding of each layer; this allows for a deep network.
double RoundingAllowance(at::ScalarType dtype) {
  constexpr double kRoundings = 16;
  if (dtype == at::kHalf) return kRoundings * 0x1p-10;
  if (dtype == at::kBFloat16) return kRoundings * 0x1p-7;
  return 0;
}

at::Tensor AsReal(at::Tensor tensor) {
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  if (tensor.layout() != at::kStrided) tensor = tensor.to_dense();
  if (tensor.is_complex()) tensor = at::view_as_real(tensor.resolve_conj());
  return tensor.detach();
}

class Comparison {
 public:
  explicit Comparison(double tolerance) : tolerance_(tolerance) {}

  const Agreement& result() const { return result_; }

  void Add(absl::string_view what, absl::Span<const c10::IValue> expected,
           absl::Span<const c10::IValue> actual) {
    const Values left = Flatten(expected);
    const Values right = Flatten(actual);
    if (expected.size() != actual.size() || left.size() != right.size()) {
      Report(absl::StrCat("there are ", right.size(), " ", what,
                          "s instead of ", left.size()));
      return;
    }
    for (size_t i = 0; i < left.size(); ++i) {
      const std::string problem = Compare(left[i], right[i]);
      if (!problem.empty()) Report(absl::StrCat(what, " ", i, " ", problem));
    }
  }

 private:
  void Report(std::string mismatch) {
    if (result_.ok()) result_.mismatch = std::move(mismatch);
  }

  std::string Compare(const c10::IValue& expected, const c10::IValue& actual) {
    if (TypeOf(expected) != TypeOf(actual)) {
      return absl::StrCat("is ", TypeOf(actual).ToString(), " instead of ",
                          TypeOf(expected).ToString());
    }
    if (expected.isTensor()) {
      if (!expected.toTensor().defined()) return "";
      return CompareTensors(AsReal(expected.toTensor()),
                            AsReal(actual.toTensor()));
    }
    if (expected.isDouble() && std::isfinite(expected.toDouble())) {
      return Judge(std::abs(expected.toDouble() - actual.toDouble()),
                   tolerance_ * std::abs(expected.toDouble()));
    }
    // Objects have no value to compare.
    const std::optional<Argument> left = ToLiteral(expected);
    const std::optional<Argument> right = ToLiteral(actual);
    if (left == right) return "";
    return absl::StrCat("is ", right ? right->ToString() : "an object",
                        " instead of ", left ? left->ToString() : "an object");
  }

  std::string CompareTensors(const at::Tensor& expected,
                             const at::Tensor& actual) {
    if (expected.numel() == 0) return "";
    const at::Tensor left = expected.to(at::kDouble);
    const at::Tensor right = actual.to(at::kDouble);
    const at::Tensor finite = left.isfinite().logical_and(right.isfinite());
    const at::Tensor same =
        left.eq(right).logical_or(left.isnan().logical_and(right.isnan()));
    const auto largest = [&](const at::Tensor& values) {
      return values.abs().where(finite, 0).max().item<double>();
    };
    const double error = largest(left.sub(right));
    result_.max_abs_error = std::max(result_.max_abs_error, error);
    if (!finite.logical_or(same).all().item<bool>()) {
      return "has its infinities or NaNs in other places";
    }
    if (!expected.is_floating_point()) {
      return expected.equal(actual) ? "" : absl::StrCat("differs by ", error);
    }
    const double share =
        std::max(tolerance_, RoundingAllowance(expected.scalar_type()));
    return Judge(error, share * largest(left));
  }

  std::string Judge(double error, double limit) {
    result_.max_abs_error = std::max(result_.max_abs_error, error);
    if (error <= limit) return "";
    return absl::StrCat("differs by ", error, ", where ", limit, " is allowed");
  }

  double tolerance_;
  Agreement result_;
};

struct Call {
  Values inputs;  // As the call left them.
  Values outputs;
};

// Leaves the random number generator as it was.
absl::StatusOr<std::vector<Call>> CallCopy(const Model& model,
                                           const Values& inputs, int times) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const absl::Cleanup restore = [&, state = generator.get_state()] {
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state);
  };
  ABSL_ASSIGN_OR_RETURN(const Model copy, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(copy));
  std::vector<Call> calls(times);
  for (Call& call : calls) {
    call.inputs = DeepCopy(inputs);
    ABSL_ASSIGN_OR_RETURN(const Values outputs, interpreter.Run(call.inputs));
    // An output may be state that the next call writes.
    call.outputs = DeepCopy(outputs);
  }
  return calls;
}

}  // namespace

Agreement CompareValues(absl::Span<const c10::IValue> expected,
                        absl::Span<const c10::IValue> actual,
                        double tolerance) {
  Comparison comparison(tolerance);
  const absl::Status status = CatchExceptions([&] {
    comparison.Add("value", expected, actual);
    return absl::OkStatus();
  });
  if (!status.ok()) return {.mismatch = std::string(status.message())};
  return comparison.result();
}

absl::StatusOr<Agreement> CompareModels(const Model& expected,
                                        const Model& actual,
                                        const Values& inputs,
                                        double tolerance) {
  return CatchExceptions([&]() -> absl::StatusOr<Agreement> {
    const bool stateless =
        WrittenState(expected).empty() && WrittenState(actual).empty();
    const int times = stateless ? 1 : 2;
    ABSL_ASSIGN_OR_RETURN(const std::vector<Call> left,
                          CallCopy(expected, inputs, times));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Call> right,
                          CallCopy(actual, inputs, times));
    Comparison comparison(tolerance);
    for (int i = 0; i < times; ++i) {
      comparison.Add(i == 0 ? "output" : "second output", left[i].outputs,
                     right[i].outputs);
      comparison.Add("written input", left[i].inputs, right[i].inputs);
    }
    return comparison.result();
  });
}

}  // namespace graft
