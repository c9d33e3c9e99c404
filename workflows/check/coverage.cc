#include "graft/workflows/check/coverage.h"

#include <cmath>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "graft/ir/traits.h"

namespace graft::checking {
namespace {

bool Broadcasts(const Node& call, absl::Span<const Type> types) {
  if (!call.Has(Trait::kPointwise) || call.results().empty()) return false;
  return absl::c_any_of(call.operands(), [&](const Value* operand) {
    const Type& type = types[operand->id()];
    return type.is_tensor() && type.shape != types[call.result()->id()].shape;
  });
}

}  // namespace

void CountTrial(const Form& form, const Example& example,
                absl::Span<const Type> types, CheckCoverage& coverage) {
  const auto any_tensor = [&](absl::FunctionRef<bool(const TensorSpec&)> test) {
    return absl::c_any_of(example, [&](const Operand& operand) {
      return absl::c_any_of(operand.tensors, test);
    });
  };
  const auto any_element = [&](bool (*test)(double)) {
    return any_tensor([&](const TensorSpec& tensor) {
      absl::Span<const double> elements = tensor.elements;
      if (tensor.EffectiveLayout() == Layout::kExpanded) {
        elements = elements.first(elements.size() / tensor.sizes.front());
      }
      return absl::c_any_of(elements, test);
    });
  };
  const auto count = [&](const std::string& kind, bool present) {
    coverage.kinds[kind] += static_cast<int>(present);
  };

  ++coverage.trials;
  for (const Operand& operand : example) {
    for (const TensorSpec& tensor : operand.tensors) {
      coverage.ranks.insert(std::ssize(tensor.sizes));
      coverage.dtypes.emplace(DTypeName(tensor.dtype));
    }
  }
  count("broadcast", absl::c_any_of(form.calls, [&](const Node* call) {
          return Broadcasts(*call, types);
        }));
  count("aliased", absl::c_any_of(example, [](const Operand& operand) {
          return operand.alias_of.has_value();
        }));
  count("empty", any_tensor([](const TensorSpec& tensor) {
          return tensor.elements.empty();
        }));
  count("non_contiguous", any_tensor([](const TensorSpec& tensor) {
          return tensor.EffectiveLayout() != Layout::kContiguous;
        }));
  count("large", any_element([](double x) {
          return std::isfinite(x) && std::abs(x) > kModerateLimit;
        }));
  count("tiny", any_element([](double x) {
          return x != 0 && std::abs(x) < 1 / kModerateLimit;
        }));
  count("negative_zero",
        any_element([](double x) { return x == 0 && std::signbit(x); }));
  count("infinite", any_element([](double x) { return std::isinf(x); }));
  count("nan", any_element([](double x) { return std::isnan(x); }));
}

}  // namespace graft::checking
