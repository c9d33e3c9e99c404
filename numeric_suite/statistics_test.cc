#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/ir/testing.h"
#include "graft/model/io/testing.h"
#include "graft/numeric_suite/distribution.h"
#include "graft/numeric_suite/error_metrics.h"
#include "graft/numeric_suite/output_error.h"

namespace graft {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

at::Tensor Floats(const std::vector<float>& values) {
  return at::tensor(at::ArrayRef<float>(values));
}

TEST(ErrorMetrics, FollowTheirDefinitions) {
  ASSERT_OK_AND_ASSIGN(
      const ErrorMetrics error,
      MeasureError(Floats({3, 0, 0, 0, 4}), Floats({3, 0.5, 0, 0, 4})));
  EXPECT_DOUBLE_EQ(error.sqnr_db, 20);
  EXPECT_DOUBLE_EQ(error.cosine, 5 / std::sqrt(25.25));
  EXPECT_EQ(error.max_abs_error, 0.5);
  EXPECT_EQ(error.elements, 5);
}

TEST(ErrorMetrics, AreDefinedAtTheEdges) {
  struct Case {
    std::vector<float> reference;
    std::vector<float> actual;
    double sqnr_db;
    double cosine;
  };
  for (const Case& edge : std::vector<Case>{
           {{}, {}, kIdenticalSqnrDb, 1},
           {{0, 0}, {0, 0}, kIdenticalSqnrDb, 1},
           {{1, kNan, kInfinity, 2},
            {1, kNan, kInfinity, 2},
            kIdenticalSqnrDb,
            1},
           {{0, 0}, {1, 0}, kNoSignalSqnrDb, 0},
           {{1, 0}, {0, 0}, 0, 0},
           {{3e38, 0}, {0, 0}, 0, 0},
           {{1, 2, 3, 4}, {1, kNan, 3, 4}, kNoSignalSqnrDb, 0},
           {{kInfinity}, {-kInfinity}, kNoSignalSqnrDb, 0},
       }) {
    ASSERT_OK_AND_ASSIGN(
        const ErrorMetrics error,
        MeasureError(Floats(edge.reference), Floats(edge.actual)));
    EXPECT_EQ(error.sqnr_db, edge.sqnr_db);
    EXPECT_EQ(error.cosine, edge.cosine);
  }
}

TEST(ErrorMetrics, PoolCallsWhateverTheirLayoutAndDtype) {
  const at::Tensor x = at::arange(60, at::kFloat).view({6, 10});
  const at::Tensor y = x.add(x.sin());
  ErrorAccumulator parts;
  ASSERT_OK(parts.Add(x.slice(1, 0, 3), y.slice(1, 0, 3).to(at::kDouble)));
  ASSERT_OK(parts.Add(x.slice(1, 3).t().contiguous().t(), y.slice(1, 3)));
  EXPECT_THAT(parts.Add(x, y.t()), FailsWith("[6,10] and [10,6]"));
  EXPECT_NEAR(parts.metrics().sqnr_db,
              20 * x.norm().div(x.sub(y).norm()).log10().item<double>(), 1e-4);
}

TEST(OutputError, IsThatOfTheWorstOutput) {
  OutputErrorAccumulator outputs;
  ASSERT_OK(
      outputs.Add({Floats({1000, 0, 0, 1000}).view({2, 2}), Floats({1}), 3},
                  {Floats({1000, 0, 999, 998}).view({2, 2}), Floats({11}), 4}));
  EXPECT_DOUBLE_EQ(outputs.error().sqnr_db, -20);
  EXPECT_EQ(outputs.error().top1_agreement, 0.5);
  EXPECT_THAT(outputs.Add({1}, {1, 2}), FailsWith("unrelated"));
}

TEST(Distribution, KeepsEveryCountAsItsRangeGrows) {
  DistributionAccumulator values;
  ASSERT_OK(values.Add(at::zeros({2})));
  ASSERT_OK(values.Add(Floats({-0.001, 0.001, kNan})));
  ASSERT_OK(values.Add(Floats({100, -kInfinity, -20})));
  const Distribution found = values.distribution();
  EXPECT_EQ(found.min, -20);
  EXPECT_EQ(found.max, 100);
  EXPECT_EQ(found.non_finite, 2);
  EXPECT_EQ(found.start, -20);
  EXPECT_EQ(found.bin_width, 2);
  std::vector<int64_t> expected(61);
  expected[0] = expected[9] = expected[60] = 1;
  expected[10] = 3;
  EXPECT_EQ(found.counts, expected);
}

TEST(Distribution, SamplesEveryChannelOfALargeTensor) {
  constexpr int64_t kRows = DistributionAccumulator::kMaxSamples;
  DistributionAccumulator values;
  ASSERT_OK(values.Add(at::arange(32, at::kFloat).repeat({kRows, 1})));
  const Distribution found = values.distribution();
  ASSERT_EQ(found.bin_width, 0.5);
  for (int channel = 0; channel < 32; ++channel) {
    EXPECT_NEAR(found.counts[2 * channel], kRows, kRows / 100.0);
  }
}

TEST(Distribution, AlignsTwoStreams) {
  DistributionAccumulator narrow;
  DistributionAccumulator wide;
  ASSERT_OK(narrow.Add(Floats({-1, 1})));
  ASSERT_OK(wide.Add(Floats({3e38})));
  DistributionAccumulator::Align(narrow, wide);
  EXPECT_EQ(narrow.distribution().start, wide.distribution().start);
  EXPECT_EQ(narrow.distribution().bin_width, wide.distribution().bin_width);
  EXPECT_EQ(absl::c_accumulate(narrow.distribution().counts, 0), 2);
  EXPECT_EQ(narrow.distribution().max, 1);
}

}  // namespace
}  // namespace graft
