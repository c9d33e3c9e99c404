// `graft quantize` and `graft compare` on models that are easy to get wrong.

#include "graft/numeric_suite/testing/models.h"

#include <ATen/ops/ones.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/model/dataset.h"
#include "graft/model/tensor_file.h"
#include "graft/numeric_suite/output_error.h"
#include "graft/quantizer/prepare.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"
#include "graft/tools/graft/quantize/command_test.h"

namespace graft {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Any shared library serves.
constexpr char kLibrary[] = "tools/graft/quantize/libnothing.so";

constexpr char kPerceptron[] = R"(graph(%x: f32[64,16]) {
  %w1: f32[16,16] = get_attr "fc1.weight"
  %w2: f32[16,16] = get_attr "fc2.weight"
  %w3: f32[16,16] = get_attr "fc3.weight"
  %a: f32[64,16] = aten.linear(%x, %w1) @"fc1"
  %b: f32[64,16] = aten.linear(%a, %w2) @"fc2"
  %c: f32[64,16] = aten.linear(%b, %w3) @"fc3"
  return %c
})";

class ModelsTest : public CommandTest {
 protected:
  // Saves $OUT/m.pt2 and $OUT/x.safetensors. One hidden channel is `factor`
  // times as large as it was, and the next layer makes up for it.
  void SavePerceptron(double factor) const {
    const Model model = test::ModelFromText(kPerceptron).value();
    test::AttributeOf(model, "fc1.weight")[3].mul_(factor);
    test::AttributeOf(model, "fc2.weight").select(1, 3).div_(factor);
    Save(model, "$OUT/m.pt2");
    ASSERT_OK(
        WriteTensorFile({{"0", test::RandomInputs(model, 1).Read(0)->at(0)}},
                        Expand("$OUT/x.safetensors")));
  }

  // Quantizes a file of make_models.py to $OUT/q.
  int Quantize(absl::string_view name, absl::string_view suffix,
               absl::string_view flags = "") {
    return Run(absl::StrCat("graft quantize $DATA/", name, suffix,
                            " --calibration $DATA/", name,
                            ".inputs.safetensors -o $OUT/q ", flags));
  }

  int Compare(absl::string_view name, absl::string_view suffix,
              absl::string_view other = "$OUT/q") {
    return Run(absl::StrCat("graft compare $DATA/", name, suffix, " ", other,
                            " --inputs $DATA/", name, ".inputs.safetensors"));
  }

  // Against the outputs of the eager module.
  template <typename Runner = Interpreter>
  double TrueSqnr(const Model& model, absl::string_view name) const {
    const std::string stem = Expand(absl::StrCat("$DATA/", name));
    const std::vector<NamedValue> answers =
        ReadTensorFile(stem + ".safetensors").value();
    Values expected;
    for (const NamedValue& answer : answers) expected.push_back(answer.value);
    const Values inputs =
        ReadInputs(model, stem + ".inputs.safetensors").value();
    OutputErrorAccumulator error;
    EXPECT_OK(
        error.Add(expected, Runner::Create(model).value().Run(inputs).value()));
    return error.error().sqnr_db;
  }

  double Figure(const char* name) { return report_[name].get<double>(); }
};

TEST_F(ModelsTest, ALayerThatWouldRuinTheModelGoesToAWiderType) {
  SavePerceptron(5000);
  const std::string line =
      "graft quantize $OUT/m.pt2 --calibration $OUT/x.safetensors ";
  for (const char* flags : {"", "--observer min-max", "--dynamic"}) {
    ASSERT_EQ(Run(line + "-o $OUT/q " + flags), 0) << flags << errors_;
    EXPECT_GT(Figure("output_sqnr_db"), 20) << flags;
    // By default a scale for each channel is enough.
    EXPECT_EQ(report_["widened"].dump(), *flags == 0 ? "[]" : R"(["fc2"])");
    const double sqnr_db = Figure("output_sqnr_db");
    ASSERT_EQ(Run(line + "-o $OUT/again --recipe-of $OUT/q"), 0) << errors_;
    EXPECT_EQ(Figure("output_sqnr_db"), sqnr_db);
    EXPECT_TRUE(Content("$OUT/q") == Content("$OUT/again"));
  }
}

TEST_F(ModelsTest, ARecipeThatRuinsTheModelIsSavedOnlyOnRequest) {
  SavePerceptron(5000);
  Put(Expand("$OUT/stored"), "version: 1");
  const std::string line =
      "graft quantize $OUT/m.pt2 --calibration $OUT/x.safetensors -o $OUT/q "
      "--recipe $OUT/stored ";
  for (const char* flags : {"", "--dynamic", "--save-recipe $OUT/recipe"}) {
    EXPECT_EQ(Run(line + flags), 3) << flags;
    EXPECT_LT(Figure("output_sqnr_db"), 14);
    EXPECT_FALSE(Exists("$OUT/q") || Exists("$OUT/recipe"));
  }
  for (const char* flags : {"--min-sqnr -5", "--no-verify"}) {
    EXPECT_EQ(Run(line + flags), 0) << errors_;
    EXPECT_LT(Figure("output_sqnr_db"), 14);
    EXPECT_TRUE(std::filesystem::remove(Expand("$OUT/q")));
  }
}

TEST_F(ModelsTest, WithoutInputsTheWeightsAreChecked) {
  constexpr char kLine[] = "graft quantize $OUT/m.pt2 --dynamic -o $OUT/q";
  SavePerceptron(5000);
  EXPECT_EQ(Run(kLine), 3);
  EXPECT_THAT(errors_, HasSubstr("the weights of fc2"));
  EXPECT_FALSE(Exists("$OUT/q"));
  SavePerceptron(1);
  EXPECT_EQ(Run(kLine), 0) << errors_;
  EXPECT_TRUE(report_["output_sqnr_db"].is_null());
}

TEST_F(ModelsTest, TheLinearLayersOfATransformerAreQuantized) {
  const struct {
    const char* name;
    const char* suffix;
    size_t layers;
  } files[] = {{"encoder", ".scripted.pt", 4}, {"encoder", ".traced.pt", 4},
               {"padded", ".scripted.pt", 4},  {"padded", ".traced.pt", 4},
               {"attention", ".traced.pt", 2}, {"crossed", ".scripted.pt", 7},
               {"crossed", ".traced.pt", 7}};
  for (const auto& [name, suffix, layers] : files) {
    SCOPED_TRACE(absl::StrCat(name, suffix));
    ASSERT_OK_AND_ASSIGN(const Model prepared,
                         Prepare(Load(absl::StrCat("$DATA/", name, suffix))));
    EXPECT_GT(TrueSqnr(prepared, name), 110);
    for (const char* flags : {"--dynamic", ""}) {
      ASSERT_EQ(Quantize(name, suffix, flags), 0) << errors_;
      EXPECT_EQ(report_["quantized"].size(), layers) << report_;
      EXPECT_TRUE(report_["kept_float"].empty()) << report_;
      EXPECT_LT(Figure("output_sqnr_db"), 60);
      const Model int8 = Load("$OUT/q");
      EXPECT_NEAR(TrueSqnr(int8, name), Figure("output_sqnr_db"), 0.1);
      EXPECT_GT(TrueSqnr<Engine>(int8, name), 30);
    }
    ASSERT_EQ(Compare(name, suffix), 0) << errors_;
    EXPECT_EQ(std::ranges::count(
                  report_["layers"], "grouped int8",
                  [](const auto& layer) { return layer["precision"]; }),
              layers);
  }
}

TEST_F(ModelsTest, ALayerThatNoCallReachesIsNamed) {
  ASSERT_EQ(Quantize("branch", ".scripted.pt", "--dynamic"), 0) << errors_;
  EXPECT_EQ(report_["not_measured"].dump(), R"(["rare"])");
  ASSERT_EQ(Quantize("branch", ".scripted.pt", "--dynamic --keep-float usual"),
            0)
      << errors_;
  EXPECT_TRUE(report_["output_sqnr_db"].is_null());
}

// PyTorch's choose_qparams raises on an empty tensor, though graft's does not.
class RangeWatcher : public Watcher {
 public:
  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    if (node.op() == "quantized_decomposed.choose_qparams") {
      elements = operands[0].toTensor().numel();
    }
    return absl::OkStatus();
  }

  int64_t elements = 0;
};

TEST_F(ModelsTest, ADynamicLayerTakesNoRows) {
  const Values none = {at::ones({8, 16}).neg()};
  Put(Expand("$OUT/whole"), "defaults { precision: DYNAMIC_INT8 }");
  for (const auto& [suffix, flags, padding] :
       {std::tuple(".pt2", "--recipe $OUT/whole", 1),
        {".scripted.pt", "--recipe $OUT/whole", 0},
        {".pt2", "--dynamic", 0},
        {".scripted.pt", "--dynamic", 0}}) {
    ASSERT_EQ(Quantize("rows", suffix, flags), 0) << errors_;
    const Model int8 = Load("$OUT/q");
    EXPECT_GT(TrueSqnr<Engine>(int8, "rows"), 30);
    RangeWatcher watcher;
    ASSERT_OK_AND_ASSIGN(const Values plain,
                         Interpreter::Create(int8)->Run(none, &watcher));
    ASSERT_OK_AND_ASSIGN(const Values tuned, Engine::Create(int8)->Run(none));
    EXPECT_EQ(plain[0].toTensor().sizes(), at::IntArrayRef({0, 4}));
    EXPECT_EQ(tuned[0].toTensor().sizes(), at::IntArrayRef({0, 4}));
    EXPECT_EQ(watcher.elements, padding);
  }
}

TEST_F(ModelsTest, ADetectorIsJudgedWithTheFloatModelsSelections) {
  for (const char* suffix : {".pt2", ".scripted.pt"}) {
    ASSERT_EQ(Quantize("detector", suffix), 0) << errors_;
    EXPECT_TRUE(report_["output_sqnr_db"].is_null()) << report_;
    EXPECT_GT(Figure("aligned_sqnr_db"), 30);
    EXPECT_LT(Figure("aligned_sqnr_db"), 50);
    ASSERT_EQ(Compare("detector", suffix), 0) << errors_;
    EXPECT_TRUE(report_["output_sqnr_db"].is_null());
    EXPECT_THAT(report_["output_note"].get<std::string>(), HasSubstr("shapes"));
    EXPECT_FALSE(report_["keep_float"].empty());
  }
  EXPECT_EQ(Quantize("detector", ".pt2", "--min-sqnr 30"), 0) << errors_;
  EXPECT_GT(Figure("aligned_sqnr_db"), 30);

  std::filesystem::remove(Expand("$OUT/q"));
  Put(Expand("$OUT/recipe"),
      "defaults { activations { range { min: -3000 max: 3000 } } }");
  EXPECT_EQ(Quantize("detector", ".pt2", "--recipe $OUT/recipe"), 3);
  EXPECT_FALSE(Exists("$OUT/q"));
}

TEST_F(ModelsTest, HooksRunInCalibrationAndComparison) {
  ASSERT_EQ(Quantize("hooked", ".scripted.pt"), 0) << errors_;
  const double sqnr_db = TrueSqnr(Load("$OUT/q"), "hooked");
  EXPECT_GT(sqnr_db, 30);
  EXPECT_NEAR(Figure("output_sqnr_db"), sqnr_db, 0.1);
  ASSERT_EQ(Compare("hooked", ".scripted.pt"), 0) << errors_;
  EXPECT_NEAR(Figure("output_sqnr_db"), sqnr_db, 0.1);
  for (const auto& layer : {report_["layers"][0], report_["layers"][1]}) {
    EXPECT_EQ(layer["precision"], "int8");
    EXPECT_GT(layer["local_sqnr_db"], 30) << layer["name"];
    EXPECT_LT(layer["clipped_share"], 0.05) << layer["name"];
  }
}

TEST_F(ModelsTest, OtherMethodsStay) {
  ASSERT_EQ(Quantize("two_methods", ".scripted.pt"), 0) << errors_;
  EXPECT_EQ(report_["kept_float"].dump(), R"(["decoder"])");
  const Model before = Load("$DATA/two_methods.scripted.pt");
  const Model after = Load("$OUT/q");
  const Values inputs = {at::ones({1, 16})};
  ASSERT_OK_AND_ASSIGN(const Interpreter decode,
                       Interpreter::Create(after, "decode"));
  EXPECT_TRUE(decode.Run(inputs)->at(0).toTensor().equal(
      Interpreter::Create(before, "decode")->Run(inputs)->at(0).toTensor()));
}

TEST_F(ModelsTest, AFakeQuantizedLayerIsPairedWithItsBatchNorm) {
  ASSERT_EQ(
      Compare("convolutions", ".traced.pt", "$DATA/fake_quantized.traced.pt"),
      0)
      << errors_;
  EXPECT_TRUE(report_["unmatched"].empty()) << report_["unmatched"];
  EXPECT_EQ(report_["layers"].size(), 3);
  for (const auto& layer : report_["layers"]) {
    for (const char* figure :
         {"weight_sqnr_db", "local_sqnr_db", "cumulative_sqnr_db"}) {
      EXPECT_GT(layer[figure], 30) << layer["name"] << figure;
    }
  }
  EXPECT_TRUE(report_["command"].is_null());
}

TEST_F(ModelsTest, CompareMeasuresTheEnginesBfloat16) {
  ASSERT_OK_AND_ASSIGN(const Model model,
                       test::ModelFromText(R"(graph(%x: f32[64,256]) {
    %w: f32[256,256] = get_attr "fc.weight"
    %y: f32[64,256] = aten.linear(%x, %w) @"fc"
    return %y
  })"));
  Save(model, "$OUT/m.pt2");
  const Values x = test::RandomInputs(model, 1).Read(0).value();
  ASSERT_OK(WriteTensorFile({{"0", x[0]}}, Expand("$OUT/x.safetensors")));
  const int status =
      Run("graft compare $OUT/m.pt2 $OUT/m.pt2 --precision bf16 --profile "
          "--inputs $OUT/x.safetensors");
  if (!ProcessorSupports(decltype(EngineOptions::precision)::kBfloat16)) {
    EXPECT_EQ(status, 1);
    EXPECT_THAT(errors_, HasSubstr("no bfloat16 instructions"));
    return;
  }
  ASSERT_EQ(status, 0) << errors_;
  const auto& layer = report_["layers"][0];
  EXPECT_EQ(layer["precision"], "bf16");
  EXPECT_NEAR(Figure("output_sqnr_db"), 52.6, 1);  // Two factors of eight bits.
  EXPECT_NEAR(layer["local_sqnr_db"], Figure("output_sqnr_db"), 0.1);
  EXPECT_TRUE(layer["milliseconds"].is_number());
  EXPECT_TRUE(report_["command"].is_null());
}

TEST_F(ModelsTest, TheSuggestedCommandStartsFromHowTheModelWasMade) {
  SavePerceptron(1);
  constexpr char kCompare[] =
      "graft compare $OUT/m.pt2 $OUT/q.pt2 --inputs $OUT/x.safetensors ";
  Put(Expand("$OUT/recipe"),
      "defaults { precision: DYNAMIC_INT8 activations { per_token: true } }");
  ASSERT_EQ(Run("graft quantize $OUT/m.pt2 --recipe $OUT/recipe -o $OUT/q.pt2"),
            0);
  ASSERT_EQ(Run(absl::StrCat(kCompare, "--op-library ", kLibrary)), 0)
      << errors_;
  const double before = Figure("output_sqnr_db");
  const std::string command = report_["command"];
  EXPECT_THAT(command, Not(HasSubstr("x.safetensors")));
  EXPECT_THAT(command, HasSubstr(absl::StrCat("--op-library ", kLibrary)));
  ASSERT_EQ(Run(command + " --validation $OUT/x.safetensors"), 0) << errors_;
  EXPECT_GT(Figure("output_sqnr_db"), before);
  EXPECT_FALSE(
      Load("$OUT/q-fixed.pt2")
          .graph()
          .NodesWithTarget("quantized_decomposed.quantize_per_token.default")
          .empty());

  // Only the user knows the calibration data, and a table of patterns.
  constexpr char kStatic[] =
      "graft quantize $OUT/m.pt2 --calibration $OUT/x.safetensors -o "
      "$OUT/q.pt2 ";
  ASSERT_EQ(Run(kStatic), 0);
  EXPECT_THAT(Content("$OUT/q.pt2"), Not(HasSubstr(folder_)));
  ASSERT_EQ(Run(kCompare), 0);
  EXPECT_TRUE(report_["command"].is_null());
  EXPECT_FALSE(report_["keep_float"].empty());
  ASSERT_EQ(Run(absl::StrCat(kCompare, "--calibration $OUT/x.safetensors")), 0);
  EXPECT_EQ(Run(report_["command"].get<std::string>()), 0) << errors_;
  Put(Expand("$OUT/table"), "extends: 'onednn'");
  ASSERT_EQ(Run(absl::StrCat(kStatic, "--patterns $OUT/table")), 0) << errors_;
  ASSERT_EQ(Run(absl::StrCat(kCompare, "--calibration $OUT/x.safetensors")), 0);
  EXPECT_TRUE(report_["command"].is_null());
}

}  // namespace
}  // namespace graft
