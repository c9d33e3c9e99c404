// Version 2 of rule files, as far as it needs no LibTorch.

#include "graft/rewriter/rule_file.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/lexer.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/matcher/testing.h"
#include "graft/rewriter/declared_schemas.h"
#include "graft/rewriter/normal_form.h"
#include "graft/rewriter/rewriter.h"

namespace graft {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// The graph after a rule of these clauses.
absl::StatusOr<std::string> Rewritten(absl::string_view clauses,
                                      absl::string_view text,
                                      const RewriteOptions& options = {}) {
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Rule> rules,
      ParseRules(absl::StrCat("graft rules 2 rule mine {", clauses, "}")));
  ABSL_ASSIGN_OR_RETURN(Graph graph, ParseGraph(text));
  ABSL_RETURN_IF_ERROR(ApplyRules(rules, graph, options).status());
  return PrintGraph(graph, {.types = false, .layers = false});
}

constexpr char kRelu[] = "match (%x) { %y = aten.relu(%x)  return %y }";
constexpr char kAbs[] = "replace (%x) { %y = aten.abs(%x)  return %y }";
constexpr char kOneRelu[] =
    "graph(%i: f32[s0,4]) { %a = aten.relu(%i)  return %a }";

TEST(Version2, MakesACallForEachElement) {
  EXPECT_THAT(Rewritten(R"(
      match (%x, %by) { %m = aten.mul(%x, %by)  %c = aten.cat([%m])  return %c }
      many %x, %by
      let %divisor = 1 / %by
      replace (%x, %divisor) {
        %d = aten.div(%x, %divisor)  %c = aten.cat([%d])  return %c
      })",
                        R"(graph(%i, %j) {
      %a = aten.mul(%i, 2)  %b = aten.mul(%j, 4)  %r = aten.cat([%a, %b])
      return %r })"),
              IsOkAndHolds(AllOf(HasSubstr("aten.div(%i, 0.5)"),
                                 HasSubstr("aten.div(%j, 0.25)"),
                                 Not(HasSubstr("mul")))));
}

TEST(Version2, ReadsADynamicSizeFromItsTensor) {
  EXPECT_THAT(Rewritten(absl::StrCat(kRelu, R"(
      let %sizes = size(%x)
      replace (%x, %sizes) { %y = aten.reshape(%x, %sizes)  return %y })"),
                        kOneRelu),
              IsOkAndHolds(AllOf(HasSubstr("aten.sym_size.int(%i, 0)"),
                                 HasSubstr(", 4])"))));
}

TEST(Version2, MakesOnlyTheCallsThatAreChosen) {
  EXPECT_THAT(Rewritten(absl::StrCat(kRelu, R"(
      let %wide = size(%x, 1) > 8, %unknown = size(%x, 7)
      replace (%x, %wide, %unknown) {
        %a = aten.mul(%x, %unknown)  %b = aten.abs(%x)
        %y = if_else(%wide, %a, %b)
        return %y
      })"),
                        kOneRelu),
              IsOkAndHolds(AllOf(HasSubstr("abs"), Not(HasSubstr("mul")))));
}

TEST(Version2, ErasesTheTypeAssertionsOfWhatItReplaces) {
  EXPECT_THAT(
      Rewritten(absl::StrCat(R"(
      match (%x) { %n = aten.neg(%x)  %y = aten.abs(%n)  return %y })",
                             kAbs),
                R"(graph(%i) {
      %a = aten.neg(%i)  aten._assert_tensor_metadata(%a, dtype=f32)
      %b = aten.abs(%a)  return %b })"),
      IsOkAndHolds(AllOf(Not(HasSubstr("neg")), Not(HasSubstr("assert")))));
}

TEST(Version2, KeepsARuleOffUntilAllThatItAssumesIsGranted) {
  const std::string rule =
      absl::StrCat(kRelu, kAbs, "assumes finite, positive(%x)");
  EXPECT_THAT(Rewritten(rule, kOneRelu, {.assume = {"finite"}}),
              IsOkAndHolds(HasSubstr("relu")));
  EXPECT_THAT(Rewritten(rule, kOneRelu, {.assume = {"finite", "positive"}}),
              IsOkAndHolds(HasSubstr("abs")));
}

TEST(Version2, NamesTheRuleInAnError) {
  for (const auto& [clauses, message] : {
           std::pair("where dtype(%x) > 1", "cannot be evaluated"),
           {"where sise(%x) == 1", "no function called sise"},
           {"where %z == 1", "has no %z"},
           {"optional %y", "without end"},
           {"assumes luck", "one of contiguous"},
           {"let %y = 1", "cannot compute %y"},
       }) {
    EXPECT_THAT(Rewritten(absl::StrCat(kRelu, kAbs, clauses), kOneRelu),
                FailsWith(AllOf(HasSubstr("rule mine"), HasSubstr(message))));
  }
}

TEST(Version1, TakesInputsByPositionAndNoNewClause) {
  const std::string rule =
      absl::StrCat(" rule r {", kRelu, "replace (%other) { return %other }");
  EXPECT_OK(ParseRules(absl::StrCat("graft rules 1", rule, "}")));
  EXPECT_THAT(ParseRules(absl::StrCat("graft rules 2", rule, "}")),
              FailsWith(HasSubstr("has an input %other")));
  EXPECT_THAT(ParseRules(absl::StrCat("graft rules 1", rule, "many %x }")),
              FailsWith(HasSubstr("needs the heading \"graft rules 2\"")));
}

TEST(Declarations, AreCheckedWhenTheyAreRead) {
  const DeclaredSchemas schemas;
  const auto declare = [&](absl::string_view schema,
                           absl::string_view like = "") {
    return ParseRules(
               absl::StrCat("graft rules 2 operator ", Quote(schema), like),
               schemas)
        .status();
  };
  EXPECT_OK(declare("acme::f(Tensor x) -> Tensor"));
  EXPECT_OK(declare("acme::f(Tensor x) -> Tensor", "like (%x) { return %x }"));
  EXPECT_NE(schemas.Find("acme.f.default"), nullptr);
  EXPECT_THAT(declare("acme::f(Tensor x, int n) -> Tensor"),
              FailsWith(HasSubstr("already declared")));
  EXPECT_THAT(declare("acme::g(Tensor) -> Tensor"),
              FailsWith(HasSubstr("a name")));
  EXPECT_THAT(declare("aten::g(Tensor x) -> Tensor"),
              FailsWith(HasSubstr("namespace")));
  EXPECT_THAT(declare("acme::g(Tensor x) -> Tensor", "like () { return 1 }"),
              FailsWith(HasSubstr("has 1 parameters")));
}

std::vector<std::string> NormalCalls(absl::string_view text) {
  Graph graph = ParseGraph(text).value();
  EXPECT_OK(Normalize(graph));
  std::vector<std::string> calls;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction) calls.emplace_back(node->op());
  }
  return calls;
}

TEST(NormalForm, PutsALinearLayerTogetherAgain) {
  EXPECT_EQ(NormalCalls(R"(graph(%x: f32[2,s0,4], %w: f32[5,4], %b: f32[5]) {
      %flat: f32["2*s0",4] = aten.view(%x, [-1, 4])
      %t: f32[4,5] = aten.permute(%w, [1, 0])
      %p: f32["2*s0",5] = aten.addmm(%b, %flat, %t)
      %y: f32[2,s0,5] = aten.view(%p, [2, -1, 5])
      return %y })"),
            std::vector<std::string>{"aten.linear"});
}

TEST(NormalForm, DropsOnlyTheWritesThatNothingCanSee) {
  EXPECT_EQ(NormalCalls(R"(graph(%x: f32[4]) {
      %n: f32[4] = aten.neg(%x)  %r: f32[4] = aten.relu_(%n)
      %m: f32[4] = aten.mul_(%x, 2)
      return %r })"),
            (std::vector<std::string>{"aten.neg", "aten.relu", "aten.mul_"}));
}

TEST(NormalForm, KeepsAViewAndACopyThatAWriteWouldShow) {
  EXPECT_EQ(NormalCalls(R"(graph(%x: f32[2,3]) {
      %c: f32[2,3] = aten.clone(%x)  %v: f32[6] = aten.view(%c, [6])
      aten.mul_(%v, 2)
      return %c })"),
            (std::vector<std::string>{"aten.clone", "aten.view", "aten.mul_"}));
}

}  // namespace
}  // namespace graft
