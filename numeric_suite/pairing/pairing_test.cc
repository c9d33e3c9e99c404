#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "graft/ir/testing.h"
#include "graft/numeric_suite/pairing/model_pair.h"
#include "graft/numeric_suite/testing/models.h"

namespace graft::pairing {
namespace {

using ::testing::ElementsAre;

Model Layers(absl::string_view calls) {
  return test::ModelFromText(absl::StrCat(R"(graph(%x: f32[2,8]) {
      %q: f32[8,8] = get_attr "q"
      %k: f32[8,8] = get_attr "k" )",
                                          calls, " return %y }"))
      .value();
}

std::vector<std::string> PairedOperators(const ModelPair& pair) {
  std::vector<std::string> operators;
  for (const LayerPair& layer : pair.layers)
    operators.push_back(absl::StrJoin(layer.layer.operators, "+"));
  return operators;
}

TEST(ModelPair, TellsSiblingsApartByTheirWeights) {
  const Model reference = Layers(
      "%a = aten.linear(%x, %q) %b = aten.linear(%x, %k) %y = "
      "aten.sub.Tensor(%a, %b)");
  const Model other = Layers(
      "%d = aten.linear(%x, %k) %c = aten.linear(%x, %q) %y = "
      "aten.sub.Tensor(%c, %d)");
  ASSERT_OK_AND_ASSIGN(const auto pair,
                       ModelPair::Create(reference, other, std::nullopt));
  std::vector<std::string> outputs;
  for (const LayerPair& layer : pair->layers)
    outputs.push_back(layer.reference_output->name() +
                      layer.other_output->name());
  EXPECT_THAT(outputs, ElementsAre("bd", "ac", "yy"));
}

TEST(ModelPair, ListsWhatOnlyOneModelDoes) {
  ASSERT_OK_AND_ASSIGN(
      const auto pair,
      ModelPair::Create(
          Layers("%a = aten.linear(%x, %q) %b = aten.sin(%a) %y = "
                 "aten.linear(%b, %k)"),
          Layers("%a = aten.linear(%x, %q) %y = aten.linear(%a, %k)"),
          std::nullopt));
  EXPECT_THAT(PairedOperators(*pair), ElementsAre("linear", "linear"));
  ASSERT_EQ(pair->unmatched.size(), 1);
  EXPECT_EQ(pair->unmatched[0].op, "sin");
}

TEST(ModelPair, FusesAsTheTableSays) {
  const Model model = Layers("%a = aten.linear(%x, %q) %y = aten.softplus(%a)");
  ASSERT_OK_AND_ASSIGN(const PatternTable table, PatternTable::Parse(R"pb(
                         extends: "x86"
                         aten_patterns {
                           step { function: "aten.linear" }
                           step { function: "aten.softplus" }
                         })pb"));
  EXPECT_THAT(
      PairedOperators(*ModelPair::Create(model, model, std::nullopt).value()),
      ElementsAre("linear", "softplus"));
  EXPECT_THAT(
      PairedOperators(
          *ModelPair::Create(model, model, std::nullopt, table).value()),
      ElementsAre("linear+softplus"));
}

}  // namespace
}  // namespace graft::pairing
