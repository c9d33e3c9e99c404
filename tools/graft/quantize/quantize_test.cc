#include <cstdlib>
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/model/dataset.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/io/testing.h"
#include "graft/model/model_file.h"
#include "graft/model/tensor_file.h"
#include "graft/runtime/tuned/engine.h"
#include "nlohmann/json.hpp"

namespace graft {
namespace {

using ::testing::HasSubstr;

constexpr char kModel[] = "examples/digits/model.pt2";
constexpr char kData[] = " --calibration examples/digits/calibration";

class QuantizeCommandTest : public testing::Test {
 protected:
  std::string Path(absl::string_view name) const {
    return absl::StrCat(folder_, "/", name);
  }

  // Runs a subcommand on the digits model, and returns its exit status.
  int Graft(absl::string_view command, absl::string_view output,
            absl::string_view flags) {
    const std::string line = absl::StrCat(
        "tools/graft/graft ", command, " ", kModel, " --json -o ", Path(output),
        flags, " >", Path("out"), " 2>", Path("err"));
    const int status =
        std::system(line.c_str());  // NOLINT(bugprone-command-processor)
    report_ = nlohmann::json::parse(*ReadFile(Path("out")), nullptr, false);
    errors_ = *ReadFile(Path("err"));
    return WEXITSTATUS(status);
  }

  const std::string folder_ = NewFolder();
  nlohmann::json report_;
  std::string errors_;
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

}  // namespace
}  // namespace graft
