#include "graft/model/torchscript/signed_zeros.h"

#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "graft/model/torchscript/module_state.h"

namespace graft {

bool SignedZeros::Admit(const c10::IValue& constant) {
  if (constant.isTensor()) return AdmitTensor(constant.toTensor());
  return std::ranges::all_of(
      Contents(constant), [&](const c10::IValue& part) { return Admit(part); });
}

bool SignedZeros::AdmitTensor(const at::Tensor& tensor) {
  if (tensor.is_complex())
    return AdmitTensor(at::view_as_real(tensor.resolve_conj()));
  if (!tensor.is_floating_point() || tensor.is_meta() || tensor.numel() == 0) {
    return true;
  }
  const double first = std::abs(tensor.as_strided({}, {}).item<double>());
  std::vector<at::Tensor>& alike = admitted_[{
      tensor.scalar_type(), tensor.numel(), std::bit_cast<uint64_t>(first)}];
  const auto signs = [](const at::Tensor& x) {
    return x.to(at::kFloat).signbit();
  };
  for (const at::Tensor& earlier : alike) {
    if (earlier.device() == tensor.device() && earlier.equal(tensor)) {
      return signs(earlier).equal(signs(tensor));
    }
  }
  alike.push_back(tensor);
  return true;
}

}  // namespace graft
