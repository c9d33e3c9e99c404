#include "graft/runtime/tuned/dataflow/weight.h"

namespace graft::tuned {

at::Tensor Weight::ToFloat() const {
  at::Tensor floats = values.to(at::kFloat);
  if (zero_points.defined()) floats = floats.sub(zero_points.to(at::kFloat));
  return scales.defined() ? floats.mul(scales).to(at::kFloat) : floats;
}

Weight Weight::Permuted(at::IntArrayRef axes) const {
  Weight result = *this;
  for (at::Tensor* part :
       {&result.values, &result.scales, &result.zero_points}) {
    if (part->defined()) *part = part->permute(axes);
  }
  return result;
}

std::optional<std::vector<float>> Weight::SymmetricScales() const {
  if (values.scalar_type() != at::kChar || !scales.defined() ||
      scales.numel() != scales.size(0) ||
      (zero_points.defined() && zero_points.any().item<bool>())) {
    return std::nullopt;
  }
  return ToFloats(scales.flatten().expand({values.size(0)}));
}

std::vector<float> ToFloats(const at::Tensor& tensor) {
  const at::Tensor floats = tensor.to(at::kFloat).contiguous();
  const float* data = floats.const_data_ptr<float>();
  return {data, data + floats.numel()};
}

}  // namespace graft::tuned
