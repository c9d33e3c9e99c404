#include "graft/runtime/kernels/convolution.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {
namespace {

bool SuitsWinograd(const Slide& slide) {
  return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
}

// The cycles that a 3x3 convolution spends on each pair of an input and an
// output channel, given tiles of `tile` x `tile` outputs; 1 means direct.
double Cost(const Filter& filter, const Images& input, bool int8, int tile) {
  constexpr double kMultiplicationsPerCycle = 16;
  constexpr double kWeightsLoadedPerCycle = 1.25;  // From memory.
  constexpr double kCyclesPerTransformedValue = 0.5;
  const double points = (tile + 2) * (tile + 2);
  const double products =
      points * input.batch *
      CeilDiv(filter.vertical.OutputSize(input.height), tile) *
      CeilDiv(filter.horizontal.OutputSize(input.width), tile);
  const double multiplying = products / kMultiplicationsPerCycle;
  const double loading = points / kWeightsLoadedPerCycle;
  // The two overlap, but not fully.
  const double cost =
      (std::max(multiplying, loading) + 0.3 * std::min(multiplying, loading)) /
      (int8 ? 2 : 1);
  if (tile == 1) return cost;
  return cost + products * kCyclesPerTransformedValue *
                    (1.0 / filter.in_channels + 1.0 / filter.out_channels);
}

// The largest magnitude that any input could give an integer sum.
int64_t LargestSum(const Filter& filter, const int8_t* weights) {
  constexpr int64_t kLargestLevel = 255;
  const int64_t depth = filter.in_channels / filter.groups *
                        filter.vertical.size * filter.horizontal.size;
  int64_t largest = 0;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    int64_t sum = 0;
    for (int64_t i = 0; i < depth; ++i) sum += std::abs(*weights++);
    largest = std::max(largest, sum);
  }
  return largest * kLargestLevel;
}

// Integer sums must stay below this. Winograd's come out multiplied by 4 or 64,
// and depthwise ones are held in floats.
int64_t SumLimit(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::kDepthwise:
      return int64_t{1} << 24;
    case Algorithm::kWinograd4:
      return int64_t{1} << 25;
    case Algorithm::kWinograd2:
      return int64_t{1} << 29;
    case Algorithm::kDirect:
      break;
  }
  return int64_t{1} << 31;
}

}  // namespace

std::string_view AlgorithmName(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::kDepthwise:
      return "depthwise";
    case Algorithm::kWinograd2:
      return "winograd_2x2";
    case Algorithm::kWinograd4:
      return "winograd_4x4";
    case Algorithm::kDirect:
      break;
  }
  return "direct";
}

bool Supports(Algorithm algorithm, const Filter& filter) {
  if (filter.in_channels <= 0 || filter.out_channels <= 0) return false;
  if (algorithm == Algorithm::kDepthwise) {
    return filter.groups == filter.in_channels &&
           filter.groups == filter.out_channels;
  }
  return filter.groups == 1 &&
         (algorithm == Algorithm::kDirect ||
          (SuitsWinograd(filter.vertical) && SuitsWinograd(filter.horizontal)));
}

Algorithm ChooseAlgorithm(const Filter& filter, const Images& input, bool int8,
                          bool allow_winograd) {
  if (filter.groups != 1) return Algorithm::kDepthwise;
  if (!allow_winograd || !Supports(Algorithm::kWinograd2, filter)) {
    return Algorithm::kDirect;
  }
  const double direct = Cost(filter, input, int8, 1);
  const double small = Cost(filter, input, int8, 2);
  const double large = Cost(filter, input, int8, 4);
  // Winograd's weights take more memory, which a near tie does not justify. For
  // integers they also take 16 bits where direct ones take 8.
  const double break_even = int8 ? 0.6 : 0.9;
  if (std::min(small, large) > break_even * direct) return Algorithm::kDirect;
  return large < 0.9 * small ? Algorithm::kWinograd4 : Algorithm::kWinograd2;
}

std::unique_ptr<Convolution> Convolution::Create(const Filter& filter,
                                                 const Weights& weights,
                                                 Algorithm algorithm) {
  using enum Algorithm;
  if (!Supports(algorithm, filter)) return nullptr;
  if (weights.integers != nullptr) {
    const int64_t largest = LargestSum(filter, weights.integers);
    while (largest >= SumLimit(algorithm)) {
      if (algorithm == kDirect || algorithm == kDepthwise) return nullptr;
      algorithm = algorithm == kWinograd4 ? kWinograd2 : kDirect;
    }
  }
  if (weights.integers == nullptr && algorithm != kDirect &&
      algorithm != kDepthwise &&
      !AreFinite(weights.floats,
                 filter.out_channels * filter.in_channels * 9)) {
    algorithm = kDirect;
  }
  if (algorithm == kDirect) return PackDirect(filter, weights);
  if (algorithm == kDepthwise) return PackDepthwise(filter, weights);
  return PackWinograd(filter, weights, algorithm);
}

PackedConvolution::PackedConvolution(const Filter& filter,
                                     const Weights& weights,
                                     Algorithm algorithm)
    : filter_(filter),
      algorithm_(algorithm),
      integer_(weights.integers != nullptr),
      scales_(filter.out_channels, 1),
      bias_(filter.out_channels, 0) {
  if (integer_) std::copy_n(weights.scales, scales_.size(), scales_.begin());
  if (weights.bias != nullptr) {
    std::copy_n(weights.bias, bias_.size(), bias_.begin());
  }
}

bool PackedConvolution::FinishesInRegisters(const Epilogue& epilogue) const {
  return !integer_ && epilogue.output.element == Element::kFloat &&
         epilogue.residual.element == Element::kFloat &&
         epilogue.activation.kind == Activation::Kind::kClamp &&
         filter_.out_channels % VectorWidth() == 0;
}

PackedConvolution::Call PackedConvolution::NewCall(
    const Images& input, const Epilogue& epilogue) const {
  Sums sums{
      .integer = integer_, .scales = scales_.data(), .bias = bias_.data()};
  if (integer_) {
    float* scales = Scratch(ScratchUse::kScales, filter_.out_channels);
    std::ranges::transform(scales_, scales, [&](float scale) {
      return scale * input.quantization.scale;
    });
    sums.scales = scales;
  }
  return {input, epilogue, filter_.vertical.OutputSize(input.height),
          filter_.horizontal.OutputSize(input.width), sums};
}

}  // namespace graft::kernels
