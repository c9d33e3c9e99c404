// Winograd convolution: for each point of the transform, one matrix product of
// [tiles, input channels] and [input channels, output channels].

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"
#include "graft/runtime/kernels/winograd_transforms.h"

namespace graft::kernels {
namespace {

// Output channels whose sums are held at one time.
constexpr int64_t kGroupColumns = 64;
constexpr int64_t kMaxBlockTiles = 9 * kTileRows;
// Where weights stay in some cache, each thread transforms a block of tiles and
// uses it up while it is in its own. Otherwise threads share the tiles and
// divide the weights, which then come from memory as seldom as can be.
constexpr int64_t kPrivateBlockTiles = 3 * kTileRows;
constexpr int64_t kCachedWeightBytes = 1 << 20;

// An odd number of cache lines, so that points fall into different cache sets.
int64_t PointStride(int64_t words) {
  return (CeilDiv(words, kWordsPerCacheLine) | 1) * kWordsPerCacheLine;
}

class WinogradConvolution final : public PackedConvolution {
 public:
  WinogradConvolution(const Filter& filter, const Weights& weights,
                      Algorithm algorithm)
      : PackedConvolution(filter, weights, algorithm),
        transforms_{algorithm == Algorithm::kWinograd2 ? 2 : 4, integer_},
        form_(integer_ ? Staged::kLevelPairs : Staged::kFloats),
        depth_(WordsFor(filter.in_channels, form_)),
        pixel_words_(RoundUp(depth_, VectorWidth())),
        panel_width_(PanelWidth()),
        columns_(RoundUp(filter.out_channels, panel_width_)) {
    packed_ = Buffer(columns_ * transforms_.points() * depth_);
    ParallelFor(columns_ / panel_width_, [&](int64_t panel) {
      if (integer_) {
        PackPanels<int16_t>(weights.integers, panel * panel_width_);
      } else {
        PackPanels<float>(weights.floats, panel * panel_width_);
      }
    });
  }

  void Run(const Images& input, const Epilogue& epilogue) const override;

 private:
  // A tile's first output.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // Transformed tiles, as [point][tile][pixel_words_].
  struct Block {
    Range tiles;
    Word* points;
    int64_t point_stride;
  };

  // Weights are [group][point][panel][depth][panel width]: the order of use.
  Word* Panel(int64_t column, int64_t point) const {
    const int64_t group = column / kGroupColumns * kGroupColumns;
    const int64_t group_width = std::min(kGroupColumns, columns_ - group);
    return packed_.data() + (group * transforms_.points() +
                             point * group_width + column - group) *
                                depth_;
  }

  int64_t TilesIn(int64_t size) const {
    return CeilDiv(size, transforms_.tile);
  }

  Corner CornerOf(const Call& call, int64_t tile) const {
    const int64_t down = TilesIn(call.height);
    const int64_t across = TilesIn(call.width);
    const int64_t row = tile / across;
    return {row / down, row % down * transforms_.tile,
            tile % across * transforms_.tile};
  }

  Block NewBlock(Range tiles, ScratchUse use) const {
    const int64_t stride = PointStride(tiles.size() * pixel_words_);
    return {tiles, Scratch(use, transforms_.points() * stride), stride};
  }

  template <typename Factor, typename T>
  void PackPanels(const T* weights, int64_t first_column);
  // Copies the pixels under a tile, as [side][side][pixel_words_].
  void StagePatch(const Images& input, Corner corner, Word* patch) const;
  void TransformTile(const Call& call, const Block& block, int64_t tile) const;
  // The 3x3 float weights that were packed for two channels.
  std::array<float, 9> Taps(int64_t column, int64_t channel) const;
  // Computes a tile directly: the transforms spread one infinity or NaN to all
  // of its outputs.
  void RedoTile(const Images& input, Corner corner, Range columns,
                int64_t words, Word* sums) const;
  void RunGroup(const Call& call, const Block& block, Range columns) const;

  const WinogradTransforms transforms_;
  const Staged form_;
  const int64_t depth_;
  const int64_t pixel_words_;
  const int64_t panel_width_;
  const int64_t columns_;
};

template <typename Factor, typename T>
void WinogradConvolution::PackPanels(const T* weights, int64_t first_column) {
  // A few columns side by side, for the compiler to vectorize.
  constexpr int kBatch = 8;
  using Columns = std::array<double, kBatch>;
  const auto combine = [](const std::array<double, 3>& g, const Columns* three,
                          int stride) {
    Columns sum;
    for (int i = 0; i < kBatch; ++i) {
      sum[i] = g[0] * three[0][i] + g[1] * three[stride][i] +
               g[2] * three[2 * stride][i];
    }
    return sum;
  };
  const auto matrix = transforms_.WeightMatrix();
  const int64_t side = transforms_.side();
  const int64_t channels = filter_.in_channels;
  Word* panel = Panel(first_column, 0);
  const int64_t point_stride = Panel(first_column, 1) - panel;
  for (int64_t channel = 0; channel < RoundUp(channels, integer_ ? 2 : 1);
       ++channel) {
    for (int64_t column = 0; column < panel_width_; column += kBatch) {
      std::array<Columns, 9> taps = {};
      const int64_t first = first_column + column;
      const int64_t count =
          channel < channels ? filter_.out_channels - first : 0;
      for (int i = 0; i < std::min<int64_t>(kBatch, count); ++i) {
        const T* from = weights + ((first + i) * channels + channel) * 9;
        for (int tap = 0; tap < 9; ++tap) taps[tap][i] = from[tap];
      }
      Word* to = panel;
      for (int64_t y = 0; y < side; ++y) {
        const std::array<Columns, 3> row = {combine(matrix[y], &taps[0], 3),
                                            combine(matrix[y], &taps[1], 3),
                                            combine(matrix[y], &taps[2], 3)};
        for (int64_t x = 0; x < side; ++x, to += point_stride) {
          const Columns point = combine(matrix[x], row.data(), 1);
          for (int i = 0; i < kBatch; ++i) {
            SetFactor(to, panel_width_, column + i, channel,
                      static_cast<Factor>(point[i]));
          }
        }
      }
    }
  }
}

void WinogradConvolution::StagePatch(const Images& input, Corner corner,
                                     Word* patch) const {
  const Stager stager{input,
                      filter_.in_channels,
                      {0, filter_.in_channels},
                      form_,
                      pixel_words_};
  const int64_t top = corner.y - filter_.vertical.pad_before;
  const int64_t left = corner.x - filter_.horizontal.pad_before;
  const int64_t side = transforms_.side();
  for (int64_t y = 0; y < side; ++y) {
    stager.CopyRow(corner.image, top + y, {left, left + side},
                   patch + y * side * pixel_words_);
  }
}

void WinogradConvolution::TransformTile(const Call& call, const Block& block,
                                        int64_t tile) const {
  const Images& input = call.input;
  const Corner corner = CornerOf(call, tile);
  const int64_t top = corner.y - filter_.vertical.pad_before;
  const int64_t left = corner.x - filter_.horizontal.pad_before;
  const int64_t side = transforms_.side();
  Word* points = block.points + (tile - block.tiles.begin) * pixel_words_;
  if (IsReadable(input, filter_.in_channels, form_) && pixel_words_ == depth_ &&
      top >= 0 && left >= 0 && top + side <= input.height &&
      left + side <= input.width) {
    const Word* pixels = static_cast<const Word*>(input.data) +
                         corner.image * input.batch_stride +
                         top * input.row_stride + left * input.pixel_stride;
    transforms_.TransformInput(pixels, input.row_stride, input.pixel_stride,
                               pixel_words_, points, block.point_stride);
    return;
  }
  const int64_t row_words = side * pixel_words_;
  Word* patch = Scratch(ScratchUse::kTile, side * row_words);
  StagePatch(input, corner, patch);
  transforms_.TransformInput(patch, row_words, pixel_words_, pixel_words_,
                             points, block.point_stride);
}

std::array<float, 9> WinogradConvolution::Taps(int64_t column,
                                               int64_t channel) const {
  const int64_t lane = column % panel_width_;
  const Word* first = Panel(column - lane, 0);
  return transforms_.RecoverWeights(first + channel * panel_width_ + lane,
                                    Panel(column - lane, 1) - first);
}

void WinogradConvolution::RedoTile(const Images& input, Corner corner,
                                   Range columns, int64_t words,
                                   Word* sums) const {
  const int64_t side = transforms_.side();
  const int64_t size = transforms_.tile;
  std::vector<Word> patch(side * side * pixel_words_);
  StagePatch(input, corner, patch.data());
  const auto pixel = [&](int64_t output, int64_t tap) {
    return &patch[((output / size + tap / 3) * side + output % size + tap % 3) *
                  pixel_words_];
  };
  // A window with a NaN needs no arithmetic, and in a network most soon have
  // one.
  std::vector<int64_t> numbers;
  for (int64_t output = 0; output < size * size; ++output) {
    bool has_nan = false;
    for (int64_t tap = 0; tap < 9 && !has_nan; ++tap) {
      has_nan = std::any_of(pixel(output, tap), pixel(output, tap) + depth_,
                            [](float x) { return std::isnan(x); });
    }
    std::fill_n(sums + output * words, words, has_nan ? NAN : 0);
    if (!has_nan) numbers.push_back(output);
  }
  for (int64_t i = 0; i < columns.size() && !numbers.empty(); ++i) {
    for (int64_t channel = 0; channel < depth_; ++channel) {
      const std::array<float, 9> taps = Taps(columns.begin + i, channel);
      for (const int64_t output : numbers) {
        for (int64_t tap = 0; tap < 9; ++tap) {
          sums[output * words + i] += taps[tap] * pixel(output, tap)[channel];
        }
      }
    }
  }
}

// `columns` lie within one group.
void WinogradConvolution::RunGroup(const Call& call, const Block& block,
                                   Range columns) const {
  const int64_t tiles = block.tiles.size();
  const int64_t words = RoundUp(columns.size(), panel_width_ / 2);
  const int64_t point_stride = PointStride(tiles * words);
  Word* products =
      Scratch(ScratchUse::kSums, transforms_.points() * point_stride);
  std::array<const Word*, kMaxBlockTiles> rows;
  for (int64_t i = 0; i < tiles; ++i) rows[i] = block.points + i * pixel_words_;

  int64_t run = 0;
  PanelProduct product{.form = form_,
                       .rows = rows.data(),
                       .row_count = tiles,
                       .runs = &run,
                       .run_length = depth_,
                       .sums_stride = words};
  for (int64_t point = 0; point < transforms_.points(); ++point) {
    run = point * block.point_stride;
    product.next_panel = Panel(columns.begin, point);
    for (int64_t column = 0; column < words; column += panel_width_) {
      product.panel = product.next_panel;
      product.next_panel += panel_width_ * depth_;
      if (column + panel_width_ >= words && point + 1 < transforms_.points()) {
        product.next_panel = Panel(columns.begin, point + 1);
      }
      product.columns = words - column;
      product.sums = products + point * point_stride + column;
      Multiply(product);
    }
  }

  const int64_t size = transforms_.tile;
  Word* outputs = Scratch(ScratchUse::kTile, size * size * words);
  Sums sums = call.sums;
  sums.stride = words;
  for (int64_t i = 0; i < tiles; ++i) {
    transforms_.TransformOutput(products + i * words, point_stride, words,
                                outputs);
    const Corner corner = CornerOf(call, block.tiles.begin + i);
    if (!integer_ && !AreFinite(outputs, size * size * words)) {
      RedoTile(call.input, corner, columns, words, outputs);
    }
    const int64_t count = std::min(size, call.width - corner.x);
    for (int64_t y = 0; y < std::min(size, call.height - corner.y); ++y) {
      const int64_t pixel =
          (corner.image * call.height + corner.y + y) * call.width + corner.x;
      sums.data = outputs + y * size * words;
      Finish(sums, {pixel, pixel + count}, columns, call.epilogue);
    }
  }
}

void WinogradConvolution::Run(const Images& input,
                              const Epilogue& epilogue) const {
  const Call call = NewCall(input, epilogue);
  const int64_t tiles =
      input.batch * TilesIn(call.height) * TilesIn(call.width);
  const int64_t channels = filter_.out_channels;
  const int64_t threads = ThreadCount();
  const auto columns_from = [&](int64_t first, int64_t count) {
    return Range{first, std::min(first + count, channels)};
  };

  if (packed_.bytes() <= kCachedWeightBytes && tiles >= threads * kTileRows) {
    const Partition blocks(
        tiles, RoundUp(CeilDiv(tiles, kPrivateBlockTiles), threads), kTileRows);
    ParallelFor(blocks.size(), [&](int64_t task) {
      const Block block = NewBlock(blocks[task], ScratchUse::kInput);
      for (int64_t tile = block.tiles.begin; tile < block.tiles.end; ++tile) {
        TransformTile(call, block, tile);
      }
      for (int64_t first = 0; first < channels; first += kGroupColumns) {
        RunGroup(call, block, columns_from(first, kGroupColumns));
      }
    });
    return;
  }

  int64_t step = kGroupColumns;
  while (step > panel_width_ && CeilDiv(channels, step) % threads != 0) {
    step /= 2;
  }
  const Partition blocks(tiles, CeilDiv(tiles, kMaxBlockTiles), kTileRows);
  for (int64_t i = 0; i < blocks.size(); ++i) {
    const Block block = NewBlock(blocks[i], ScratchUse::kShared);
    ParallelFor(block.tiles.size(), [&](int64_t tile) {
      TransformTile(call, block, block.tiles.begin + tile);
    });
    ParallelFor(CeilDiv(channels, step), [&](int64_t task) {
      RunGroup(call, block, columns_from(task * step, step));
    });
  }
}

}  // namespace

std::unique_ptr<Convolution> PackWinograd(const Filter& filter,
                                          const Weights& weights,
                                          Algorithm algorithm) {
  return std::make_unique<WinogradConvolution>(filter, weights, algorithm);
}

}  // namespace graft::kernels
