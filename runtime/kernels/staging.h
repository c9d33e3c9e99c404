// Copies of a kernel's input, padded and in the form that it multiplies.

#ifndef GRAFT_RUNTIME_KERNELS_STAGING_H_
#define GRAFT_RUNTIME_KERNELS_STAGING_H_

#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::kernels {

// A level is a quantized integer less its zero point, so that padding is 0.
enum class Staged : uint8_t {
  kFloats,         // Float input as it is.
  kBfloat16Pairs,  // Two numbers in each word, rounded to bfloat16.
  kFloatLevels,    // One level in each word, as a float.
  kLevelPairs,     // Two levels in each word, as int16.
  kByteQuads,      // Four in each word, as uint8: each plus ByteOffset().
};

constexpr int64_t ChannelsPerWord(Staged form) {
  if (form == Staged::kFloats || form == Staged::kFloatLevels) return 1;
  return form == Staged::kByteQuads ? 4 : 2;
}

constexpr int64_t WordsFor(int64_t channels, Staged form) {
  return CeilDiv(channels, ChannelsPerWord(form));
}

// What makes every level of `images` a uint8.
constexpr int32_t ByteOffset(const Images& images) {
  const bool is_signed = IsInteger(images.element)
                             ? images.element == Element::kInt8
                             : images.quantization.min < 0;
  return images.quantization.zero_point + (is_signed ? 128 : 0);
}

// Whether each pixel of `images` is a run of the elements that `form` has.
bool IsChannelsLast(const Images& images, Staged form);

// Whether it is also whole words, so that a product can read it where it lies.
bool IsReadable(const Images& images, int64_t channels, Staged form);

struct Stager {
  // Copies the pixels `columns` of one row, which may all lie outside the
  // image. Words beyond a pixel's channels are left undefined, as is the rest
  // of a word of integers.
  void CopyRow(int64_t image, int64_t row, Range columns, Word* to) const;

  const Images& images;
  int64_t image_channels;
  Range channels;  // Those to copy.
  Staged form;
  int64_t pixel_words;  // From one copied pixel to the next.
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_STAGING_H_
