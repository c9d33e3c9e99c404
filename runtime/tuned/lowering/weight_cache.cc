#include "graft/runtime/tuned/lowering/weight_cache.h"

#include <ATen/ops/tensor.h>

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "graft/runtime/tuned/lowering/file_pages.h"

namespace graft::tuned {

WeightCache::Key WeightCache::KeyOf(const Layer& layer,
                                    absl::string_view variant) {
  const EncodedWeight& weight = layer.weight;
  Key key{std::string(variant),
          {layer.groups, layer.transposed ? 1 : 0, weight.columns,
           weight.encoding.group_size},
          layer.factors,
          layer.bias};
  auto& words = std::get<1>(key);
  for (const at::Tensor* part :
       {&weight.values, &weight.scales, &weight.zero_points}) {
    words.push_back(part->defined() ? part->dim() : -1);
    if (!part->defined()) continue;
    words.push_back(static_cast<int64_t>(part->scalar_type()));
    words.insert(words.end(), part->sizes().begin(), part->sizes().end());
    words.insert(words.end(), part->strides().begin(), part->strides().end());
    words.push_back(part->numel() == 1
                        ? std::bit_cast<int64_t>(part->item<double>())
                        : reinterpret_cast<int64_t>(part->const_data_ptr()));
  }
  for (const kernels::Slide& slide : layer.slides) {
    words.insert(words.end(), {slide.size, slide.stride, slide.dilation,
                               slide.pad_before, slide.pad_after});
  }
  return key;
}

std::shared_ptr<const void> WeightCache::GetAny(
    const Layer& layer, absl::string_view variant,
    absl::FunctionRef<Packed()> pack) {
  Key key = KeyOf(layer, variant);
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  std::shared_ptr<const Entry> entry =
      found == entries_.end() ? nullptr : found->second.lock();
  if (entry == nullptr) {
    entry = std::make_shared<Entry>(layer.weight, pack());
    for (const at::Tensor& source :
         {layer.weight.values, layer.weight.scales}) {
      if (!source.defined() || !source.is_non_overlapping_and_dense()) continue;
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
    weights = weights.mul(at::tensor(layer.factors.values()).reshape(shape));
  }
  return weights.contiguous();
}

std::vector<float> IntegerScales(const Layer& layer) {
  std::vector<float> scales = layer.integer_scales.values();
  for (size_t i = 0; !layer.factors.empty() && i < scales.size(); ++i) {
    scales[i] *= layer.factors.values()[i];
  }
  return scales;
}

}  // namespace graft::tuned
