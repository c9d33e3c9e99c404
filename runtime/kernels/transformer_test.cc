#include <ATen/ops/full.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "graft/runtime/kernels/attention.h"
#include "graft/runtime/kernels/kernel_test.h"
#include "graft/runtime/kernels/layer_norm.h"
#include "gtest/gtest.h"

namespace graft::kernels {
namespace {

template <typename T>
Heads<T> HeadsOf(const at::Tensor& tensor) {
  return {static_cast<T*>(tensor.data_ptr()), tensor.stride(0),
          tensor.stride(1), tensor.stride(2)};
}

class TransformerTest : public KernelTest {
 protected:
  // Laid out as a projection leaves them: [batch, rows, heads, depth].
  at::Tensor RandomHeads(const Attention& a, int64_t rows, int64_t depth) {
    return Normal({a.batch, rows, a.heads, depth}).transpose(1, 2);
  }
};

GRAFT_TEST_EACH_TARGET(TransformerTest);

TEST_P(TransformerTest, AttentionMatchesLibTorchOnOddShapes) {
  for (int trial = 0; trial < 80; ++trial) {
    SCOPED_TRACE(trial);
    Attention a{Between(1, 2),
                Between(1, 3),
                Between(1, 110),
                Between(1, 110),
                Between(1, 40),
                Between(1, 40),
                0.3F,
                trial % 4 == 1};
    const at::Tensor query = RandomHeads(a, a.queries, a.depth);
    const at::Tensor key = RandomHeads(a, a.keys, a.depth);
    const at::Tensor value = RandomHeads(a, a.keys, a.value_depth);
    const at::Tensor output = RandomHeads(a, a.queries, a.value_depth);
    a.query = HeadsOf<const float>(query);
    a.key = HeadsOf<const void>(key);
    a.value = HeadsOf<const void>(value);
    a.output = HeadsOf<float>(output);

    // The first query sees no key at all.
    const std::vector<int64_t> sizes = {a.batch, a.heads, a.queries, a.keys};
    const at::Tensor visible =
        Integers(0, 1, {a.batch, 1, a.queries, a.keys}, at::kBool);
    visible.select(2, 0).fill_(false);
    const at::Tensor added =
        Normal(visible.sizes())
            .masked_fill(visible.logical_not(),
                         -std::numeric_limits<float>::infinity());
    std::optional<at::Tensor> mask;
    if (trial % 4 == 2) {
      a.visible = HeadsOf<const bool>(visible.expand(sizes));
      mask = visible;
    } else if (trial % 4 == 3) {
      a.mask = HeadsOf<const float>(added.expand(sizes));
      mask = added.to(at::kDouble);
    }

    Attend(a);
    const at::Tensor expected = at::scaled_dot_product_attention(
        query.to(at::kDouble), key.to(at::kDouble), value.to(at::kDouble), mask,
        0, a.causal, a.scale);
    EXPECT_LE(RelativeError(output, expected), 2e-6);
  }
}

TEST_P(TransformerTest, AttentionPassesNanToItsQueryAlone) {
  Attention a{.queries = 3, .keys = 11, .depth = 5, .value_depth = 5};
  const at::Tensor query = RandomHeads(a, 3, 5);
  const at::Tensor key = RandomHeads(a, 11, 5);
  const at::Tensor output = RandomHeads(a, 3, 5);
  query[0][0][1][2] = std::numeric_limits<float>::quiet_NaN();
  a.query = HeadsOf<const float>(query);
  a.key = a.value = HeadsOf<const void>(key);
  a.output = HeadsOf<float>(output);
  Attend(a);
  EXPECT_TRUE(output[0][0][1].isnan().all().item<bool>());
  EXPECT_EQ(output.isnan().sum().item<int64_t>(), 5);
}

TEST_P(TransformerTest, LayerNormMatchesLibTorchInPlace) {
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    LayerNorm norm{Between(1, 70), Between(4, 300)};
    // Far from zero, the mean of squares less the squared mean would fail.
    const at::Tensor x = Normal({norm.rows, norm.columns}).add(100);
    const at::Tensor weight = Normal(norm.columns);
    const at::Tensor bias = Normal(norm.columns);
    norm.input = norm.output = x.data_ptr<float>();
    at::Tensor expected = at::layer_norm(x.to(at::kDouble), norm.columns);
    if (OneIn(2)) {
      norm.weight = weight.data_ptr<float>();
      expected = expected.mul(weight);
    }
    if (OneIn(2)) {
      norm.bias = bias.data_ptr<float>();
      expected = expected.add(bias);
    }
    Normalize(norm);
    EXPECT_LE(RelativeError(x, expected), 1e-6);
  }
}

TEST_P(TransformerTest, LayerNormOfAConstantRowIsZero) {
  for (const int64_t columns : {1, 7, 768, 1001, 1 << 20}) {
    for (const float value : {0.1F, -3.3e7F, 1e-20F}) {
      const at::Tensor x = at::full({2, columns}, value, at::kFloat);
      Normalize({.rows = 2,
                 .columns = columns,
                 .epsilon = 1e-12F,
                 .input = x.data_ptr<float>(),
                 .output = x.data_ptr<float>()});
      EXPECT_EQ(x.abs().max().item<float>(), 0) << columns << " of " << value;
    }
  }
}

TEST_P(TransformerTest, LongRowsLoseLittle) {
  constexpr int64_t kLength = 1 << 18;
  const at::Tensor x = Normal({1, kLength}).sign().mul(0.1).add(5);
  const at::Tensor expected = at::layer_norm(x.to(at::kDouble), kLength);
  Normalize({.rows = 1,
             .columns = kLength,
             .input = x.data_ptr<float>(),
             .output = x.data_ptr<float>()});
  EXPECT_LE(RelativeError(x, expected), 1e-6);

  // Whatever the weights, the average of equal values is that value.
  Attention a{.queries = 1, .keys = kLength, .depth = 1, .value_depth = 1};
  const at::Tensor query = at::full({1, 1, 1, 1}, 0.1F, at::kFloat);
  const at::Tensor key = RandomHeads(a, kLength, 1).sign();
  const at::Tensor value = at::full(key.sizes(), 0.1F, at::kFloat);
  const at::Tensor output = RandomHeads(a, 1, 1);
  a.query = HeadsOf<const float>(query);
  a.key = HeadsOf<const void>(key);
  a.value = HeadsOf<const void>(value);
  a.output = HeadsOf<float>(output);
  Attend(a);
  EXPECT_NEAR(output.item<double>(), 0.1, 1e-6);
}

}  // namespace
}  // namespace graft::kernels
