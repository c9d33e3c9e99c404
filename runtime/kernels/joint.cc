#include "graft/runtime/kernels/joint.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/packed_convolution.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {
namespace {

// All that lies between the layers, at one time.
constexpr int64_t kBandBytes = 256 << 10;

const RowwiseConvolution& Rowwise(const BoundLayer& bound) {
  return static_cast<const RowwiseConvolution&>(*bound.layer);
}

// The rows of its input that `rows` of a layer's output read.
Range RowsUnder(const BoundLayer& bound, Range rows) {
  const Range padded = InputsOf(Rowwise(bound).filter().vertical, rows);
  const auto inside = [&](int64_t row) {
    return std::clamp<int64_t>(row, 0, bound.input.height);
  };
  return {inside(padded.begin), inside(padded.end)};
}

int64_t RowBytes(const Images& images) {
  return images.row_stride * SizeOf(images.element);
}

// For each layer but the first, room for the input of `rows` of the last one's
// output.
absl::InlinedVector<int64_t, 4> WordsBetween(
    absl::Span<const BoundLayer> layers, int64_t rows) {
  absl::InlinedVector<int64_t, 4> words(layers.size());
  for (size_t i = layers.size() - 1; i > 0; --i) {
    rows = InputsOf(Rowwise(layers[i]).filter().vertical, {0, rows}).size();
    words[i] = RoundUp(CeilDiv(rows * RowBytes(layers[i].input), sizeof(Word)),
                       kWordsPerCacheLine);
  }
  return words;
}

int64_t Sum(absl::Span<const int64_t> terms) {
  return std::accumulate(terms.begin(), terms.end(), int64_t{0});
}

// One thread's way down one image.
class Descent {
 public:
  Descent(absl::Span<const BoundLayer> layers, int64_t image,
          absl::Span<const int64_t> words)
      : layers_(layers.begin(), layers.end()) {
    Word* next = Scratch(ScratchUse::kBands, Sum(words));
    for (const int64_t count : words) {
      windows_.push_back({reinterpret_cast<char*>(next)});
      next += count;
    }
    for (BoundLayer& bound : layers_) {
      bound.input.batch = 1;
      Skip(bound.epilogue.residual, image * PixelsOf(bound));
    }
    Images& input = layers_.front().input;
    input.data = static_cast<const char*>(input.data) +
                 image * input.batch_stride * SizeOf(input.element);
    Skip(layers_.back().epilogue.output, image * PixelsOf(layers_.back()));
  }

  // Makes `rows` of the output of a layer, and first what those read.
  void Make(size_t index, Range rows) {
    BoundLayer& bound = layers_[index];
    if (index > 0) {
      Window& window = windows_[index];
      const Range read = RowsUnder(bound, rows);
      const Range fresh{std::max(read.begin, window.rows.end), read.end};
      const int64_t row_bytes = RowBytes(bound.input);
      if (fresh.begin > read.begin) {
        std::memmove(window.data,
                     window.data + (read.begin - window.rows.begin) * row_bytes,
                     (fresh.begin - read.begin) * row_bytes);
      }
      window.rows = read;
      // Where the image would start. Nothing outside the window is touched.
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      void* image = reinterpret_cast<void*>(
          reinterpret_cast<uintptr_t>(window.data) - read.begin * row_bytes);
      bound.input.data = layers_[index - 1].epilogue.output.data = image;
      if (fresh.size() > 0) Make(index - 1, fresh);
    }
    Rowwise(bound).RunRows(bound.input, bound.epilogue, rows);
  }

 private:
  // The rows of a layer's input that are at hand.
  struct Window {
    char* data;
    Range rows = {};
  };

  static int64_t PixelsOf(const BoundLayer& bound) {
    const Filter& filter = Rowwise(bound).filter();
    return filter.vertical.OutputSize(bound.input.height) *
           filter.horizontal.OutputSize(bound.input.width);
  }

  template <typename Void>
  static void Skip(BasicRows<Void>& matrix, int64_t rows) {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    if (matrix.data == nullptr) return;
    matrix.data = static_cast<Byte*>(matrix.data) +
                  rows * matrix.stride * SizeOf(matrix.element);
  }

  absl::InlinedVector<BoundLayer, 4> layers_;
  absl::InlinedVector<Window, 4> windows_;
};

}  // namespace

void RunSideBySide(absl::Span<const BoundLayer> layers) {
  if (layers.front().layer->RunWithOthers(layers)) return;
  for (const BoundLayer& bound : layers) {
    bound.layer->Run(bound.input, bound.epilogue);
  }
}

bool CanRunInBands(const Convolution& layer) {
  return dynamic_cast<const RowwiseConvolution*>(&layer) != nullptr;
}

void RunInBands(absl::Span<const BoundLayer> layers) {
  const BoundLayer& last = layers.back();
  const int64_t height =
      Rowwise(last).filter().vertical.OutputSize(last.input.height);
  // Each part computes again the rows that it shares with the one above.
  const int64_t batch = last.input.batch;
  const Partition parts(height, ThreadCount() / std::gcd(batch, ThreadCount()));
  int64_t band = 1;
  while (band < parts.longest() &&
         Sum(WordsBetween(layers, band + 1)) * SizeOf(Element::kFloat) <=
             kBandBytes) {
    ++band;
  }
  const auto words = WordsBetween(layers, band);
  ParallelFor(batch * parts.size(), [&](int64_t task) {
    Descent descent(layers, task / parts.size(), words);
    const Range rows = parts[task % parts.size()];
    for (int64_t row = rows.begin; row < rows.end; row += band) {
      descent.Make(layers.size() - 1, {row, std::min(row + band, rows.end)});
    }
  });
}

}  // namespace graft::kernels
