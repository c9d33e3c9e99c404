#include "graft/workflows/culprit.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graft/ir/testing.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/rewriter/rule_file.h"
#include "graft/workflows/optimize.h"
#include "graft/workflows/rewrite.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

constexpr int kRules = 21;
constexpr int kLayers = 200;

Model WithInputs(const std::string& text) {
  Model model = test::ModelFromText(text).value();
  model.set_sample_inputs(test::RandomInputs(model, 1).Read(0).value());
  return model;
}

// Layer i adds 1 + i % kRules, and changes the sign.
Model Chain() {
  std::string text = "graph(%v0: f32[4]) {\n";
  for (int i = 0; i < kLayers; ++i) {
    absl::StrAppendFormat(
        &text,
        "%%s%d: f32[4] = aten.add.Tensor(%%v%d, %d) @\"layer%d\"\n"
        "%%v%d: f32[4] = aten.neg(%%s%d)\n",
        i, i, 1 + i % kRules, i, i + 1, i);
  }
  return WithInputs(absl::StrCat(text, "return %v", kLayers, " }"));
}

// Rule k subtracts -k instead, but rule `wrong` makes `wrong_call`.
std::vector<Rule> Subtractions(int wrong, absl::string_view wrong_call) {
  std::string text = "graft rules 2\n";
  for (int k = 1; k <= kRules; ++k) {
    absl::StrAppendFormat(&text,
                          "rule add%d { match (%%x) { %%y = "
                          "aten.add.Tensor(%%x, %d) return %%y }\n"
                          "replace (%%x) { %%y = %s return %%y } }\n",
                          k, k,
                          k == wrong
                              ? std::string(wrong_call)
                              : absl::StrCat("aten.sub.Tensor(%x, ", -k, ")"));
  }
  return ParseRules(text, DispatcherSchemas()).value();
}

TEST(Culprit, IsNoneAmongRightRules) {
  Model model = Chain();
  ASSERT_OK_AND_ASSIGN(const RewriteOutcome outcome,
                       RewriteAndCheck(Subtractions(0, ""), model));
  EXPECT_TRUE(outcome.ok() && outcome.agreement && !outcome.culprit);
  EXPECT_EQ(outcome.rewrites.total_fired(), kLayers);
}

TEST(Culprit, IsTheOneWrongRuleAmongTwentyRightOnes) {
  for (const bool once : {false, true}) {
    for (const int wrong : {1, 2, 13, kRules}) {
      Model model = Chain();
      int checks = 0;
      ASSERT_OK_AND_ASSIGN(
          const RewriteOutcome outcome,
          RewriteAndCheck(
              Subtractions(wrong, "aten.mul.Tensor(%x, 0.5)"), model,
              {.once = once,
               .progress = [&](absl::string_view stage, size_t, size_t) {
                 checks += stage == "bisecting" ? 1 : 0;
               }}));
      ASSERT_TRUE(outcome.culprit);
      EXPECT_EQ(outcome.culprit->rule, absl::StrCat("add", wrong));
      EXPECT_EQ(outcome.culprit->layer, absl::StrCat("layer", wrong - 1));
      EXPECT_EQ(outcome.culprit->rewrites, kLayers);
      EXPECT_EQ(outcome.culprit->error_before, 0);
      EXPECT_LE(checks, 8);
    }
  }
}

TEST(Culprit, IsTheOnePlaceWhereARuleIsWrong) {
  Model model = WithInputs(R"(graph(%x: f32[64]) {
      %a: f32[64] = aten.sigmoid(%x)
      %b: f32[64] = aten.relu(%a) @"harmless"
      %c: f32[64] = aten.mul.Tensor(%b, 10)
      %d: f32[64] = aten.relu(%c) @"large"
      %e: f32[64] = aten.relu(%d) @"later"
      return %e })");
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules,
                       ParseRules(R"(graft rules 2
      rule six {
      match (%x) { %y = aten.relu(%x) return %y }
      replace (%x) { %y = aten.relu6(%x) return %y } })",
                                  DispatcherSchemas()));
  ASSERT_OK_AND_ASSIGN(RewriteOutcome outcome, RewriteAndCheck(rules, model));
  ASSERT_TRUE(outcome.culprit);
  EXPECT_EQ(outcome.culprit->ToString(), "rule six at large (rewrite 2 of 3)");
  ASSERT_OK_AND_ASSIGN(outcome,
                       RewriteAndCheck(rules, model, {.find_culprit = false}));
  EXPECT_FALSE(outcome.ok() || outcome.culprit);
}

TEST(Culprit, IsTheRewriteAfterWhichTheModelFails) {
  Model model = Chain();
  ASSERT_OK_AND_ASSIGN(
      const RewriteOutcome outcome,
      RewriteAndCheck(Subtractions(7, "aten.softmax.int(%x, 3)"), model,
                      {.verify = false, .limits = {.infer_types = false}}));
  EXPECT_EQ(outcome.verdict, RewriteOutcome::Verdict::kDoesNotRun);
  ASSERT_TRUE(outcome.culprit);
  EXPECT_EQ(outcome.culprit->layer, "layer6");
  EXPECT_THAT(outcome.culprit->with.mismatch, HasSubstr("the model fails"));
}

TEST(Culprit, IsNoRuleIfThePreparationIsWrong) {
  Model model = Chain();
  std::vector<Rule> rules = Subtractions(0, "");
  rules[0].prepare = [](Graph& graph) -> absl::StatusOr<int> {
    graph.SetArgument(graph.FindValue("s0")->node(), 1, 500);
    return 1;
  };
  ASSERT_OK_AND_ASSIGN(const RewriteOutcome outcome,
                       RewriteAndCheck(rules, model));
  ASSERT_TRUE(outcome.culprit);
  EXPECT_EQ(outcome.culprit->number, 0);
  EXPECT_EQ(outcome.culprit->rule, "");
}

// A constant to fold, a chain to fold, a single fold, and two ReLUs.
Model Foldable() {
  return WithInputs(R"(graph(%x: f32[2,4,3,3]) {
      %w: f32[4,4,1,1] = get_attr "w"
      %v: f32[4,4,1,1] = aten.neg(%w) @"negated"
      %c: f32[2,4,3,3] = aten.conv2d(%x, %v) @"first"
      %m: f32[2,4,3,3] = aten.mul.Tensor(%c, 2)
      %a: f32[2,4,3,3] = aten.add.Tensor(%m, 1)
      %r: f32[2,4,3,3] = aten.relu(%a) @"act"
      %d: f32[2,4,3,3] = aten.conv2d(%r, %w) @"second"
      %y: f32[2,4,3,3] = aten.mul.Tensor(%d, 3)
      return %y })");
}

TEST(RewriteLog, EndsTheFoldsAfterAnyOne) {
  RewriteLog all;
  Model whole = Foldable();
  ASSERT_OK(Freeze(whole, {.folds = {.log = &all}}));
  ASSERT_EQ(all.entries().size(), 3);
  EXPECT_EQ(all.entries()[0].layer, "negated");
  EXPECT_EQ(all.entries()[1].rule,
            "fold_conv_add_or_sub with fold_conv_mul_or_div");
  EXPECT_EQ(all.entries()[2].layer, "second");
  for (size_t limit = 0; limit < 3; ++limit) {
    RewriteLog log(limit);
    Model model = Foldable();
    ASSERT_OK(Freeze(model, {.folds = {.log = &log}}));
    EXPECT_EQ(model.graph().NodesWithTarget("aten.neg.default").empty(),
              limit > 0);
    EXPECT_EQ(model.graph().NodesWithTarget("aten.mul.Tensor").size(),
              limit > 1 ? 1 : 2);
  }
}

template <bool kAsks>
absl::Status DropRelu(PassContext& context, Graph& graph, FoldReport& report) {
  Value* relu = graph.FindValue("r");
  if (relu == nullptr || (kAsks && !context.Admit("wrong", *relu->node())))
    return absl::OkStatus();
  graph.ReplaceUses(relu, relu->node()->args()[0]);
  graph.Erase(relu->node());
  ++report.fired["wrong"];
  return absl::OkStatus();
}

TEST(Culprit, IsTheWrongPassAmongTheBuiltInOnes) {
  const auto blame = [](const FrozenPass& pass) {
    Model model = Foldable();
    const Culprit culprit =
        OptimizeAndCheck(model, {.freeze = {.folds = {.add = {pass}}}})
            .value()
            .culprit.value();
    return absl::StrCat(culprit.rule, " at ", culprit.layer);
  };
  EXPECT_EQ(blame({.name = "wrong",
                   .rules =
                       [](const PassContext&) {
                         return ParseRules(R"(graft rules 2
      rule any {
                         match (%x) { %y = aten.relu(%x) return %y }
                         replace (%x) { %y = aten.abs(%x) return %y } })",
                                           DispatcherSchemas());
                       }}),
            "wrong at act");
  EXPECT_EQ(blame({.name = "wrong", .edit = DropRelu<true>}), "wrong at act");
  EXPECT_EQ(blame({.name = "wrong", .edit = DropRelu<false>}), "wrong at ");
}

}  // namespace
}  // namespace graft
