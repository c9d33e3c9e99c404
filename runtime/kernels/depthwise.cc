// Depthwise convolution, with a vector of channels in each register. Integer
// levels are multiplied as floats, which hold their sums exactly.

#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/depthwise_row.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

namespace graft::kernels {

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
    Sums sums = NewCall(input, epilogue).sums;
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
    DepthwiseRow row{filter_,
                     rows.data(),
                     width,
                     words,
                     packed_.data() + channels.begin * taps_,
                     row_sums,
                     words};
    const bool finish_in_registers =
        FinishesInRegisters(epilogue) && epilogue.residual.data == nullptr;
    if (finish_in_registers) {
      row.sums_stride = epilogue.output.stride;
      row.bias = &bias_[channels.begin];
      row.clamp = &epilogue.activation;
    }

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
      const int64_t pixel = (image * height + y) * width;
      if (finish_in_registers) {
        row.sums = static_cast<float*>(epilogue.output.data) +
                   pixel * row.sums_stride + channels.begin;
      }
      Convolve(row);
      if (!finish_in_registers) {
        Finish(sums, {pixel, pixel + width}, channels, epilogue);
      }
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
