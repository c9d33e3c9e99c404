// Sums, means, extremes, variances and Euclidean norms along some axes, and
// whether any or all of some booleans are true.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/reduce.h"
#include "graft/runtime/tuned/operators/families.h"

namespace graft::tuned {
namespace {

using Kind = kernels::Reduction::Kind;

struct Formula {
  absl::string_view name;
  Kind kind;
  bool averages = false;
  bool takes_root = false;
};

constexpr auto kFormulas = std::to_array<Formula>({
    {"all", Kind::kMinimum},
    {"amax", Kind::kMaximum},
    {"amin", Kind::kMinimum},
    {"any", Kind::kMaximum},
    {"linalg_vector_norm", Kind::kSquares, false, true},
    {"max", Kind::kMaximum},
    {"mean", Kind::kSum, true},
    {"min", Kind::kMinimum},
    {"std", Kind::kSpread, true, true},
    {"sum", Kind::kSum},
    {"var", Kind::kSpread, true},
});

const Formula* FormulaOf(const Call& call) {
  const auto found = absl::c_find_if(
      kFormulas, [&](const Formula& row) { return row.name == call.name(); });
  return found == kFormulas.end() || !call.node().arg("other").is_none()
             ? nullptr
             : &*found;
}

struct Reducer final : Kernel {
  bool Reduces(int64_t axis) const { return absl::c_linear_search(axes, axis); }
  Dims SizesAfter(const Dims& sizes) const {
    Dims after;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (!Reduces(axis) || keeps_axes)
        after.push_back(Reduces(axis) ? 1 : sizes[axis]);
    }
    return after;
  }
  absl::Status Lower(Lowering& lowering) const override;

  Dims axes;
  bool keeps_axes = false;
  Kind kind = Kind::kSum;
  float divisor = 1;
};

absl::Status Reducer::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  Place source = lowering.Input(0);
  const Dims sizes = source.geometry.sizes;
  // The reduced axes move together, to where the innermost of them is.
  AxisOrder order = source.geometry.order();
  auto inner = order.end();
  while (inner != order.begin() &&
         (!Reduces(inner[-1]) || sizes[inner[-1]] == 1))
    --inner;
  std::stable_partition(order.begin(), inner,
                        [&](int64_t axis) { return !Reduces(axis); });
  source = builder.Dense(source, order);

  kernels::Reduction prepared{.kind = kind, .divisor = divisor};
  Dims kept = sizes;
  for (auto axis = order.begin(); axis != order.end(); ++axis) {
    (Reduces(*axis) ? prepared.length
     : axis < inner ? prepared.outer
                    : prepared.inner) *= sizes[*axis];
    if (Reduces(*axis)) kept[*axis] = 1;
  }
  Place output = builder.Temporary(at::kFloat, kept, order);
  for (int64_t axis = std::ssize(sizes) - 1; !keeps_axes && axis >= 0; --axis) {
    if (Reduces(axis)) output.geometry = output.geometry.WithoutAxis(axis);
  }
  builder.Settle(lowering.output(), output);
  builder.Emit(
      lowering.Describe("reduction", prepared.inner == 1 ? "rows" : "columns"),
      {source}, {output}, [prepared](void* const* data) {
        kernels::Reduction call = prepared;
        call.input = static_cast<float*>(data[0]);
        call.output = static_cast<float*>(data[1]);
        kernels::Reduce(call);
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

absl::StatusOr<Reducer> ReadAxes(const Call& call, int64_t rank) {
  Reducer reducer;
  ABSL_ASSIGN_OR_RETURN(reducer.axes, call.Ints("dim"));
  if (reducer.axes.empty()) reducer.axes = RowMajor(rank);
  for (int64_t& axis : reducer.axes) axis = axis < 0 ? axis + rank : axis;
  reducer.keeps_axes = call.Flag(call.node().arg("keepdim"));
  return reducer;
}

}  // namespace

std::optional<Forecast> ForecastReduction(const Call& call) {
  if (FormulaOf(call) == nullptr) return std::nullopt;
  const Dims sizes = call.SizesOf(call.node().arg(size_t{0}));
  const absl::StatusOr<Reducer> reducer = ReadAxes(call, std::ssize(sizes));
  Forecast forecast;
  if (reducer.ok()) {
    forecast.sizes.resize(call.node().results().size(),
                          reducer->SizesAfter(sizes));
  }
  return forecast;
}

Recognized RecognizeReduction(const Call& call, const at::Tensor& result) {
  const Formula* formula = FormulaOf(call);
  if (formula == nullptr) return std::nullopt;
  const c10::IValue given = call.arg(size_t{0});
  // An empty list of axes would mean none to these.
  const bool of_booleans =
      result.scalar_type() == at::kBool && given.isTensor() &&
      given.toTensor().scalar_type() == at::kBool &&
      formula->kind >= Kind::kMaximum && !call.arg("dim").isList();
  if (!of_booleans && !IsFloat(result.scalar_type())) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(Operand source, ConvertedToFloats(call, given));
  ABSL_ASSIGN_OR_RETURN(Reducer reducer,
                        ReadAxes(call, source.geometry.rank()));
  if (call.AsNumber(call.arg("ord")).value_or(2) != 2) {
    return Decline("it is not the Euclidean norm");
  }
  reducer.kind = formula->kind;
  if (formula->averages) {
    const double correction =
        formula->kind == Kind::kSum
            ? 0
            : call.AsNumber(call.arg(call.has("unbiased") ? "unbiased"
                                                          : "correction"))
                  .value_or(1);
    const int64_t count = source.geometry.count() / result.numel();
    reducer.divisor =
        static_cast<float>(static_cast<double>(count) - correction);
    if (!(reducer.divisor > 0)) return Decline("it has too few elements");
  }
  Operation operation{.what = std::make_shared<Reducer>(std::move(reducer)),
                      .inputs = {std::move(source)}};
  if (!formula->takes_root && !of_booleans) return operation;
  Operand reduced =
      call.Precede(std::move(operation), GeometryOf(result).sizes);
  if (of_booleans) return Conversion(std::move(reduced));
  return Operation{.inputs = {std::move(reduced)},
                   .stages = {{Stage::Kind::kSqrt}}};
}

}  // namespace graft::tuned
