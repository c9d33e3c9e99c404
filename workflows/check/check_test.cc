#include "graft/workflows/check/check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>

#include <cstdlib>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Kind = Counterexample::Kind;

Rule RuleOfFile(const std::string& file, const std::string& name) {
  const std::vector<Rule> rules =
      LoadRules("workflows/check/testdata/" + file).value();
  for (const Rule& rule : rules) {
    if (rule.name == name) return rule;
  }
  ADD_FAILURE() << "no rule is named " << name;
  std::abort();
}

absl::StatusOr<CheckReport> CheckText(const std::string& clauses) {
  const absl::StatusOr<std::vector<Rule>> rules =
      ParseRules(absl::StrCat("graft rules 2 rule tested {", clauses, "}"),
                 DispatcherSchemas());
  if (!rules.ok()) return rules.status();
  return CheckRule(rules->front(), {.trials = 500});
}

std::string Describe(const CheckReport& report) {
  if (!report.counterexample) return report.rule + " " + report.untested;
  return absl::StrCat(report.rule, ": ", report.counterexample->difference,
                      "\n", report.counterexample->python);
}

TEST(CheckRule, RefutesEachWrongRuleForItsOwnFault) {
  const std::map<std::string, Kind> kinds = {
      {"aliasing", Kind::kAliasing}, {"dtype", Kind::kDType},
      {"failure", Kind::kFailure},   {"shape", Kind::kShape},
      {"values", Kind::kValues},     {"writes", Kind::kWrites}};
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules,
                       LoadRules("workflows/check/testdata/wrong.rules"));
  for (const Rule& rule : rules) {
    for (const uint64_t seed : {0, 1, 2}) {
      ASSERT_OK_AND_ASSIGN(const CheckReport report,
                           CheckRule(rule, {.seed = seed}));
      EXPECT_TRUE(report.counterexample &&
                  report.counterexample->kind ==
                      kinds.at(rule.name.substr(0, rule.name.find('_'))))
          << "seed " << seed << ", " << Describe(report);
    }
  }
}

TEST(CheckRule, RaisesNoAlarmForRightRules) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules,
                       LoadRules("workflows/check/testdata/right.rules"));
  for (const Rule& rule : rules) {
    ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckRule(rule));
    EXPECT_TRUE(report.holds()) << Describe(report);
    EXPECT_GE(report.tried.trials, 1000) << rule.name;
  }
}

TEST(CheckRule, TriesEveryKindOfInputAndSaysSo) {
  ASSERT_OK_AND_ASSIGN(const CheckReport report,
                       CheckRule(RuleOfFile("right.rules", "add_negation")));
  EXPECT_EQ(report.tried.forms, 2);
  EXPECT_THAT(report.tried.ranks, IsSupersetOf({0, 1, 2, 3, 4}));
  EXPECT_THAT(report.tried.dtypes, ElementsAre("f32"));
  EXPECT_EQ(report.tried.kinds.size(), 9);
  for (const auto& [kind, trials] : report.tried.kinds) {
    EXPECT_GE(trials, 10) << kind;
  }
}

TEST(CheckRule, KeepsToAssumptions) {
  const std::string rule = R"(
      match (%x) { %y = aten.sub(%x, %x)  return %y }
      replace (%x) { %y = aten.zeros_like(%x)  return %y })";
  EXPECT_FALSE(CheckText(rule)->holds());
  ASSERT_OK_AND_ASSIGN(const CheckReport report,
                       CheckText(rule + "assumes finite(%x)"));
  EXPECT_TRUE(report.holds()) << Describe(report);
  EXPECT_THAT(report.assumes, ElementsAre("finite(%x)"));
  EXPECT_EQ(report.tried.kinds.at("nan"), 0);
  EXPECT_GT(report.tried.kinds.at("large"), 0);
}

TEST(CheckRule, FindsARowThatIsWhollyMasked) {
  const std::string rule = R"(
      match (%mask) { %p = aten.softmax.int(%mask, -1)  return %p }
      replace (%mask) { %p = aten._safe_softmax(%mask, -1)  return %p })";
  ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckText(rule));
  EXPECT_THAT(Describe(report), HasSubstr("mask = torch.tensor(-inf)"));
  EXPECT_TRUE(CheckText(rule + "assumes no_row_masked(%mask)")->holds());
}

TEST(CheckRule, ShrinksToOneRoundNumber) {
  ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckText(R"(
      match (%x) { %e = aten.exp(%x)  %y = aten.log(%e)  return %y }
      where dtype(%x, f32), rank(%x, 2)
      assumes positive, finite
      replace (%x) { return %x })"));
  EXPECT_THAT(Describe(report), HasSubstr("x = torch.tensor([[100.0]])\n"));
  EXPECT_THAT(Describe(report),
              HasSubstr("is inf in the pattern and 100.0 in the replacement"));
}

TEST(CheckRule, NotesSharingThatTheRewriterMends) {
  const Rule rule = RuleOfFile("right.rules", "double_negation");
  EXPECT_THAT(CheckRule(rule, {.trials = 50})->notes,
              Contains(HasSubstr("adds a copy")));
  ASSERT_OK_AND_ASSIGN(const CheckReport strict,
                       CheckRule(rule, {.strict_aliasing = true}));
  ASSERT_TRUE(strict.counterexample);
  EXPECT_EQ(strict.counterexample->kind, Kind::kAliasing);
}

TEST(CheckRule, CanLeaveWritesToTheRewriterButNotValues) {
  const CheckOptions options = {.trials = 200, .with_rewriter = true};
  ASSERT_OK_AND_ASSIGN(
      const CheckReport report,
      CheckRule(RuleOfFile("wrong.rules", "writes_its_input"), options));
  EXPECT_TRUE(report.holds()) << Describe(report);
  EXPECT_THAT(report.notes, Contains(HasSubstr("the rewriter refuses")));
  EXPECT_FALSE(
      CheckRule(RuleOfFile("wrong.rules", "values_log_of_exp"), options)
          ->holds());
}

TEST(CheckRule, DoesNotPassWhatItCouldNotTest) {
  ASSERT_OK_AND_ASSIGN(const CheckReport impossible, CheckText(R"(
      match (%x) { %y = aten.relu(%x)  return %y }
      where rank(%x, 1), rank(%x, 2)
      replace (%x) { return %x })"));
  EXPECT_FALSE(impossible.holds());
  EXPECT_THAT(impossible.untested, HasSubstr("rank"));

  ASSERT_OK_AND_ASSIGN(const CheckReport no_kernel, CheckText(R"(
      match (%x) { %y = aten.relu(%x)  return %y }
      replace (%x) { %y = nowhere.relu.default(%x)  return %y })"));
  EXPECT_FALSE(no_kernel.holds());
  EXPECT_THAT(no_kernel.untested, HasSubstr("nowhere.relu"));
}

TEST(CheckRule, HonoursAConditionInCode) {
  Rule rule = RuleOfFile("wrong.rules", "values_other_rank");
  rule.condition = [](const Match& match, const Effects&) {
    return match.value("x")->type().rank() == 2 ? absl::OkStatus() : Skip();
  };
  ASSERT_OK_AND_ASSIGN(const CheckReport report,
                       CheckRule(rule, {.trials = 200}));
  EXPECT_TRUE(report.holds()) << Describe(report);
  EXPECT_THAT(report.tried.ranks, ElementsAre(2));

  rule.condition = [](const Match&, const Effects&) {
    return absl::InternalError("broken");
  };
  EXPECT_EQ(CheckRule(rule).status().message(),
            "rule values_other_rank: broken");
}

TEST(CheckRule, SurvivesTheLowestIntegerDividedByMinusOne) {
  ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckText(R"(
      match (%x) { %y = aten.div.Tensor_mode(%x, -1, rounding_mode="trunc")
                   return %y }
      where dtype(%x, i32)
      replace (%x) { %y = aten.neg(%x)  return %y })"));
  EXPECT_TRUE(report.holds()) << Describe(report);
}

TEST(CheckRule, IsSeededAndLeavesTheGlobalGeneratorAlone) {
  const Rule rule = RuleOfFile("right.rules", "same_random_numbers");
  const auto kinds = [&](uint64_t seed) {
    return CheckRule(rule, {.seed = seed, .trials = 200})->tried.kinds;
  };
  at::rand({3});
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = generator.get_state();
  EXPECT_EQ(kinds(5), kinds(5));
  EXPECT_NE(kinds(5), kinds(6));
  EXPECT_TRUE(state.equal(generator.get_state()));
}

}  // namespace
}  // namespace graft
