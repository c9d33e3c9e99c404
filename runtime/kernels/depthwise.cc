// Depthwise convolution, with a vector of channels in each register. Integer
// levels are multiplied as floats, which hold their sums exactly.

#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/vector-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Sums kPixels neighbouring outputs, for each vector of `channels`.
template <int kPixels>
HWY_INLINE void SumPixels(const Filter& filter, const Word* const* rows,
                          int64_t x, const Word* weights, int64_t channels,
                          Word* sums) {
  const Slide across = filter.horizontal;
  const int64_t height = filter.vertical.size;
  const int64_t step = across.stride * channels;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Floats sum[kPixels];
#pragma GCC unroll 8
    for (Floats& each : sum) each = hn::Zero(kF32);
    for (int64_t y = 0; y < height; ++y) {
      const Word* from = rows[y] + x * step + channel;
      for (int64_t tap = 0; tap < across.size; ++tap) {
        const Floats weight = hn::Load(kF32, weights);
#pragma GCC unroll 8
        for (int i = 0; i < kPixels; ++i) {
          sum[i] = hn::MulAdd(hn::Load(kF32, from + i * step), weight, sum[i]);
        }
        weights += kLanes;
        from += across.dilation * channels;
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) {
      hn::Store(sum[i], kF32, sums + (x + i) * channels + channel);
    }
  }
}

// One row of outputs from the staged `rows` under it.
void SumRow(const Filter& filter, const Word* const* rows, int64_t width,
            const Word* weights, int64_t channels, Word* sums) {
  constexpr int kPixels = 7;
  if (width < kPixels) {
    for (int64_t x = 0; x < width; ++x) {
      SumPixels<1>(filter, rows, x, weights, channels, sums);
    }
    return;
  }
  for (int64_t x = 0; x < width; x += kPixels) {
    SumPixels<kPixels>(filter, rows, std::min(x, width - kPixels), weights,
                       channels, sums);
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(SumRow);

namespace {

// So that the rows under a window stay in the cache.
constexpr int64_t kBlockChannels = 160;

class DepthwiseConvolution final : public PackedConvolution {
 public:
  // Packs as [vector of channels][tap][lane].
  DepthwiseConvolution(const Filter& filter, const Weights& weights)
      : PackedConvolution(filter, weights, Algorithm::kDepthwise),
        taps_(filter.vertical.size * filter.horizontal.size),
        lanes_(VectorWidth()) {
    packed_ = Buffer(RoundUp(filter.groups, lanes_) * taps_);
    std::fill_n(packed_.data(), packed_.size(), Word{0});
    for (int64_t i = 0; i < filter.groups * taps_; ++i) {
      const int64_t channel = i / taps_;
      const int64_t vector = channel / lanes_ * taps_ + i % taps_;
      packed_.data()[vector * lanes_ + channel % lanes_] =
          integer_ ? weights.integers[i] : weights.floats[i];
    }
  }

  void Run(const Images& input, const Epilogue& epilogue) const override {
    const Partition blocks(filter_.groups,
                           CeilDiv(filter_.groups, kBlockChannels),
                           kWordsPerCacheLine);
    const Partition bands(filter_.vertical.OutputSize(input.height),
                          CeilDiv(ThreadCount(), input.batch));
    Sums sums = SumsFor(input);
    sums.integer = false;
    ParallelFor(input.batch * bands.size() * blocks.size(), [&](int64_t task) {
      const int64_t band = task / blocks.size();
      RunBand(input, epilogue, sums, band / bands.size(),
              bands[band % bands.size()], blocks[task % blocks.size()]);
    });
  }

 private:
  void RunBand(const Images& input, const Epilogue& epilogue, Sums sums,
               int64_t image, Range band, Range channels) const {
    const Slide& down = filter_.vertical;
    const Slide& across = filter_.horizontal;
    const int64_t height = down.OutputSize(input.height);
    const int64_t width = across.OutputSize(input.width);
    const int64_t words = RoundUp(channels.size(), lanes_);
    const Stager stager{input, filter_.groups, channels,
                        integer_ ? Staged::kFloatLevels : Staged::kFloats,
                        words};
    const Range columns{-across.pad_before, input.width + across.pad_after};
    const int64_t row_words = columns.size() * words;
    // Padded row r is staged once, at r modulo the window's height.
    Word* ring = Scratch(ScratchUse::kInput, down.extent() * row_words);
    const auto slot = [&](int64_t row) {
      return ring + row % down.extent() * row_words;
    };
    Word* row_sums = Scratch(ScratchUse::kSums, width * words);
    sums.data = row_sums;
    sums.stride = words;

    absl::InlinedVector<const Word*, 16> rows(down.size);
    int64_t unstaged = 0;
    for (int64_t y = band.begin; y < band.end; ++y) {
      const int64_t top = y * down.stride;
      for (unstaged = std::max(unstaged, top); unstaged < top + down.extent();
           ++unstaged) {
        stager.CopyRow(image, unstaged - down.pad_before, columns,
                       slot(unstaged));
      }
      for (int64_t i = 0; i < down.size; ++i) {
        rows[i] = slot(top + i * down.dilation);
      }
      HWY_DYNAMIC_DISPATCH(SumRow)(filter_, rows.data(), width,
                                   packed_.data() + channels.begin * taps_,
                                   words, row_sums);
      const int64_t pixel = (image * height + y) * width;
      Finish(sums, {pixel, pixel + width}, channels, epilogue);
    }
  }

  const int64_t taps_;
  const int64_t lanes_;
};

}  // namespace

std::unique_ptr<Convolution> PackDepthwise(const Filter& filter,
                                           const Weights& weights) {
  return std::make_unique<DepthwiseConvolution>(filter, weights);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
