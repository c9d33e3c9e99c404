#include "graft/model/tensors/raw_tensor.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/tensors/element_types.h"

namespace graft {
namespace {

absl::StatusOr<int64_t> CountElements(absl::Span<const int64_t> sizes) {
  if (std::cmp_greater(sizes.size(), kMaxTensorRank)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "it has more dimensions than the limit of ", kMaxTensorRank));
  }
  absl::int128 count = 1;  // Of the dimensions that are not empty.
  for (const int64_t size : sizes) {
    if (size < 0) return absl::DataLossError("it has a negative size");
    count *= std::max<int64_t>(size, 1);
    if (count > kMaxTensorElements) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "its shape [", absl::StrJoin(sizes, ","),
          "] has more elements than the limit of ", kMaxTensorElements));
    }
  }
  return std::ranges::count(sizes, 0) > 0 ? 0 : static_cast<int64_t>(count);
}

absl::Status WrongLength(absl::Span<const int64_t> sizes, absl::int128 needed,
                         size_t present) {
  return absl::DataLossError(absl::StrCat(
      "its shape [", absl::StrJoin(sizes, ","), "] takes ", needed,
      " bytes, but the file has ", present, " for it",
      present == 0 ? ", as it does for a meta or fake tensor; save it again "
                     "with real data"
                   : "; the file is truncated or damaged"));
}

}  // namespace

absl::StatusOr<c10::Storage> StorageOver(Bytes bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % Bytes::kAlignment != 0) {
    const Bytes unaligned = bytes;
    ABSL_ASSIGN_OR_RETURN(bytes, Bytes::Copy(unaligned.view()));
  }
  c10::DataPtr data(
      bytes.data(), new Bytes(bytes),
      [](void* owner) { delete static_cast<Bytes*>(owner); }, c10::kCPU);
  return c10::Storage(c10::Storage::use_byte_size_t(),
                      static_cast<int64_t>(bytes.size()), std::move(data),
                      c10::GetCPUAllocator(), /*resizable=*/true);
}

absl::StatusOr<at::Tensor> ViewOf(c10::Storage storage, c10::ScalarType dtype,
                                  absl::Span<const int64_t> sizes,
                                  absl::Span<const int64_t> strides,
                                  int64_t offset) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count, CountElements(sizes));
  const auto invalid = [](int64_t step) {
    return step < 0 || step > kMaxTensorElements;
  };
  if (strides.size() != sizes.size() || invalid(offset) ||
      std::ranges::any_of(strides, invalid)) {
    return absl::DataLossError(
        "its strides or its offset are invalid; the file is damaged");
  }
  if (count > 0) {
    absl::int128 end = offset + 1;
    for (size_t i = 0; i < sizes.size(); ++i) {
      end += absl::int128(sizes[i] - 1) * strides[i];
    }
    end *= c10::elementSize(dtype);
    if (end > storage.nbytes())
      return WrongLength(sizes, end, storage.nbytes());
  }
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      c10::IntArrayRef(sizes.data(), sizes.size()),
      c10::IntArrayRef(strides.data(), strides.size()), count > 0 ? offset : 0);
  return tensor;
}

absl::StatusOr<at::Tensor> DenseTensor(Bytes bytes, c10::ScalarType dtype,
                                       absl::Span<const int64_t> sizes) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count, CountElements(sizes));
  const size_t needed = count * c10::elementSize(dtype);
  if (needed != bytes.size()) return WrongLength(sizes, needed, bytes.size());
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i-- > 1;) {
    strides[i - 1] = strides[i] * std::max<int64_t>(sizes[i], 1);
  }
  ABSL_ASSIGN_OR_RETURN(c10::Storage storage, StorageOver(std::move(bytes)));
  return ViewOf(std::move(storage), dtype, sizes, strides, 0);
}

absl::StatusOr<at::Tensor> Storable(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu() || tensor.is_nested() ||
      tensor.layout() != c10::kStrided ||
      !FindElementType(&ElementType::scalar_type, tensor.scalar_type())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a tensor of type ", tensor.toString(),
        " cannot be saved; use a dense CPU tensor of a plain dtype"));
  }
  if (tensor._is_zerotensor()) return tensor.clone();
  return tensor.resolve_conj().resolve_neg();
}

absl::string_view SpannedBytes(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  int64_t extent = 1;
  for (int64_t i = 0; i < tensor.dim(); ++i) {
    extent += (tensor.size(i) - 1) * tensor.stride(i);
  }
  return {static_cast<const char*>(tensor.const_data_ptr()),
          extent * tensor.itemsize()};
}

}  // namespace graft
