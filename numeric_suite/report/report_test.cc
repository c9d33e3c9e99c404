#include "graft/numeric_suite/report/report.h"

#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "graft/ir/testing.h"
#include "nlohmann/json.hpp"

namespace graft {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

ComparedFiles Files() {
  return {.reference = "my model.pt2",
          .other = "out/int8.pt2",
          .calibration = "data",
          .repeatable = true,
          .op_libraries = {"my ops.so"}};
}

LayerComparison Measured(std::string name, double local_db,
                         Layer::Precision precision = Layer::Precision::kInt8) {
  return {.layer = {.name = std::move(name),
                    .operators = {"linear"},
                    .precision = precision},
          .weights = {{.name = "weight"}},
          .local = ErrorMetrics{.sqnr_db = local_db}};
}

TEST(FixCommand, AddsTheWorstToTheModelsOwnRecipe) {
  const Comparison comparison = {
      .layers = {Measured("kept", 300, Layer::Precision::kFloat),
                 Measured("a", 21), Measured("b", 20), Measured("c", 22)}};
  EXPECT_EQ(FixCommand::For(comparison, Files())->ToString(),
            "graft quantize 'my model.pt2' --recipe-of out/int8.pt2 "
            "--calibration data "
            "--op-library 'my ops.so' --keep-float b --keep-float a -o "
            "out/int8-fixed.pt2");
  ComparedFiles unknown = Files();
  unknown.repeatable = false;
  EXPECT_FALSE(FixCommand::For(comparison, unknown));
  EXPECT_FALSE(FixCommand::For({.layers = {Measured("only", 20)}}, Files()));
}

TEST(FixCommand, QuotesNamesForTheShell) {
  EXPECT_EQ(FixCommand::KeepFloatFlag("a.0.relu@1"), "--keep-float a.0.relu@1");
  EXPECT_EQ(FixCommand::KeepFloatFlag("it's $(x)"),
            R"(--keep-float 'it'\''s $(x)')");
  EXPECT_EQ(FixCommand::KeepFloatFlag("-o"), "--keep-float=-o");
  EXPECT_EQ(FixCommand::KeepFloatFlag("a\n'b"),
            R"(--keep-float $'a\012\047b')");
}

TEST(ComparisonToJson, IsWorstFirstWithNullForWhatIsMissingOrInfinite) {
  Comparison comparison = {
      .layers = {Measured("good", 40), Measured("bad", -300)}};
  comparison.layers[1].local->max_abs_error =
      std::numeric_limits<double>::infinity();
  const auto layers = ComparisonToJson(comparison, Files()).at("layers");
  EXPECT_EQ(layers.at(0).at("name"), "bad");
  EXPECT_EQ(layers.at(0).at("depth"), 1);
  EXPECT_EQ(layers.at(0).at("local_sqnr_db"), -300);
  EXPECT_TRUE(layers.at(0).at("local_max_abs_error").is_null());
  EXPECT_TRUE(layers.at(0).at("cumulative_sqnr_db").is_null());
}

TEST(ComparisonToHtml, KeepsNamesAsText) {
  const std::string name = "</script><!--<b>\"'&/*SCRIPT*/";
  const std::string page = ComparisonToHtml(
      {.layers = {Measured(name, 10), Measured("not UTF-8: \xff", 20)}},
      Files());
  EXPECT_THAT(page, Not(HasSubstr("<b>")));
  EXPECT_THAT(page, Not(HasSubstr("innerHTML")));
  const std::vector<std::string> parts =
      absl::StrSplit(page, R"(type="application/json">)");
  const auto data =
      nlohmann::json::parse(parts.at(1).substr(0, parts[1].find('<')));
  EXPECT_EQ(data.at("layers").at(0).at("name"), name);
}

}  // namespace
}  // namespace graft
