#include "graft/runtime/tuned/lowering/weight_cache.h"

#include <ATen/ops/tensor.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "graft/runtime/tuned/lowering/file_pages.h"

namespace graft::tuned {
namespace {

template <typename T>
void Append(absl::Span<const T> values, std::string& key) {
  const size_t bytes = values.size() * sizeof(T);
  absl::StrAppend(
      &key, bytes, ":",
      absl::string_view(reinterpret_cast<const char*>(values.data()), bytes));
}

// The large tensor goes by its address, and the small ones by their content.
std::string KeyOf(const Layer& layer, absl::string_view variant) {
  const at::Tensor& values = layer.weight.values;
  std::string key;
  Append<char>(variant, key);
  Append<int64_t>({reinterpret_cast<int64_t>(values.const_data_ptr()),
                   static_cast<int64_t>(values.scalar_type()), layer.groups,
                   layer.transposed ? 1 : 0},
                  key);
  Append<int64_t>(values.sizes(), key);
  Append<int64_t>(values.strides(), key);
  for (const at::Tensor& part :
       {layer.weight.scales, layer.weight.zero_points}) {
    Append<int64_t>(part.defined() ? part.sizes() : at::IntArrayRef(), key);
    if (part.defined()) Append<float>(ToFloats(part), key);
  }
  Append<float>(layer.factors, key);
  Append<float>(layer.bias, key);
  Append<kernels::Slide>(layer.slides, key);
  return key;
}

}  // namespace

std::shared_ptr<const void> WeightCache::GetAny(
    const Layer& layer, absl::string_view variant,
    absl::FunctionRef<Packed()> pack) {
  std::string key = KeyOf(layer, variant);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Entry> entry = entries_[key].lock();
  if (entry == nullptr) {
    entry = std::make_shared<Entry>(layer.weight.values, pack());
    const at::Tensor& source = entry->source;
    if (source.is_non_overlapping_and_dense()) {
      ReleaseFilePages(source.const_data_ptr(), source.nbytes());
    }
    absl::erase_if(entries_,
                   [](const auto& known) { return known.second.expired(); });
    entries_[std::move(key)] = entry;
  }
  return {entry, entry->packed.content.get()};
}

size_t WeightCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  size_t bytes = 0;
  for (const auto& [key, known] : entries_) {
    if (const auto entry = known.lock()) bytes += entry->packed.bytes;
  }
  return bytes;
}

at::Tensor FloatWeights(const Layer& layer) {
  at::Tensor weights = layer.weight.ToFloat();
  if (layer.transposed) {
    weights =
        weights.unflatten(0, {layer.groups, -1}).transpose(1, 2).flatten(0, 1);
  }
  if (!layer.factors.empty()) {
    Dims shape(weights.dim(), 1);
    shape.front() = layer.out_channels();
    weights = weights.mul(at::tensor(layer.factors).reshape(shape));
  }
  return weights.contiguous();
}

std::optional<std::vector<float>> IntegerScales(const Layer& layer) {
  if (layer.transposed) return std::nullopt;
  std::optional<std::vector<float>> scales = layer.weight.SymmetricScales();
  for (size_t i = 0; scales && i < layer.factors.size(); ++i) {
    (*scales)[i] *= layer.factors[i];
  }
  return scales;
}

}  // namespace graft::tuned
