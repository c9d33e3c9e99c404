#include "graft/runtime/tuned/tracing/stand_ins.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/util/strides.h>
#include <sys/mman.h>

#include <cstddef>

#include "graft/ir/effects.h"
#include "graft/ops/quantization.h"
#include "graft/runtime/tuned/tracing/node_facts.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// True if the result has the strides of its one tensor, and new memory unless
// it works in place.
bool MapsElements(const Node& node) {
  const std::optional<Coding> coding =
      IsQuantize(node) ? AsQuantize(node) : AsDequantize(node);
  if (coding)
    return coding->encoding.granularity == Encoding::Granularity::kTensor &&
           !coding->encoding.is_float();
  return node.Has(Trait::kPointwise) && !node.Has(Trait::kConverts) &&
         (IsInPlace(node) || EffectsOf(node).aliases.empty());
}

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
  if (!MapsElements(call.node()) || TensorsIn(operands).size() != 1 ||
      !operands.front().isTensor()) {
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
