#include "graft/runtime/kernels/depthwise_slide.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/depthwise_slide.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/finish-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Reads kVectors vectors of channels from a few rows, into words.
template <Staged kForm, int kVectors>
struct ColumnReader {
  static constexpr int64_t kElementBytes =
      sizeof(Word) / ChannelsPerWord(kForm);

  // What a word has beyond `rows` meets weights of zero.
  HWY_INLINE void Read(const uint8_t* const* from, int rows, int64_t at,
                       Floats (&words)[kVectors]) const {
    if constexpr (kForm == Staged::kFloats) {
      Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
        words[i] = Load(kF32, from[0] + at, i);
      });
    } else if (rows == 1) {
      const hn::Rebind<hwy::UnsignedFromSize<kElementBytes>, FloatTag> d;
      Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
        words[i] =
            hn::BitCast(kF32, hn::PromoteTo(kI32, Load(d, from[0] + at, i)));
      });
    } else if constexpr (kForm == Staged::kBfloat16Pairs) {
      const hn::Repartition<uint16_t, FloatTag> d;
      Unrolled<CeilDiv(kVectors, 2)>([&](int i) GRAFT_INLINE_LAMBDA {
        const auto a = Opaque(Load(d, from[0] + at, i));
        const auto b = Opaque(Load(d, from[1] + at, i));
        words[2 * i] = hn::BitCast(kF32, hn::InterleaveWholeLower(d, a, b));
        if (2 * i + 1 == kVectors) return;
        words[2 * i + 1] = hn::BitCast(kF32, hn::InterleaveWholeUpper(d, a, b));
      });
    } else {
      hn::Vec<decltype(kBytes)> row[4];
      Unrolled<4>([&](int i) GRAFT_INLINE_LAMBDA {
        row[i] =
            i < rows
                ? InBlockOrder</*kUndo=*/false>(Load(kBytes, from[i] + at, 0))
                : row[0];
      });
      const auto zip = [](auto a, auto b, bool upper) GRAFT_INLINE_LAMBDA {
        const hn::DFromV<decltype(a)> d;
        return Opaque(hn::BitCast(kI16, upper ? hn::InterleaveUpper(d, a, b)
                                              : hn::InterleaveLower(d, a, b)));
      };
      Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
        words[i] = hn::BitCast(kF32, zip(zip(row[0], row[1], i >= 2),
                                         zip(row[2], row[3], i >= 2), i % 2));
      });
    }
  }

  // The index-th vector of `d` in a pixel.
  template <typename D>
  HWY_INLINE hn::Vec<D> Load(D d, const uint8_t* pixel, int index) const {
    constexpr int64_t kSize = hn::MaxLanes(D());
    const auto* from =
        reinterpret_cast<const hn::TFromD<D>*>(pixel) + index * kSize;
    return (index + 1) * kSize < kVectors * kLanes
               ? hn::LoadU(d, from)
               : LoadFirst(d, from, channels - index * kSize);
  }

  int64_t channels;
};

template <Staged kForm>
HWY_INLINE Floats AddProducts(Floats sum, Floats inputs, Floats weights) {
  if constexpr (kForm == Staged::kByteQuads) {
    return AddByteProducts(sum, inputs, weights);
  } else if constexpr (kForm == Staged::kFloats) {
    return hn::MulAdd(inputs, weights, sum);
  } else {
    return AddBfloat16Products(sum, inputs, weights);
  }
}

// One row of outputs, for a few vectors of channels.
struct Row {
  const uint8_t* inputs[5];  // The first pixel under each row of the window.
  int64_t pixel_bytes;
  int64_t input_width;
  int64_t pad;  // Before the first pixel.
  int64_t width;
  int64_t channels;
  const Finisher* finisher;  // Null if the sums are stored.
  int64_t first_pixel;       // Among those of the whole output.
  Floats padding;            // A column outside of the image.
  Floats initial[kFinishedVectors];
};

// So many vectors of channels slide together. The weights of floats take the
// most registers.
constexpr int VectorsFor(Staged form) {
  return form == Staged::kFloats ? 2 : kFinishedVectors;
}

// Finishes the sums, or writes them as [width][VectorsFor(kForm)][kLanes].
template <Staged kForm, int kSize, int kStride, int kVectors>
HWY_NOINLINE void SlideAlong(const Row& row, const Word* __restrict weights,
                             Word* __restrict to) {
  constexpr int kRowsPerWord = ChannelsPerWord(kForm);
  constexpr int kWords = WordsFor(kSize, kForm);
  // The windows that a column is in. The oldest is the last.
  constexpr int kOpen = CeilDiv(kSize, kStride);
  const ColumnReader<kForm, kVectors> reader{row.channels};
  const uint8_t* inputs[kSize];
  std::copy_n(row.inputs, kSize, inputs);
  const Finisher* finisher = row.finisher;
  const int64_t first_pixel = row.first_pixel;
  const int64_t width = row.width;
  const int64_t pixel_bytes = row.pixel_bytes;
  const auto input_width = static_cast<uint64_t>(row.input_width);

  Floats sums[kOpen][kVectors];
  Unrolled<kOpen * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
    sums[i / kVectors][i % kVectors] = hn::Zero(kF32);
  });
  int64_t column = -row.pad;
  for (int64_t x = 1 - kOpen; x < width; ++x) {
    Unrolled<kOpen * kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      const int age = kOpen - 1 - i / kVectors;
      sums[age][i % kVectors] = age > 0 ? sums[age - 1][i % kVectors]
                                : kForm == Staged::kByteQuads
                                    ? row.initial[i % kVectors]
                                    : hn::Zero(kF32);
    });
    Unrolled<kStride * kWords>([&](int i) GRAFT_INLINE_LAMBDA {
      const int step = i / kWords;
      const int word = i % kWords;
      Floats words[kVectors];
      if (HWY_LIKELY(static_cast<uint64_t>(column + step) < input_width)) {
        reader.Read(inputs + word * kRowsPerWord,
                    std::min(kRowsPerWord, kSize - word * kRowsPerWord),
                    (column + step) * pixel_bytes, words);
      } else {
        std::fill_n(words, kVectors, row.padding);
      }
      Unrolled<kOpen * kVectors>([&](int j) GRAFT_INLINE_LAMBDA {
        const int vector = j % kVectors;
        const int tap = j / kVectors * kStride + step;
        if (tap >= kSize) return;
        Floats& sum = sums[j / kVectors][vector];
        sum = AddProducts<kForm>(
            sum, words[vector],
            hn::Load(kF32, weights + ((vector * kWords + word) * kSize + tap) *
                                         kLanes));
      });
    });
    column += kStride;
    if (x < 0) continue;
    if (kForm != Staged::kByteQuads && finisher != nullptr) {
      finisher->FinishInRegisters</*kInteger=*/false, 1, kVectors>(
          sums[kOpen - 1], first_pixel + x);
      continue;
    }
    Unrolled<kVectors>([&](int i) GRAFT_INLINE_LAMBDA {
      hn::Store(sums[kOpen - 1][i], kF32, to + i * kLanes);
    });
    to += VectorsFor(kForm) * kLanes;
  }
}

using RowFunction = void (*)(const Row&, const Word*, Word*);

template <Staged kForm, int kVectors = VectorsFor(kForm)>
RowFunction RowFunctionFor(const Slide& slide, int64_t channels) {
  if constexpr (kVectors > 1) {
    if (channels <= (kVectors - 1) * kLanes) {
      return RowFunctionFor<kForm, kVectors - 1>(slide, channels);
    }
  }
  if (slide.size == 3) {
    return slide.stride == 1 ? SlideAlong<kForm, 3, 1, kVectors>
                             : SlideAlong<kForm, 3, 2, kVectors>;
  }
  return slide.stride == 1 ? SlideAlong<kForm, 5, 1, kVectors>
                           : SlideAlong<kForm, 5, 2, kVectors>;
}

template <Staged kForm>
void SlideOver(const DepthwiseBand& band) {
  constexpr int64_t kStep = VectorsFor(kForm) * kLanes;
  const Images& input = band.input;
  const Slide& down = band.filter.vertical;
  const Slide& across = band.filter.horizontal;
  const int64_t height = down.OutputSize(input.height);
  const int64_t width = across.OutputSize(input.width);
  const int64_t element_bytes = SizeOf(input.element);
  const int64_t pixel_bytes = input.pixel_stride * element_bytes;
  const int32_t zero = kForm == Staged::kByteQuads ? ByteOffset(input) : 0;

  const int64_t row_bytes =
      (input.width - 1) * pixel_bytes + band.channels.size() * element_bytes;
  auto* outside = reinterpret_cast<uint8_t*>(
      Scratch(ScratchUse::kInput, CeilDiv(row_bytes, sizeof(Word))));
  const auto top_of = [&](int64_t y) {
    return y * down.stride - down.pad_before;
  };
  if (top_of(band.rows.begin) < 0 ||
      top_of(band.rows.end - 1) + down.size > input.height) {
    std::memset(outside, zero, row_bytes);
  }
  // Short rows are finished a few at a time.
  constexpr int64_t kFinishedPixels = 48;
  Word* sums = Scratch(ScratchUse::kSums, (kFinishedPixels + width) * kStep);

  for (int64_t first = band.channels.begin; first < band.channels.end;
       first += kStep) {
    const Range channels{first, std::min(first + kStep, band.channels.end)};
    const Finisher finisher(band.finishing, channels);
    // The constants that round integer sums would crowd out the weights.
    const bool in_registers =
        kForm != Staged::kByteQuads && finisher.suits_registers();
    Row row{.pixel_bytes = pixel_bytes,
            .input_width = input.width,
            .pad = across.pad_before,
            .width = width,
            .channels = channels.size(),
            .finisher = in_registers ? &finisher : nullptr,
            .padding = hn::BitCast(kF32, hn::Set(kBytes, zero))};
    if constexpr (kForm == Staged::kByteQuads) {
      Unrolled<kFinishedVectors>([&](int i) GRAFT_INLINE_LAMBDA {
        row.initial[i] =
            CancelledOffsets(band.weight_sums + first + i * kLanes, zero);
      });
    }
    const Word* weights =
        band.weights + first * WordsFor(down.size, kForm) * across.size;
    const RowFunction slide = RowFunctionFor<kForm>(across, channels.size());
    const uint8_t* image =
        static_cast<const uint8_t*>(input.data) +
        (band.image * input.batch_stride + first) * element_bytes;
    Range pixels;
    pixels.begin = pixels.end = (band.image * height + band.rows.begin) * width;
    for (int64_t y = band.rows.begin; y < band.rows.end; ++y) {
      for (int64_t i = 0; i < down.size; ++i) {
        const int64_t source = top_of(y) + i;
        row.inputs[i] = source >= 0 && source < input.height
                            ? image + source * input.row_stride * element_bytes
                            : outside;
      }
      row.first_pixel = (band.image * height + y) * width;
      slide(row, weights, sums + pixels.size() * kStep);
      if (in_registers) continue;
      pixels.end += width;
      if (pixels.size() < kFinishedPixels && y + 1 < band.rows.end) continue;
      finisher.FinishRows(sums, kStep, pixels);
      pixels.begin = pixels.end;
    }
  }
}

void SlideBand(const DepthwiseBand& band) {
  if (band.form == Staged::kByteQuads) {
    return SlideOver<Staged::kByteQuads>(band);
  }
  if (band.form == Staged::kFloats) return SlideOver<Staged::kFloats>(band);
  SlideOver<Staged::kBfloat16Pairs>(band);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(SlideBand);

bool CanSlide(const Filter& filter) {
  const Slide& across = filter.horizontal;
  return (across.size == 3 || across.size == 5) && across.stride <= 2 &&
         filter.vertical.size == across.size && across.dilation == 1 &&
         filter.vertical.dilation == 1;
}

void SlideWindow(const DepthwiseBand& band) {
  HWY_DYNAMIC_DISPATCH(SlideBand)(band);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
