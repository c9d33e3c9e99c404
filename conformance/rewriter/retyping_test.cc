// A rewrite leaves no stale type, and no call that cannot run.

#include <ATen/Context.h>
#include <ATen/ops/rand.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rewriter.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class RetypingTest : public testing::Test {
 protected:
  // Replaces each relu(%x) in `model` by the %y that `body` makes.
  void ReplaceRelu(absl::string_view body, absl::string_view model) {
    ASSERT_OK_AND_ASSIGN(graph_, ParseGraph(model, DispatcherSchemas()));
    ASSERT_OK_AND_ASSIGN(
        const Rule rule,
        LoadRule("graph(%x) { %y = aten.relu(%x)  return %y }",
                 absl::StrCat("graph(%x) { ", body, " return %y }")));
    ASSERT_OK_AND_ASSIGN(report_, ReplacePattern(rule, graph_));
  }

  std::string TypeOf(absl::string_view name) const {
    return graph_.FindValue(name)->type().ToString();
  }

  static auto RefusedFor(const std::string& text) {
    return ElementsAre(Field(&Refusal::reason, HasSubstr(text)));
  }

  Graph graph_;
  ReplaceReport report_;
};

constexpr char kToHalf[] = "%r = aten.relu(%x)  %y = aten.to.dtype(%r, f16)";

TEST_F(RetypingTest, AnotherDtypeReachesAsFarAsAConversion) {
  ReplaceRelu(kToHalf, R"(graph(%x: f32[s0,4]) {
    %a: f32[s0,4] = aten.relu(%x)
    %b: f32[s0,4] = aten.neg(%a)
    aten._assert_tensor_metadata(%b, dtype=f32)
    %c: f64[s0,4] = aten.to.dtype(%b, f64)
    %d: f64[s0,4] = aten.add(%c, 1)
    return %d })");
  EXPECT_THAT(report_.refusals, IsEmpty());
  EXPECT_EQ(TypeOf("r"), "f32[?,?]");
  EXPECT_EQ(TypeOf("y"), "f16[s0,4]");
  EXPECT_EQ(TypeOf("b"), "f16[s0,4]");
  EXPECT_EQ(TypeOf("d"), "f64[s0,4]");
  EXPECT_THAT(PrintGraph(graph_), HasSubstr("_assert_tensor_metadata(%b)"));
}

TEST_F(RetypingTest, AnotherShapeIsFollowedThroughSizes) {
  ReplaceRelu("%y = aten.cat([%x, %x], 1)", R"(graph(%x: f32[2,4]) {
    %a: f32[2,4] = aten.relu(%x)
    %n: int = aten.sym_size.int(%a, 1)
    %b: f32[4] = aten.ones([%n])
    return %b })");
  EXPECT_EQ(TypeOf("y"), "f32[2,8]");
  EXPECT_EQ(TypeOf("b"), "f32[8]");
}

TEST_F(RetypingTest, SizesThatDependOnElementsStayUnknown) {
  ReplaceRelu("%m = aten.gt.Scalar(%x, 5)  %y = aten.nonzero(%m)",
              "graph(%x: f32[3]) { %a: f32[3] = aten.relu(%x)  return %a }");
  EXPECT_EQ(TypeOf("y"), "i64[?,?]");
}

TEST_F(RetypingTest, RefusesAReplacementThatIsMadeForOtherSizes) {
  ReplaceRelu("%y = aten.rms_norm(%x, [8])",
              R"(graph(%narrow: f32[s0,8], %wide: f32[s0,16]) {
    %a: f32[s0,8] = aten.relu(%narrow)
    %b: f32[s0,16] = aten.relu(%wide)
    return %a, %b })");
  EXPECT_EQ(report_.replaced.size(), 1);
  EXPECT_THAT(report_.refusals, RefusedFor("the replacement would fail"));
  EXPECT_EQ(TypeOf("y"), "f32[s0,8]");
  EXPECT_EQ(TypeOf("b"), "f32[s0,16]");
}

TEST_F(RetypingTest, RefusesWhatMakesALaterCallFail) {
  for (const auto& [body, later] : {
           std::pair(kToHalf, "%b = aten.mm(%a, %x)"),
           {kToHalf,
            "aten._assert_tensor_metadata(%a, dtype=f32)  %b = aten.neg(%a)"},
           {"%y = aten.sum(%x)", "%b = aten.view(%a, [16])"},
       }) {
    ReplaceRelu(body, absl::StrCat("graph(%x: f32[4,4]) { %a: f32[4,4] = "
                                   "aten.relu(%x) ",
                                   later, " return %b }"));
    EXPECT_THAT(report_.refusals, RefusedFor("a later call would fail"))
        << later;
    EXPECT_EQ(TypeOf("a"), "f32[4,4]");
  }
}

TEST_F(RetypingTest, RefusesAnOperatorThatDoesNotExist) {
  ReplaceRelu("%y = aten.relu.misspelt(%x)",
              "graph(%x) { %a = aten.relu(%x)  return %a }");
  EXPECT_THAT(report_.refusals, RefusedFor("no such operator"));
}

TEST_F(RetypingTest, ForgetsTheTypesThatItCannotInfer) {
  ReplaceRelu(kToHalf, R"(graph(%x: f32[4], %flag: bool) {
    %a: f32[4] = aten.relu(%x)
    %b: f32[4] = higher_order.cond(%flag) { return %a } { return %a }
    %c: f32[4] = aten.neg(%b)
    return %c })");
  EXPECT_EQ(TypeOf("c"), "tensor");
}

TEST_F(RetypingTest, DrawsNoRandomNumbers) {
  at::manual_seed(0);
  const at::Tensor expected = at::rand({4});
  at::manual_seed(0);
  ReplaceRelu("%y = aten.rand_like(%x)",
              "graph(%x: f32[4]) { %a: f32[4] = aten.relu(%x)  return %a }");
  EXPECT_EQ(report_.replaced.size(), 1);
  EXPECT_TRUE(at::rand({4}).equal(expected));
}

}  // namespace
}  // namespace graft
