#include "graft/rewriter/rewriter.h"

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using Outputs = absl::StatusOr<std::vector<Argument>>;

MATCHER_P2(HasError, code, text, "") {
  *result_listener << arg.status();
  return arg.status().code() == code &&
         absl::StrContains(arg.status().message(), text);
}

Graph Parse(absl::string_view text) { return ParseGraph(text).value(); }

Rule MakeRule(absl::string_view pattern, absl::string_view replacement,
              PatternOptions options = {}) {
  return RuleFromGraphs(
             "rule",
             Pattern::Parse(pattern, CoreSchemas(), std::move(options)).value(),
             Parse(replacement))
      .value();
}

Rule Rename(absl::string_view from, absl::string_view to, int priority = 0) {
  const auto call = [](absl::string_view op) {
    return absl::StrCat("graph(%x) { %y = aten.", op, "(%x)  return %y }");
  };
  Rule rule = MakeRule(call(from), call(to));
  rule.name = absl::StrCat(from, "_to_", to);
  rule.priority = priority;
  return rule;
}

Rule DoubleNegation() {
  return MakeRule(
      "graph(%x) { %a = aten.neg(%x)  %b = aten.neg(%a)  return %b }",
      "graph(%x) { return %x }");
}

// The operators in order: "neg relu".
std::string Calls(const Graph& graph) {
  std::vector<absl::string_view> ops;
  for (const Node* node : graph.AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction) ops.push_back(node->op());
  }
  return absl::StrReplaceAll(absl::StrJoin(ops, " "), {{"aten.", ""}});
}

auto RefusedFor(const char* reason) {
  return ElementsAre(Field(&Refusal::reason, HasSubstr(reason)));
}

TEST(ReplacePattern, CarriesLiteralsLayersAndTypesOver) {
  Graph graph = Parse(R"(graph(%x: f32[2]) {
      %a: f32[2] = aten.mul(%x, 0.25) @"scale"
      %b: f32[2] = aten.neg(%a) @"flip"
      return %b })");
  Rule rule = MakeRule(
      "graph(%x, %k) { %a = aten.mul(%x, %k)  %b = aten.neg(%a)  return %b }",
      "graph(%x, %k) { %a = aten.neg(%x)  %b = aten.mul(%a, %k)  return %b }");
  rule.principal = "b";
  ASSERT_OK_AND_ASSIGN(const ReplaceReport report, ReplacePattern(rule, graph));
  ASSERT_EQ(report.replaced.size(), 1);
  ASSERT_EQ(report.replaced[0].nodes.size(), 2);
  const Node& last = *report.replaced[0].nodes[1];
  EXPECT_EQ(last.arg("other"), Argument(0.25));
  EXPECT_THAT(last.layers(), ElementsAre("flip", "scale"));
  EXPECT_EQ(last.result()->type().ToString(), "f32[2]");
  EXPECT_THAT(graph.outputs(), ElementsAre(Argument(last.result())));
}

TEST(ReplacePattern, ReplacesOnlyTheMatchesThatWereThere) {
  Graph graph = Parse(R"(graph(%x) {
      %a = aten.exp(%x)  %b = aten.exp(%a)  %c = aten.log(%b)  %d = aten.log(%c)
      %e = aten.abs(%d)  return %e })");
  ASSERT_OK(ReplacePattern(
      MakeRule("graph(%x) { %a = aten.exp(%x)  %b = aten.log(%a)  return %b }",
               "graph(%x) { return %x }"),
      graph));
  EXPECT_EQ(Calls(graph), "exp log abs");
}

TEST(ReplacePattern, ReportsARefusalButNotASkip) {
  Graph graph = Parse(R"(graph(%x) {
      %a = aten.neg(%x) @"a"  %b = aten.neg(%a) @"b"  %c = aten.neg(%b) @"c"
      return %c })");
  Rule rule = Rename("neg", "abs");
  rule.condition = [](const Match& match, const Effects&) {
    if (match.label() == "a") return Skip();
    return match.label() == "b" ? Refuse("not this one") : absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(const ReplaceReport report, ReplacePattern(rule, graph));
  EXPECT_THAT(report.refusals,
              ElementsAre(Refusal{"neg_to_abs", "b", "not this one"}));
  EXPECT_EQ(Calls(graph), "neg neg abs");
}

TEST(ReplacePattern, KeepsAMatchedNodeThatTheReplacementReads) {
  Graph graph =
      Parse("graph(%x) { %a = aten.neg(%x)  %b = aten.relu_(%a)  return %b }");
  Rule rule = Rename("neg", "abs");
  rule.replacement = [](const Match& match, const Effects&,
                        Builder& builder) -> Outputs {
    return {{builder.Call("aten.abs.default", {match["y"]}).value()}};
  };
  ASSERT_OK(ReplacePattern(rule, graph));
  EXPECT_EQ(Calls(graph), "neg abs relu_");
}

TEST(ReplacePattern, ErasesWhatOnlyTheMatchRead) {
  Graph graph = Parse(R"(graph(%x) {
      %w = get_attr "w"  %a = aten.abs(%w)  %b = aten.mul(%x, %a)
      %c = aten.exp(%b)  return %c })");
  ASSERT_OK(ReplacePattern(
      MakeRule("graph(%x, %y) { %z = aten.mul(%x, %y)  return %z }",
               "graph(%x, %y) { return %x }"),
      graph));
  EXPECT_EQ(Calls(graph), "exp");
  EXPECT_THAT(graph.NodesWithTarget("w"), IsEmpty());
}

TEST(ReplacePattern, CopiesOnlyWhereSharingWouldShow) {
  const auto after = [](absl::string_view rest) {
    Graph graph = Parse(absl::StrCat(
        "graph(%x) { %h = aten.exp(%x)  %a = aten.neg(%h)  %b = aten.neg(%a) ",
        rest, " }"));
    EXPECT_OK(ReplacePattern(DoubleNegation(), graph));
    return Calls(graph);
  };
  EXPECT_EQ(after("%c = aten.add(%b, %h)  return %c"), "exp add");
  EXPECT_EQ(after("%c = aten.relu_(%b)  return %c"), "exp relu_");
  EXPECT_EQ(after("%c = aten.relu_(%b)  return %h"), "exp clone relu_");
  EXPECT_EQ(after("%c = aten.relu_(%h)  return %b"), "exp clone relu_");
  EXPECT_EQ(after("return %b, %h"), "exp clone");
}

TEST(ReplacePattern, SeesAWriteToASharedValue) {
  Graph graph = Parse(R"(graph(%x, %y) {
      %n = aten.neg(%y)  %r = aten.relu_(%n)  %s = aten.add(%x, %n)
      return %s })");
  const Rule rule = MakeRule(
      "graph(%x, %y) { %n = aten.neg(%y)  %s = aten.add(%x, %n)  return %s }",
      "graph(%x, %y) { %s = aten.sub(%x, %y)  return %s }", {.shared = {"n"}});
  ASSERT_OK_AND_ASSIGN(const ReplaceReport report, ReplacePattern(rule, graph));
  EXPECT_THAT(report.refusals, RefusedFor("may write %n between"));
}

TEST(ReplacePattern, KeepsRandomDrawsInOrder) {
  Graph graph = Parse(R"(graph(%x) {
      %a = aten.rand_like(%x)  %other = aten.randn_like(%x)
      %b = aten.rand_like(%a)  return %b, %other })");
  constexpr absl::string_view kTwoDraws =
      "graph(%x) { %a = aten.rand_like(%x)  %b = aten.rand_like(%a)  return %b "
      "}";
  ASSERT_OK_AND_ASSIGN(const ReplaceReport report,
                       ReplacePattern(MakeRule(kTwoDraws, kTwoDraws), graph));
  EXPECT_THAT(report.refusals, RefusedFor("has to keep its order"));
}

TEST(ReplacePattern, CopiesAReplacementWithBlocks) {
  Graph graph = Parse(R"(graph(%x) { %y = aten.neg(%x) @"flip"  return %y })");
  ASSERT_OK(ReplacePattern(
      MakeRule("graph(%x) { %y = aten.neg(%x)  return %y }", R"(graph(%x) {
          %y = higher_order.wrap_with_set_grad_enabled(False) {
            %z = aten.mul(%x, -1)  return %z }
          return %y })"),
      graph));
  EXPECT_THAT(graph.NodesWithTarget("aten.mul.Tensor")[0]->layers(),
              ElementsAre("flip"));
}

TEST(ApplyRules, RunsUntilTheGraphSettles) {
  Graph graph = Parse("graph(%x) { %y = aten.neg(%x)  return %y }");
  ASSERT_OK_AND_ASSIGN(
      const RewriteReport report,
      ApplyRules({Rename("abs", "exp"), Rename("neg", "abs")}, graph));
  EXPECT_EQ(Calls(graph), "exp");
  EXPECT_EQ(report.stop, RewriteReport::Stop::kSettled);
  EXPECT_EQ(report.rounds, 3);
  EXPECT_THAT(report.fired,
              ElementsAre(Pair("abs_to_exp", 1), Pair("neg_to_abs", 1)));
}

TEST(ApplyRules, TakesTheHigherPriorityFirst) {
  Graph graph = Parse(R"(graph(%x) {
      %a = aten.neg(%x)  %b = aten.neg(%a)  %c = aten.neg(%b)  return %c })");
  Rule first = DoubleNegation();
  first.priority = 1;
  ASSERT_OK(ApplyRules({Rename("neg", "abs"), first}, graph));
  EXPECT_EQ(Calls(graph), "abs");
}

TEST(ApplyRules, ReturnsToARefusalThatAFarEditLifts) {
  Graph graph = Parse(R"(graph(%x) {
      %h = aten.exp(%x)  %a = aten.relu_(%h)
      %b = aten.abs(%a)  %c = aten.abs(%b)  %d = aten.abs(%c)
      %e = aten.mul(%d, %h)  return %e })");
  ASSERT_OK_AND_ASSIGN(
      const RewriteReport report,
      ApplyRules({Rename("relu_", "relu"),
                  MakeRule("graph(%x, %y) { %z = aten.mul(%x, %y)  return %z }",
                           "graph(%x, %y) { return %x }")},
                 graph));
  EXPECT_EQ(Calls(graph), "exp relu abs abs abs");
  EXPECT_THAT(report.refusals, IsEmpty());
}

TEST(ApplyRules, SaysWhichLimitStoppedIt) {
  Graph graph = Parse("graph(%x) { %y = aten.neg(%x)  return %y }");
  ASSERT_OK_AND_ASSIGN(
      RewriteReport report,
      ApplyRules({Rename("neg", "neg")}, graph, {.max_rounds = 7}));
  EXPECT_EQ(report.stop, RewriteReport::Stop::kRoundLimit);
  EXPECT_EQ(report.total_fired(), 7);

  const Rule grow = MakeRule("graph(%x) { %y = aten.neg(%x)  return %y }", R"(
      graph(%x) { %a = aten.neg(%x)  %b = aten.neg(%a)  %c = aten.neg(%b)
                  return %c })");
  ASSERT_OK_AND_ASSIGN(report, ApplyRules({grow}, graph, {.max_rewrites = 50}));
  EXPECT_EQ(report.stop, RewriteReport::Stop::kRewriteLimit);
  EXPECT_EQ(report.total_fired(), 50);
}

// `count` calls of each of `ops`, one after another. Call n is layer "n".
Graph Chain(std::initializer_list<std::pair<absl::string_view, int>> ops) {
  std::string text = "graph(%v0) {";
  int n = 0;
  for (const auto& [op, count] : ops) {
    for (int i = 0; i < count; ++i, ++n)
      absl::StrAppend(&text, " %v", n + 1, " = aten.", op, "(%v", n, ") @\"", n,
                      "\"");
  }
  return Parse(absl::StrCat(text, " return %v", n, " }"));
}

TEST(ApplyRules, GoesOnWhileRulesMakeProgress) {
  const Rule sink = MakeRule(
      "graph(%x) { %a = aten.neg(%x)  %b = aten.tanh(%a)  return %b }",
      "graph(%x) { %a = aten.tanh(%x)  %b = aten.neg(%a)  return %b }");
  for (const int negations : {1, 60}) {
    Graph graph = Chain({{"neg", negations}, {"tanh", 150}});
    ASSERT_OK_AND_ASSIGN(const RewriteReport report, ApplyRules({sink}, graph));
    EXPECT_EQ(report.stop, RewriteReport::Stop::kSettled);
    EXPECT_EQ(report.total_fired(), 150 * negations);
    EXPECT_EQ(Calls(graph), Calls(Chain({{"tanh", 150}, {"neg", negations}})));
    EXPECT_THAT(graph.body().output()->prev()->layers(),
                ElementsAre(absl::StrCat(negations - 1)));
  }
}

TEST(ApplyRules, GivesUpOnACycleAndOnGrowth) {
  const Rule grow =
      MakeRule("graph(%x) { %y = aten.neg(%x)  return %y }",
               "graph(%x) { %a = aten.abs(%x)  %b = aten.neg(%a)  return %b }");
  for (const std::vector<Rule>& rules :
       {std::vector{Rename("neg", "abs"), Rename("abs", "neg")}, {grow}}) {
    for (const int length : {1, 500}) {
      Graph graph = Chain({{"neg", length}});
      ASSERT_OK_AND_ASSIGN(const RewriteReport report,
                           ApplyRules(rules, graph));
      EXPECT_TRUE(report.endless);
      EXPECT_LE(report.rounds, 100);
    }
  }
}

TEST(ApplyRules, RefusesAtOnceToGrowBeyondTheLimit) {
  int built = 0;
  Rule rule = Rename("neg", "abs");
  rule.replacement = [&](const Match& match, const Effects&,
                         Builder& builder) -> Outputs {
    ++built;
    Value* value = match.value("x");
    for (int i = 0; i < 501; ++i)
      value = builder.Call("aten.abs.default", {value}).value();
    return std::vector<Argument>{value};
  };
  Graph graph = Chain({{"neg", 1000}});
  const auto too_large =
      HasError(absl::StatusCode::kResourceExhausted, "limit of 500000");
  EXPECT_THAT(ApplyRules({rule}, graph), too_large);
  EXPECT_THAT(ReplacePattern(rule, graph), too_large);
  EXPECT_EQ(built, 2);
  EXPECT_EQ(graph.num_nodes(), 1002);
}

TEST(ApplyRules, ANodeThatSwallowsAChainStandsForAllOfIt) {
  Graph graph = Chain({{"abs", 1}, {"neg", 300}});
  ASSERT_OK(ApplyRules(
      {MakeRule("graph(%x) { %a = aten.abs(%x)  %b = aten.neg(%a)  return %b }",
                "graph(%x) { %y = aten.abs(%x)  return %y }")},
      graph));
  std::vector<std::string> layers;
  for (int n = 0; n <= 300; ++n) layers.push_back(absl::StrCat(n));
  EXPECT_THAT(graph.body().output()->prev()->layers(),
              testing::ElementsAreArray(layers));
}

TEST(ApplyRules, WithoutLibTorchAConversionMakesLaterTypesUnknown) {
  Graph graph = Parse(R"(graph(%x: f32[4]) {
      %a: f32[4] = aten.relu(%x)  %b: f32[4] = aten.neg(%a)  return %b })");
  ASSERT_OK(ApplyRules(
      {MakeRule("graph(%x) { %y = aten.relu(%x)  return %y }",
                "graph(%x) { %y = aten.to.dtype(%x, f16)  return %y }")},
      graph));
  EXPECT_EQ(graph.FindValue("b")->type(), Type::Tensor());
}

TEST(RuleFile, NoMessageRepeatsAVeryLongName) {
  for (const absl::string_view clauses : {
           "match (%x) { %y = aten.neg(%$) return %y }",
           "match (%x) { %y = aten.neg(%x, $=1) return %y }",
           "match (%x) { %y = aten.neg(\"$ $\") return %y }",
           "match (%x, %$) { %y = aten.neg(%x) return %y } replace (%x) { "
           "return %x }",
           "match (%x) { %y = aten.neg(%x) return %y } replace (%x) { %y = "
           "aten.$(%x) return %y }",
           "match (%x) { %y = aten.neg(%x) return %y } replace (%x) { return "
           "%x } principal %$",
           "",
       }) {
    const absl::Status status =
        ParseRules(absl::StrReplaceAll(
                       absl::StrCat("graft rules 1 rule $ { ", clauses, " }"),
                       {{"$", std::string(100'000, 'n')}}))
            .status();
    EXPECT_THAT(status.message(), HasSubstr("nnn...nnn")) << clauses;
    EXPECT_LT(status.message().size(), 600) << clauses;
  }
}

TEST(ApplyRules, DoesNotTradeACopyForACopy) {
  Graph graph = Parse("graph(%x) { %y = aten.clone(%x)  return %y }");
  ASSERT_OK_AND_ASSIGN(
      const RewriteReport report,
      ApplyRules({MakeRule("graph(%x) { %y = aten.clone(%x)  return %y }",
                           "graph(%x) { return %x }")},
                 graph));
  EXPECT_EQ(report.stop, RewriteReport::Stop::kSettled);
  EXPECT_THAT(report.refusals, RefusedFor("needs memory of its own"));
}

TEST(ApplyRules, LeavesTheGraphAsItWasAfterAnError) {
  Graph graph = Parse(R"(graph(%x) {
      %a = aten.neg(%x)  %b = aten.exp(%a) @"last"  return %b })");
  const std::string before = PrintGraph(graph);
  Rule failing = Rename("exp", "abs");
  failing.replacement = [](const Match& match, const Effects&,
                           Builder& builder) -> Outputs {
    EXPECT_OK(builder.Call("aten.abs.default", {match["x"]}));
    return absl::InternalError("out of ideas");
  };
  EXPECT_THAT(ApplyRules({Rename("neg", "abs"), failing}, graph),
              HasError(absl::StatusCode::kInternal,
                       "rule exp_to_abs: last: out of ideas"));
  EXPECT_EQ(PrintGraph(graph), before);

  const Rule ill_typed = MakeRule("graph(%x) { %y = aten.neg(%x)  return %y }",
                                  R"(graph(%x) { return "text" })");
  EXPECT_THAT(ReplacePattern(ill_typed, graph).status().message(),
              HasSubstr("the rewritten graph is invalid"));
  EXPECT_EQ(PrintGraph(graph), before);
}

constexpr absl::string_view kRules = R"(graft rules 1
rule flip {
  priority -2  commutative  shared %n  principal %s
  family sum = aten.add, aten.add_
  match (%x, %y) { %n = aten.neg(%y)  %s = sum(%x, %n)  return %s }
  where rank(%x, 1), dtype(%x, f32), one_user(%x)
  replace (%x, %y) { %s = aten.sub(%x, %y)  return %s }
})";

TEST(ParseRules, IgnoresLineEndsMarksTabsAndComments) {
  for (const std::string& text :
       {std::string(kRules),
        "\xEF\xBB\xBF" +
            absl::StrReplaceAll(kRules, {{"\n", " # }\r\n"}, {"  ", "\t"}})}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Rule> rules, ParseRules(text));
    ASSERT_EQ(rules.size(), 1);
    EXPECT_EQ(rules[0].priority, -2);
    EXPECT_EQ(rules[0].principal, "s");
    Graph graph = Parse(R"(graph(%x: f32[2], %y, %z: f64[2]) {
        %n = aten.neg(%y)  %a = aten.add(%n, %x)  %b = aten.add(%z, %n)
        return %a, %b })");
    ASSERT_OK(ApplyRules(rules, graph));
    EXPECT_EQ(Calls(graph), "neg sub add");
  }
}

TEST(ParseRules, NamesTheLineAndColumnOfAnError) {
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } kCases[] = {
      {"graft rules 1", "", "line 2, column 1: expected the heading"},
      {"rules 1", "rules 3", "line 1, column 13: these rules are of version 3"},
      {"commutative", "comutative", "line 3, column 16: expected match"},
      {"shared %n", "shared %m", "line 3, column 36: the pattern has no %m"},
      {"aten.neg(%y)", "aten.neg(%y", "line 5, column 38: expected ',' or ')'"},
      {"sum(%x, %n)", "sum(%x)", "line 5, column 3: the pattern has dead code"},
      {"f32", "float32", "line 6, column 32: expected a dtype"},
      {"one_user", "lonely", "line 6, column 38: expected constant"},
      {"replace (%x, %y)", "replace (%x, %y, %z)",
       "line 7, column 3: the pattern and"},
      {"aten.sub", "aten.subb",
       "line 7, column 3: the replacement calls aten.subb"},
      {"replace", "match", "line 7, column 3: the rule has a second match"},
      {"}\n}", "}\n} rule flip {}", "line 8, column 8: a second rule"},
      {"}\n}", "}\n", "line 8, column 1: expected match"}};
  for (const auto& [from, to, message] : kCases) {
    EXPECT_THAT(ParseRules(absl::StrReplaceAll(kRules, {{from, to}})),
                HasError(absl::StatusCode::kInvalidArgument, message));
  }
}

}  // namespace
}  // namespace graft
