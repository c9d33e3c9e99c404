// Work that is cut up or put together for speed: tiles of a batch, layers that
// share an input, and layers that run band by band.

#include <ATen/Parallel.h>

#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/string_view.h"
#include "absl/strings/substitute.h"
#include "graft/ir/testing.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

class SchedulingTest : public ::testing::Test {
 protected:
  SchedulingTest() { at::set_num_threads(2); }
  ~SchedulingTest() override { at::set_num_threads(threads_); }

 private:
  const int threads_ = at::get_num_threads();
};

// One image of %a takes 1 MiB.
std::string AfterLargeImages(absl::string_view body, int batch = 5) {
  return absl::Substitute(R"(graph(%x: f32[$0,3,128,128]) {
    %stem: f32[16,3,3,3] = get_attr "stem"
    %w: f32[16,16,3,3] = get_attr "w"
    %mix: f32[16,32,1,1] = get_attr "mix"
    %a = aten.conv2d(%x, %stem, padding=1)
    $1
  })",
                          batch, body);
}

TEST_F(SchedulingTest, ABatchNeedsTheMemoryOfOneTile) {
  constexpr absl::string_view kBody = R"(
    %b = aten.conv2d(%a, %w, padding=1)
    %c = aten.add.Tensor(%b, %a)
    %mean = aten.adaptive_avg_pool2d(%c, 1)
    %gate = aten.sigmoid(%mean)
    %both = aten.cat([%c, %a], 1)
    %d = aten.conv2d(%both, %mix)
    %e = aten.mul.Tensor(%d, %gate)
    %y = aten.max_pool2d(%e, 8)
    return %y, %gate)";
  const size_t one = ExpectAgreement(AfterLargeImages(kBody, 2)).arena_bytes;
  EXPECT_LT(ExpectAgreement(AfterLargeImages(kBody)).arena_bytes, 1.2 * one);
}

TEST_F(SchedulingTest, TilesEndWhereImagesMeet) {
  for (const absl::string_view meeting : {
           "aten.flip(%b, [0])",
           "aten.softmax.int(%b, 0)",
           "aten.add.Tensor(%b, %first)",
           "aten.cat([%b, %first])",
           "aten.slice.Tensor(%b, 0, 1)",
           "aten.transpose.int(%b, 0, 2)",
       }) {
    SCOPED_TRACE(meeting);
    ExpectAgreement(AfterLargeImages(absl::Substitute(R"(
      %b = aten.max_pool2d(%a, 2)
      %first = aten.slice.Tensor(%b, 0, 0, 1)
      %c = $0
      %y = aten.conv2d(%c, %w, stride=4)
      return %y)",
                                                      meeting),
                                     6));
  }
}

TEST_F(SchedulingTest, LayersWithOneInputAreOneStep) {
  const Plan plan = ExpectAgreement(R"(graph(%x: f32[2,70,48]) {
    %wq: f32[96,48] = get_attr "q"
    %wk: f32[33,48] = get_attr "k"
    %wv: f32[48,48] = get_attr "v"
    %bias: f32[33] = get_attr "bias"
    %q = aten.linear(%x, %wq)
    %s = aten.softmax.int(%q, -1)
    %k = aten.linear(%x, %wk, %bias)
    %gated = aten.silu(%k)
    %v = aten.linear(%x, %wv)
    %rows = aten.slice.Tensor(%x, 1, 1)
    %other = aten.linear(%rows, %wv)
    return %s, %gated, %v, %other
  })");
  EXPECT_THAT(Kernels(plan),
              ::testing::ElementsAre("matmul", "softmax", "matmul"));
  EXPECT_EQ(plan.steps[0].outputs.size(), 3);
  EXPECT_EQ(plan.steps[0].flops, 2 * 140 * 48 * (96 + 33 + 48));
}

// A block of MobileNetV2, which returns %y and then `also`.
std::string InvertedResidual(absl::string_view also = "") {
  return absl::Substitute(R"(graph(%image: f32[1,3,60,45]) {
    %stem: f32[12,3,1,1] = get_attr "stem"
    %expand: f32[72,12,1,1] = get_attr "expand"
    %filter: f32[72,1,5,5] = get_attr "filter"
    %project: f32[12,72,1,1] = get_attr "project"
    %x = aten.conv2d(%image, %stem)
    %a = aten.conv2d(%x, %expand)
    %b = aten.hardswish(%a)
    %c = aten.conv2d(%b, %filter, padding=2, groups=72)
    %d = aten.relu(%c)
    %e = aten.conv2d(%d, %project)
    %y = aten.add.Tensor(%e, %x)
    return %y$0
  })",
                          also);
}

TEST_F(SchedulingTest, WhatPassesBetweenBandsTakesNoMemory) {
  const Plan plan = ExpectAgreement(InvertedResidual());
  EXPECT_THAT(Steps(plan),
              ::testing::ElementsAre("convolution", "convolution", "reorder"));
  EXPECT_EQ(plan.steps[1].implementation, "bands");
  EXPECT_LT(plan.arena_bytes, 72 * 60 * 45 * sizeof(float));
  ExpectAgreement(InvertedResidual(),
                  {{.precision = EnginePrecision::kBfloat16}, 3e-2});
}

TEST_F(SchedulingTest, ATensorWithAnotherReaderEndsABand) {
  EXPECT_EQ(Kernels(ExpectAgreement(InvertedResidual(", %b"))).size(), 3);
  EXPECT_EQ(Kernels(ExpectAgreement(InvertedResidual(", %b, %d"))).size(), 4);
  EXPECT_EQ(
      Kernels(ExpectAgreement(InvertedResidual(), {{.join_layers = false}}))
          .size(),
      4);
}

TEST_F(SchedulingTest, TheTimelineHasEachStepOnTheCallersThread) {
  const Model model = MakeModel(AfterLargeImages("return %a", 1));
  ASSERT_OK_AND_ASSIGN(const Engine engine, Engine::Create(model));
  ASSERT_OK_AND_ASSIGN(const Plan plan, engine.Profile(MakeInputs(model), 3));
  int steps = 0;
  PlanSpan step;
  for (const PlanSpan& span : plan.timeline) {
    if (span.thread == 0) {
      EXPECT_EQ(span.step, steps++);
      EXPECT_GE(span.start_milliseconds,
                step.start_milliseconds + step.milliseconds);
      step = span;
    }
    EXPECT_EQ(span.step, step.step);
    EXPECT_GE(span.start_milliseconds, step.start_milliseconds);
    EXPECT_LE(span.milliseconds, step.milliseconds);
  }
  EXPECT_EQ(steps, plan.steps.size());
}

}  // namespace
}  // namespace graft::tuned
