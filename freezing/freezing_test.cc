#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/freeze.h"
#include "graft/freezing/ranks.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/numeric_suite/testing/models.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr absl::string_view kModel = R"(graph(%x: f32[1,2,3,3]) {
    %w: f32[3,2,1,1] = get_attr "w"
    %c = aten.conv2d(%x, %w)
    %a = aten.positive(%c)
    %y = aten.mul.Tensor(%a, 2)
    return %y })";

absl::StatusOr<std::vector<Rule>> RemovePositive(
    const PassContext& /*context*/) {
  ABSL_ASSIGN_OR_RETURN(
      Pattern pattern,
      Pattern::Parse("graph(%x) { %y = aten.positive(%x) return %y }",
                     DispatcherSchemas()));
  return std::vector<Rule>{
      {.pattern = pattern,
       .replacement = [](const Match& match, const Effects&, Builder&) {
         return std::vector<Argument>{match["x"]};
       }}};
}

constexpr FrozenPass kRemovePositive = {.name = "remove_positive",
                                        .rules = RemovePositive};

TEST(Freeze, RunsAUsersPassTogetherWithItsOwn) {
  ASSERT_OK_AND_ASSIGN(Model model, test::ModelFromText(kModel));
  ASSERT_OK_AND_ASSIGN(FoldReport report,
                       Freeze(model, {.folds = {.add = {kRemovePositive}}}));
  EXPECT_THAT(report.fired, ElementsAre(Pair("fold_conv_mul_or_div", 1),
                                        Pair("remove_positive", 1)));
}

TEST(Freeze, StopsAPassThatNeverSettlesAndLeavesTheModel) {
  constexpr FrozenPass kRestless = {
      .name = "restless", .edit = [](PassContext&, Graph&, FoldReport& report) {
        ++report.fired["restless"];
        return absl::OkStatus();
      }};
  ASSERT_OK_AND_ASSIGN(Model model, test::ModelFromText(kModel));
  const std::string before = PrintGraph(model.graph());
  EXPECT_THAT(Freeze(model, {.folds = {.add = {kRestless}}}).status().message(),
              HasSubstr("not settled"));
  EXPECT_EQ(PrintGraph(model.graph()), before);
}

TEST(SelectFrozenPasses, FollowsTheOptionsAndPutsCudasLast) {
  std::vector<absl::string_view> names;
  for (const FrozenPass& pass :
       SelectFrozenPasses({.optimize_numerics = false,
                           .target = Target::kCuda,
                           .skip = {FrozenPass::kRemoveDetach},
                           .add = {kRemovePositive}})) {
    names.push_back(pass.name);
  }
  EXPECT_THAT(names,
              ElementsAre("fold_constants", "remove_dropout", "remove_positive",
                          "concat_linear", "fuse_cudnn_conv_relu"));
}

TEST(InferRanks, BroadcastsEveryTensorOfAPointwiseCall) {
  ASSERT_OK_AND_ASSIGN(
      Graph graph, ParseGraph(R"(graph(%x: f32[?], %m: b8[?,?,?], %u: tensor) {
      %a = aten.mish(%x)
      %b = aten.where.self(%m, %a, %x)
      %c = aten.maximum(%b, %u)
      return %c })",
                              DispatcherSchemas()));
  InferRanks(graph);
  EXPECT_EQ(graph.FindValue("a")->type().rank(), 1);
  EXPECT_EQ(graph.FindValue("b")->type().rank(), 3);
  EXPECT_EQ(graph.FindValue("c")->type().rank(), std::nullopt);
}

TEST(VerifyTypes, NamesAStaleType) {
  const auto verify = [](absl::string_view type) {
    return VerifyTypes(
        ParseGraph(absl::StrCat("graph(%x: f32[2,3]) { %y: ", type,
                                " = aten.t(%x) return %y }"),
                   DispatcherSchemas())
            .value());
  };
  EXPECT_EQ(verify("f32[3,?]"), absl::OkStatus());
  EXPECT_EQ(verify("tensor"), absl::OkStatus());
  for (const char* stale : {"f16", "f32[2,3]", "f32[?]"}) {
    EXPECT_THAT(verify(stale).message(), HasSubstr("aten.t gives f32[3,2]"));
  }
}

}  // namespace
}  // namespace graft
