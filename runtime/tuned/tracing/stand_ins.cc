#include "graft/runtime/tuned/tracing/stand_ins.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/util/strides.h>
#include <sys/mman.h>

#include <cstddef>

#include "absl/algorithm/container.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

constexpr absl::string_view kUnary[] = {
    "gelu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "quantized_decomposed.dequantize_per_tensor",
    "quantized_decomposed.quantize_per_tensor",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "tanh",
};

}  // namespace

at::Tensor LazyZeros(at::IntArrayRef sizes, at::ScalarType dtype) {
  constexpr size_t kLeastMappedBytes = 64 << 10;
  const size_t bytes = at::detail::computeStorageNbytesContiguous(
      sizes, c10::elementSize(dtype));
  void* data = bytes < kLeastMappedBytes
                   ? MAP_FAILED
                   : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return at::zeros(sizes, dtype);
  return at::from_blob(
      data, sizes, [bytes](void* start) { munmap(start, bytes); }, dtype);
}

std::optional<std::vector<c10::IValue>> OperandsOfOneElement(
    const Call& call, const std::vector<c10::IValue>& operands) {
  if (!absl::c_linear_search(kUnary, call.name()) ||
      TensorsIn(operands).size() != 1 || !operands.front().isTensor()) {
    return std::nullopt;
  }
  const at::Tensor& source = operands.front().toTensor();
  // is_contiguous() would pass any stride on an axis of one element.
  if (source.numel() == 0 ||
      source.strides() !=
          at::IntArrayRef(c10::contiguous_strides(source.sizes()))) {
    return std::nullopt;
  }
  std::vector<c10::IValue> small = operands;
  small.front() = at::zeros(Dims(source.dim(), 1), source.scalar_type());
  return small;
}

}  // namespace graft::tuned
