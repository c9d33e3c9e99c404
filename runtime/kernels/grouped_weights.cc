#include "graft/runtime/kernels/grouped_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/kernels/finish.h"
#include "graft/runtime/kernels/grouped_product.h"
#include "graft/runtime/kernels/matrix.h"
#include "graft/runtime/kernels/multiply.h"
#include "hwy/base.h"

namespace graft::kernels {
namespace {

constexpr int64_t kBlockRows = 16 * kTileRows;
constexpr int64_t kLeastRowsPerThread = 4 * kTileRows;
constexpr int64_t kBlockColumns = 128;
// Output channels whose weights are unpacked at one time.
constexpr int64_t kChannelsRead = 1024;

class GroupedLinear final : public Convolution {
 public:
  GroupedLinear(const GroupedWeights& weights,
                absl::FunctionRef<GroupedWeights::Rows(Range)> read)
      : layout_{.depth = weights.in_channels,
                .unit = weights.block_size > 0
                            ? std::min(weights.block_size, weights.group_size)
                            : weights.group_size,
                .block_size = weights.block_size,
                .panel_width = PanelWidth(),
                .four_bits = weights.four_bits,
                .half_scales = weights.half_scales,
                .dot_products = AvailableDotProducts().integers},
        columns_(weights.out_channels),
        bias_(columns_ + kSpareColumns),
        packed_(CeilDiv(columns_, layout_.panel_width) *
                layout_.panel_words()) {
    if (weights.bias != nullptr)
      std::copy_n(weights.bias, columns_, bias_.begin());
    const int64_t width = layout_.panel_width;
    const int64_t groups = CeilDiv(layout_.depth, weights.group_size);
    for (int64_t first = 0; first < columns_; first += kChannelsRead) {
      const int64_t count = std::min(kChannelsRead, columns_ - first);
      const GroupedWeights::Rows rows = read({first, first + count});
      ParallelFor(CeilDiv(count, width), [&](int64_t index) {
        Word* panel = Panel(first + index * width);
        std::fill_n(panel, layout_.panel_words(), Word{0});
        for (int64_t i = index * width;
             i < std::min(count, (index + 1) * width); ++i) {
          PackColumn({rows.integers + i * groups * weights.group_size,
                      rows.scales + i * groups},
                     weights.group_size, i % width, panel);
        }
      });
    }
  }

  void Run(const Images& input, const Epilogue& epilogue) const override {
    RunWithOthers({{this, input, epilogue}});
  }

  bool RunWithOthers(absl::Span<const BoundLayer> layers) const override {
    const int64_t threads = ThreadCount();
    absl::InlinedVector<const GroupedLinear*, 4> all;
    absl::InlinedVector<Finishing, 4> finishings;
    absl::InlinedVector<Partition, 4> blocks;
    for (const BoundLayer& bound : layers) {
      const auto* other = dynamic_cast<const GroupedLinear*>(bound.layer);
      if (other == nullptr || !layout_.RoundsAs(other->layout_)) return false;
      all.push_back(other);
      finishings.push_back(
          Finishing::OfFloats(other->bias_.data(), bound.epilogue));
      blocks.emplace_back(
          other->columns_,
          RoundUp(CeilDiv(other->columns_, kBlockColumns), threads),
          layout_.panel_width);
    }
    const Images& input = layers.front().input;
    int64_t row_parts = CeilDiv(input.width, kBlockRows);
    // A thread that keeps to its own rows rounds no others.
    if (layout_.block_size > 0 &&
        input.width >= threads * kLeastRowsPerThread) {
      row_parts = RoundUp(row_parts, threads);
    }
    ParallelForBlocks(Partition(input.width, row_parts, kTileRows), blocks,
                      [&](Range rows, size_t layer, Range columns, bool fresh) {
                        all[layer]->RunBlock(input, finishings[layer], rows,
                                             columns, fresh);
                      });
    return true;
  }

  Algorithm algorithm() const override { return Algorithm::kGroupedWeights; }
  size_t packed_bytes() const override { return packed_.bytes(); }

 private:
  Word* Panel(int64_t column) const {
    return packed_.data() +
           column / layout_.panel_width * layout_.panel_words();
  }

  void PackColumn(GroupedWeights::Rows row, int64_t group_size, int64_t column,
                  Word* panel) const {
    constexpr int64_t kStep = GroupedLayout::kStep;
    // Adds the offset to eight weights at once, without a carry between them.
    constexpr uint64_t kTopBits = 0x8080808080808080;
    constexpr uint64_t kLowHalves = 0x0f0f0f0f0f0f0f0f;
    for (int64_t first = 0; first < layout_.depth; first += layout_.unit) {
      const int64_t count = std::min(layout_.unit, layout_.depth - first);
      for (int64_t i = 0; i < layout_.steps() * kStep; i += kStep) {
        uint64_t bytes = 0;
        if (i + kStep <= count) {
          std::memcpy(&bytes, row.integers + first + i, kStep);
        } else if (i < count) {
          std::memcpy(&bytes, row.integers + first + i, count - i);
        }
        bytes = layout_.four_bits ? (bytes ^ (kTopBits >> 4)) & kLowHalves
                                  : bytes ^ kTopBits;
        auto quads = std::bit_cast<std::array<uint32_t, 2>>(bytes);
        if (layout_.four_bits) {
          quads[0] |= quads[1] << 4;
        } else {
          std::memcpy(panel + layout_.panel_width + column, &quads[1],
                      sizeof(Word));
        }
        std::memcpy(panel + column, quads.data(), sizeof(Word));
        panel += layout_.step_words();
      }
      const float scale = row.scales[first / group_size];
      if (layout_.half_scales) {
        const hwy::float16_t half = hwy::F16FromF32(scale);
        std::memcpy(reinterpret_cast<char*>(panel) + column * sizeof(half),
                    &half, sizeof(half));
      } else {
        panel[column] = scale;
      }
      panel += layout_.unit_words() - layout_.steps() * layout_.step_words();
    }
  }

  void RunBlock(const Images& input, const Finishing& finishing, Range rows,
                Range columns, bool fresh) const {
    constexpr int64_t kStride = kBlockColumns + kWordsPerCacheLine;
    std::array<const float*, kBlockRows> starts;
    for (int64_t i = 0; i < rows.size(); ++i) {
      starts[i] = static_cast<const float*>(input.data) +
                  (rows.begin + i) * input.pixel_stride;
    }
    const bool rounds = layout_.block_size > 0;
    // The rounded rows, or else one decoded panel.
    Word* staged = Scratch(ScratchUse::kInput,
                           rounds ? rows.size() * layout_.row_words()
                                  : layout_.depth * layout_.panel_width);
    for (int64_t i = 0; rounds && fresh && i < rows.size(); ++i) {
      RoundRow(layout_, starts[i], staged + i * layout_.row_words());
    }
    float* sums = Scratch(ScratchUse::kSums, rows.size() * kStride);
    for (int64_t i = 0; i < columns.size(); i += layout_.panel_width) {
      const Word* panel = Panel(columns.begin + i);
      if (rounds) {
        MultiplyRounded(layout_, staged, rows.size(), panel, sums + i, kStride);
        continue;
      }
      DecodePanel(layout_, panel, staged);
      MultiplyOnThisThread({starts.data(),
                            rows.size(),
                            layout_.depth,
                            {staged, layout_.depth},
                            layout_.panel_width,
                            sums + i,
                            kStride});
    }
    WithFinishRows(finishing, columns,
                   [&](FinishRows finish) { finish(sums, kStride, rows); });
  }

  const GroupedLayout layout_;
  const int64_t columns_;
  std::vector<float> bias_;
  Buffer packed_;
};

}  // namespace

std::unique_ptr<Convolution> PackGroupedWeights(
    const GroupedWeights& weights,
    absl::FunctionRef<GroupedWeights::Rows(Range)> read) {
  return std::make_unique<GroupedLinear>(weights, read);
}

}  // namespace graft::kernels
