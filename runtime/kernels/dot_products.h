// The instructions that add several narrow products to each 32-bit sum.

#ifndef GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_H_
#define GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_H_

#include <optional>

namespace graft::kernels {

struct DotProducts {
  bool integers = false;  // AVX-512 VNNI, or AVX-VNNI beside AVX2.
  bool bfloat16 = false;  // AVX-512 BF16.
};

// Those that kernels may use, at the vector width that they run at.
DotProducts AvailableDotProducts();

// Makes kernels do without the instructions that `wanted` leaves out, and
// emulate, at the baseline's width, those that it names. Nullopt undoes it.
// Call it only while no kernel exists.
void SetDotProductsForTest(std::optional<DotProducts> wanted);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_DOT_PRODUCTS_H_
