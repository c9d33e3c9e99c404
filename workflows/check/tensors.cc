#include "graft/workflows/check/tensors.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "graft/model/constants.h"

namespace graft::checking {
namespace {

at::Tensor MakeContiguous(const TensorSpec& spec) {
  TORCH_CHECK(CountElements(spec.sizes) <= kMaxElements, "it is too large");
  const at::Tensor tensor = at::empty(spec.sizes, at::kDouble);
  std::ranges::copy(spec.elements, tensor.data_ptr<double>());
  return tensor.to(ToScalarType(spec.dtype));
}

// python.cc spells the same steps.
at::Tensor Arrange(const at::Tensor& tensor, Layout layout) {
  switch (layout) {
    case Layout::kContiguous:
      break;
    case Layout::kTransposed:
      return tensor.mT().contiguous().mT();
    case Layout::kChannelsLast:
      return tensor.movedim(1, -1).contiguous().movedim(-1, 1);
    case Layout::kStepped:
      return tensor.repeat_interleave(2, -1).slice(-1, 1, std::nullopt, 2);
    case Layout::kExpanded:
      return tensor.slice(0, 0, 1).expand(tensor.sizes());
  }
  return tensor;
}

template <typename T>
std::vector<Element> Read(const at::Tensor& tensor) {
  const at::Tensor dense =
      tensor.to(c10::CppTypeToScalarType<T>::value).resolve_neg().contiguous();
  const T* data = dense.const_data_ptr<T>();
  return {data, data + dense.numel()};
}

}  // namespace

at::Tensor MakeTensor(const TensorSpec& spec) {
  return Arrange(MakeContiguous(spec), spec.EffectiveLayout());
}

std::vector<at::Tensor> MakeTensors(const Example& example) {
  return MakeTensors(example, [](at::Tensor tensor) { return tensor; });
}

std::vector<at::Tensor> MakeTensors(const Example& example, TensorEdit edit) {
  std::vector<at::Tensor> tensors;
  std::vector<size_t> starts;
  for (const Operand& operand : example) {
    starts.push_back(tensors.size());
    for (const TensorSpec& spec : operand.tensors) {
      tensors.push_back(
          operand.alias_of
              ? at::Tensor(tensors[starts[*operand.alias_of]])
              : Arrange(edit(MakeContiguous(spec)), spec.EffectiveLayout()));
    }
  }
  return tensors;
}

std::optional<TensorSpec> ToSpec(const c10::IValue& value) {
  if (!value.isTensor()) return std::nullopt;
  const at::Tensor& tensor = value.toTensor();
  const std::optional<DType> dtype = TypeOf(value).dtype;
  if (!dtype || tensor.layout() != at::kStrided || tensor.is_complex() ||
      tensor.is_quantized()) {
    return std::nullopt;
  }
  const std::vector<Element> elements = ElementsOf(tensor);
  return TensorSpec{.dtype = *dtype,
                    .sizes = tensor.sizes().vec(),
                    .elements = {elements.begin(), elements.end()}};
}

std::vector<Element> ElementsOf(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return Read<double>(tensor.dequantize());
  if (tensor.is_complex()) {
    return Read<double>(at::view_as_real(tensor.resolve_conj()));
  }
  return tensor.is_floating_point() ? Read<double>(tensor)
                                    : Read<int64_t>(tensor);
}

}  // namespace graft::checking
