// Convolution as a matrix product, with one row for each output pixel. The rows
// are never gathered: each is a few runs of the (padded) input.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"

namespace graft::kernels {
namespace {

// A block of the input stays in the L2 cache while panels pass through L1.
constexpr int64_t kBlockRows = 40 * kTileRows;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kLeastRowsPerThread = 8 * kTileRows;
constexpr int64_t kBlockDepth = 768;
// Weights this small stay in L2 themselves, and a few rows pass over them all.
constexpr int64_t kResidentWeightWords = 40 << 10;
constexpr int64_t kStreamedRows = 8 * kTileRows;

// Where the windows lie. Strides count words.
struct Source {
  const Word* data = nullptr;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

// One run, or a few whole ones, or a part of one.
struct DepthBlock {
  int64_t first_run;
  int64_t run_count;
  int64_t length;
  int64_t depth;  // Where it starts in a panel.
};

// The words of a window, in the order of the packed weights.
struct Window {
  absl::InlinedVector<int64_t, 64> runs;
  absl::InlinedVector<DepthBlock, 32> blocks;
};

Staged FormFor(const Filter& filter, const Weights& weights) {
  if (weights.integers == nullptr) return Staged::kFloats;
  const int64_t count = filter.out_channels * filter.in_channels *
                        filter.vertical.size * filter.horizontal.size;
  int largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::abs(weights.integers[i]));
  }
  return largest <= kLargestQuadWeight ? Staged::kByteQuads
                                       : Staged::kLevelPairs;
}

class DirectConvolution final : public PackedConvolution {
 public:
  DirectConvolution(const Filter& filter, const Weights& weights)
      : PackedConvolution(filter, weights, Algorithm::kDirect),
        form_(FormFor(filter, weights)),
        pixel_words_(WordsFor(filter.in_channels, form_)),
        taps_(filter.vertical.size * filter.horizontal.size),
        depth_(taps_ * pixel_words_),
        panel_width_(PanelWidth()),
        words_(RoundUp(filter.out_channels, panel_width_) * depth_),
        narrow_(form_ == Staged::kLevelPairs && words_ > kResidentWeightWords) {
    packed_ = Buffer(narrow_ ? words_ / 2 : words_);
    if (form_ == Staged::kByteQuads) {
      weight_sums_.resize(RoundUp(filter.out_channels, panel_width_));
    }
    ParallelFor(CeilDiv(filter.out_channels, panel_width_), [&](int64_t panel) {
      if (form_ == Staged::kByteQuads) {
        PackPanel<int8_t>(weights.integers, panel * panel_width_);
        SumWeights(weights.integers, panel * panel_width_);
      } else if (narrow_) {
        PackPanel<int8_t, 2>(weights.integers, panel * panel_width_);
      } else if (integer_) {
        PackPanel<int16_t>(weights.integers, panel * panel_width_);
      } else {
        PackPanel<float>(weights.floats, panel * panel_width_);
      }
    });
  }

  void Run(const Images& input, const Epilogue& epilogue) const override;

 private:
  struct Call : PackedConvolution::Call {
    const Word* initial;  // Optional: what each column's sum starts from.
    Source source;        // Without data, each block stages its own pixels.
    Window window;
  };

  // Where the panel that starts at `column` reaches `depth`.
  Word* Panel(int64_t column, int64_t depth) const {
    const int64_t word = column * depth_ + depth * panel_width_;
    return packed_.data() + (narrow_ ? word / 2 : word);
  }

  template <typename Factor, int64_t kPerWord = sizeof(Word) / sizeof(Factor),
            typename T>
  void PackPanel(const T* weights, int64_t first_column) {
    std::fill(Panel(first_column, 0), Panel(first_column, depth_), Word{0});
    const int64_t channels = filter_.in_channels;
    const int64_t columns =
        std::min(panel_width_, filter_.out_channels - first_column);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const T* from = weights + (first_column * channels + channel) * taps_;
        Word* to = Panel(first_column, tap * pixel_words_);
        for (int64_t column = 0; column < columns; ++column) {
          SetFactor<Factor, kPerWord>(
              to, panel_width_, column, channel,
              Factor{from[column * channels * taps_ + tap]});
        }
      }
    }
  }

  void SumWeights(const int8_t* weights, int64_t first_column) {
    const int64_t count = filter_.in_channels * taps_;
    const int64_t end =
        std::min(first_column + panel_width_, filter_.out_channels);
    for (int64_t column = first_column; column < end; ++column) {
      const int8_t* from = weights + column * count;
      weight_sums_[column] = std::accumulate(from, from + count, int32_t{0});
    }
  }

  // What cancels the offset of staged bytes, in the calling thread's scratch.
  const Word* CancelledOffsets(const Images& input) const {
    if (form_ != Staged::kByteQuads) return nullptr;
    Word* words = Scratch(ScratchUse::kOffsets, std::ssize(weight_sums_));
    const int32_t offset = ByteOffset(input);
    std::ranges::transform(weight_sums_, words, [offset](int32_t sum) {
      return std::bit_cast<Word>(-offset * sum);
    });
    return words;
  }

  Stager StagerFor(const Images& input) const {
    return {input,
            filter_.in_channels,
            {0, filter_.in_channels},
            form_,
            pixel_words_};
  }

  bool IsPadded() const {
    return filter_.vertical.pad_before != 0 ||
           filter_.vertical.pad_after != 0 ||
           filter_.horizontal.pad_before != 0 ||
           filter_.horizontal.pad_after != 0;
  }

  Source StageAll(const Images& input) const;
  Window WindowIn(const Source& source) const;
  void FindRows(const Call& call, Range pixels, const Word** rows) const;
  void RunBlock(const Call& call, Range pixels, Range columns) const;

  const Staged form_;
  const int64_t pixel_words_;
  const int64_t taps_;
  const int64_t depth_;
  const int64_t panel_width_;
  const int64_t words_;  // Of all panels, at their full size.
  // Large weights for pairs are kept in 8 bits, and widened a panel at a time.
  const bool narrow_;
  std::vector<int32_t> weight_sums_;  // Of each column, for quads.
};

Source DirectConvolution::StageAll(const Images& input) const {
  const Slide& down = filter_.vertical;
  const Range columns{-filter_.horizontal.pad_before,
                      input.width + filter_.horizontal.pad_after};
  const int64_t height = input.height + down.pad_before + down.pad_after;
  const int64_t row_words = columns.size() * pixel_words_;
  Word* staged = Scratch(ScratchUse::kShared, input.batch * height * row_words);
  const Stager stager = StagerFor(input);
  ParallelForRows(
      input.batch * height * columns.size(), pixel_words_, [&](Range pixels) {
        for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
          const int64_t row = pixel / columns.size();
          const int64_t x = columns.begin + pixel % columns.size();
          const int64_t count = std::min(columns.end - x, pixels.end - pixel);
          stager.CopyRow(row / height, row % height - down.pad_before,
                         {x, x + count}, staged + pixel * pixel_words_);
          pixel += count;
        }
      });
  return {staged, height * row_words, row_words, pixel_words_};
}

Window DirectConvolution::WindowIn(const Source& source) const {
  const Slide& across = filter_.horizontal;
  const int64_t tap_stride = across.dilation * source.pixel_stride;
  const int64_t taps_per_run = tap_stride == pixel_words_ ? across.size : 1;
  const int64_t length = taps_per_run * pixel_words_;
  const Partition pieces(length, CeilDiv(length, kBlockDepth));
  Window window;
  for (int64_t tap = 0; tap < taps_; tap += taps_per_run) {
    const int64_t start =
        tap / across.size * filter_.vertical.dilation * source.row_stride +
        tap % across.size * tap_stride;
    for (int64_t i = 0; i < pieces.size(); ++i) {
      const Range piece = pieces[i];
      if (!window.blocks.empty() && pieces.size() == 1 &&
          (window.blocks.back().run_count + 1) * length <= kBlockDepth) {
        ++window.blocks.back().run_count;
      } else {
        window.blocks.push_back({static_cast<int64_t>(window.runs.size()), 1,
                                 piece.size(),
                                 tap * pixel_words_ + piece.begin});
      }
      window.runs.push_back(start + piece.begin);
    }
  }
  return window;
}

void DirectConvolution::FindRows(const Call& call, Range pixels,
                                 const Word** rows) const {
  const Source& source = call.source;
  Word* staged = source.data != nullptr
                     ? nullptr
                     : Scratch(ScratchUse::kInput, pixels.size() * depth_);
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t image = pixel / call.width / call.height;
    const int64_t y = pixel / call.width % call.height;
    const int64_t x = pixel % call.width;
    const int64_t count = std::min(call.width - x, pixels.end - pixel);
    const int64_t step = filter_.horizontal.stride * source.pixel_stride;
    const Word* row = staged;
    if (staged == nullptr) {
      row = source.data + image * source.batch_stride +
            y * filter_.vertical.stride * source.row_stride + x * step;
    } else {
      StagerFor(call.input).CopyRow(image, y, {x, x + count}, staged);
      staged += count * depth_;
    }
    for (int64_t i = 0; i < count; ++i) *rows++ = row + i * step;
    pixel += count;
  }
}

void DirectConvolution::RunBlock(const Call& call, Range pixels,
                                 Range columns) const {
  std::array<const Word*, kBlockRows> rows;
  FindRows(call, pixels, rows.data());

  const OutputRows& output = call.epilogue.output;
  const InputRows& residual = call.epilogue.residual;
  const bool finish_in_registers = FinishesInRegisters(call.epilogue);
  const int64_t stride =
      RoundUp(columns.size(), panel_width_) + kWordsPerCacheLine;
  Word* sums = Scratch(ScratchUse::kSums, pixels.size() * stride);
  Word* widened = narrow_
                      ? Scratch(ScratchUse::kTile, kBlockDepth * panel_width_)
                      : nullptr;

  PanelProduct product{.form = form_,
                       .rows = rows.data(),
                       .row_count = pixels.size(),
                       .next_is_narrow = narrow_};
  const auto& blocks = call.window.blocks;
  for (const DepthBlock& block : blocks) {
    const bool first = &block == &blocks.front();
    const bool last = &block == &blocks.back();
    product.runs = &call.window.runs[block.first_run];
    product.run_count = block.run_count;
    product.run_length = block.length;
    for (int64_t column = columns.begin; column < columns.end;
         column += panel_width_) {
      const int64_t next = column + panel_width_;
      product.panel = Panel(column, block.depth);
      if (narrow_) {
        Widen(product.panel, block.run_count * block.length, widened);
        product.panel = widened;
      }
      product.columns = columns.end - column;
      if (next < columns.end) {
        product.next_panel = Panel(next, block.depth);
      } else if (!last) {
        product.next_panel = Panel(columns.begin, (&block + 1)->depth);
      } else {
        product.next_panel =
            next < filter_.out_channels ? Panel(next, 0) : nullptr;
      }
      product.sums = sums + (column - columns.begin);
      product.sums_stride = stride;
      product.initial = first ? nullptr : product.sums;
      product.initial_stride = first ? 0 : stride;
      if (first && call.initial != nullptr) {
        product.initial = call.initial + column;
      }
      if (finish_in_registers && last) {
        product.sums = static_cast<float*>(output.data) +
                       pixels.begin * output.stride + column;
        product.sums_stride = output.stride;
        product.clamp = &call.epilogue.activation;
        if (residual.data != nullptr) {
          product.residual = static_cast<const float*>(residual.data) +
                             pixels.begin * residual.stride + column;
          product.residual_stride = residual.stride;
        }
      }
      Multiply(product);
    }
  }
  if (finish_in_registers) return;
  Sums block = call.sums;
  block.data = sums;
  block.stride = stride;
  Finish(block, pixels, columns, call.epilogue);
}

void DirectConvolution::Run(const Images& input,
                            const Epilogue& epilogue) const {
  Call call{NewCall(input, epilogue), FinishesInRegisters(epilogue)
                                          ? bias_.data()
                                          : CancelledOffsets(input)};
  const int64_t pixels = input.batch * call.height * call.width;
  const int64_t threads = ThreadCount();

  const bool resident =
      words_ <= kResidentWeightWords && pixels >= 2 * threads * kStreamedRows;
  int64_t row_parts = CeilDiv(pixels, resident ? kStreamedRows : kBlockRows);
  // A thread that keeps to its own rows finds them in its own cache.
  if (!narrow_ && pixels >= threads * kLeastRowsPerThread) {
    row_parts = RoundUp(row_parts, threads);
  }
  const Partition row_blocks(pixels, row_parts, kTileRows);
  int64_t column_parts = CeilDiv(filter_.out_channels, kBlockColumns);
  if (row_blocks.size() % threads != 0) {
    column_parts = RoundUp(column_parts, threads);
  }
  const Partition column_blocks(filter_.out_channels,
                                resident ? 1 : column_parts, panel_width_);

  if (!IsPadded() && IsReadable(input, filter_.in_channels, form_)) {
    const int64_t per_word = ChannelsPerWord(form_);
    call.source = {static_cast<const Word*>(input.data),
                   input.batch_stride / per_word, input.row_stride / per_word,
                   input.pixel_stride / per_word};
  } else if (resident && taps_ == 1 && !IsPadded() &&
             filter_.vertical.stride == 1 && filter_.horizontal.stride == 1) {
    call.source = {.pixel_stride = pixel_words_};
  } else {
    call.source = StageAll(input);
  }
  call.window = WindowIn(call.source);

  ParallelFor(row_blocks.size() * column_blocks.size(), [&](int64_t task) {
    RunBlock(call, row_blocks[task / column_blocks.size()],
             column_blocks[task % column_blocks.size()]);
  });
}

}  // namespace

std::unique_ptr<Convolution> PackDirect(const Filter& filter,
                                        const Weights& weights) {
  return std::make_unique<DirectConvolution>(filter, weights);
}

}  // namespace graft::kernels
