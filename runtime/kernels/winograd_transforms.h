// The three transforms of Winograd's F(m x m, 3x3), for m of 2 or 4 (Lavin and
// Gray, "Fast Algorithms for Convolutional Neural Networks"). Each works on the
// (m + 2)^2 points of one tile.
//
// F(4x4) interpolates at 0, +-a, +-b and infinity. For floats, a = 5/8 and
// b = 3/2 round less than the usual 1 and 2. For integers those two keep both
// factors within 16 bits; the weights are scaled until they are whole, sums may
// wrap around, and the scale is divided out exactly, modulo 2^32.

#ifndef GRAFT_RUNTIME_KERNELS_WINOGRAD_TRANSFORMS_H_
#define GRAFT_RUNTIME_KERNELS_WINOGRAD_TRANSFORMS_H_

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/operands.h"

namespace graft::kernels {

inline constexpr float kWinogradFloatA = 0.625F;
inline constexpr float kWinogradFloatB = 1.5F;

struct WinogradTransforms {
  int64_t side() const { return tile + 2; }
  int64_t points() const { return side() * side(); }

  // The first side() rows are G: the weights g become G g G^T.
  std::array<std::array<double, 3>, 6> WeightMatrix() const;

  // Unless for integers: g, up to rounding, from the points of G g G^T.
  std::array<float, 9> RecoverWeights(
      absl::FunctionRef<float(int64_t point)> transformed) const;

  // The channels that TransformInput() reads at a time.
  int64_t ChannelsPerStep() const;

  // Reads side() x side() pixels, and writes each point `point_stride` after
  // the last. For integers the elements are uint8, and otherwise float32 or
  // bfloat16.
  struct Pixels {
    std::array<const void*, 36> data;
    Element element;
    int32_t zero_point;
    int64_t channels;  // Whole steps of them are read.
  };
  void TransformInput(const Pixels& pixels, Word* points,
                      int64_t point_stride) const;

  // Writes the sums of the tile's outputs as [tile][tile][words].
  void TransformOutput(const Word* points, int64_t point_stride, int64_t words,
                       Word* sums) const;

  int64_t tile;
  Arithmetic arithmetic;
};

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_WINOGRAD_TRANSFORMS_H_
