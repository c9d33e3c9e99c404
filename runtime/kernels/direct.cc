// Convolution as a matrix product, with one row for each output pixel. The rows
// are never gathered: each is a few runs of the (padded) input.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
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

// A block of the input stays in the L2 cache while panels pass through L1.
constexpr int64_t kBlockRows = 40 * kTileRows;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kBlockDepth = 768;
// Weights this small stay in L2 themselves, so all their columns are one task.
constexpr int64_t kResidentWeightWords = 40 << 10;
// A band is the outputs whose input a thread stages at one time.
constexpr int64_t kBandWords = 64 << 10;
constexpr int64_t kBandRowsPerOverlap = 8;

// Where the windows lie. Strides count words.
struct Source {
  const Word* data = nullptr;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

// A rectangle of one image's outputs. Only its first and last rows may have
// pixels that are not its own.
struct Patch {
  Range pixels;
  int64_t image;
  Range rows;
  Range columns;
  int64_t staged_at;  // In the copy of its band's input.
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
  if (weights.integers == nullptr) {
    return weights.bfloat16 ? Staged::kBfloat16Pairs : Staged::kFloats;
  }
  if (AvailableDotProducts().integers) return Staged::kByteQuads;
  const int64_t count = filter.out_channels * filter.in_channels *
                        filter.vertical.size * filter.horizontal.size;
  int largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, std::abs(weights.integers[i]));
  }
  return largest <= kLargestQuadWeight ? Staged::kByteQuads
                                       : Staged::kLevelPairs;
}

class DirectConvolution final : public RowwiseConvolution {
 public:
  DirectConvolution(const Filter& filter, const Weights& weights)
      : RowwiseConvolution(filter, weights, Algorithm::kDirect),
        form_(FormFor(filter, weights)),
        pixel_words_(WordsFor(filter.in_channels, form_)),
        taps_(filter.vertical.size * filter.horizontal.size),
        depth_(taps_ * pixel_words_),
        panel_width_(PanelWidth()),
        tile_width_(TileWidth()),
        dot_products_(form_ == Staged::kByteQuads &&
                      AvailableDotProducts().integers),
        words_(RoundUp(filter.out_channels, panel_width_) * depth_),
        factors_(form_ == Staged::kFloats ? weights.exact_in : Element::kFloat),
        widens_(form_ == Staged::kLevelPairs && words_ > kResidentWeightWords),
        narrow_(widens_ || factors_ != Element::kFloat) {
    packed_ = Buffer(narrow_ ? words_ / 2 : words_);
    if (form_ == Staged::kByteQuads) SumWeights(weights.integers);
    ParallelFor(CeilDiv(filter.out_channels, panel_width_), [&](int64_t panel) {
      const int64_t column = panel * panel_width_;
      if (factors_ == Element::kBfloat16) {
        PackPanel<hwy::bfloat16_t, 1>(weights.floats, column);
      } else if (factors_ == Element::kFloat16) {
        PackPanel<hwy::float16_t, 1>(weights.floats, column);
      } else if (form_ == Staged::kFloats) {
        PackPanel<float>(weights.floats, column);
      } else if (form_ == Staged::kBfloat16Pairs) {
        PackPanel<hwy::bfloat16_t>(weights.floats, column);
      } else if (form_ == Staged::kByteQuads) {
        PackPanel<int8_t>(weights.integers, column);
      } else if (narrow_) {
        PackPanel<int8_t, 2>(weights.integers, column);
      } else {
        PackPanel<int16_t>(weights.integers, column);
      }
    });
  }

  void Run(const Images& input, const Epilogue& epilogue) const override {
    RunWithOthers({{this, input, epilogue}});
  }
  bool RunWithOthers(absl::Span<const BoundLayer> layers) const override;
  void RunRows(const Images& input, const Epilogue& epilogue,
               Range rows) const override;

 private:
  struct Call : PackedConvolution::Call {
    Source source;  // Without data, each band stages its own pixels.
    // Whether a band is narrower than the output, and so stages parts of rows.
    bool stages_parts;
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
              hwy::ConvertScalarTo<Factor>(
                  from[column * channels * taps_ + tap]));
        }
      }
    }
  }

  Stager StagerFor(const Images& input) const {
    return {input,
            filter_.in_channels,
            {0, filter_.in_channels},
            form_,
            pixel_words_};
  }

  bool ReadsInPlace(const Images& input) const {
    return filter_.vertical.pad_before == 0 &&
           filter_.vertical.pad_after == 0 &&
           filter_.horizontal.pad_before == 0 &&
           filter_.horizontal.pad_after == 0 &&
           IsReadable(input, filter_.in_channels, form_);
  }

  int64_t BandPixels(int64_t width) const;
  Partition BandsOf(const Images& input) const;
  Partition ColumnBlocks(const Partition& bands) const;
  // For bands of at most so many pixels.
  Call CallFor(const Images& input, const Epilogue& epilogue,
               int64_t band_pixels) const;
  Window WindowIn(const Source& source) const;
  // Calls visit(patch) for the patches of `band`, in order.
  template <typename Visit>
  void ForEachPatch(const Call& call, Range band, const Visit& visit) const;
  // Returns the calling thread's copy of what `band` reads.
  const Word* Stage(const Call& call, Range band, bool fresh) const;
  void RunBand(const Call& call, Range band, Range columns, bool fresh) const;
  void RunBlock(const Call& call, const Word* const* rows, Range pixels,
                Range columns) const;
  // Points `product` at copies of its narrow panels, at their full size.
  void UseWidened(int64_t narrow_stride, PanelProduct& product) const;

  const Staged form_;
  const int64_t pixel_words_;
  const int64_t taps_;
  const int64_t depth_;
  const int64_t panel_width_;
  const int64_t tile_width_;
  const bool dot_products_;
  const int64_t words_;    // Of all panels, at their full size.
  const Element factors_;  // See PanelProduct.
  // Large weights for pairs are kept in 8 bits, and widened a panel at a time.
  const bool widens_;
  const bool narrow_;  // Panels have half their full size.
};

// More than a block where bands would otherwise stage the same rows too often.
int64_t DirectConvolution::BandPixels(int64_t width) const {
  const Slide& down = filter_.vertical;
  const int64_t overlap = down.extent() - down.stride;
  const int64_t words_per_pixel =
      pixel_words_ * down.stride * filter_.horizontal.stride;
  return std::max(kBlockRows,
                  std::min(kBandRowsPerOverlap * overlap * width / down.stride,
                           kBandWords / words_per_pixel));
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

template <typename Visit>
void DirectConvolution::ForEachPatch(const Call& call, Range band,
                                     const Visit& visit) const {
  const int64_t area = call.height * call.width;
  const int64_t most = call.stages_parts ? call.width : area;
  int64_t staged = 0;
  for (int64_t pixel = band.begin; pixel < band.end;) {
    const int64_t end = std::min(band.end, RoundUp(pixel + 1, most));
    const int64_t x = pixel % call.width;
    const Patch patch{
        {pixel, end},
        pixel / area,
        {pixel % area / call.width, (end - 1) % area / call.width + 1},
        call.stages_parts ? Range{x, x + end - pixel} : Range{0, call.width},
        staged};
    visit(patch);
    staged +=
        InputsOf(filter_.vertical, patch.rows).size() * call.source.row_stride;
    pixel = end;
  }
}

const Word* DirectConvolution::Stage(const Call& call, Range band,
                                     bool fresh) const {
  const Slide& down = filter_.vertical;
  const int64_t row_words = call.source.row_stride;
  int64_t words = 0;
  ForEachPatch(call, band, [&](const Patch& patch) {
    words = patch.staged_at + InputsOf(down, patch.rows).size() * row_words;
  });
  Word* staged = Scratch(ScratchUse::kInput, words);
  if (!fresh) return staged;
  const Stager stager = StagerFor(call.input);
  ForEachPatch(call, band, [&](const Patch& patch) {
    const Range rows = InputsOf(down, patch.rows);
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (down.stride > down.extent() && i % down.stride >= down.extent())
        continue;
      stager.CopyRow(patch.image, rows.begin + i,
                     InputsOf(filter_.horizontal, patch.columns),
                     staged + patch.staged_at + i * row_words);
    }
  });
  return staged;
}

void DirectConvolution::RunBand(const Call& call, Range band, Range columns,
                                bool fresh) const {
  const Source& source = call.source;
  const Word* staged =
      source.data == nullptr ? Stage(call, band, fresh) : nullptr;
  const int64_t across = filter_.horizontal.stride * source.pixel_stride;
  const int64_t down = filter_.vertical.stride * source.row_stride;
  std::array<const Word*, kBlockRows> rows;
  Range block{band.begin, band.begin};
  ForEachPatch(call, band, [&](const Patch& patch) {
    int64_t x = patch.pixels.begin % call.width;
    const Word* line = staged != nullptr
                           ? staged + patch.staged_at
                           : source.data + patch.image * source.batch_stride +
                                 patch.rows.begin * down +
                                 patch.columns.begin * across;
    while (block.end < patch.pixels.end) {
      const int64_t count =
          std::min({call.width - x, patch.pixels.end - block.end,
                    kBlockRows - block.size()});
      const Word* first = line + (x - patch.columns.begin) * across;
      for (int64_t i = 0; i < count; ++i) {
        rows[block.size() + i] = first + i * across;
      }
      block.end += count;
      x += count;
      if (x == call.width) {
        x = 0;
        line += down;
      }
      if (block.size() < kBlockRows && block.end < band.end) continue;
      RunBlock(call, rows.data(), block, columns);
      block.begin = block.end;
    }
  });
}

void DirectConvolution::RunBlock(const Call& call, const Word* const* rows,
                                 Range pixels, Range columns) const {
  const auto& blocks = call.window.blocks;
  const int64_t stride =
      RoundUp(columns.size(), panel_width_) + kWordsPerCacheLine;
  // Where sums wait between one block of the depth and the next.
  Word* sums = Scratch(ScratchUse::kSums,
                       blocks.size() > 1 ? pixels.size() * stride : 0);
  const int64_t panel_stride = Panel(panel_width_, 0) - Panel(0, 0);
  PanelProduct product{.form = form_,
                       .integer_dot_products = dot_products_,
                       .factors = factors_,
                       .rows = rows,
                       .row_count = pixels.size(),
                       .panel_stride = panel_stride,
                       .next_panel_stride = panel_stride,
                       .next_is_narrow = narrow_,
                       .initial_stride = stride,
                       .offset = ByteOffset(call.input),
                       .sums_stride = stride,
                       .first_row = pixels.begin};
  for (const DepthBlock& block : blocks) {
    const bool first = &block == &blocks.front();
    const bool last = &block == &blocks.back();
    product.runs = &call.window.runs[block.first_run];
    product.run_count = block.run_count;
    product.run_length = block.length;
    product.finishing = last ? &call.finishing : nullptr;
    for (int64_t column = columns.begin; column < columns.end;
         column += tile_width_) {
      const int64_t next = std::min(column + tile_width_, columns.end);
      product.first_column = column;
      product.columns = next - column;
      product.panel = Panel(column, block.depth);
      if (widens_) UseWidened(panel_stride, product);
      if (next < columns.end) {
        product.next_panel = Panel(next, block.depth);
      } else if (!last) {
        product.next_panel = Panel(columns.begin, (&block + 1)->depth);
      } else {
        product.next_panel =
            next < filter_.out_channels ? Panel(next, 0) : nullptr;
      }
      if (blocks.size() > 1) product.sums = sums + (column - columns.begin);
      product.initial = first ? nullptr : product.sums;
      product.column_sums =
          first && !weight_sums_.empty() ? &weight_sums_[column] : nullptr;
      Multiply(product);
    }
  }
}

void DirectConvolution::UseWidened(int64_t narrow_stride,
                                   PanelProduct& product) const {
  product.panel_stride = kBlockDepth * panel_width_;
  Word* widened = Scratch(ScratchUse::kTile, kBlockDepth * tile_width_);
  for (int64_t i = 0; i * panel_width_ < product.columns; ++i) {
    Widen(product.panel + i * narrow_stride,
          product.run_count * product.run_length,
          widened + i * product.panel_stride);
  }
  product.panel = widened;
}

Partition DirectConvolution::BandsOf(const Images& input) const {
  const int64_t width = filter_.horizontal.OutputSize(input.width);
  const int64_t pixels =
      input.batch * filter_.vertical.OutputSize(input.height) * width;
  const int64_t threads = ThreadCount();
  int64_t parts =
      CeilDiv(pixels, ReadsInPlace(input) ? kBlockRows : BandPixels(width));
  // A thread that keeps to its own rows finds them in its own cache.
  if (!widens_ && pixels >= threads * kLeastRowsPerThread) {
    parts = RoundUp(parts, threads);
  }
  return {pixels, parts, kTileRows};
}

Partition DirectConvolution::ColumnBlocks(const Partition& bands) const {
  const int64_t threads = ThreadCount();
  const bool even = bands.size() % threads == 0;
  int64_t parts = even && words_ <= kResidentWeightWords
                      ? 1
                      : CeilDiv(filter_.out_channels, kBlockColumns);
  if (!even) parts = RoundUp(parts, threads);
  return {
      filter_.out_channels, parts,
      filter_.out_channels >= parts * tile_width_ ? tile_width_ : panel_width_};
}

DirectConvolution::Call DirectConvolution::CallFor(const Images& input,
                                                   const Epilogue& epilogue,
                                                   int64_t band_pixels) const {
  Call call{NewCall(input, epilogue)};
  if (ReadsInPlace(input)) {
    const int64_t per_word = ChannelsPerWord(form_);
    call.source = {static_cast<const Word*>(input.data),
                   input.batch_stride / per_word, input.row_stride / per_word,
                   input.pixel_stride / per_word};
  } else {
    call.stages_parts = band_pixels < call.width;
    const Range widest{0, std::min(band_pixels, call.width)};
    call.source = {.row_stride = InputsOf(filter_.horizontal, widest).size() *
                                 pixel_words_,
                   .pixel_stride = pixel_words_};
  }
  call.window = WindowIn(call.source);
  return call;
}

bool DirectConvolution::RunWithOthers(
    absl::Span<const BoundLayer> layers) const {
  const Partition bands = BandsOf(layers.front().input);
  absl::InlinedVector<const DirectConvolution*, 4> all;
  absl::InlinedVector<Call, 4> calls;
  absl::InlinedVector<Partition, 4> blocks;
  for (const BoundLayer& bound : layers) {
    const auto* other =
        bound.layer == this
            ? this
            : dynamic_cast<const DirectConvolution*>(bound.layer);
    if (other == nullptr || other->form_ != form_ ||
        other->filter_.vertical != filter_.vertical ||
        other->filter_.horizontal != filter_.horizontal) {
      return false;
    }
    all.push_back(other);
    calls.push_back(
        other->CallFor(bound.input, bound.epilogue, bands.longest()));
    blocks.push_back(other->ColumnBlocks(bands));
  }
  ParallelForBlocks(bands, blocks,
                    [&](Range band, size_t layer, Range columns, bool fresh) {
                      all[layer]->RunBand(calls[layer], band, columns, fresh);
                    });
  return true;
}

void DirectConvolution::RunRows(const Images& input, const Epilogue& epilogue,
                                Range rows) const {
  const int64_t width = filter_.horizontal.OutputSize(input.width);
  RunBand(CallFor(input, epilogue, width),
          {rows.begin * width, rows.end * width}, {0, filter_.out_channels},
          /*fresh=*/true);
}

}  // namespace

std::unique_ptr<Convolution> PackDirect(const Filter& filter,
                                        const Weights& weights) {
  return std::make_unique<DirectConvolution>(filter, weights);
}

}  // namespace graft::kernels
