#include "graft/quantizer/treatment.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "graft/ops/groups.h"

namespace graft::quantizer {
namespace {

using proto::Settings;

bool HasFourBits(const Settings& settings) {
  return settings.weights().bits() == 4;
}

bool IsInt8(const Settings& settings) {
  return settings.precision() == Settings::STATIC_INT8 ||
         settings.precision() == Settings::DYNAMIC_INT8;
}

bool HasIntegers(const Settings& settings) {
  return IsInt8(settings) || settings.precision() == Settings::GROUPED;
}

// Without VNNI, dense kernels add two uint8 x int8 products in 16 bits, which
// 2 * 255 * 64 and 2 * 127 * 128 both fit. Depthwise kernels widen first, and
// recurrent ones run in float.
IntegerGrid WeightGrid(const Candidate& layer, const Settings& settings) {
  const bool reduce = settings.weights().has_reduce_range()
                          ? settings.weights().reduce_range()
                          : !settings.activations().reduce_range() &&
                                !IsDepthwise(layer) &&
                                !layer.is(Role::Kind::kRecurrent);
  const int64_t limit = HasFourBits(settings) ? 7 : reduce ? 64 : 127;
  return {.dtype = DType::kInt8,
          .min = -limit,
          .max = limit,
          .symmetric = !settings.weights().affine()};
}

// A group that is much longer than a row would store mostly padding.
int64_t GroupSize(const Candidate& layer, const Settings& settings) {
  if (!settings.weights().has_group_size()) return kDefaultGroupSize;
  const int64_t columns =
      layer.weights[0].size(layer.is(Role::Kind::kMatrixProduct) ? 0 : 1);
  return std::min<int64_t>(
      settings.weights().group_size(),
      CountGroups(columns, kDefaultGroupSize) * kDefaultGroupSize);
}

}  // namespace

Encoding WeightEncoding(const Candidate& layer, const Settings& settings) {
  if (settings.precision() == Settings::FLOAT16)
    return Encoding::Floats(DType::kFloat16);
  if (settings.precision() == Settings::GROUPED) {
    return GroupedEncoding(StoredBits(layer, settings),
                           GroupSize(layer, settings));
  }
  if (settings.weights().per_tensor())
    return {.grid = WeightGrid(layer, settings)};
  return {.grid = WeightGrid(layer, settings),
          .granularity = Encoding::Granularity::kChannel,
          .axis = layer.weighted->output_axis()};
}

int StoredBits(const Candidate& layer, const Settings& settings) {
  if (HasIntegers(settings)) {
    return settings.precision() == Settings::GROUPED && HasFourBits(settings)
               ? 4
               : 8;
  }
  return layer.is_half() || settings.precision() == Settings::FLOAT16 ? 16 : 32;
}

bool IsDepthwise(const Candidate& layer) {
  return layer.is(Role::Kind::kConvolution) && layer.weights[0].size(1) == 1 &&
         layer.weighted->groups.value_or(1) > 1;
}

bool HasMatrixForm(const Candidate& layer) {
  return layer.has_weight() && layer.obstacle.empty() &&
         (layer.can_group() ||
          (layer.is(Role::Kind::kConvolution) &&
           layer.weighted->is(WeightedLayer::Kind::kConvolution) &&
           layer.weighted->groups));
}

bool Smooths(const Candidate& layer, const Settings& settings) {
  return layer.is_linear() && settings.smoothing() > 0 &&
         settings.precision() != Settings::FLOAT16;
}

bool CanEvenChannels(const Candidate& layer, const Settings& settings) {
  return IsInt8(settings) && HasMatrixForm(layer) &&
         !Smooths(layer, settings) && !settings.activations().has_range() &&
         !settings.activations().per_token();
}

bool EvensChannels(const Candidate& layer, const Settings& settings) {
  return settings.activations().per_channel() &&
         CanEvenChannels(layer, settings);
}

bool MayProtectChannels(const Candidate& layer, const Settings& settings) {
  const Settings::Activations& activations = settings.activations();
  return settings.precision() == Settings::GROUPED &&
         Compensates(layer, settings) && !Smooths(layer, settings) &&
         (activations.has_per_channel()
              ? activations.per_channel()
              : HasFourBits(settings) && layer.sharers.size() == 1);
}

// A table's rows are read as they are, so no sum makes up for their errors.
bool Compensates(const Candidate& layer, const Settings& settings) {
  return settings.weights().rounding() != Settings::NEAREST &&
         HasIntegers(settings) && HasMatrixForm(layer) && !layer.tied_to_table;
}

bool CanCorrectBias(const Candidate& layer) {
  const std::optional<WeightedLayer>& view = layer.weighted;
  return (layer.is(Role::Kind::kConvolution) || layer.is_linear()) &&
         view->layout.bias && (layer.bias || view->bias().is_none()) &&
         !view->scales_product && !view->scales_bias;
}

}  // namespace graft::quantizer
