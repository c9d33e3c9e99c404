// bfloat16 on request, and float32's accuracy otherwise.

#include <ATen/ops/full.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/kernels/dot_products.h"
#include "graft/runtime/tuned/lowering/onednn.h"
#include "graft/runtime/tuned/tests/testing.h"
#include "hwy/targets.h"

namespace graft::tuned {
namespace {

using ::testing::ElementsAre;

constexpr double kSumsOnly = 1e-5;

// Where the processor has no bfloat16, the baseline emulates it.
class PrecisionTest : public ::testing::Test {
 protected:
  PrecisionTest() {
    if (!native_) hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
    kernels::SetDotProductsForTest({{.integers = true, .bfloat16 = true}});
  }
  ~PrecisionTest() override {
    hwy::SetSupportedTargetsForTest(0);
    kernels::SetDotProductsForTest(std::nullopt);
  }

  const bool native_ = ProcessorSupports(EnginePrecision::kBfloat16);
};

struct Outcome {
  at::Tensor output;
  Plan plan;
};

Outcome RunInBfloat16(const Model& model, bool winograd = false) {
  const Engine engine =
      Engine::Create(model, {.winograd = winograd,
                             .precision = EnginePrecision::kBfloat16,
                             .join_layers = false})
          .value();
  const Values inputs = MakeInputs(model);
  return {engine.Run(inputs).value()[0].toTensor(),
          engine.Describe(inputs).value()};
}

at::Tensor Interpret(absl::string_view text) {
  const Model model = MakeModel(text);
  return Interpreter::Create(model)
      ->Run(MakeInputs(model))
      .value()[0]
      .toTensor();
}

double ErrorOf(const at::Tensor& actual, const at::Tensor& expected) {
  return actual.sub(expected).norm().div(expected.norm()).item<double>();
}

// "bf16 -> f32": each kernel's products, and what it stores.
std::vector<std::string> Types(const Plan& plan) {
  std::vector<std::string> types;
  for (const PlanStep& step : plan.steps) {
    if (step.kind == PlanStep::Kind::kReorder) continue;
    const std::string& stored = step.outputs.front().type;
    types.push_back(absl::StrCat(step.bfloat16 ? "bf16" : "f32", " -> ",
                                 stored.substr(0, stored.find('['))));
  }
  return types;
}

// The factors pass through the type $3.
constexpr absl::string_view kOneLayer = R"(graph(%input: f32[$0]) {
  %weight: f32[$1] = get_attr "w"
  %b: f32[32] = get_attr "b"
  %narrow_x = aten.to.dtype(%input, $3)
  %narrow_w = aten.to.dtype(%weight, $3)
  %x = aten.to.dtype(%narrow_x, f32)
  %w = aten.to.dtype(%narrow_w, f32)
  %y = aten.$2
  %sum = aten.add.Tensor(%y, %input)
  %z = aten.gelu(%sum)
  return %z
})";

TEST_F(PrecisionTest, OnlyTheFactorsOfProductsAreRounded) {
  struct Case {
    const char* input;
    const char* weight;
    const char* call;
    bool on_onednn = false;
  };
  for (const Case& c : std::vector<Case>{
           {"2,32,9,7", "32,32,3,3", "conv2d(%x, %w, %b, padding=1)"},
           {"2,32,9,7", "32,32,1,1", "conv2d(%x, %w)"},
           {"3,32,21", "32,32,5", "conv1d(%x, %w, %b, padding=2)"},
           {"3,11,32", "32,32", "linear(%x, %w, %b)"},
           {"2,32,9,7", "32,16,3,3", "conv2d(%x, %w, %b, padding=1, groups=2)",
            true},
           {"1,32,4,5,3", "32,32,3,3,3", "conv3d(%x, %w, %b, padding=1)", true},
           {"1,32,6,5", "32,32,3,3",
            "conv_transpose2d.input(%x, %w, %b, padding=1)", true}}) {
    if (c.on_onednn && !native_) continue;
    SCOPED_TRACE(c.call);
    const auto text = [&](const char* type) {
      return absl::Substitute(kOneLayer, c.input, c.weight, c.call, type);
    };
    const Outcome outcome = RunInBfloat16(MakeModel(text("f32")));
    EXPECT_THAT(Types(outcome.plan), ElementsAre("bf16 -> f32"));
    EXPECT_LE(ErrorOf(outcome.output, Interpret(text("bf16"))), kSumsOnly);
    EXPECT_GT(ErrorOf(outcome.output, Interpret(text("f32"))), 10 * kSumsOnly);
  }
}

constexpr absl::string_view kMobileBlock = R"(graph(%x: f32[2,3,24,24]) {
  %stem: f32[16,3,3,3] = get_attr "stem"
  %wide: f32[48,16,1,1] = get_attr "wide"
  %each: f32[48,1,3,3] = get_attr "each"
  %thin: f32[16,48,1,1] = get_attr "thin"
  %skip = aten.conv2d(%x, %stem, padding=1)
  %a = aten.conv2d(%skip, %wide)
  %b = aten.relu(%a)
  %c = aten.$0(%b, 3, 1, 1)
  %d = aten.conv2d(%c, %each, padding=1, groups=48)
  %e = aten.conv2d(%d, %thin)
  %y = aten.add.Tensor(%e, %skip)
  return %y
})";

TEST_F(PrecisionTest, WhatOnlyProductsReadIsStoredInBfloat16) {
  const std::string text = absl::Substitute(kMobileBlock, "max_pool2d");
  const Outcome outcome = RunInBfloat16(MakeModel(text));
  EXPECT_THAT(Types(outcome.plan),
              ElementsAre("f32 -> f32", "bf16 -> bf16", "f32 -> bf16",
                          "bf16 -> bf16", "bf16 -> f32"));
  EXPECT_LE(ErrorOf(outcome.output, Interpret(text)), 5e-3);
}

TEST_F(PrecisionTest, ADepthwiseLayerThatReadsFloatsStaysInThem) {
  const std::string text = absl::Substitute(kMobileBlock, "avg_pool2d");
  const Outcome outcome = RunInBfloat16(MakeModel(text));
  EXPECT_THAT(Types(outcome.plan),
              ElementsAre("f32 -> f32", "bf16 -> f32", "f32 -> f32",
                          "f32 -> bf16", "bf16 -> f32"));
  EXPECT_LE(ErrorOf(outcome.output, Interpret(text)), 5e-3);
}

TEST_F(PrecisionTest, WinogradInFloat32MayBeTheFaster) {
  if (HasMatrixUnit()) GTEST_SKIP() << "AMX is faster still";
  const std::string text =
      absl::Substitute(kOneLayer, "1,32,56,56", "32,32,3,3",
                       "conv2d(%x, %w, %b, padding=1)", "f32");
  const Outcome outcome = RunInBfloat16(MakeModel(text), /*winograd=*/true);
  EXPECT_THAT(Types(outcome.plan), ElementsAre("f32 -> f32"));
  EXPECT_LE(ErrorOf(outcome.output, Interpret(text)), kSumsOnly);
}

TEST_F(PrecisionTest, WithoutTheInstructionsItIsFloat32) {
  kernels::SetDotProductsForTest({{}});
  EXPECT_FALSE(ProcessorSupports(EnginePrecision::kBfloat16));
  const Plan plan =
      ExpectAgreement(absl::Substitute(kMobileBlock, "max_pool2d"),
                      {.options = {.precision = EnginePrecision::kBfloat16}});
  EXPECT_THAT(Types(plan), ::testing::Each("f32 -> f32"));
}

TEST(Float32Test, LongAveragesLoseLittle) {
  for (const auto& [sizes, call] :
       {std::pair(std::vector<int64_t>{1, 3, 1, 1 << 19},
                  "adaptive_avg_pool2d(%x, [1, 1])"),
        std::pair(std::vector<int64_t>{1, 3, 1 << 17, 3},
                  "mean.dim(%x, [2, 3], True)"),
        std::pair(std::vector<int64_t>{1, 2, 700, 700},
                  "avg_pool2d(%x, [700, 700])")}) {
    const Model model = MakeModel(
        absl::Substitute("graph(%x) {\n%y = aten.$0\nreturn %y\n}", call));
    ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
    const at::Tensor x = at::full(sizes, 0.1F, at::kFloat);
    EXPECT_THAT(Kernels(engine.Describe({x}).value()), ElementsAre("pooling"));
    EXPECT_LE(ErrorOf(engine.Run({x}).value()[0].toTensor().flatten(),
                      at::full(sizes[1], 0.1F, at::kFloat)),
              3e-7)
        << call;
  }
}

}  // namespace
}  // namespace graft::tuned
