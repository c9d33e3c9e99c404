#include "graft/runtime/kernels/cost_model.h"

#include <algorithm>
#include <cstdint>

#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {
namespace {

// How many products an instruction adds to each sum, in effect.
double ProductsPerLane(Algorithm algorithm, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kFloat) return 1;
  // Winograd's integers have 16 bits.
  return arithmetic == Arithmetic::kInt8 && algorithm == Algorithm::kDirect &&
                 AvailableDotProducts().integers
             ? 4
             : 2;
}

// The cycles that a 3x3 convolution spends on each pair of an input and an
// output channel.
double Cost(const Filter& filter, const Images& input, Algorithm algorithm,
            Arithmetic arithmetic) {
  const auto lanes = static_cast<double>(VectorWidth());
  const double words_multiplied_per_cycle = 2 * lanes;
  constexpr double kWordsLoadedPerCycle = 1.25;  // From memory.
  const double cycles_per_transformed_value = 4 / lanes;
  const int tile = algorithm == Algorithm::kWinograd4   ? 4
                   : algorithm == Algorithm::kWinograd2 ? 2
                                                        : 1;
  const double points = (tile + 2) * (tile + 2);
  const double products =
      points * input.batch *
      CeilDiv(filter.vertical.OutputSize(input.height), tile) *
      CeilDiv(filter.horizontal.OutputSize(input.width), tile);
  const double multiplying = products / words_multiplied_per_cycle;
  const double loading = points / kWordsLoadedPerCycle;
  // The two overlap, but not fully.
  const double cost =
      (std::max(multiplying, loading) + 0.3 * std::min(multiplying, loading)) /
      ProductsPerLane(algorithm, arithmetic);
  if (tile == 1) return cost;
  return cost + products * cycles_per_transformed_value *
                    (1.0 / filter.in_channels + 1.0 / filter.out_channels);
}

}  // namespace

Algorithm ChooseAlgorithm(const Filter& filter, const Images& input,
                          Arithmetic arithmetic, bool allow_winograd) {
  using enum Algorithm;
  if (filter.groups != 1) {
    return Supports(kDepthwise, filter) ? kDepthwise : kDirect;
  }
  if (!allow_winograd || !Supports(kWinograd2, filter, arithmetic)) {
    return kDirect;
  }
  const auto cost = [&](Algorithm algorithm) {
    return Cost(filter, input, algorithm, arithmetic);
  };
  const Algorithm winograd = Supports(kWinograd4, filter, arithmetic) &&
                                     cost(kWinograd4) < 0.9 * cost(kWinograd2)
                                 ? kWinograd4
                                 : kWinograd2;
  // Winograd's weights take more memory, which a near tie does not justify.
  if (arithmetic != Arithmetic::kInt8) {
    return cost(winograd) > 0.9 * cost(kDirect) ? kDirect : winograd;
  }
  // For integers they take up to eight times as much, in a model that was
  // quantized to be small. Beside dot products they also gain less.
  const bool dot_products = AvailableDotProducts().integers;
  const int64_t bytes = (winograd == kWinograd4 ? 36 : 16) * sizeof(int16_t) *
                        filter.in_channels * filter.out_channels;
  return bytes > (dot_products ? 2 : 8) << 20 ||
                 cost(winograd) > (dot_products ? 0.85 : 0.6) * cost(kDirect)
             ? kDirect
             : winograd;
}

bool IsFasterInBfloat16(const Filter& filter, const Images& input,
                        bool allow_winograd) {
  if (!AvailableDotProducts().bfloat16) return false;
  // With fewer products to a sum, rounding the input takes what they save.
  constexpr int64_t kLeastDepth = 32;
  if (filter.groups == 1 && filter.in_channels < 8 &&
      filter.in_channels * filter.vertical.size * filter.horizontal.size <
          kLeastDepth) {
    return false;
  }
  if (!Supports(Algorithm::kWinograd4, filter)) return true;
  const auto cost = [&](Arithmetic arithmetic) {
    return Cost(filter, input,
                ChooseAlgorithm(filter, input, arithmetic, allow_winograd),
                arithmetic);
  };
  return cost(Arithmetic::kBfloat16) < cost(Arithmetic::kFloat);
}

}  // namespace graft::kernels
