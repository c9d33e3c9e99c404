// The products of sequence models, on every instruction set: of two variables,
// by 16-bit and by grouped weights, and attention over a cache.

#include <ATen/ops/empty.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "graft/runtime/kernels/attention.h"
#include "graft/runtime/kernels/convolution.h"
#include "graft/runtime/kernels/grouped_weights.h"
#include "graft/runtime/kernels/kernel_test.h"
#include "graft/runtime/kernels/matrix.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

class ProductsTest : public KernelTest {
 protected:
  std::pair<at::ScalarType, Element> AnyFloats() {
    if (OneIn(3)) return {at::kBFloat16, Element::kBfloat16};
    return OneIn(2) ? std::pair(at::kHalf, Element::kFloat16)
                    : std::pair(at::kFloat, Element::kFloat);
  }

  static at::Tensor Apply(const Convolution& linear, const at::Tensor& x,
                          int64_t columns) {
    at::Tensor y = at::empty({x.size(0), columns});
    linear.Run(Images::OfRows({x.data_ptr(), x.stride(0)}, x.size(0)),
               {.output = {y.data_ptr(), columns}});
    return y;
  }
};

GRAFT_TEST_EACH_TARGET(ProductsTest);

TEST_P(ProductsTest, MatricesInEitherLayout) {
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    const int64_t depth = Between(1, 300);
    const auto [dtype, element] = AnyFloats();
    const at::Tensor left = Normal({Between(1, 3), Between(1, 120), depth});
    at::Tensor right = Normal({left.size(0), depth, Between(1, 300)}).to(dtype);
    if (OneIn(2)) right = right.mT().contiguous().mT();
    const at::Tensor output =
        at::empty({left.size(0), left.size(1), right.size(2)});
    MultiplyMatrices(left.size(0), [&, element](int64_t i) {
      return MatrixProduct{
          {left[i].data_ptr(), left.size(1), depth, left.stride(1)},
          {right[i].data_ptr(), depth, right.size(2), right.stride(1),
           right.stride(2), element},
          output[i].data_ptr<float>()};
    });
    EXPECT_LE(RelativeError(output,
                            left.to(at::kDouble).matmul(right.to(at::kDouble))),
              2e-6);
  }
}

TEST_P(ProductsTest, WeightsKeptInSixteenBitsGiveTheSameBytes) {
  for (int trial = 0; trial < 20; ++trial) {
    const Filter filter{Between(1, 900), Between(1, 150)};
    const auto [dtype, element] = AnyFloats();
    const at::Tensor weight = Normal({filter.out_channels, filter.in_channels})
                                  .to(dtype)
                                  .to(at::kFloat);
    const at::Tensor x = Normal({Between(1, 20), filter.in_channels});
    const auto wide = Convolution::Create(filter, {weight.data_ptr<float>()},
                                          Algorithm::kDirect);
    const auto narrow = Convolution::Create(
        filter, {.floats = weight.data_ptr<float>(), .exact_in = element},
        Algorithm::kDirect);
    EXPECT_TRUE(Apply(*narrow, x, filter.out_channels)
                    .equal(Apply(*wide, x, filter.out_channels)));
    EXPECT_EQ(narrow->packed_bytes() * sizeof(float),
              wide->packed_bytes() * SizeOf(element));
  }
}

TEST_P(ProductsTest, GroupedWeightsAtTheEndsOfTheirRange) {
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    GroupedWeights weights{.in_channels = Between(1, 200),
                           .out_channels = trial == 0 ? 1100 : Between(1, 150),
                           .group_size = OneIn(2) ? 32 : Between(2, 70),
                           .four_bits = OneIn(2),
                           .half_scales = OneIn(2)};
    weights.block_size = Between(0, 2) * weights.group_size;
    const int64_t groups = CeilDiv(weights.in_channels, weights.group_size);
    const int64_t most = weights.four_bits ? 7 : 127;
    at::Tensor integers = Integers(
        -most - 1, most, {weights.out_channels, groups * weights.group_size},
        at::kChar);
    at::Tensor x = Normal({Between(1, 60), weights.in_channels});
    if (OneIn(4)) {  // The largest sums.
      integers.fill_(most);
      x.fill_(-3);
    }
    const at::Tensor scales =
        Normal({weights.out_channels, groups}).to(at::kHalf).to(at::kFloat);
    const at::Tensor bias = Normal(weights.out_channels);
    weights.bias = bias.data_ptr<float>();
    const auto linear = PackGroupedWeights(weights, [&](Range rows) {
      return GroupedWeights::Rows{integers[rows.begin].data_ptr<int8_t>(),
                                  scales[rows.begin].data_ptr<float>()};
    });

    const at::Tensor rounded = x.clone();
    for (int64_t i = 0; weights.block_size > 0 && i < x.size(1);
         i += weights.block_size) {
      const at::Tensor block = rounded.slice(1, i, i + weights.block_size);
      const at::Tensor step =
          block.abs().amax(1, true).clamp_min(1e-5).div(127);
      block.mul_(step.reciprocal()).round_().mul_(step);
    }
    const at::Tensor floats =
        integers.to(at::kDouble)
            .mul(scales.repeat_interleave(weights.group_size, 1))
            .slice(1, 0, x.size(1));
    EXPECT_LE(
        RelativeError(Apply(*linear, x, weights.out_channels),
                      rounded.to(at::kDouble).matmul(floats.t()).add(bias)),
        2e-6);
  }
}

TEST_P(ProductsTest, AttentionSharesHeadsAndReadsOnlyTheFilledRows) {
  const auto heads_of = [](const at::Tensor& tensor, auto* data) {
    return Heads<std::remove_pointer_t<decltype(data)>>{
        static_cast<decltype(data)>(tensor.data_ptr()), tensor.stride(0),
        tensor.stride(1), tensor.stride(2)};
  };
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    const auto [dtype, element] = AnyFloats();
    Attention a{.batch = Between(1, 2),
                .queries = OneIn(2) ? 1 : Between(2, 60),
                .keys = 400,
                .depth = Between(1, 80),
                .scale = 0.2F,
                .group = Between(1, 3),
                .cached = element};
    a.heads = 2 * a.group;
    a.value_depth = a.depth;
    const int64_t filled = Between(a.queries, 330);
    const at::Tensor query = Normal({a.batch, a.heads, a.queries, a.depth});
    const at::Tensor key = Normal({a.batch, 2, a.keys, a.depth}).to(dtype);
    const at::Tensor value = Normal(key.sizes()).to(dtype);
    const at::Tensor output = at::empty(query.sizes());
    // A window that slides, and ends at each query's own position.
    const at::Tensor visible = Integers(1, 1, {a.queries, a.keys}, at::kBool)
                                   .tril(filled - a.queries)
                                   .triu(filled - a.queries - 100)
                                   .expand({a.batch, a.heads, -1, -1});
    const at::Tensor expected = at::scaled_dot_product_attention(
        query.to(at::kDouble), key.to(at::kDouble), value.to(at::kDouble),
        visible, 0, false, a.scale, /*enable_gqa=*/true);
    key.slice(2, filled).fill_(std::numeric_limits<float>::quiet_NaN());
    value.slice(2, filled).fill_(std::numeric_limits<float>::quiet_NaN());
    const at::Tensor added = visible.logical_not()
                                 .to(at::kFloat)
                                 .mul(std::numeric_limits<float>::lowest());
    if (OneIn(2)) {
      a.visible = heads_of(visible, a.visible.data);
    } else {
      a.mask = heads_of(added, a.mask.data);
    }
    a.query = heads_of(query, a.query.data);
    a.key = heads_of(key, a.key.data);
    a.value = heads_of(value, a.value.data);
    a.output = heads_of(output, a.output.data);
    Attend(a);
    EXPECT_LE(RelativeError(output, expected), 2e-6);
  }
}

}  // namespace
}  // namespace graft::kernels
