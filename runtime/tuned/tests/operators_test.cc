// Each tuned kernel against the interpreter, over the arguments that it covers
// and those that it must leave to LibTorch.

#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct LayerCase {
  const char* input;
  const char* weight;
  int out_channels;
  const char* call;
  const char* kernel = "convolution";
};

TEST(LayerTest, EveryKindRunsTunedWithItsEpilogue) {
  const LayerCase cases[] = {
      {"2,5,9,8", "7,5,3,3", 7, "conv2d(%x, %w, %b, padding=1)"},
      {"1,32,19,17", "48,32,3,3", 48, "conv2d(%x, %w, %b, padding=1)"},
      {"2,3,11,9", "16,3,5,3", 16,
       "conv2d(%x, %w, %b, [2, 1], [2, 0], [1, 2])"},
      {"2,4,6,6", "4,4,2,4", 4,
       R"(conv2d.padding(%x, %w, %b, padding="same"))"},
      {"2,4,6,6", "4,4,2,4", 4, R"(conv2d.padding(%x, %w, padding="valid"))"},
      {"1,1,1,2", "2,1,2,4", 2, "conv2d(%x, %w, %b, 2, 2, [2, 1])"},
      {"6,7,5", "9,6,1,1", 9, "conv2d(%x, %w, %b, padding=1)"},
      {"2,19,8,7", "19,1,3,3", 19, "conv2d(%x, %w, %b, 2, 1, groups=19)"},
      {"2,6,8,7", "12,1,3,3", 12, "conv2d(%x, %w, %b, groups=6)"},
      {"2,16,8,7", "8,4,3,3", 8, "conv2d(%x, %w, %b, padding=1, groups=4)"},
      {"8,5,5", "8,4,3,3", 8, "conv2d(%x, %w, %b, groups=2)"},
      {"2,6,13", "5,6,4", 5, "conv1d(%x, %w, %b, 2, 3, 2)"},
      {"3,6", "4,3,3", 4, "conv1d(%x, %w, %b)"},
      {"2,3,5,6,4", "8,3,3,2,3", 8, "conv3d(%x, %w, %b, [1, 2, 1], 1)"},
      {"2,5,7,7", "6,5,3,3", 6,
       "convolution(%x, %w, %b, [1], [1], [1], False, [0], 1)"},
      {"2,4,6,6", "4,3,3,3", 6, "conv_transpose2d.input(%x, %w, %b, groups=2)",
       "deconvolution"},
      {"1,8,5,4", "8,5,3,4", 5,
       "conv_transpose2d.input(%x, %w, %b, 2, 1, [1, 0])", "deconvolution"},
      {"1,8,5", "8,5,3", 5, "conv_transpose1d(%x, %w, %b, 3, 0, 2, 1, 2)",
       "deconvolution"},
      {"2,7,33", "19,33", 19, "linear(%x, %w, %b)", "matmul"},
      {"33", "19,33", 19, "linear(%x, %w)", "matmul"},
      {"7,33", "33,16", 16, "addmm(%b, %x, %w)", "matmul"},
      {"2,7,33", "33,16", 16, "matmul(%x, %w)", "matmul"},
  };
  for (const LayerCase& c : cases) {
    for (const bool fuse : {true, false}) {
      const Plan plan = ExpectAgreement(
          absl::Substitute(R"(graph(%x: f32[$0]) {
            %w: f32[$1] = get_attr "w"
            %b: f32[$2] = get_attr "b"
            %first = aten.$3
            %second = aten.$3
            %sum = aten.add_(%second, %first)
            %y = aten.relu_(%sum)
            return %y
          })",
                           c.input, c.weight, c.out_channels, c.call),
          {.options = {.fuse = fuse}});
      if (fuse) {
        EXPECT_THAT(Kernels(plan), ElementsAre(c.kernel, c.kernel)) << c.call;
      } else {
        EXPECT_THAT(Kernels(plan),
                    ElementsAre(c.kernel, c.kernel, "binary", "eltwise"));
      }
    }
  }
}

TEST(LayerTest, WinogradCanBeTurnedOffOrMeasured) {
  const Model model = MakeModel(R"(graph(%x: f32[1,64,28,28]) {
    %w: f32[64,64,3,3] = get_attr "w"
    %y = aten.conv2d(%x, %w, padding=1)
    return %y
  })");
  EXPECT_THAT(ExpectAgreement(model).ToString(), HasSubstr("winograd"));
  EXPECT_THAT(ExpectAgreement(model, {{.winograd = false}}).ToString(),
              HasSubstr("direct"));
  EXPECT_THAT(Kernels(ExpectAgreement(model, {{.measure = true}})),
              ElementsAre("convolution"));
}

TEST(LayerTest, SaysWhyItFallsBack) {
  const Plan plan = ExpectAgreement(R"(
    graph(%x: f32[1,4,6,6], %w: f32[4,4,3,3], %wide: f64[2,3]) {
      %v: f64[3,3] = get_attr "v"
      %y = aten.conv2d(%x, %w)
      %z = aten.linear(%wide, %v)
      return %y, %z
    })");
  ASSERT_THAT(Kernels(plan), ElementsAre("libtorch", "libtorch"));
  EXPECT_EQ(plan.steps[0].reason, "its weight is not constant");
  EXPECT_EQ(plan.steps[1].reason, "its weight is not of 32- or 16-bit floats");
}

// Noise with every special value among it.
Values WithSpecials(at::IntArrayRef sizes) {
  const at::Tensor x = Noise(sizes).mul(3);
  int64_t index = 0;
  for (const float special : {std::numeric_limits<float>::quiet_NaN(),
                              -kInfinity, 0.0F, -0.0F, 20.0F, -20.0F}) {
    x.view(-1)[index += 7].fill_(special);
  }
  return {x};
}

Plan ExpectCallAgrees(absl::string_view call, const Values& inputs) {
  return ExpectAgreement(
      absl::StrCat("graph(%x) {\n %y = aten.", call, "\n return %y\n}"),
      {.inputs = inputs});
}

TEST(PointwiseTest, UnaryOperatorsKeepNanAndInfinity) {
  for (const char* call : {"relu(%x)",
                           "relu6(%x)",
                           "hardtanh(%x, -100, -1)",
                           "clamp(%x, 0, 1)",
                           "clamp(%x, max=0.5)",
                           "clamp(%x, 2, 1)",
                           "clamp_min(%x, -1)",
                           "clip(%x, -1.5, 1.5)",
                           "hardsigmoid(%x)",
                           "hardswish(%x)",
                           "tanh(%x)",
                           "sigmoid(%x)",
                           "silu(%x)",
                           "mish(%x)",
                           "elu(%x, 0.5)",
                           "gelu(%x)",
                           "leaky_relu(%x, 0.2)",
                           R"(gelu(%x, approximate="tanh"))",
                           "neg(%x)",
                           "sqrt(%x)",
                           "rsqrt(%x)",
                           "reciprocal(%x)",
                           "pow.Tensor_Scalar(%x, 3.0)",
                           "square(%x)",
                           "mul.Tensor(%x, 4)",
                           "sub.Tensor(%x, 2, alpha=3)",
                           "div.Tensor(%x, 0)"}) {
    EXPECT_THAT(Steps(ExpectCallAgrees(call, WithSpecials({3, 5, 71}))),
                ElementsAre("eltwise"))
        << call;
  }
}

TEST(PointwiseTest, LeavesTheRestToLibTorch) {
  for (const char* call :
       {R"(div.Tensor_mode(%x, 2, rounding_mode="floor"))",
        "pow.Tensor_Scalar(%x, 4)", "clamp(%x, nan)", "elu(%x, 1, 2)"}) {
    EXPECT_THAT(Steps(ExpectCallAgrees(call, WithSpecials({3, 50}))),
                ElementsAre("libtorch"));
  }
  EXPECT_THAT(Steps(ExpectCallAgrees("relu(%x)", {Noise({0, 3})})),
              ElementsAre("libtorch"));
  EXPECT_THAT(
      Steps(ExpectCallAgrees("mul.Tensor(%x, 2.5)", {Noise({4}, at::kShort)})),
      ElementsAre("libtorch"));
}

TEST(PointwiseTest, BinaryOperatorsBroadcast) {
  for (const char* other :
       {"2,6,5,300", "300", "6,1,1", "2,1,5,1", "1", "3,1,1,1,1"}) {
    for (const char* call :
         {"add.Tensor(%a, %b, alpha=-2)", "sub.Tensor(%b, %a)",
          "mul.Tensor(%b, %a)", "div.Tensor(%a, %b)", "maximum(%a, %b)",
          "minimum(%b, %a)"}) {
      EXPECT_THAT(Steps(ExpectAgreement(absl::Substitute(
                      "graph(%a: f32[2,6,5,300], %b: f32[$0]) {\n"
                      " %y = aten.$1\n return %y\n}",
                      other, call))),
                  ElementsAre("binary"));
    }
  }
}

TEST(PoolingTest, CoversEveryArgument) {
  const std::pair<const char*, std::vector<int64_t>> cases[] = {
      {"max_pool2d(%x, 3, 2, 1)", {2, 37, 9, 8}},
      {"max_pool2d(%x, 2, ceil_mode=True)", {5, 7, 7}},
      {"max_pool2d(%x, 3, 2, 1, 2, True)", {1, 8, 10, 9}},
      {"max_pool1d(%x, 3, 2, 1)", {2, 5, 11}},
      {"max_pool3d(%x, [2, 3, 2])", {2, 5, 4, 7, 6}},
      {"avg_pool2d(%x, 2, ceil_mode=True)", {2, 4, 7, 7}},
      {"avg_pool2d(%x, 3, 2, 1, True, True)", {2, 4, 8, 6}},
      {"avg_pool2d(%x, 3, 2, 1, True, False)", {2, 4, 8, 6}},
      {"avg_pool2d(%x, 3, divisor_override=5)", {2, 4, 7, 7}},
      {"avg_pool1d(%x, 4, 3, 2)", {6, 17}},
      {"avg_pool3d(%x, 2, 1, 1)", {1, 3, 4, 5, 3}},
      {"adaptive_avg_pool2d(%x, [3, 9])", {2, 4, 7, 7}},
      {"adaptive_avg_pool2d(%x, 1)", {1, 133, 20, 20}},
      {"adaptive_avg_pool3d(%x, [1, 2, 3])", {2, 3, 4, 5, 5}},
      {"mean.dim(%x, [-1, 2])", {3, 70, 5, 4}},
      {"mean.dim(%x, [2, 3], True)", {3, 7, 5, 4}},
  };
  for (const auto& [call, sizes] : cases) {
    EXPECT_THAT(Kernels(ExpectCallAgrees(call, WithSpecials(sizes))),
                ElementsAre("pooling"))
        << call;
  }
  EXPECT_THAT(
      Kernels(ExpectCallAgrees("max_pool2d(%x, 2)",
                               {Noise({1, 3, 4, 4}).fill_(-kInfinity)})),
      ElementsAre("pooling"));
}

TEST(PoolingTest, IndicesThatAreReadComeFromLibTorch) {
  constexpr absl::string_view kText = R"(graph(%x: f32[2,3,6,6]) {
    %y, %i = aten.max_pool2d_with_indices(%x, 2)
    return $0
  })";
  EXPECT_THAT(Kernels(ExpectAgreement(absl::Substitute(kText, "%y"))),
              ElementsAre("pooling"));
  EXPECT_THAT(Kernels(ExpectAgreement(absl::Substitute(kText, "%y, %i"))),
              ElementsAre("libtorch"));
}

TEST(BatchNormTest, FoldsOnlyAlongTheChannels) {
  constexpr absl::string_view kText = R"(graph(%x: f32[$0]) {
    %w: f32[$1] = get_attr "w"
    %scale: f32[4] = get_attr "scale"
    %mean: f32[4] = get_attr "mean"
    %variance: f32[4] = get_attr "variance"
    %y = aten.$2(%x, %w)
    %z = aten.batch_norm(%y, $3, %mean, %variance, False, 0.1, 1e-5, False)
    return %z
  })";
  const auto kernels = [&](auto... parts) {
    return Kernels(ExpectAgreement(absl::Substitute(kText, parts...)));
  };
  EXPECT_THAT(kernels("2,3,6,6", "4,3,3,3", "conv2d", "%scale, %mean"),
              ElementsAre("convolution"));
  EXPECT_THAT(
      kernels("2,3,6,6", "3,4,3,3", "conv_transpose2d.input", "None, None"),
      ElementsAre("deconvolution"));
  EXPECT_THAT(kernels("2,5", "4,5", "linear", "%scale, None"),
              ElementsAre("matmul"));
  EXPECT_THAT(kernels("2,4,5", "4,5", "linear", "%scale, %mean"),
              ElementsAre("matmul", "batch_norm"));
  EXPECT_THAT(kernels("3,6", "4,3,3", "conv1d", "%scale, %mean"),
              ElementsAre("convolution", "batch_norm"));
}

TEST(TransformerTest, ABlockNeedsNoCopyAndNoLibTorch) {
  for (const char* mask : {"%visible", "%bias", "None, is_causal=True"}) {
    const Plan plan = ExpectAgreement(absl::Substitute(R"(
      graph(%x: f32[2,7,24], %visible: b8[2,1,1,7], %bias: f32[7,7]) {
        %w: f32[72,24] = get_attr "qkv"
        %out: f32[24,24] = get_attr "out"
        %g: f32[24] = get_attr "gain"
        %qkv = aten.linear(%x, %w)
        %split = aten.reshape(%qkv, [2, 7, 3, 4, 6])
        %heads = aten.permute(%split, [2, 0, 3, 1, 4])
        %q, %k, %v = aten.unbind.int(%heads)
        %a = aten.scaled_dot_product_attention(%q, %k, %v, $0)
        %t = aten.transpose.int(%a, 1, 2)
        %c = aten.contiguous(%t)
        %rows = aten.view(%c, [14, 24])
        %o = aten.addmm(%g, %rows, %out)
        %seen = aten.view(%o, [2, 7, 24])
        %d = aten.dropout(%seen, 0.1, False)
        %sum = aten.add.Tensor(%x, %d)
        %n = aten.layer_norm(%sum, [24], %g, %g)
        %f = aten.linear(%n, %out)
        %y = aten.gelu(%f)
        return %y
      })",
                                                       mask));
    EXPECT_THAT(Steps(plan), ElementsAre("matmul", "attention", "matmul",
                                         "layer_norm", "matmul"));
  }
}

TEST(TransformerTest, AMaskThatHidesNothingIsNotRead) {
  for (const int first_visible : {0, 1}) {
    const Plan plan =
        ExpectAgreement(absl::Substitute(R"(graph(%x: f32[2,4,7,6]) {
        %positions = aten.arange.default(7)
        %visible = aten.ge.Scalar(%positions, $0)
        %mask = aten.expand(%visible, [7, 7])
        %y = aten.scaled_dot_product_attention(%x, %x, %x, %mask)
        return %y
      })",
                                         first_visible));
    EXPECT_EQ(plan.steps.front().inputs.size(), 3 + first_visible)
        << plan.ToString();
  }
}

TEST(TransformerTest, ComputesOnlyTheTokensThatAreRead) {
  for (const char* read : {"select.int(%n, 1, 0)", "select.int(%n, 1, -1)",
                           "slice(%n, 1, 3, 4)"}) {
    const Plan plan = ExpectAgreement(absl::Substitute(R"(
      graph(%x: f32[2,7,24], %mask: f32[7,7]) {
        %w: f32[24,24] = get_attr "w"
        %split = aten.view(%x, [2, 7, 4, 6])
        %kv = aten.transpose.int(%split, 1, 2)
        %projected = aten.linear(%x, %w)
        %heads = aten.view(%projected, [2, 7, 4, 6])
        %q = aten.transpose.int(%heads, 1, 2)
        %a = aten.scaled_dot_product_attention(%q, %kv, %kv, %mask)
        %t = aten.transpose.int(%a, 1, 2)
        %rows = aten.reshape(%t, [2, 7, 24])
        %o = aten.linear(%rows, %w)
        %sum = aten.add.Tensor(%o, %x)
        %n = aten.layer_norm(%sum, [24])
        %token = aten.$0
        %y = aten.linear(%token, %w)
        return %y
      })",
                                                       read));
    for (const PlanStep& step : plan.steps) {
      if (step.kernel != "matmul") continue;
      EXPECT_EQ(step.flops, 2 * 2 * 24 * 24) << plan.ToString();
    }
  }
}

TEST(FusionTest, FactorsThatWouldRuinTheWeightsAreNotFolded) {
  for (const auto& [first, second] :
       {std::pair("1e-20", "1e20"), std::pair("1e25", "1e-25")}) {
    EXPECT_THAT(
        Kernels(ExpectAgreement(absl::Substitute(R"(graph(%x: f32[3,8]) {
      %noise: f32[8,8] = get_attr "w"
      %w = aten.mul.Tensor(%noise, $1)
      %input = aten.mul.Tensor(%x, $0)
      %y = aten.linear(%input, %w)
      %z = aten.mul.Tensor(%y, $1)
      return %z
    })",
                                                 first, second))),
        ElementsAre("eltwise", "matmul", "eltwise"));
  }
}

TEST(TransformerTest, ProductsOfTwoVariablesRunOnOneDnn) {
  EXPECT_THAT(Kernels(ExpectAgreement(R"(
    graph(%q: f32[2,3,7,8], %k: f32[2,3,5,8], %v: f32[3,5,4]) {
      %t = aten.transpose.int(%k, -1, -2)
      %scores = aten.matmul(%q, %t)
      %y = aten.matmul(%scores, %v)
      return %y
    })")),
              Each("matmul"));
}

TEST(FusionTest, SqueezeAndExciteJoinsTheNextConvolution) {
  EXPECT_THAT(
      Kernels(ExpectAgreement(R"(graph(%x: f32[2,3,9,9]) {
    %w: f32[24,3,3,3] = get_attr "w"
    %v: f32[24,24,1,1] = get_attr "v"
    %y = aten.conv2d(%x, %w)
    %mean = aten.adaptive_avg_pool2d(%y, 1)
    %excited = aten.conv2d(%mean, %v)
    %gate = aten.sigmoid(%excited)
    %gated = aten.mul.Tensor(%gate, %y)
    %z = aten.conv2d(%gated, %v)
    return %z
  })")),
      ElementsAre("convolution", "pooling", "convolution", "convolution"));
}

TEST(FusionTest, ConcatenationOfChannelsCopiesNothing) {
  EXPECT_THAT(Steps(ExpectAgreement(R"(graph(%x: f32[2,3,9,9]) {
    %w: f32[16,3,3,3] = get_attr "w"
    %v: f32[5,16,3,3] = get_attr "v"
    %u: f32[4,37,1,1] = get_attr "u"
    %a = aten.conv2d(%x, %w)
    %b = aten.conv2d(%a, %v, padding=1)
    %c = aten.max_pool2d(%a, 3, 1, 1)
    %some = aten.cat([%a, %b], 1)
    %t: f32[16,21,1,1] = get_attr "t"
    %d = aten.conv2d(%some, %t)
    %e = aten.maximum(%c, %d)
    %all = aten.cat([%a, %b, %e], 1)
    %y = aten.conv2d(%all, %u)
    return %y
  })")),
              ElementsAre("convolution", "convolution", "pooling",
                          "convolution", "binary", "convolution", "reorder"));
}

}  // namespace
}  // namespace graft::tuned
