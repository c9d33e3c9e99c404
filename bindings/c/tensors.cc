#include "graft/bindings/c/tensors.h"

#include <ATen/DLConvertor.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/bindings/c/boundary.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"

namespace graft::c {
namespace {

bool IsNone(const DLTensor& tensor) {
  return tensor.data == nullptr && tensor.ndim == 0 && tensor.dtype.bits == 0 &&
         tensor.device.device_type == 0;
}

// LibTorch's own fromDLPack() checks none of this.
absl::StatusOr<c10::IValue> View(const DLTensor& tensor) {
  if (IsNone(tensor)) return c10::IValue();
  if (tensor.device.device_type != kDLCPU) {
    return absl::InvalidArgumentError(
        absl::StrCat("its device_type is ", tensor.device.device_type,
                     ", and graft takes only kDLCPU"));
  }
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    return absl::InvalidArgumentError("it has no shape");
  }
  const at::IntArrayRef sizes(tensor.shape, tensor.ndim);
  const at::IntArrayRef strides(tensor.strides,
                                tensor.strides == nullptr ? 0 : tensor.ndim);
  const auto is_negative = [](int64_t number) { return number < 0; };
  if (std::ranges::any_of(sizes, is_negative) ||
      std::ranges::any_of(strides, is_negative)) {
    return absl::InvalidArgumentError("it has a negative size or stride");
  }
  const at::ScalarType dtype = at::toScalarType(tensor.dtype);
  if (std::ranges::count(sizes, 0) > 0) return at::empty(sizes, dtype);
  if (tensor.data == nullptr) {
    return absl::InvalidArgumentError("its data is null");
  }
  char* data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  const size_t alignment = c10::elementSize(c10::toRealValueType(dtype));
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("its data is not aligned to ", alignment, " bytes"));
  }
  return strides.empty() ? at::from_blob(data, sizes, dtype)
                         : at::from_blob(data, sizes, strides, dtype);
}

absl::StatusOr<Values> Views(const DLTensor* tensors, size_t count) {
  if (tensors == nullptr && count > 0) {
    return absl::InvalidArgumentError("`inputs` is null");
  }
  Values views;
  for (size_t i = 0; i < count; ++i) {
    absl::StatusOr<c10::IValue> view =
        CatchExceptions([&] { return View(tensors[i]); });
    if (!view.ok()) return InContext(absl::StrCat("tensor ", i), view.status());
    views.push_back(*std::move(view));
  }
  return views;
}

absl::StatusOr<at::Tensor> Unshared(c10::IValue value) {
  if (value.isNone()) return at::Tensor();
  if (value.isScalar()) {
    return at::scalar_tensor(value.toScalar(), value.toScalar().type());
  }
  if (!value.isTensor()) {
    return absl::UnimplementedError(absl::StrCat(
        "the C API has tensors, numbers and None, but no ", value.tagKind()));
  }
  at::Tensor tensor = std::move(value).toTensor();
  if (!tensor.defined()) return tensor;
  tensor = tensor.cpu();
  if (tensor.layout() != at::kStrided) tensor = tensor.to_dense();
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  tensor = tensor.resolve_conj().resolve_neg();
  // A view's base holds its storage too.
  const bool has_own_base = tensor.is_view() && tensor._base().use_count() == 1;
  const bool shared = tensor.use_count() > 1 ||
                      tensor.storage().use_count() > (has_own_base ? 2 : 1);
  return shared ? tensor.clone(at::MemoryFormat::Contiguous)
                : tensor.contiguous();
}

DLTensor Describe(const at::Tensor& tensor) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization)
  if (!tensor.defined()) return {};
  return {.data = tensor.data_ptr(),
          .device = {kDLCPU, 0},
          .ndim = static_cast<int32_t>(tensor.dim()),
          .dtype = at::getDLDataType(tensor),
          .shape = const_cast<int64_t*>(tensor.sizes().data()),
          .strides = const_cast<int64_t*>(tensor.strides().data())};
}

}  // namespace

absl::StatusOr<Values> Copy(const DLTensor* tensors, size_t count) {
  ABSL_ASSIGN_OR_RETURN(Values values, Views(tensors, count));
  for (c10::IValue& value : values) {
    if (value.isTensor()) value = value.toTensor().clone();
  }
  return values;
}

Tensors HandOver(Values values) {
  values = Flatten(values);
  auto tensors = std::make_unique<GraftTensors>();
  for (c10::IValue& value : values) {
    ABSL_ASSIGN_OR_RETURN(at::Tensor tensor, Unshared(std::move(value)));
    tensors->views.push_back(Describe(tensor));
    tensors->owners.push_back(std::move(tensor));
  }
  return tensors;
}

Tensors RunBorrowing(const DLTensor* inputs, size_t count,
                     absl::FunctionRef<absl::StatusOr<Values>(Values)> run) {
  ABSL_ASSIGN_OR_RETURN(Values views, Views(inputs, count));
  std::vector<c10::Storage> borrowed;
  for (const c10::IValue& view : views) {
    if (view.isTensor()) borrowed.push_back(view.toTensor().storage());
  }
  absl::StatusOr<Values> outputs = run(std::move(views));
  Tensors result =
      outputs.ok()
          ? CatchExceptions([&] { return HandOver(*std::move(outputs)); })
          : outputs.status();
  for (const c10::Storage& storage : borrowed) {
    if (storage.use_count() == 1) continue;
    storage.set_data_ptr_noswap(
        c10::GetCPUAllocator()->clone(storage.data(), storage.nbytes()));
  }
  return result;
}

}  // namespace graft::c

size_t graft_tensors_count(const GraftTensors* tensors) {
  return tensors == nullptr ? 0 : tensors->views.size();
}

const DLTensor* graft_tensors_data(const GraftTensors* tensors) {
  return tensors == nullptr ? nullptr : tensors->views.data();
}

GraftStatus* graft_tensors_share(const GraftTensors* tensors, size_t index,
                                 DLManagedTensorVersioned** tensor) {
  using Shared = std::unique_ptr<DLManagedTensorVersioned,
                                 void (*)(DLManagedTensorVersioned*)>;
  const auto share = [&]() -> absl::StatusOr<Shared> {
    if (index >= tensors->owners.size() || !tensors->owners[index].defined()) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no tensor at index ", index));
    }
    auto* shared = at::toDLPackVersioned(tensors->owners[index]);
    return Shared(shared, shared->deleter);
  };
  return graft::c::Create({{tensors, "tensors"}}, tensor, share);
}

void graft_tensors_free(GraftTensors* tensors) { delete tensors; }
