// OpenMP may give a region fewer threads than it asks for.

#include <ATen/Parallel.h>
#include <omp.h>

#include "absl/strings/string_view.h"
#include "graft/ir/testing.h"
#include "graft/runtime/agreement.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/tuned/tests/testing.h"

namespace graft::tuned {
namespace {

// On graft's own kernels, on its oneDNN, and on LibTorch's.
constexpr absl::string_view kProducts =
    R"(graph(%a: f32[4,96,512], %b: f32[4,512,96], %x: f32[2,32,20,20]) {
  %dense: f32[32,32,3,3] = get_attr "dense"
  %grouped: f32[32,8,3,3] = get_attr "grouped"
  %product = aten.matmul(%a, %b)
  %y = aten.conv2d(%x, %dense)
  %z = aten.conv2d(%y, %grouped, groups=4)
  %signs_a = aten.sign(%a)
  %signs_b = aten.sign(%b)
  %narrow_a = aten.to.dtype(%signs_a, bf16)
  %narrow_b = aten.to.dtype(%signs_b, bf16)
  %narrow = aten.matmul(%narrow_a, %narrow_b)
  return %product, %z, %narrow
})";

class ThreadsTest : public ::testing::Test {
 protected:
  static constexpr int kManyThreads = 7;

  ThreadsTest() {
    at::set_num_threads(1);
    expected_ = interpreter_.Run(inputs_).value();
    at::set_num_threads(kManyThreads);
  }
  ~ThreadsTest() override {
    at::set_num_threads(threads_);
    omp_set_dynamic(dynamic_);
    omp_set_max_active_levels(levels_);
  }

  void ExpectTheRightAnswers() const {
    for (const Values& actual :
         {engine_.Run(inputs_).value(), interpreter_.Run(inputs_).value()}) {
      EXPECT_EQ(CompareValues(expected_, actual).mismatch, "");
    }
  }

 private:
  const int threads_ = at::get_num_threads();
  const int dynamic_ = omp_get_dynamic();
  const int levels_ = omp_get_max_active_levels();
  const Model model_ = MakeModel(kProducts);
  const Values inputs_ = MakeInputs(model_);
  const Engine engine_ = Engine::Create(model_).value();
  const Interpreter interpreter_ = Interpreter::Create(model_).value();
  Values expected_;
};

TEST_F(ThreadsTest, WhenRegionsGetOneThread) {
  omp_set_max_active_levels(0);
  ExpectTheRightAnswers();
}

TEST_F(ThreadsTest, WhenTheyDoSoOnlyAfterPlanning) {
  ExpectTheRightAnswers();
  omp_set_max_active_levels(0);
  ExpectTheRightAnswers();
}

TEST_F(ThreadsTest, WhenTheRuntimeMayChoose) {
  omp_set_dynamic(1);
  ExpectTheRightAnswers();
  EXPECT_NE(omp_get_dynamic(), 0);
  EXPECT_EQ(at::get_num_threads(), kManyThreads);
}

TEST_F(ThreadsTest, InsideTheCallersRegion) {
  ExpectTheRightAnswers();
  kernels::ParallelFor(2, [&](int64_t /*task*/) { ExpectTheRightAnswers(); });
}

}  // namespace
}  // namespace graft::tuned
