#include <ATen/ops/arange.h>

#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

using ::testing::ElementsAre;

// The arguments of quantize and dequantize that follow the tensor.
std::string Parameters(double scale, int zero_point, bool is_signed = false) {
  return is_signed
             ? absl::StrFormat("%f, %d, -128, 127, i8", scale, zero_point - 128)
             : absl::StrFormat("%f, %d, 0, 255, u8", scale, zero_point);
}

// For a model with one 8-bit output. Returns its plan.
Plan ExpectWithinOneStep(absl::string_view text, Values inputs = {}) {
  SCOPED_TRACE(text);
  const Model model = MakeModel(text);
  if (inputs.empty()) inputs = MakeInputs(model);
  const Engine engine = Engine::Create(model).value();
  const at::Tensor expected =
      Interpreter::Create(model)->Run(inputs).value()[0].toTensor();
  const at::Tensor actual = engine.Run(inputs).value()[0].toTensor();
  EXPECT_EQ(actual.scalar_type(), expected.scalar_type());
  const at::Tensor error = actual.to(at::kInt).sub(expected).abs();
  EXPECT_LE(error.max().item<int>(), 1);
  EXPECT_LT(error.to(at::kFloat).mean().item<float>(), 0.02);
  EXPECT_GT(expected.to(at::kFloat).std().item<float>(), 1)
      << "the case saturates, and so shows nothing";
  return engine.Describe(inputs).value();
}

int IntegerSteps(const Plan& plan) {
  return static_cast<int>(absl::c_count_if(
      plan.steps, [](const PlanStep& step) { return step.int8; }));
}

// $0 input type, $1 weight shape, $2 weight name, $3 call, and the parameters
// of the input ($4) and the output ($5).
constexpr absl::string_view kResidualLayer = R"(graph(%q: $0) {
  %integers: i8[$1] = get_attr "$2"
  %scales: f32[32] = get_attr "scales"
  %b: f32[32] = get_attr "b"
  %w = quantized_decomposed.dequantize_per_channel(%integers, %scales, None, 0, -128, 127, i8)
  %x = quantized_decomposed.dequantize_per_tensor(%q, $4)
  %half = aten.mul.Tensor(%x, 0.5)
  %rounded = quantized_decomposed.quantize_per_tensor(%half, $4)
  %residual = quantized_decomposed.dequantize_per_tensor(%rounded, $4)
  %y = aten.$3
  %sum = aten.add_(%y, %residual)
  %z = aten.relu_(%sum)
  %result = quantized_decomposed.quantize_per_tensor(%z, $5)
  return %result
})";

TEST(Int8Test, AnActivationJoinsTheLayerBeforeIt) {
  for (const char* activation : {"aten.mish_", "aten.elu_"}) {
    const std::string text = absl::Substitute(
        kResidualLayer, "u8[9,32]", "32,32", "w", "linear(%x, %w, %b)",
        Parameters(0.02, 120), Parameters(0.05, 29));
    const Plan plan = ExpectWithinOneStep(
        absl::StrReplaceAll(text, {{"aten.relu_", activation}}));
    EXPECT_TRUE(plan.steps.back().int8);
    EXPECT_THAT(plan.steps.back().operators, ::testing::Contains(activation));
  }
}

TEST(Int8Test, LayersFuseResidualActivationAndRequantization) {
  struct Case {
    const char* input;
    const char* weight;
    const char* call;
    const char* weights = "w";
    bool is_signed = false;
  };
  const Case cases[] = {
      {"u8[2,32,14,13]", "32,32,3,3", "conv2d(%x, %w, %b, padding=1)"},
      {"i8[2,32,14,13]", "32,32,3,3", "conv2d(%x, %w, %b, padding=1)", "w",
       true},
      {"u8[2,32,5,7]", "32,32,1,1", "conv2d(%x, %w)"},
      {"u8[2,32,9,7]", "32,1,5,5", "conv2d(%x, %w, %b, padding=2, groups=32)"},
      {"u8[3,32,21]", "32,32,3", "conv1d(%x, %w, %b, padding=1)"},
      {"u8[3,11,32]", "32,32", "linear(%x, %w, %b)"},
      // oneDNN's, which are exact on any processor for 7-bit weights.
      {"u8[2,32,9,7]", "32,8,3,3", "conv2d(%x, %w, %b, padding=1, groups=4)",
       "narrow"},
      {"u8[1,32,4,5,3]", "32,32,3,3,3", "conv3d(%x, %w, %b, padding=1)",
       "narrow"},
  };
  for (const Case& c : cases) {
    const Plan plan = ExpectWithinOneStep(absl::Substitute(
        kResidualLayer, c.input, c.weight, c.weights, c.call,
        Parameters(0.02, 117, c.is_signed), Parameters(0.05, 9, c.is_signed)));
    EXPECT_EQ(Kernels(plan).size(), 2) << plan.ToString();
    EXPECT_EQ(IntegerSteps(plan), 1) << plan.ToString();
  }
}

TEST(Int8Test, AScaleForEachChannelJoinsTheLayerBeforeIt) {
  for (const auto& [weight, call] :
       {std::pair("40,40,1,1", "conv2d(%x, %w, %b)"),
        std::pair("40,40,3,3", "conv2d(%x, %w, %b, padding=1)"),
        std::pair("40,1,3,3", "conv2d(%x, %w, %b, padding=1, groups=40)"),
        std::pair("40,10,3,3", "conv2d(%x, %w, %b, padding=1, groups=4)")}) {
    for (const char* activation :
         {"silu(%y)", "relu(%y)", "hardtanh(%y, -0.05, 0.3)",
          "hardtanh(%y, 0, 600)", "add(%y, %x)"}) {
      const Plan plan = ExpectWithinOneStep(absl::Substitute(
          R"(graph(%q: u8[2,40,9,7]) {
        %integers: i8[$0] = get_attr "narrow"
        %scales: f32[40] = get_attr "scales"
        %b: f32[40] = get_attr "b"
        %gains: f32[40,1,1] = get_attr "variance"
        %w = quantized_decomposed.dequantize_per_channel(%integers, %scales, None, 0, -128, 127, i8)
        %x = quantized_decomposed.dequantize_per_tensor(%q, $3)
        %y = aten.$1
        %z = aten.$2
        %scaled = aten.mul.Tensor(%z, %gains)
        %result = quantized_decomposed.quantize_per_tensor(%scaled, $4)
        return %result
      })",
          weight, call, activation, Parameters(0.02, 117),
          Parameters(0.02, 29)));
      EXPECT_EQ(Kernels(plan).size(), 1) << plan.ToString();
      EXPECT_EQ(IntegerSteps(plan), 1) << plan.ToString();
    }
  }
}

// Pairs of products of 255 and 127 overflow 16 bits.
TEST(Int8Test, ExtremeValuesDoNotSaturate) {
  for (const auto& [weight, call] :
       {std::pair("32,32,3,3", "conv2d(%x, %w, padding=1)"),
        std::pair("32,32,1,1", "conv2d(%x, %w)"),
        std::pair("32,16,3,3", "conv2d(%x, %w, padding=1, groups=2)"),
        std::pair("32,1,3,3", "conv2d(%x, %w, padding=1, groups=32)")}) {
    ExpectWithinOneStep(
        absl::Substitute(kResidualLayer, "u8[1,32,12,12]", weight, "extreme",
                         call, Parameters(0.02, 0), Parameters(1.0, 0)),
        {Noise({1, 32, 12, 12}, at::kByte).fill_(255)});
  }
}

// A 3-D convolution goes to oneDNN, as any large layer does beside AMX.
TEST(Int8Test, OneDnnGivesTheSameIntegers) {
  for (const int zero_point : {0, 117}) {
    const auto run = [&](const char* input, const char* weight,
                         const char* call) {
      const Model model = MakeModel(
          absl::Substitute(kResidualLayer, input, weight, "narrow", call,
                           Parameters(0.02, zero_point), Parameters(0.05, 9)));
      const Engine engine = Engine::Create(model).value();
      const Values inputs = MakeInputs(model);
      EXPECT_EQ(IntegerSteps(engine.Describe(inputs).value()), 1);
      return engine.Run(inputs).value()[0].toTensor().flatten();
    };
    EXPECT_TRUE(run("u8[2,32,1,30,31]", "32,32,1,3,3",
                    "conv3d(%x, %w, %b, padding=[0, 1, 1])")
                    .equal(run("u8[2,32,30,31]", "32,32,3,3",
                               "conv2d(%x, %w, %b, padding=1)")));
  }
}

// 0.5 * 255 is a tie only if the scale is inverted before it is rounded.
TEST(Int8Test, TiesRoundAsInTheInterpreter) {
  for (const int steps : {255, 3, 7, 49, 1000}) {
    for (const char* before : {"aten.relu(%x)", "aten.max_pool2d(%x, 1)"}) {
      const Model model = MakeModel(absl::StrFormat(R"(graph(%%x) {
        %%y = %s
        %%q = quantized_decomposed.quantize_per_tensor(%%y, %.17g, 0, 0, 255, u8)
        return %%q
      })",
                                                    before, 1.0 / steps));
      const at::Tensor halves =
          at::arange(512, at::kFloat).div(2 * steps).view({1, 32, 4, 4});
      EXPECT_THAT(Kernels(ExpectAgreement(model, {.inputs = {halves}})),
                  ::testing::Not(::testing::Contains("libtorch")));
    }
  }
}

TEST(Int8Test, ARangeLooksThroughPaddingWithZeros) {
  for (const auto& [padding, steps] :
       {std::pair("[0, 1]", 1), std::pair("[0, -9]", 2),
        std::pair("[0, 1], 9.0", 2)}) {
    const Plan plan = ExpectAgreement(absl::Substitute(R"(graph(%x: f32[3,4]) {
      %flat = aten.view(%x, [12])
      %padded = aten.constant_pad_nd(%flat, $0)
      %s, %z = quantized_decomposed.choose_qparams.tensor(%padded, 0, 255, 1e-7, u8)
      return %s, %z
    })",
                                                       padding),
                                      {.tolerance = 0});
    EXPECT_EQ(Kernels(plan).size(), steps) << plan.ToString();
  }
}

TEST(Int8Test, StaysInIntegersBetweenLayers) {
  const Plan plan = ExpectWithinOneStep(absl::Substitute(
      R"(graph(%q: u8[2,16,12,12]) {
    %x = quantized_decomposed.dequantize_per_tensor(%q, $0)
    %largest = aten.max_pool2d(%x, 3, 2, 1)
    %q1 = quantized_decomposed.quantize_per_tensor(%largest, $0)
    %a = quantized_decomposed.dequantize_per_tensor(%q1, $0)
    %b = aten.avg_pool2d(%x, 3, 2, 1)
    %q2 = quantized_decomposed.quantize_per_tensor(%b, $1)
    %c = quantized_decomposed.dequantize_per_tensor(%q2, $1)
    %sum = aten.add.Tensor(%a, %c, alpha=-2)
    %q3 = quantized_decomposed.quantize_per_tensor(%sum, $1)
    %d = quantized_decomposed.dequantize_per_tensor(%q3, $1)
    %all = aten.cat([%a, %d], 1)
    %result = quantized_decomposed.quantize_per_tensor(%all, $1)
    return %result
  })",
      Parameters(0.02, 117), Parameters(0.031234, 100)));
  EXPECT_THAT(Kernels(plan),
              ElementsAre("pooling", "pooling", "binary", "concat"));
  for (const PlanStep& step : plan.steps) {
    EXPECT_TRUE(step.outputs.front().type.starts_with("u8")) << step.kernel;
  }
}

TEST(Int8Test, DynamicRangesAreFoundOnEachCall) {
  const Model model = MakeModel(R"(graph(%x: f32[2,9,40]) {
    %integers: i8[40,24] = get_attr "w"
    %scales: f32[24] = get_attr "scales"
    %w = quantized_decomposed.dequantize_per_channel(%integers, %scales, None, 1, -128, 127, i8)
    %s, %z = quantized_decomposed.choose_qparams.tensor(%x, 0, 255, 1e-7, u8)
    %q = quantized_decomposed.quantize_per_tensor.tensor(%x, %s, %z, 0, 255, u8)
    %d = quantized_decomposed.dequantize_per_tensor.tensor(%q, %s, %z, 0, 255, u8)
    %rows = aten.view(%d, [18, 40])
    %y = aten.mm(%rows, %w)
    return %y
  })");
  const Plan plan = ExpectAgreement(model);
  EXPECT_THAT(Steps(plan), ElementsAre("quantize", "matmul"));
  EXPECT_EQ(IntegerSteps(plan), 1);

  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  const at::Tensor x = MakeInputs(model)[0].toTensor();
  ASSERT_OK_AND_ASSIGN(const Values small, engine.Run({x}));
  ASSERT_OK_AND_ASSIGN(const Values large, engine.Run({x.mul(64)}));
  EXPECT_TRUE(large[0].toTensor().allclose(small[0].toTensor().mul(64)));
}

TEST(Int8Test, AConvolutionFindsItsRangeOnEachCall) {
  for (const int groups : {1, 2}) {
    const Model model = MakeModel(absl::Substitute(R"(graph(%x: f32[2,$1,6,5]) {
      %integers: i8[8,3,3,3] = get_attr "w"
      %scales: f32[8] = get_attr "scales"
      %w = quantized_decomposed.dequantize_per_channel(%integers, %scales, None, 0, -128, 127, i8)
      %s, %z = quantized_decomposed.choose_qparams.tensor(%x, 0, 255, 1e-7, u8)
      %q = quantized_decomposed.quantize_per_tensor.tensor(%x, %s, %z, 0, 255, u8)
      %d = quantized_decomposed.dequantize_per_tensor.tensor(%q, %s, %z, 0, 255, u8)
      %y = aten.conv2d(%d, %w, None, [1, 1], [1, 1], [1, 1], $0)
      return %y
    })",
                                                   groups, 3 * groups));
    EXPECT_EQ(IntegerSteps(ExpectAgreement(model)), groups == 1 ? 1 : 0);
  }
}

TEST(Int8Test, ChoosesExactlyTheReferenceParameters) {
  for (const char* bounds : {"0, 255, 1e-7, u8", "-128, 127, 0.001, i8"}) {
    const Model model = MakeModel(absl::Substitute(R"(graph(%x) {
      %s, %z = quantized_decomposed.choose_qparams.tensor(%x, $0)
      return %s, %z
    })",
                                                   bounds));
    for (const at::Tensor& x :
         {Noise({3}), Noise({301, 700}), Noise({9, 5}).abs().t(),
          Noise({77}).abs().neg(), Noise({8, 8}).select(1, 2),
          Noise({20}).mul(0)}) {
      EXPECT_THAT(
          Kernels(ExpectAgreement(model, {.tolerance = 0, .inputs = {x}})),
          ElementsAre("quantize"));
    }
  }
}

TEST(Int8Test, EachTokenMayHaveItsOwnScale) {
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[2,9,40]) {
    %integers: i8[24,40] = get_attr "w"
    %scales: f32[24] = get_attr "scales"
    %b: f32[24] = get_attr "b"
    %w = quantized_decomposed.dequantize_per_channel(%integers, %scales, None, 0, -128, 127, i8)
    %s, %z = quantized_decomposed.choose_qparams_per_token(%x, i8)
    %q = quantized_decomposed.quantize_per_token(%x, %s, %z, -128, 127, i8)
    %d = quantized_decomposed.dequantize_per_token(%q, %s, %z, -128, 127, i8, f32)
    %y = aten.linear(%d, %w, %b)
    return %y
  })");
  EXPECT_EQ(IntegerSteps(plan), 1) << plan.ToString();
}

TEST(Int8Test, OtherWeightsRunInFloat) {
  for (const char* weight :
       {"dequantize_per_channel(%integers, %scales, %zeros, 0, -128, 127, i8)",
        "dequantize_per_channel(%integers, %scales, None, 1, -128, 127, i8)",
        "dequantize_per_tensor(%integers, 0.01, 3, -128, 127, i8)",
        "convert_element_type.no_fuse(%halves, f32)"}) {
    const Plan plan = ExpectAgreement(absl::Substitute(R"(graph(%q: u8[5,16]) {
      %integers: i8[16,16] = get_attr "w"
      %halves: f16[16,16] = get_attr "halves"
      %scales: f32[16] = get_attr "scales"
      %zeros: i64[16] = get_attr "zeros"
      %w = quantized_decomposed.$0
      %x = quantized_decomposed.dequantize_per_tensor(%q, 0.1, 7, 0, 255, u8)
      %y = aten.linear(%x, %w)
      return %y
    })",
                                                       weight));
    EXPECT_THAT(Steps(plan), ElementsAre("dequantize", "matmul"));
    EXPECT_EQ(IntegerSteps(plan), 0);
  }
}

}  // namespace
}  // namespace graft::tuned
