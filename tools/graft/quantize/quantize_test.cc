#include <array>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/model/dataset.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/tools/graft/quantize/command_test.h"
#include "nlohmann/json.hpp"

namespace graft {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr char kModel[] = "examples/digits/model.pt2";
constexpr char kData[] = " --calibration examples/digits/calibration";

class QuantizeCommandTest : public CommandTest {
 protected:
  std::string Path(absl::string_view name) const {
    return absl::StrCat(folder_, "/", name);
  }

  // Runs a subcommand on the digits model, and returns its exit status.
  int Graft(absl::string_view command, absl::string_view output,
            absl::string_view flags) {
    return Run(absl::StrCat("graft ", command, " ", kModel, " -o ",
                            Path(output), flags));
  }
};

// The percentage of the test images that the model at `path` gets right.
double Accuracy(const std::string& path) {
  const Model model = LoadModel(path).value();
  const Values scores =
      Engine::Create(model)
          .value()
          .Run(ReadInputs(model, "examples/digits/test.safetensors").value())
          .value();
  const at::Tensor labels = ReadTensorFile("examples/digits/labels.safetensors")
                                .value()[0]
                                .value.toTensor();
  const at::Tensor right = scores[0].toTensor().argmax(1).eq(labels);
  return 100 * right.to(at::kDouble).mean().item<double>();
}

TEST_F(QuantizeCommandTest, DigitsLoseAtMostAPoint) {
  ASSERT_EQ(Graft("quantize", "int8.pt2", kData), 0) << errors_;
  EXPECT_EQ(report_["quantized"].front(), "conv1");
  EXPECT_EQ(report_["quantized"].back(), "fc");
  EXPECT_TRUE(report_["kept_float"].empty());
  const auto files = std::distance(
      std::filesystem::directory_iterator("examples/digits/calibration"), {});
  EXPECT_EQ(report_["calibration_calls"], files);
  EXPECT_EQ(report_["validation_calls"], files);
  EXPECT_GT(report_["output_sqnr_db"].get<double>(), 30);
  EXPECT_GE(Accuracy(Path("int8.pt2")), Accuracy(kModel) - 1);
}

TEST_F(QuantizeCommandTest, SavedStatisticsAndRecipeGiveTheSameBytes) {
  ASSERT_EQ(Graft("quantize", "first.pt2",
                  absl::StrCat(kData, " --keep-float block1 --observer min-max",
                               " --save-recipe ", Path("recipe"))),
            0)
      << errors_;
  EXPECT_EQ(report_["kept_float"].dump(), R"(["block1.conv1","block1.conv2"])");
  ASSERT_EQ(Graft("calibrate", "stats", kData), 0) << errors_;
  ASSERT_EQ(Graft("quantize", "second.pt2",
                  absl::StrCat(" --statistics ", Path("stats"), " --recipe ",
                               Path("recipe"))),
            0)
      << errors_;
  EXPECT_TRUE(*ReadFile(Path("first.pt2")) == *ReadFile(Path("second.pt2")));
}

TEST_F(QuantizeCommandTest, DynamicNeedsNoData) {
  ASSERT_EQ(Graft("quantize", "int8.pt2", " --dynamic"), 0) << errors_;
  EXPECT_EQ(report_["quantized"].dump(), R"(["fc"])");
}

TEST_F(QuantizeCommandTest, WeightsAreGroupedAndDataImprovesThem) {
  const std::string flags =
      " --weights int4 --group-size 12 --validation "
      "examples/digits/test.safetensors";
  double sqnr_db = 0;
  for (const auto& [more, rounding] :
       {std::pair<std::string, std::string>("", "nearest"),
        {kData, "compensated"},
        {absl::StrCat(kData, " --effort best"), "learned"}}) {
    ASSERT_EQ(Graft("quantize", "q.pt2", flags + more), 0) << errors_;
    EXPECT_EQ(report_["layers"].back()["precision"], "grouped int4");
    EXPECT_EQ(report_["rounding"], rounding);
    EXPECT_GT(report_["output_sqnr_db"].get<double>(), sqnr_db) << rounding;
    sqnr_db = report_["output_sqnr_db"].get<double>();
  }
  EXPECT_THAT(errors_, HasSubstr("learning: 1 of"));
  EXPECT_GE(Accuracy(Path("q.pt2")), Accuracy(kModel) - 1);
  ASSERT_EQ(Graft("quantize", "again.pt2",
                  absl::StrCat(kData, " --recipe-of ", Path("q.pt2"))),
            0)
      << errors_;
  EXPECT_TRUE(Content(Path("q.pt2")) == Content(Path("again.pt2")));
}

TEST_F(QuantizeCommandTest, ATargetWithVnniGetsTheEighthBit) {
  ASSERT_EQ(Graft("quantize", "q.pt2", kData), 0) << errors_;
  const auto seven_bits = report_["output_sqnr_db"].get<double>();
  ASSERT_EQ(Graft("quantize", "q.pt2", absl::StrCat(kData, " --target vnni")),
            0);
  EXPECT_GT(report_["output_sqnr_db"].get<double>(), seven_bits + 1);
}

TEST_F(QuantizeCommandTest, DataWithANaNIsNamed) {
  const Model model = Load(kModel);
  const Values inputs =
      Dataset::Open(model, "examples/digits/calibration")->Read(0).value();
  std::filesystem::create_directory(Path("data"));
  ASSERT_OK(WriteTensorFile({{"0", inputs[0]}}, Path("data/fine.safetensors")));
  inputs[0].toTensor().flatten()[5].fill_(std::nan(""));
  ASSERT_OK(WriteTensorFile({{"0", inputs[0]}}, Path("data/odd.safetensors")));
  for (const char* flags : {"", " --weights int4"}) {
    EXPECT_EQ(Graft("quantize", "q.pt2",
                    absl::StrCat(" --calibration ", Path("data"), flags)),
              1);
    EXPECT_THAT(errors_, AllOf(HasSubstr("odd.safetensors"), HasSubstr("NaN")));
  }
}

TEST_F(QuantizeCommandTest, FlagsThatCannotApplyAreRefused) {
  for (const char* flags :
       {" --weights int4 --float16", " --weights int3",
        " --weights int4 --group-size 1", " --weights int4 --effort best"}) {
    EXPECT_EQ(Graft("quantize", "q.pt2", flags), 2) << flags;
  }
  EXPECT_EQ(Graft("quantize", "q.pt2", " --float16 --group-size 16"), 1);
  EXPECT_THAT(errors_, HasSubstr("group_size would change no layer"));
}

TEST_F(QuantizeCommandTest, AFailureWritesNothing) {
  EXPECT_EQ(Graft("quantize", "int8.pt2", ""), 2);
  EXPECT_THAT(errors_, HasSubstr("--calibration"));
  EXPECT_EQ(
      Graft("quantize", "int8.pt2", absl::StrCat(kData, " --keep-float cf")),
      1);
  EXPECT_THAT(errors_, HasSubstr("no layer is called \"cf\""));
  EXPECT_EQ(Graft("quantize", "int8.pt2",
                  absl::StrCat(kData, "/0.safetensors --min-sqnr 200")),
            3);
  EXPECT_FALSE(std::filesystem::exists(Path("int8.pt2")));
}

TEST_F(QuantizeCommandTest, ASearchReplacesNoRecipeThatWasNotNamed) {
  const std::string edited =
      "layers { select: 'fc' settings { precision: FLOAT } }";
  const std::string path = Put(Path("q.pt2.recipe.textproto"), edited);
  for (int run = 0; run < 2; ++run) {
    ASSERT_EQ(Graft("quantize", "q.pt2",
                    absl::StrCat(
                        kData, "/0.safetensors --min-sqnr 20 --recipe ", path)),
              0)
        << errors_;
    EXPECT_EQ(Content(path), edited);
    EXPECT_EQ(report_["recipe"], Path("q.pt2.recipe.2.textproto"));
  }
}

TEST_F(QuantizeCommandTest, ASettingIsFollowedOrNamed) {
  const std::string file = Path("settings");
  for (const auto& [flag, text, message] :
       std::vector<std::array<std::string, 3>>{
           {"--recipe", "", "the recipe is empty"},
           {"--recipe", "# To do.\n", "the recipe is empty"},
           {"--recipe", "defaults { activations { per_token: true } }",
            "per_token would change no layer"},
           {"--patterns", "", "the table is empty"},
           {"--patterns", "version: 1", "extends"},
           {"--patterns",
            "extends: 'x86' sets { key: 'activation' value { function: "
            "'aten.rleu' } }",
            "no ATen operator \"aten.rleu\""}}) {
    Put(file, text);
    EXPECT_EQ(
        Graft("quantize", "q.pt2", absl::StrCat(kData, " ", flag, " ", file)),
        1);
    EXPECT_THAT(errors_, AllOf(HasSubstr(file), HasSubstr(message)));
  }
  EXPECT_EQ(Graft("quantize", "q.pt2", " --dynamic --observer min-max"), 1);
  EXPECT_THAT(errors_, HasSubstr("observer would change no layer"));
  EXPECT_FALSE(Exists(Path("q.pt2")));

  Put(file,
      "# With the line ends of an old Mac.\rdefaults { precision: DYNAMIC_INT8 "
      "}\r");
  ASSERT_EQ(Graft("quantize", "q.pt2", " --recipe " + file), 0) << errors_;
  EXPECT_EQ(report_["quantized"].dump(), R"(["fc"])");
}

}  // namespace
}  // namespace graft
