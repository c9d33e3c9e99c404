#include "graft/model/value_copier.h"

#include <ATen/core/jit_type.h>
#include <ATen/ops/empty.h>

#include <cstring>

#include "absl/strings/match.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

bool IsLeaf(const c10::IValue& value) {
  return value.isTensor() || value.isCustomClass();
}

const void* MemoryOf(const c10::IValue& leaf) {
  return MakePayload(leaf)->storage();
}

}  // namespace

c10::Storage CopyStorage(const c10::Storage& storage) {
  const size_t size = storage.nbytes();
  const at::Tensor bytes = at::empty({static_cast<int64_t>(size)}, c10::kByte);
  if (size > 0) std::memcpy(bytes.data_ptr(), storage.data(), size);
  return bytes.storage();
}

void ValueCopier::MarkAllOf(const c10::IValue& value) {
  value.visit([this](const c10::IValue& part) {
    if (IsLeaf(part)) marked_.insert(MemoryOf(part));
    return IsLeaf(part);
  });
}

c10::IValue ValueCopier::Copy(const c10::IValue& value) {
  if (value.isUnsigned()) return value;  // deepcopy() refuses the large ones.
  value.visit([this](const c10::IValue& part) {
    if (IsLeaf(part) && !copies_.contains(part)) copies_[part] = CopyLeaf(part);
    return IsLeaf(part);
  });
  return value.deepcopy(copies_);
}

c10::IValue ValueCopier::CopyLeaf(const c10::IValue& leaf) {
  if (!marked_.contains(MemoryOf(leaf))) return leaf;
  if (!leaf.isTensor()) {
    const bool immutable =
        absl::StrContains(leaf.type()->str(), "PackedParams");
    return immutable ? leaf : leaf.deepcopy();
  }
  const at::Tensor& tensor = leaf.toTensor();
  if (!tensor.defined()) return leaf;
  if (!tensor.has_storage() || tensor.is_quantized() || !tensor.is_cpu() ||
      tensor.is_conj() || tensor.is_neg()) {
    return tensor.detach().clone();
  }
  c10::Storage& storage = storages_[MemoryOf(leaf)];
  if (!storage) storage = copy_storage_(tensor.storage());
  return at::empty({0}, tensor.options())
      .set_(storage, tensor.storage_offset(), tensor.sizes(), tensor.strides())
      .set_requires_grad(tensor.requires_grad());
}

}  // namespace graft
