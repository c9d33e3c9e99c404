// Depthwise convolution, with a vector of channels in each register. What the
// sliding kernel cannot take is staged as floats, which hold the sums of
// integer levels exactly.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/depthwise_row.h"
#include "graft/runtime/kernels/depthwise_slide.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"
#include "hwy/base.h"

namespace graft::kernels {

namespace {

// So that the rows under a window stay in the cache.
constexpr int64_t kBlockChannels = 160;
static_assert(kBlockChannels <= kMostFinishedColumns);

std::optional<Staged> SlidingForm(const Filter& filter, Arithmetic arithmetic) {
  if (!CanSlide(filter)) return std::nullopt;
  if (arithmetic == Arithmetic::kFloat) {
    // It gains only where there are registers enough to hold the weights.
    return TileWidth() > PanelWidth() ? std::optional(Staged::kFloats)
                                      : std::nullopt;
  }
  if (arithmetic == Arithmetic::kBfloat16) return Staged::kBfloat16Pairs;
  if (AvailableDotProducts().integers) return Staged::kByteQuads;
  return std::nullopt;
}

class DepthwiseConvolution final : public RowwiseConvolution {
 public:
  DepthwiseConvolution(const Filter& filter, const Weights& weights)
      : RowwiseConvolution(filter, weights, Algorithm::kDepthwise),
        taps_(filter.vertical.size * filter.horizontal.size),
        lanes_(VectorWidth()),
        sliding_form_(SlidingForm(filter, arithmetic_)) {
    packed_ = Pack<float>([&](int64_t i) -> float {
      if (arithmetic_ == Arithmetic::kInt8) return weights.integers[i];
      if (arithmetic_ == Arithmetic::kFloat) return weights.floats[i];
      return hwy::F32FromBF16(hwy::BF16FromF32(weights.floats[i]));
    });
    if (sliding_form_ == Staged::kByteQuads) {
      narrow_ = Pack<int8_t>([&](int64_t i) { return weights.integers[i]; });
      SumWeights(weights.integers);
    } else if (sliding_form_ == Staged::kBfloat16Pairs) {
      narrow_ = Pack<hwy::bfloat16_t>(
          [&](int64_t i) { return hwy::BF16FromF32(weights.floats[i]); });
    }
  }

  void Run(const Images& input, const Epilogue& epilogue) const override {
    const Call call = NewCall(input, epilogue);
    if (Slides(input)) return RunSliding(call);
    const Partition blocks = StagedBlocks();
    const Partition bands(call.height, CeilDiv(ThreadCount(), input.batch));
    ParallelFor(input.batch * bands.size() * blocks.size(), [&](int64_t task) {
      const int64_t band = task / blocks.size();
      RunStaged(call, band / bands.size(), bands[band % bands.size()],
                blocks[task % blocks.size()]);
    });
  }

  void RunRows(const Images& input, const Epilogue& epilogue,
               Range rows) const override {
    const Call call = NewCall(input, epilogue);
    if (Slides(input)) return SlideOver(call, 0, rows, {0, filter_.groups});
    const Partition blocks = StagedBlocks();
    for (int64_t i = 0; i < blocks.size(); ++i) {
      RunStaged(call, 0, rows, blocks[i]);
    }
  }

 private:
  bool Slides(const Images& input) const {
    return sliding_form_ && IsChannelsLast(input, *sliding_form_);
  }

  Partition StagedBlocks() const {
    return {filter_.groups, CeilDiv(filter_.groups, kBlockChannels),
            kWordsPerCacheLine};
  }

  // As [vector of channels][word of a column][column][lane], where a word has
  // as many rows as fit. `weight` is given an index into the unpacked ones.
  template <typename Factor, int64_t kPerWord = sizeof(Word) / sizeof(Factor),
            typename Weight>
  Buffer Pack(const Weight& weight) const {
    const int64_t columns = filter_.horizontal.size;
    const int64_t words = CeilDiv(filter_.vertical.size, kPerWord) * columns;
    Buffer packed(RoundUp(filter_.groups, lanes_) * words);
    std::fill_n(packed.data(), packed.size(), Word{0});
    for (int64_t i = 0; i < filter_.groups * taps_; ++i) {
      const int64_t channel = i / taps_;
      const int64_t lane = channel % lanes_;
      SetFactor<Factor>(packed.data() + (channel - lane) * words,
                        columns * lanes_, i % columns * lanes_ + lane,
                        i % taps_ / columns, weight(i));
    }
    return packed;
  }

  void RunSliding(const Call& call) const {
    const Images& input = call.input;
    // Few enough rows that their inputs are still cached for the next channels.
    const int64_t row_bytes = input.width * filter_.groups *
                              SizeOf(input.element) * filter_.vertical.stride;
    constexpr int64_t kBandBytes = 64 << 10;
    const int64_t threads = CeilDiv(ThreadCount(), input.batch);
    // Threads divide a small image by its channels, as they did to make it.
    const bool small =
        input.height * input.width < threads * kLeastRowsPerThread;
    const Partition bands(
        call.height,
        small ? 1
              : RoundUp(CeilDiv(call.height * row_bytes, kBandBytes), threads));
    const Partition blocks(filter_.groups, small ? threads : 1, TileWidth());
    ParallelFor(input.batch * bands.size() * blocks.size(), [&](int64_t task) {
      const int64_t band = task / blocks.size();
      SlideOver(call, band / bands.size(), bands[band % bands.size()],
                blocks[task % blocks.size()]);
    });
  }

  void SlideOver(const Call& call, int64_t image, Range rows,
                 Range channels) const {
    const Buffer& weights =
        sliding_form_ == Staged::kFloats ? packed_ : narrow_;
    SlideWindow({filter_, call.input, *sliding_form_, weights.data(),
                 weight_sums_.data(), call.finishing, image, rows, channels});
  }

  void RunStaged(const Call& call, int64_t image, Range band,
                 Range channels) const {
    WithFinishRows(call.finishing, channels, [&](FinishRows finish) {
      RunBand(call, image, band, channels, finish);
    });
  }

  void RunBand(const Call& call, int64_t image, Range band, Range channels,
               FinishRows finish) const {
    const Images& input = call.input;
    const Epilogue& epilogue = call.finishing.epilogue;
    const Slide& down = filter_.vertical;
    const Slide& across = filter_.horizontal;
    const bool integer = arithmetic_ == Arithmetic::kInt8;
    const int64_t words = RoundUp(channels.size(), lanes_);
    const Stager stager{input, filter_.groups, channels,
                        integer ? Staged::kFloatLevels : Staged::kFloats,
                        words};
    const Range columns{-across.pad_before, input.width + across.pad_after};
    const int64_t row_words = columns.size() * words;
    // Padded row r is staged once, at r modulo the window's height.
    Word* ring = Scratch(ScratchUse::kInput, down.extent() * row_words);
    const auto slot = [&](int64_t row) {
      return ring + row % down.extent() * row_words;
    };

    absl::InlinedVector<const Word*, 16> rows(down.size);
    DepthwiseRow row{filter_,
                     rows.data(),
                     call.width,
                     words,
                     packed_.data() + channels.begin * taps_,
                     Scratch(ScratchUse::kSums, call.width * words),
                     words,
                     integer};
    const bool finish_in_registers =
        !integer && epilogue.output.element == Element::kFloat &&
        epilogue.residual.data == nullptr && epilogue.gains == nullptr &&
        epilogue.activation.kind == Activation::Kind::kClamp &&
        filter_.out_channels % lanes_ == 0;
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
      const int64_t pixel = (image * call.height + y) * call.width;
      if (finish_in_registers) {
        row.sums = static_cast<float*>(epilogue.output.data) +
                   pixel * row.sums_stride + channels.begin;
      }
      Convolve(row);
      if (!finish_in_registers) {
        finish(row.sums, words, {pixel, pixel + call.width});
      }
    }
  }

  const int64_t taps_;
  const int64_t lanes_;
  const std::optional<Staged> sliding_form_;
  Buffer narrow_;  // The weights in that form.
};

}  // namespace

std::unique_ptr<Convolution> PackDepthwise(const Filter& filter,
                                           const Weights& weights) {
  return std::make_unique<DepthwiseConvolution>(filter, weights);
}

}  // namespace graft::kernels
