#include "graft/runtime/tuned/tracing/stand_ins.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/from_blob.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/tracing/tensors.h"

namespace graft::tuned {
namespace {

// Numbers that change with each shape would make ever more kinds of call.
constexpr size_t kMostLayouts = 4096;
// The bits of one axis in a key.
constexpr int kAxisBits = 6;
constexpr int64_t kHighestRank = 9;

at::Tensor LazyBytes(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(data != MAP_FAILED, "there is no memory for ", bytes, " bytes");
  return at::from_blob(
      data, {static_cast<int64_t>(bytes)},
      [bytes](void* start) { munmap(start, bytes); }, at::kByte);
}

at::Tensor Wrap(c10::Storage storage, at::IntArrayRef sizes,
                at::IntArrayRef strides, at::ScalarType dtype) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor;
}

// Unlike Geometry::order(), this places axes of one element as their strides
// say. LibTorch tells layouts apart by those too.
AxisOrder ExactOrder(const at::Tensor& tensor) {
  const at::IntArrayRef sizes = tensor.sizes();
  const at::IntArrayRef strides = tensor.strides();
  AxisOrder order = RowMajor(tensor.dim());
  absl::c_sort(order, [&](int64_t a, int64_t b) {
    return std::tuple(strides[b], sizes[b] > 1, a) <
           std::tuple(strides[a], sizes[a] > 1, b);
  });
  return order;
}

// Returns false if there is more to `values` than a key can say.
template <typename Key>
bool AppendLikeness(absl::Span<const c10::IValue> values, Key& key) {
  key.push_back(std::ssize(values));
  for (const c10::IValue& value : values) {
    if (value.isList() || value.isTuple()) {
      if (!AppendLikeness(ElementsOf(value), key)) return false;
    } else if (value.isTensor()) {
      const at::Tensor& tensor = value.toTensor();
      if (tensor.numel() == 0 || tensor.dim() > kHighestRank) return false;
      int64_t axes = 1;
      for (const int64_t axis : ExactOrder(tensor)) {
        axes = axes << kAxisBits | axis << 2 |
               (tensor.sizes()[axis] == 1 ? 2 : 0) |
               (tensor.strides()[axis] == 0 ? 1 : 0);
      }
      // Negative, as no other value starts.
      key.push_back(-1 - 2 * static_cast<int64_t>(tensor.scalar_type()) -
                    (tensor.is_non_overlapping_and_dense() ? 1 : 0));
      key.push_back(axes);
    } else {
      Signature signature;
      signature.Append(value);
      key.insert(key.end(), signature.words.begin(), signature.words.end());
    }
  }
  return true;
}

Dims AtMostTwo(absl::Span<const int64_t> sizes) {
  Dims small;
  for (const int64_t size : sizes) small.push_back(std::min<int64_t>(size, 2));
  return small;
}

bool IsNewTensorOf(const Dims& sizes, const c10::IValue& result,
                   const Stack& operands) {
  return result.isTensor() && result.toTensor().sizes().equals(sizes) &&
         absl::c_none_of(TensorsIn(operands), [&](const at::Tensor& operand) {
           return operand.is_alias_of(result.toTensor());
         });
}

}  // namespace

at::Tensor StandIns::Zeros(at::IntArrayRef sizes, at::IntArrayRef strides,
                           at::ScalarType dtype) {
  constexpr size_t kLeastBytes = 1 << 20;
  const size_t bytes =
      at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(dtype));
  if (pages_.empty() || pages_.back().nbytes() < bytes) {
    pages_.push_back(LazyBytes(std::max(2 * bytes, kLeastBytes)));
  }
  return Wrap(c10::Storage(c10::Storage::use_byte_size_t(), bytes,
                           at::DataPtr(pages_.back().data_ptr(), at::kCPU)),
              sizes, strides, dtype);
}

at::Tensor StandIns::Zeros(const Dims& sizes, const AxisOrder& order,
                           at::ScalarType dtype) {
  return Zeros(at::IntArrayRef(sizes), Geometry::Dense(sizes, order).strides,
               dtype);
}

at::Tensor StandIns::WritableLike(const at::Tensor& tensor) {
  const at::Tensor bytes = LazyBytes(at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize()));
  return Wrap(bytes.storage(), tensor.sizes(), tensor.strides(),
              tensor.scalar_type());
}

Stack StandIns::Shrunk(const Stack& operands) {
  Stack small;
  for (const c10::IValue& operand : operands) {
    small.push_back(MapTensors(operand, [&](const at::Tensor& tensor) {
      if (tensor.numel() == 1) return tensor;
      Geometry geometry =
          Geometry::Dense(AtMostTwo(tensor.sizes()), ExactOrder(tensor));
      for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
        if (tensor.stride(axis) == 0) geometry.strides[axis] = 0;
      }
      return Zeros(at::IntArrayRef(geometry.sizes), geometry.strides,
                   tensor.scalar_type());
    }));
  }
  return small;
}

absl::StatusOr<Stack> StandIns::Results(int kind, const Stack& operands,
                                        const Forecast& forecast, Run run) {
  if (forecast.sizes.empty()) return run(operands);
  if (forecast.layout == Forecast::Layout::kView) {
    const at::Tensor& base = operands.front().toTensor();
    at::Tensor view = Wrap(base.storage(), forecast.sizes.front(),
                           forecast.strides, base.scalar_type());
    view.unsafeGetTensorImpl()->set_storage_offset(base.storage_offset());
    return Stack{std::move(view)};
  }
  if (forecast.layout == Forecast::Layout::kRowMajor) {
    const Dims& sizes = forecast.sizes.front();
    return Stack{Zeros(sizes, RowMajor(std::ssize(sizes)),
                       operands.front().toTensor().scalar_type())};
  }
  Key key = {kind};
  if (!AppendLikeness(operands, key)) return run(operands);
  auto known = layouts_.find(key);
  if (known == layouts_.end()) {
    const bool shrinks = forecast.layout == Forecast::Layout::kElementwise;
    const Stack given = shrinks ? Shrunk(operands) : operands;
    absl::StatusOr<Stack> results = run(given);
    // The error, or the view, must be that of the real operands.
    const auto give_up = [&] {
      return shrinks ? run(operands) : std::move(results);
    };
    if (!results.ok() || results->size() != forecast.sizes.size())
      return give_up();
    absl::InlinedVector<Layout, 1> layouts;
    for (const c10::IValue& result : *results) {
      const Dims& sizes = forecast.sizes[layouts.size()];
      if (!IsNewTensorOf(shrinks ? AtMostTwo(sizes) : sizes, result, given)) {
        return give_up();
      }
      layouts.push_back(
          {result.toTensor().scalar_type(), ExactOrder(result.toTensor())});
    }
    if (layouts_.size() == kMostLayouts) layouts_.clear();
    known = layouts_.emplace(std::move(key), std::move(layouts)).first;
  }
  Stack results;
  for (const auto& [dtype, order] : known->second) {
    results.emplace_back(Zeros(forecast.sizes[results.size()], order, dtype));
  }
  return results;
}

}  // namespace graft::tuned
