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

// Stores read(source of a vector, its first channel, its size) for each vector.
template <typename From, typename D, typename Read>
HWY_INLINE void Convert(const Pixels& pixels, D d, const Read& read) {
  using To = hn::TFromD<D>;
  const int64_t from_stride = pixels.from.stride;
  const int64_t to_bytes = pixels.to_words * sizeof(Word);
  const int64_t to_stride = to_bytes / sizeof(To);
  const bool flat = from_stride == pixels.channels &&
                    to_stride == pixels.channels && pixels.factors == nullptr;
  const int64_t length = pixels.channels * (flat ? pixels.count : 1);
  const auto* from = static_cast<const From*>(pixels.from.data);
  auto* to = reinterpret_cast<To*>(pixels.to);
  for (int64_t left = flat ? 1 : pixels.count; left > 0; --left) {
    ForEachVector(length, [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
      StoreFirst(read(from + i, i, size), d, to + i, size);
    });
    from += from_stride;
    to += to_stride;
  }
}

template <typename From, typename Read>
HWY_INLINE void ConvertLevels(const Pixels& pixels, Staged form,
                              const Read& read) {
  if (form == Staged::kFloatLevels) {
    Convert<From>(pixels, kF32, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return hn::ConvertTo(kF32, read(where...));
    });
  } else if (form == Staged::kByteQuads) {
    const hn::RebindToUnsigned<FloatTag> d;
    const Integers offset = hn::Set(kI32, pixels.byte_offset);
    Convert<From>(pixels, kU8, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return hn::TruncateTo(kU8,
                            hn::BitCast(d, hn::Add(read(where...), offset)));
    });
  } else {
    const hn::Rebind<int16_t, FloatTag> d;
    Convert<From>(pixels, d, [&](auto... where) GRAFT_INLINE_LAMBDA {
      return hn::DemoteTo(d, read(where...));
    });
  }
}

// The commonest conversion for integers, at twice the width of the others.
bool WidenBytes(const Pixels& pixels) {
  constexpr int64_t kStep = 2 * kLanes;
  const bool flat = pixels.from.stride == pixels.channels &&
                    pixels.to_words * 2 == pixels.channels;
  const int64_t length = pixels.channels * (flat ? pixels.count : 1);
  if (length < kStep) return false;
  const int16_t flip = pixels.from.element == Element::kInt8 ? 128 : 0;
  const auto flips = hn::Set(kI16, flip);
  const auto zero = hn::Set(kI16, pixels.from.quantization.zero_point + flip);
  const hn::Rebind<uint8_t, decltype(kI16)> d;
  for (int64_t pixel = flat ? 0 : pixels.count - 1; pixel >= 0; --pixel) {
    const auto* from = static_cast<const uint8_t*>(pixels.from.data) +
                       pixel * pixels.from.stride;
    auto* to = reinterpret_cast<int16_t*>(pixels.to + pixel * pixels.to_words);
    for (int64_t next = 0; next < length; next += kStep) {
      const int64_t i = std::min(next, length - kStep);  // The last overlaps.
      const auto bytes = hn::PromoteTo(kI16, hn::LoadU(d, from + i));
      hn::StoreU(hn::Sub(hn::Xor(bytes, flips), zero), kI16, to + i);
    }
  }
  return true;
}

void CopyBytes(const Pixels& pixels) {
  const int64_t to_stride = pixels.to_words * sizeof(Word);
  const bool flat =
      pixels.from.stride == pixels.channels && to_stride == pixels.channels;
  const int64_t length = pixels.channels * (flat ? pixels.count : 1);
  const uint8_t flip = pixels.from.element == Element::kInt8 ? 128 : 0;
  for (int64_t pixel = flat ? 0 : pixels.count - 1; pixel >= 0; --pixel) {
    const auto* from = static_cast<const uint8_t*>(pixels.from.data) +
                       pixel * pixels.from.stride;
    std::transform(from, from + length,
                   reinterpret_cast<uint8_t*>(pixels.to) + pixel * to_stride,
                   [flip](uint8_t byte) { return byte ^ flip; });
  }
}

void CopyPixels(const Pixels& pixels, Staged form) {
  if (pixels.from.element != Element::kFloat) {
    if (form == Staged::kByteQuads) return CopyBytes(pixels);
    if (form == Staged::kLevelPairs && WidenBytes(pixels)) return;
    const LevelReader levels(pixels.from.element, pixels.from.quantization);
    ConvertLevels<uint8_t>(
        pixels, form,
        [&](const uint8_t* from, int64_t, int64_t size)
            GRAFT_INLINE_LAMBDA { return levels(from, size); });
    return;
  }
  const float* factors = pixels.factors;
  const auto read = [&](const float* from, int64_t channel,
                        int64_t size) GRAFT_INLINE_LAMBDA {
    const Floats x = LoadFirst(kF32, from, size);
    if (factors == nullptr) return x;
    return hn::Mul(x, LoadFirst(kF32, factors + channel, size));
  };
  if (form == Staged::kFloats) return Convert<float>(pixels, kF32, read);
  const Quantizer quantize(pixels.from.quantization, 0);
  ConvertLevels<float>(pixels, form, [&](auto... where) GRAFT_INLINE_LAMBDA {
    return quantize(read(where...));
  });
}

// Makes the channels of each pixel adjacent, repeating the last as padding.
template <typename T>
void Interleave(Pixels& pixels, int64_t channel_stride, int64_t to_stride) {
  const int64_t from_stride = pixels.from.stride;
  const int64_t count = pixels.count;
  auto* to = reinterpret_cast<T*>(
      Scratch(ScratchUse::kInterleaved, count * to_stride));
  const auto plane = [&](int64_t channel) {
    return static_cast<const T*>(pixels.from.data) +
           std::min(channel, pixels.channels - 1) * channel_stride;
  };
  int64_t done = 0;
  if (from_stride == 1 && (to_stride == 3 || to_stride == 4)) {  // Colours.
    const hn::ScalableTag<T> d;
    constexpr int64_t kStep = hn::MaxLanes(d);
    for (; done + kStep <= count; done += kStep) {
      const auto load = [&](int channel) GRAFT_INLINE_LAMBDA {
        return hn::LoadU(d, plane(channel) + done);
      };
      if (to_stride == 3) {
        hn::StoreInterleaved3(load(0), load(1), load(2), d, to + done * 3);
      } else {
        hn::StoreInterleaved4(load(0), load(1), load(2), load(3), d,
                              to + done * 4);
      }
    }
  }
  for (int64_t channel = 0; channel < to_stride; ++channel) {
    const T* from = plane(channel);
#pragma GCC unroll 4
    for (int64_t i = done; i < count; ++i) {
      to[i * to_stride + channel] = from[i * from_stride];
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
  if (images.channel_stride != 1 || (stride <= 4 && from.stride != stride)) {
    if (images.element == Element::kFloat) {
      Interleave<float>(pixels, images.channel_stride, stride);
    } else {
      Interleave<uint8_t>(pixels, images.channel_stride, stride);
    }
  }
  CopyPixels(pixels, stager.form);
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(StageRow);

bool IsReadable(const Images& images, int64_t channels, Staged form) {
  if (images.channel_stride != 1 || images.factors != nullptr) return false;
  if (form != Staged::kByteQuads) return form == Staged::kFloats;
  const auto address = reinterpret_cast<intptr_t>(images.data);
  return images.element == Element::kUint8 &&
         (address | channels | images.batch_stride | images.row_stride |
          images.pixel_stride) %
                 sizeof(Word) ==
             0;
}

void Stager::CopyRow(int64_t image, int64_t row, Range columns,
                     Word* to) const {
  HWY_DYNAMIC_DISPATCH(StageRow)(*this, image, row, columns, to);
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
