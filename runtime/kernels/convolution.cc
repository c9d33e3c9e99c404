#include "graft/runtime/kernels/convolution.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <string_view>
#include <vector>

#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {
namespace {

bool SuitsWinograd(const Slide& slide) {
  return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
}

// How many weights an output channel has.
int64_t DepthOf(const Filter& filter) {
  return filter.in_channels / filter.groups * filter.vertical.size *
         filter.horizontal.size;
}

// The largest magnitude that any input could give an integer sum.
int64_t LargestSum(const Filter& filter, const int8_t* weights) {
  constexpr int64_t kLargestLevel = 255;
  const int64_t depth = DepthOf(filter);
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
    default:
      return int64_t{1} << 31;
  }
}

// A direct convolution for each group of channels.
class GroupByGroup final : public Convolution {
 public:
  static std::unique_ptr<Convolution> Create(const Filter& filter,
                                             const Weights& weights) {
    auto all = std::make_unique<GroupByGroup>();
    Filter& one = all->group_ = filter;
    one.in_channels /= filter.groups;
    one.out_channels /= filter.groups;
    one.groups = 1;
    for (int64_t group = 0; group < filter.groups; ++group) {
      Weights part = weights;
      const int64_t first = group * one.out_channels;
      if (part.floats != nullptr) part.floats += first * DepthOf(one);
      if (part.integers != nullptr) part.integers += first * DepthOf(one);
      if (part.scales != nullptr) part.scales += first;
      if (part.bias != nullptr) part.bias += first;
      all->groups_.push_back(
          Convolution::Create(one, part, Algorithm::kDirect));
      if (all->groups_.back() == nullptr) return nullptr;
    }
    return all;
  }

  void Run(const Images& input, const Epilogue& epilogue) const override {
    const auto run = [&](int64_t group) {
      Images from = input;
      Epilogue to = epilogue;
      const int64_t first = group * group_.out_channels;
      from.data = static_cast<const char*>(from.data) +
                  group * group_.in_channels * from.channel_stride *
                      SizeOf(from.element);
      to.output.data = static_cast<char*>(to.output.data) +
                       first * SizeOf(to.output.element);
      if (to.residual.data != nullptr) {
        to.residual.data = static_cast<const char*>(to.residual.data) +
                           first * SizeOf(to.residual.element);
      }
      if (to.gains != nullptr) to.gains += first;
      groups_[group]->Run(from, to);
    };
    if (std::ssize(groups_) >= 2 * ThreadCount()) {
      return ParallelFor(std::ssize(groups_), run);
    }
    for (int64_t group = 0; group < std::ssize(groups_); ++group) run(group);
  }

  Algorithm algorithm() const override { return Algorithm::kDirect; }
  size_t packed_bytes() const override {
    return groups_.size() * groups_.front()->packed_bytes();
  }

 private:
  Filter group_;
  std::vector<std::unique_ptr<Convolution>> groups_;
};

}  // namespace

std::string_view AlgorithmName(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::kDepthwise:
      return "depthwise";
    case Algorithm::kWinograd2:
      return "winograd_2x2";
    case Algorithm::kWinograd4:
      return "winograd_4x4";
    case Algorithm::kGroupedWeights:
      return "grouped";
    case Algorithm::kDirect:
      break;
  }
  return "direct";
}

bool Supports(Algorithm algorithm, const Filter& filter,
              Arithmetic arithmetic) {
  if (std::min({filter.in_channels, filter.out_channels, filter.groups}) <= 0 ||
      std::gcd(filter.in_channels, filter.out_channels) % filter.groups != 0) {
    return false;
  }
  if (arithmetic == Arithmetic::kBfloat16 &&
      (algorithm == Algorithm::kWinograd4 ||
       (algorithm == Algorithm::kWinograd2 && filter.in_channels % 2 != 0) ||
       !AvailableDotProducts().bfloat16)) {
    return false;
  }
  if (algorithm == Algorithm::kDepthwise) {
    return filter.groups == filter.in_channels &&
           filter.groups == filter.out_channels;
  }
  return algorithm == Algorithm::kDirect ||
         (algorithm != Algorithm::kGroupedWeights && filter.groups == 1 &&
          SuitsWinograd(filter.vertical) && SuitsWinograd(filter.horizontal));
}

std::unique_ptr<Convolution> Convolution::Create(const Filter& filter,
                                                 const Weights& weights,
                                                 Algorithm algorithm) {
  using enum Algorithm;
  if (!Supports(algorithm, filter, weights.arithmetic())) return nullptr;
  if (algorithm == kDirect && filter.groups > 1) {
    return GroupByGroup::Create(filter, weights);
  }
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
      arithmetic_(weights.arithmetic()),
      bias_(filter.out_channels + kSpareColumns) {
  if (arithmetic_ == Arithmetic::kInt8) {
    scales_.resize(bias_.size());
    std::copy_n(weights.scales, filter.out_channels, scales_.begin());
  }
  if (weights.bias != nullptr) {
    std::copy_n(weights.bias, filter.out_channels, bias_.begin());
  }
}

void PackedConvolution::SumWeights(const int8_t* weights) {
  const int64_t depth = DepthOf(filter_);
  weight_sums_.resize(bias_.size());
  for (int64_t i = 0; i < filter_.out_channels; ++i, weights += depth) {
    weight_sums_[i] = std::accumulate(weights, weights + depth, int32_t{0});
  }
}

PackedConvolution::Call PackedConvolution::NewCall(
    const Images& input, const Epilogue& epilogue) const {
  return {input, filter_.vertical.OutputSize(input.height),
          filter_.horizontal.OutputSize(input.width),
          arithmetic_ == Arithmetic::kInt8
              ? Finishing::OfIntegers(scales_.data(), input.quantization.step(),
                                      bias_.data(), epilogue)
              : Finishing::OfFloats(bias_.data(), epilogue)};
}

}  // namespace graft::kernels
