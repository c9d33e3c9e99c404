// --metric, in `graft quantize` and `graft compare`.

#include <ATen/core/Tensor.h>

#include <string>

#include "graft/model/tensor_file.h"
#include "graft/tools/graft/quantize/command_test.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

class BudgetTest : public CommandTest {
 protected:
  static at::Tensor TensorIn(const char* name) {
    return ReadTensorFile(
               absl::StrCat("examples/digits/", name, ".safetensors"))
        ->at(0)
        .value.toTensor();
  }

  void SetUp() override {
    const at::Tensor images = TensorIn("test");
    ASSERT_OK(
        WriteTensorFile({{"images", images}, {"labels", TensorIn("labels")}},
                        Expand("$OUT/labelled")));
    ASSERT_OK(
        WriteTensorFile({{"images", images.mul(16)}}, Expand("$OUT/raw")));
  }

  int Quantize(absl::string_view flags) {
    return Run(
        absl::StrCat("graft quantize examples/digits/model.pt2 -o $OUT/q "
                     "--calibration ",
                     flags));
  }

  int Compare(absl::string_view flags) {
    return Run(absl::StrCat(
        "graft compare examples/digits/model.pt2 $OUT/q --inputs ", flags));
  }
};

TEST_F(BudgetTest, ReachesWhatCompareMeasures) {
  ASSERT_EQ(Quantize("examples/digits/calibration --validation $OUT/labelled "
                     "--metric sqnr --budget 46"),
            0)
      << errors_;
  EXPECT_EQ(report_["metric"], "sqnr");
  const double reached = report_["reached"];
  EXPECT_GE(reached, 46);
  EXPECT_FALSE(report_["kept_float"].empty());
  EXPECT_TRUE(Exists("$OUT/q.recipe.textproto"));
  ASSERT_EQ(Compare("$OUT/labelled --metric sqnr"), 0) << errors_;
  EXPECT_NEAR(report_["reached"], reached, 0.01);
}

TEST_F(BudgetTest, ReadsLabelsBesideTheInputs) {
  ASSERT_EQ(Quantize("$OUT/labelled --metric accuracy --budget 0.01"), 0)
      << errors_;
  EXPECT_EQ(report_["metric"], "accuracy");
  EXPECT_LE(report_["reached"], 0.01);
  EXPECT_GT(report_["float_score"], 0.99);
  ASSERT_EQ(Compare("$OUT/labelled --metric accuracy"), 0) << errors_;
  EXPECT_EQ(report_["float_score"], 0.998);
  EXPECT_EQ(Compare("$OUT/raw --metric accuracy"), 1);
  EXPECT_THAT(errors_, HasSubstr("raw: accuracy needs a tensor \"labels\""));
}

TEST_F(BudgetTest, SavesNothingForABudgetThatIsMissedOrMeaningless) {
  EXPECT_EQ(Quantize("examples/digits/calibration --metric kl --budget 0"), 3);
  EXPECT_GT(report_["reached"], 0);
  for (const char* flags :
       {"--metric kl", "--budget 1", "--metric top1 --budget 99",
        "--metric kl --budget nan", "--metric kl --budget 1 --min-sqnr 20",
        "--metric kl --budget 1 --no-verify", "--metric-output 0"}) {
    EXPECT_EQ(Quantize(absl::StrCat("$OUT/raw ", flags)), 2) << flags;
  }
  EXPECT_FALSE(Exists("$OUT/q"));
}

TEST_F(BudgetTest, CompareBlamesDataThatWasPreprocessedDifferently) {
  ASSERT_EQ(Quantize("examples/digits/calibration"), 0) << errors_;
  ASSERT_EQ(Compare("$OUT/labelled"), 0) << errors_;
  EXPECT_NE(report_["diagnosis"]["cause"], "calibration");
  ASSERT_EQ(Compare("$OUT/raw --calibration examples/digits/calibration"), 0);
  EXPECT_EQ(report_["diagnosis"]["cause"], "calibration");
  EXPECT_THAT(report_["diagnosis"]["finding"].get<std::string>(),
              HasSubstr("of the input of conv1 is clipped"));
  EXPECT_TRUE(report_["keep_float"].empty());
  EXPECT_TRUE(report_["command"].is_null());
}

}  // namespace
}  // namespace graft
