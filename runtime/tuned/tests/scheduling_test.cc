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
  const size_t one = ExpectAgreement(AfterLargeImages(kBody, 1)).arena_bytes;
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
      %b = aten.max_pool2d(%a, 3, 1, 1)
      %first = aten.slice.Tensor(%a, 0, 0, 1)
      %c = $0
      %y = aten.conv2d(%c, %w, stride=4)
      return %y, %a)",
                                                      meeting),
                                     3));
  }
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
