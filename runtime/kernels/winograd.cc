// Winograd convolution: for each point of the transform, one matrix product of
// [tiles, input channels] and [input channels, output channels].

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/kernels/staging.h"
#include "graft/runtime/kernels/winograd_transforms.h"
#include "hwy/base.h"

namespace graft::kernels {
namespace {

// Output channels whose sums are held at one time.
constexpr int64_t kGroupColumns = 64;
constexpr int64_t kMaxBlockTiles = 9 * kTileRows;
// Where weights stay in some cache, small blocks of tiles are used up while
// they are in the nearest one. Otherwise blocks are large and threads divide
// the weights, which then come from memory as seldom as can be.
constexpr int64_t kSmallBlockTiles = 3 * kTileRows;
constexpr size_t kCachedWeightBytes = 1 << 20;
constexpr int64_t kLeastTilesPerThread = 4 * kTileRows;

// An odd number of cache lines, so that points fall into different cache sets.
int64_t PointStride(int64_t words) {
  return (CeilDiv(words, kWordsPerCacheLine) | 1) * kWordsPerCacheLine;
}

class WinogradConvolution final : public PackedConvolution {
 public:
  WinogradConvolution(const Filter& filter, const Weights& weights,
                      Algorithm algorithm)
      : PackedConvolution(filter, weights, algorithm),
        transforms_{algorithm == Algorithm::kWinograd2 ? 2 : 4, arithmetic_},
        form_(arithmetic_ == Arithmetic::kInt8       ? Staged::kLevelPairs
              : arithmetic_ == Arithmetic::kBfloat16 ? Staged::kBfloat16Pairs
                                                     : Staged::kFloats),
        depth_(WordsFor(filter.in_channels, form_)),
        pixel_words_(RoundUp(depth_, VectorWidth())),
        read_channels_(
            RoundUp(filter.in_channels, transforms_.ChannelsPerStep())),
        panel_width_(PanelWidth()),
        tile_width_(TileWidth()),
        columns_(RoundUp(filter.out_channels, panel_width_)),
        dot_products_(AvailableDotProducts().integers) {
    packed_ = Buffer(columns_ * transforms_.points() * depth_);
    ParallelFor(columns_ / panel_width_, [&](int64_t panel) {
      const int64_t column = panel * panel_width_;
      if (form_ == Staged::kLevelPairs) {
        PackPanels<int16_t>(weights.integers, column);
      } else if (form_ == Staged::kBfloat16Pairs) {
        PackPanels<hwy::bfloat16_t>(weights.floats, column);
      } else {
        PackPanels<float>(weights.floats, column);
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

  // In the calling thread's scratch memory.
  Block BlockOf(Range tiles) const {
    const int64_t stride = PointStride(tiles.size() * pixel_words_);
    return {tiles, Scratch(ScratchUse::kInput, transforms_.points() * stride),
            stride};
  }

  template <typename Factor, typename T>
  void PackPanels(const T* weights, int64_t first_column);
  // Copies the pixels under a tile, as [side][side][read_channels_].
  void StagePatch(const Images& input, Corner corner, Staged form,
                  Word* patch) const;
  // The pixels under a tile: where they lie if they can be read there.
  WinogradTransforms::Pixels PixelsUnder(const Images& input,
                                         Corner corner) const;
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
  const int64_t read_channels_;  // In whole steps of the transform.
  const int64_t panel_width_;
  const int64_t tile_width_;
  const int64_t columns_;
  const bool dot_products_;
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
  for (int64_t channel = 0; channel < depth_ * ChannelsPerWord(form_);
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
            SetFactor(
                to, panel_width_, column + i, channel,
                hwy::ConvertScalarTo<Factor>(static_cast<float>(point[i])));
          }
        }
      }
    }
  }
}

void WinogradConvolution::StagePatch(const Images& input, Corner corner,
                                     Staged form, Word* patch) const {
  const int64_t words = WordsFor(read_channels_, form);
  const Stager stager{
      input, filter_.in_channels, {0, filter_.in_channels}, form, words};
  const int64_t top = corner.y - filter_.vertical.pad_before;
  const int64_t left = corner.x - filter_.horizontal.pad_before;
  const int64_t side = transforms_.side();
  for (int64_t y = 0; y < side; ++y) {
    stager.CopyRow(corner.image, top + y, {left, left + side},
                   patch + y * side * words);
  }
}

WinogradTransforms::Pixels WinogradConvolution::PixelsUnder(
    const Images& input, Corner corner) const {
  const bool integer = arithmetic_ == Arithmetic::kInt8;
  const Staged form = integer ? Staged::kByteQuads : Staged::kFloats;
  const int64_t words = WordsFor(read_channels_, form);
  const int64_t side = transforms_.side();
  Word* patch = Scratch(ScratchUse::kTile, side * side * words);
  WinogradTransforms::Pixels pixels;
  pixels.zero_point = integer ? ByteOffset(input) : 0;
  pixels.channels = read_channels_;
  if (read_channels_ != filter_.in_channels ||
      !(IsChannelsLast(input, form) ||
        (!integer && IsChannelsLast(input, Staged::kBfloat16Pairs)))) {
    StagePatch(input, corner, form, patch);
    pixels.element = integer ? Element::kUint8 : Element::kFloat;
    for (int64_t i = 0; i < side * side; ++i)
      pixels.data[i] = patch + i * words;
    return pixels;
  }
  pixels.element = input.element;
  const int64_t top = corner.y - filter_.vertical.pad_before;
  const int64_t left = corner.x - filter_.horizontal.pad_before;
  if (top < 0 || left < 0 || top + side > input.height ||
      left + side > input.width) {
    std::memset(patch, pixels.zero_point, words * sizeof(Word));
  }
  const int64_t size = SizeOf(input.element);
  const char* image = static_cast<const char*>(input.data) +
                      corner.image * input.batch_stride * size;
  const void** next = pixels.data.data();
  for (int64_t y = top; y < top + side; ++y) {
    for (int64_t x = left; x < left + side; ++x) {
      const bool inside =
          y >= 0 && y < input.height && x >= 0 && x < input.width;
      *next++ =
          inside
              ? image + (y * input.row_stride + x * input.pixel_stride) * size
              : static_cast<const void*>(patch);
    }
  }
  return pixels;
}

void WinogradConvolution::TransformTile(const Call& call, const Block& block,
                                        int64_t tile) const {
  transforms_.TransformInput(
      PixelsUnder(call.input, CornerOf(call, tile)),
      block.points + (tile - block.tiles.begin) * pixel_words_,
      block.point_stride);
}

std::array<float, 9> WinogradConvolution::Taps(int64_t column,
                                               int64_t channel) const {
  const int64_t lane = column % panel_width_;
  return transforms_.RecoverWeights([&](int64_t point) {
    const Word* panel = Panel(column - lane, point);
    if (form_ == Staged::kFloats) return panel[channel * panel_width_ + lane];
    const auto pair = std::bit_cast<std::array<hwy::bfloat16_t, 2>>(
        panel[channel / 2 * panel_width_ + lane]);
    return hwy::F32FromBF16(pair[channel % 2]);
  });
}

void WinogradConvolution::RedoTile(const Images& input, Corner corner,
                                   Range columns, int64_t words,
                                   Word* sums) const {
  const int64_t side = transforms_.side();
  const int64_t size = transforms_.tile;
  const int64_t channels = filter_.in_channels;
  std::vector<Word> patch(side * side * read_channels_);
  StagePatch(input, corner, Staged::kFloats, patch.data());
  const auto pixel = [&](int64_t output, int64_t tap) {
    return &patch[((output / size + tap / 3) * side + output % size + tap % 3) *
                  read_channels_];
  };
  // A window with a NaN needs no arithmetic, and in a network most soon have
  // one.
  std::vector<int64_t> numbers;
  for (int64_t output = 0; output < size * size; ++output) {
    bool has_nan = false;
    for (int64_t tap = 0; tap < 9 && !has_nan; ++tap) {
      has_nan = std::any_of(pixel(output, tap), pixel(output, tap) + channels,
                            [](float x) { return std::isnan(x); });
    }
    std::fill_n(sums + output * words, words, has_nan ? NAN : 0);
    if (!has_nan) numbers.push_back(output);
  }
  for (int64_t i = 0; i < columns.size() && !numbers.empty(); ++i) {
    for (int64_t channel = 0; channel < channels; ++channel) {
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
                       .integer_dot_products = dot_products_,
                       .rows = rows.data(),
                       .row_count = tiles,
                       .runs = &run,
                       .run_length = depth_,
                       .panel_stride = panel_width_ * depth_,
                       .next_panel_stride = panel_width_ * depth_,
                       .sums_stride = words};
  for (int64_t point = 0; point < transforms_.points(); ++point) {
    run = point * block.point_stride;
    product.next_panel = Panel(columns.begin, point);
    for (int64_t column = 0; column < words; column += tile_width_) {
      product.panel = product.next_panel;
      product.columns = std::min(tile_width_, words - column);
      product.next_panel += product.columns * depth_;
      if (column + tile_width_ >= words && point + 1 < transforms_.points()) {
        product.next_panel = Panel(columns.begin, point + 1);
      }
      product.sums = products + point * point_stride + column;
      Multiply(product);
    }
  }

  const int64_t size = transforms_.tile;
  Word* outputs = Scratch(ScratchUse::kTile, size * size * words);
  WithFinishRows(call.finishing, columns, [&](FinishRows finish) {
    for (int64_t i = 0; i < tiles; ++i) {
      transforms_.TransformOutput(products + i * words, point_stride, words,
                                  outputs);
      const Corner corner = CornerOf(call, block.tiles.begin + i);
      if (arithmetic_ != Arithmetic::kInt8 &&
          !AreFinite(outputs, size * size * words)) {
        RedoTile(call.input, corner, columns, words, outputs);
      }
      const int64_t count = std::min(size, call.width - corner.x);
      for (int64_t y = 0; y < std::min(size, call.height - corner.y); ++y) {
        const int64_t pixel =
            (corner.image * call.height + corner.y + y) * call.width + corner.x;
        finish(outputs + y * size * words, words, {pixel, pixel + count});
      }
    }
  });
}

void WinogradConvolution::Run(const Images& input,
                              const Epilogue& epilogue) const {
  const Call call = NewCall(input, epilogue);
  const int64_t tiles =
      input.batch * TilesIn(call.height) * TilesIn(call.width);
  const int64_t channels = filter_.out_channels;
  const int64_t threads = ThreadCount();
  const bool cached =
      packed_.bytes() <= kCachedWeightBytes && tiles >= threads * kTileRows;
  int64_t parts = CeilDiv(tiles, cached ? kSmallBlockTiles : kMaxBlockTiles);
  if (cached || tiles >= threads * kLeastTilesPerThread) {
    parts = RoundUp(parts, threads);
  }
  const Partition blocks(tiles, parts, kTileRows);
  int64_t step = kGroupColumns;
  while (step > panel_width_ &&
         blocks.size() * CeilDiv(channels, step) % threads != 0) {
    step /= 2;
  }
  // A small block is not worth transforming again for a part of its columns.
  const int64_t task_columns = cached ? channels : step;
  ParallelForGroups(
      blocks.size(), CeilDiv(channels, task_columns),
      [&](int64_t index, int64_t task, bool fresh) {
        const Block block = BlockOf(blocks[index]);
        for (int64_t i = block.tiles.begin; fresh && i < block.tiles.end; ++i) {
          TransformTile(call, block, i);
        }
        const int64_t end = std::min((task + 1) * task_columns, channels);
        for (int64_t i = task * task_columns; i < end; i += kGroupColumns) {
          RunGroup(call, block, {i, std::min(i + kGroupColumns, end)});
        }
      });
}

}  // namespace

std::unique_ptr<Convolution> PackWinograd(const Filter& filter,
                                          const Weights& weights,
                                          Algorithm algorithm) {
  return std::make_unique<WinogradConvolution>(filter, weights, algorithm);
}

}  // namespace graft::kernels
