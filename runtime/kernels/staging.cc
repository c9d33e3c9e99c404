#include "graft/runtime/kernels/staging.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/staging.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/dot_products-inl.h"
#include "graft/runtime/kernels/quantization-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Pixels whose channels are adjacent.
struct Pixels {
  InputRows from;
  int64_t count;
  int64_t channels;
  const float* factors;
  int32_t byte_offset;
  Word* to;
  int64_t to_words;
};

// Calls copy(from, to, length) for each run of channels: one for each pixel, or
// one for all if neither side has gaps.
template <typename From, typename To, typename Copy>
HWY_INLINE void ForEachRun(const Pixels& pixels, const Copy& copy) {
  const int64_t from_stride = pixels.from.stride;
  const int64_t to_bytes = pixels.to_words * sizeof(Word);
  const int64_t to_stride = to_bytes / sizeof(To);
  const bool flat = from_stride == pixels.channels &&
                    to_stride == pixels.channels && pixels.factors == nullptr;
  const int64_t length = pixels.channels * (flat ? pixels.count : 1);
  const auto* from = static_cast<const From*>(pixels.from.data);
  auto* to = reinterpret_cast<To*>(pixels.to);
  for (int64_t left = flat ? 1 : pixels.count; left > 0; --left) {
    copy(from, to, length);
    from += from_stride;
    to += to_stride;
  }
}

// Stores read(source of a vector, its first channel, its size) for each vector,
// in whole groups of kUnit.
template <typename From, int64_t kUnit = 1, typename D, typename Read>
HWY_INLINE void Convert(const Pixels& pixels, D d, const Read& read) {
  using To = hn::TFromD<D>;
  ForEachRun<From, To>(pixels, [&](const From* from, To* to,
                                   int64_t length) GRAFT_INLINE_LAMBDA {
    ForEachVector<hn::MaxLanes(D())>(
        length, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
          StoreFirst(read(from + i, i, size), d, to + i, RoundUp(size, kUnit));
        });
  });
}

template <typename From, typename Read>
HWY_INLINE void ConvertLevels(const Pixels& pixels, Staged form,
                              const Read& read) {
  if (form == Staged::kFloatLevels) {
    Convert<From>(pixels, kF32, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return hn::ConvertTo(kF32, read(where...));
    });
  } else if (form == Staged::kByteQuads) {
    const Integers offset = hn::Set(kI32, pixels.byte_offset);
    Convert<From>(pixels, kU8, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return LowBytes(hn::Add(read(where...), offset));
    });
  } else {
    const hn::Rebind<int16_t, FloatTag> d;
    Convert<From>(pixels, d, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return hn::DemoteTo(d, read(where...));
    });
  }
}

void CopyIntegers(const Pixels& pixels, Staged form) {
  const int32_t flip = TopBitOf(pixels.from.element);
  if (form == Staged::kByteQuads) {
    const auto flips = hn::Set(kBytes, flip);
    Convert<uint8_t>(pixels, kBytes,
                     [&](const uint8_t* from, int64_t, int64_t size)
                         GRAFT_INLINE_LAMBDA {
                           return hn::Xor(LoadFirst(kBytes, from, size), flips);
                         });
    return;
  }
  const LevelReader levels(pixels.from.element, pixels.from.quantization);
  if (form == Staged::kLevelPairs) {
    Convert<uint8_t>(
        pixels, kI16,
        [&](const uint8_t* from, int64_t, int64_t size)
            GRAFT_INLINE_LAMBDA { return levels.Pairs(from, size); });
    return;
  }
  Convert<uint8_t>(pixels, kF32,
                   [&](const uint8_t* from, int64_t, int64_t size)
                       GRAFT_INLINE_LAMBDA {
                         return hn::ConvertTo(kF32, levels(from, size));
                       });
}

template <typename From>
void CopyFloats(const Pixels& pixels, Staged form) {
  const float* factors = pixels.factors;
  const auto read = [&](const From* from, int64_t channel,
                        int64_t size) GRAFT_INLINE_LAMBDA {
    const Floats x = LoadAsFloats(from, size);
    if (factors == nullptr) return x;
    return hn::Mul(x, LoadFirst(kF32, factors + channel, size));
  };
  if (form == Staged::kFloats) return Convert<From>(pixels, kF32, read);
  if (form == Staged::kBfloat16Pairs) {
    // A stray NaN in the spare half of a word would outlast its weight of zero.
    return Convert<From, 2>(pixels, kBf16,
                            [&](auto... where) GRAFT_INLINE_LAMBDA {
                              return ToBfloat16(read(where...));
                            });
  }
  const Quantizer quantize(pixels.from.quantization, 0);
  ConvertLevels<From>(pixels, form, [&](auto... where) GRAFT_INLINE_LAMBDA {
    return quantize(read(where...));
  });
}

// Makes the channels of each pixel adjacent, with zeros up to `to_stride`.
template <typename T>
void Interleave(Pixels& pixels, int64_t channel_stride, int64_t to_stride) {
  const int64_t from_stride = pixels.from.stride;
  const int64_t count = pixels.count;
  const int64_t channels = pixels.channels;
  const auto* from = static_cast<const T*>(pixels.from.data);
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  auto* to = reinterpret_cast<T*>(
      Scratch(ScratchUse::kInterleaved, RoundUp(count, kStep) * to_stride));
  if (from_stride == 1 && (to_stride == 3 || to_stride == 4)) {  // Colours.
    ForEachVector<kStep>(
        count, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
          const auto load = [&](int channel) GRAFT_INLINE_LAMBDA {
            return channel < channels
                       ? LoadFirst(d, from + channel * channel_stride + i, size)
                       : hn::Zero(d);
          };
          if (to_stride == 3) {
            hn::StoreInterleaved3(load(0), load(1), load(2), d, to + i * 3);
          } else {
            hn::StoreInterleaved4(load(0), load(1), load(2), load(3), d,
                                  to + i * 4);
          }
        });
  } else {
    if (channels < to_stride) std::fill_n(to, count * to_stride, T{0});
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T* plane = from + channel * channel_stride;
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        to[i * to_stride + channel] = plane[i * from_stride];
      }
    }
  }
  pixels.from.data = to;
  pixels.from.stride = to_stride;
  if (pixels.factors == nullptr) pixels.channels = to_stride;
}

void StageRow(const Stager& stager, int64_t image, int64_t row, Range columns,
              Word* to) {
  const Images& images = stager.images;
  const int64_t words = stager.pixel_words;
  const Range inside{std::max<int64_t>(columns.begin, 0),
                     std::min(columns.end, images.width)};
  const int32_t offset =
      stager.form == Staged::kByteQuads ? ByteOffset(images) : 0;
  const auto pad = [&](Word* first, int64_t pixels) {
    if (pixels > 0) std::memset(first, offset, pixels * words * sizeof(Word));
    return first + pixels * words;
  };
  if (row < 0 || row >= images.height || inside.size() <= 0) {
    pad(to, columns.size());
    return;
  }
  to = pad(to, inside.begin - columns.begin);
  pad(to + inside.size() * words, columns.end - inside.end);

  const int64_t first = image * images.batch_stride + row * images.row_stride +
                        inside.begin * images.pixel_stride +
                        stager.channels.begin * images.channel_stride;
  const InputRows from{
      static_cast<const char*>(images.data) + first * SizeOf(images.element),
      images.pixel_stride, images.element, images.quantization};
  const float* factors = images.factors;
  if (factors != nullptr) {
    factors += image * stager.image_channels + stager.channels.begin;
  }
  Pixels pixels{from, inside.size(), stager.channels.size(), factors, offset,
                to,   words};
  const int64_t stride = words * ChannelsPerWord(stager.form);
  // Pixels far smaller than a vector are best converted as one run.
  const bool scattered =
      images.channel_stride != 1 || (stride <= 4 && from.stride != stride);
  if (images.element == Element::kFloat) {
    if (scattered) Interleave<float>(pixels, images.channel_stride, stride);
    CopyFloats<float>(pixels, stager.form);
  } else if (images.element == Element::kBfloat16) {
    if (scattered) Interleave<uint16_t>(pixels, images.channel_stride, stride);
    CopyFloats<hwy::bfloat16_t>(pixels, stager.form);
  } else {
    if (scattered) Interleave<uint8_t>(pixels, images.channel_stride, stride);
    CopyIntegers(pixels, stager.form);
  }
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(StageRow);

bool IsChannelsLast(const Images& images, Staged form) {
  const Element element = form == Staged::kByteQuads       ? Element::kUint8
                          : form == Staged::kBfloat16Pairs ? Element::kBfloat16
                                                           : Element::kFloat;
  return images.channel_stride == 1 && images.factors == nullptr &&
         images.element == element && form != Staged::kFloatLevels &&
         form != Staged::kLevelPairs;
}

bool IsReadable(const Images& images, int64_t channels, Staged form) {
  return IsChannelsLast(images, form) &&
         reinterpret_cast<uintptr_t>(images.data) % sizeof(Word) == 0 &&
         (channels | images.batch_stride | images.row_stride |
          images.pixel_stride) %
                 ChannelsPerWord(form) ==
             0;
}

void Stager::CopyRow(int64_t image, int64_t row, Range columns,
                     Word* to) const {
  HWY_DYNAMIC_DISPATCH(StageRow)(*this, image, row, columns, to);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
