// Checks every rule that the project ships.

#include <filesystem>
#include <string>
#include <vector>

#include "graft/ir/testing.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/workflows/check/check.h"

// The examples are whole programs, whose rules and kernels are their own.
#define main BackendMain  // NOLINT(readability-identifier-naming)
#include "backend.inc"
#undef main
#include "square_rule.inc"

namespace graft {
namespace {

void ExpectToHold(const absl::StatusOr<std::vector<Rule>>& rules,
                  const CheckOptions& options = {}) {
  ASSERT_OK(rules.status());
  EXPECT_FALSE(rules->empty());
  for (const Rule& rule : *rules) {
    ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckRule(rule, options));
    const Counterexample found =
        report.counterexample.value_or(Counterexample());
    EXPECT_TRUE(report.holds())
        << rule.name << ": " << report.untested << found.difference << "\n"
        << found.python;
    if (report.holds()) EXPECT_GE(report.tried.trials, 500) << rule.name;
  }
}

TEST(ShippedRules, OfTheRulesFolderHold) {
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator("rules")) {
    ExpectToHold(LoadRules(entry.path()));
    ++files;
  }
  EXPECT_GT(files, 0);
}

// They drop copies and in-place writes, which is the rewriter's to make safe.
TEST(ShippedRules, OfTheNormalFormHold) {
  ExpectToHold(LoadRules("rewriter/normal_form.rules"),
               {.with_rewriter = true});
}

TEST(ShippedRules, OfTheConsumerHold) {
  ASSERT_OK_AND_ASSIGN(const Rule rule, SquareRule(DispatcherSchemas()));
  ExpectToHold(std::vector<Rule>{rule});
}

TEST(ShippedRules, OfTheBackEndHoldUnlessItsKernelIsBroken) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules,
                       ParseRules(kRules, DispatcherSchemas()));
  ExpectToHold(rules);
  for (const Rule& rule : rules) {
    FaultyKernel() = "acme." + rule.name;
    ASSERT_OK_AND_ASSIGN(const CheckReport report, CheckRule(rule));
    EXPECT_TRUE(report.counterexample) << rule.name;
  }
  FaultyKernel().clear();
}

}  // namespace
}  // namespace graft
