#include "graft/workflows/reduce/randomize.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "graft/model/constants.h"

namespace graft::reducing {
namespace {

at::Tensor RandomLike(const at::Tensor& tensor, bool is_weight,
                      at::Generator& generator) {
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_quantized(),
              "a sparse or quantized tensor cannot be made random");
  at::Tensor random = at::empty_like(tensor);
  if (tensor.dtype() == at::kChar || tensor.dtype() == at::kByte) {
    return random.random_(tensor.dtype() == at::kChar ? -127 : 0,
                          tensor.dtype() == at::kChar ? 128 : 256, generator);
  }
  const at::Tensor real =
      (tensor.is_complex() ? tensor.abs() : tensor).to(at::kDouble);
  at::Tensor numbers = at::empty(tensor.sizes(), at::kFloat);
  if (!tensor.is_floating_point() && !tensor.is_complex()) {
    // As indices, these fit whatever the real ones did.
    const bool has_one = real.ge(1).any().item<bool>();
    return random.copy_(numbers.random_(0, has_one ? 2 : 1, generator));
  }
  // A layer's result should be about as large as its input.
  const double terms =
      is_weight && tensor.dim() > 1 ? tensor.numel() / tensor.size(0) : 1;
  return random.copy_(
      real.ge(0).all().item<bool>()
          ? numbers.uniform_(0.5 / terms, 1.5 / terms, generator)
          : numbers.normal_(0, 1 / std::sqrt(terms), generator));
}

void Replace(const c10::IValue& value, bool is_weight,
             at::Generator& generator) {
  value.visit([&](const c10::IValue& part) {
    if (part.isTensor() && part.toTensor().defined()) {
      const at::Tensor& tensor = part.toTensor();
      // Even an empty view has memory, which would be saved whole.
      tensor.set_data(tensor.numel() == 0
                          ? at::empty_like(tensor)
                          : RandomLike(tensor.detach(), is_weight, generator));
    }
    return false;
  });
}

}  // namespace

void Randomize(Model& model, uint64_t seed) {
  at::Generator generator = at::detail::createCPUGenerator(seed);
  for (const c10::IValue& input : *model.sample_inputs()) {
    Replace(input, /*is_weight=*/false, generator);
  }
  for (Node* node : model.graph().AllNodes()) {
    node->metadata().clear();
    if (node->kind() != NodeKind::kGetAttr) continue;
    Replace(*AttributeValue(*node->result()), /*is_weight=*/true, generator);
  }
}

}  // namespace graft::reducing
