// Alternatives, optional and repeated steps, `many`, conditions, and the index
// that many patterns share.

#include <cstddef>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/matcher/example.h"
#include "graft/matcher/matcher.h"
#include "graft/matcher/testing.h"

namespace graft {
namespace {

using ::testing::_;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<Pattern> Make(absl::string_view text, PatternOptions options,
                             const std::vector<std::string>& conditions = {}) {
  for (const std::string& condition : conditions) {
    options.conditions.push_back(Formula::Parse(condition).value());
  }
  return Pattern::Parse(text, CoreSchemas(), std::move(options));
}

// Each match as its nodes' names and its inputs: "a b[%x]".
std::vector<std::string> Matches(const absl::StatusOr<Pattern>& pattern,
                                 absl::string_view text) {
  const Graph graph = ParseGraph(text).value();
  const std::vector<Match> matches =
      FindMatches(pattern.value(), graph).value();
  std::vector<std::string> found;
  for (const Match& match : matches) {
    std::vector<std::string> names;
    for (const Node* node : match.nodes())
      names.push_back(node->result()->name());
    found.push_back(absl::StrJoin(names, " ") +
                    Argument(match.inputs()).ToString());
  }
  return found;
}

std::vector<std::string> Reasons(const absl::StatusOr<Pattern>& pattern,
                                 absl::string_view text) {
  const Graph graph = ParseGraph(text).value();
  const std::vector<Miss> misses =
      ExplainMisses(pattern.value(), graph).value();
  std::vector<std::string> reasons;
  for (const Miss& miss : misses) reasons.push_back(miss.reason);
  return reasons;
}

constexpr absl::string_view kScaled = R"(graph(%x, %by = 1) {
    %n = aten.neg(%x)  %m = aten.mul(%n, %by)  %r = aten.relu(%m)  return %r })";
constexpr absl::string_view kLinear =
    "graph(%x, %w) { %y = aten.linear(%x, %w)  return %y }";
constexpr absl::string_view kCatOfRelus = R"(graph(%x) {
    %r = aten.relu(%x)  %c = aten.cat([%r])  return %c })";
constexpr absl::string_view kSums = R"(graph(%x, %term) {
    %n = aten.neg(%x)  %s = aten.add(%n, %term)  return %s })";

TEST(Either, TakesTheChoiceThatMatchesAndExplainsWhenNoneDoes) {
  const auto pattern = Make(R"(graph(%x, %a, %b) {
      %m = aten.mul(%x, %a)  %d = aten.div(%x, %b)  %e = either(%m, %d)
      %r = aten.relu(%e)  return %r })",
                            {});
  constexpr absl::string_view kGraph = R"(graph(%i) {
      %a = aten.div(%i, 2)  %b = aten.relu(%a)  %c = aten.mul(%b, 3)
      %d = aten.relu(%c)  %e = aten.neg(%d)  %f = aten.relu(%e)  return %f })";
  EXPECT_THAT(Matches(pattern, kGraph),
              ElementsAre("a b[%i, None, 2]", "c d[%b, 3, None]"));
  EXPECT_THAT(
      Reasons(pattern, kGraph),
      ElementsAre(HasSubstr("stands where the pattern has mul or div")));
}

TEST(Either, ChoosesAmongLiterals) {
  const auto pattern = Make(R"(graph(%x) {
      %two = either(2, 2.0)  %y = aten.mul(%x, %two)  return %y })",
                            {});
  constexpr absl::string_view kGraph = R"(graph(%i) {
      %a = aten.mul(%i, 2.0)  %b = aten.mul(%a, 3)  %c = aten.mul(%b, 2)
      return %c })";
  EXPECT_THAT(Matches(pattern, kGraph), ElementsAre("a[%i]", "c[%b]"));
  EXPECT_THAT(Reasons(pattern, kGraph),
              ElementsAre(HasSubstr("3 is none of the choices for %two")));
}

TEST(Optional, GivesAnAbsentStepsInputItsDefault) {
  EXPECT_THAT(Matches(Make(kScaled, {.optional = {"m"}}), R"(graph(%i) {
      %a = aten.neg(%i)  %b = aten.mul(%a, 5)  %c = aten.relu(%b)
      %d = aten.neg(%c)  %e = aten.relu(%d)  return %e })"),
              ElementsAre("a b c[%i, 5]", "d e[%c, 1]"));
}

TEST(Optional, AtTheEndIsTakenWhenItIsThereAndPrivate) {
  const auto pattern = Make(kScaled, {.optional = {"m", "r"}});
  EXPECT_THAT(Matches(pattern, R"(graph(%i) {
      %a = aten.neg(%i)  %b = aten.mul(%a, 5)  %c = aten.relu(%b)
      %d = aten.neg(%c)  %e = aten.relu(%d)  return %d, %e })"),
              ElementsAre("a b c[%i, 5]", "d[%c, 1]"));
}

TEST(Repeated, TakesTheWholeRunAndListsItsInputsInOrder) {
  EXPECT_THAT(Matches(Make(kSums, {.repeated = {"s"}, .many = {"term"}}),
                      R"(graph(%i) {
      %a = aten.neg(%i)  %b = aten.add(%a, 1)  %c = aten.add(%b, 2)
      %d = aten.add(%c, 3)  %e = aten.neg(%d)  return %e })"),
              ElementsAre("a b c d[%i, [1, 2, 3]]"));
}

TEST(Repeated, WithoutManyNeedsTheSameInputEachTime) {
  EXPECT_THAT(Matches(Make(kSums, {.repeated = {"s"}}), R"(graph(%i) {
      %a = aten.neg(%i)  %b = aten.add(%a, 1)  %c = aten.add(%b, 1)
      %d = aten.add(%c, 3)  return %d })"),
              ElementsAre("a b c[%i, 1]"));
}

TEST(Many, MatchesEveryElementOfAList) {
  const auto pattern = Make(kCatOfRelus, {.many = {"x"}});
  constexpr absl::string_view kGraph = R"(graph(%i, %j, %k) {
      %a = aten.relu(%i)  %b = aten.relu(%j)  %c = aten.relu(%k)
      %d = aten.cat([%c, %a, %b])
      %e = aten.relu(%d)  %f = aten.neg(%d)  %g = aten.cat([%e, %f])
      return %g })";
  EXPECT_THAT(Matches(pattern, kGraph), ElementsAre("a b c d[[%k, %i, %j]]"));
  EXPECT_THAT(Reasons(pattern, kGraph),
              ElementsAre(HasSubstr("stands where the pattern has relu")));
}

constexpr absl::string_view kSiblings = R"(
    graph(%i: f32[2,4], %u: f32[3,4], %v: f32[9,4], %w: f32[4,4]) {
      %a = aten.linear(%i, %u)  %b = aten.linear(%i, %v)
      %c = aten.linear(%i, %w)  %d = aten.linear(%c, %u)
      %e: f32[3,4] = aten.relu(%c)  %f = aten.linear(%i, %e)
      return %a, %b, %d, %f })";

TEST(Many, GathersTheSiblingsThatFitAndDoNotDependOnOneAnother) {
  EXPECT_THAT(Matches(Make(kLinear, {.many = {"w"}}), kSiblings),
              ElementsAre("a b c[%i, [%u, %v, %w]]"));
  const auto small = Make(kLinear, {.many = {"w"}}, {"size(%w, 0) < 5"});
  EXPECT_THAT(Matches(small, kSiblings), ElementsAre("a c[%i, [%u, %w]]"));
  EXPECT_THAT(Reasons(small, kSiblings),
              Contains(HasSubstr("it has no later sibling")));
  EXPECT_THAT(
      Matches(Make(kLinear, {.many = {"w"}}, {"sum(each(size(%w, 0))) == 13"}),
              kSiblings),
      ElementsAre("b c[%i, [%v, %w]]"));
}

TEST(Many, SiblingsMayShareAnInnerCall) {
  EXPECT_THAT(Matches(Make(kSums, {.many = {"term"}}), R"(graph(%i) {
      %n = aten.neg(%i)  %a = aten.add(%n, 1)  %b = aten.add(%n, 2)
      return %a, %b })"),
              ElementsAre("n a b[%i, [1, 2]]"));
}

TEST(TypeAssertions, AreNoSecondReader) {
  EXPECT_THAT(Matches(Make(kScaled, {}, {"one_user(%n)"}), R"(graph(%i) {
      %a = aten.neg(%i)  aten._assert_tensor_metadata(%a, dtype=f32)
      %b = aten.mul(%a, 5)  %c = aten.relu(%b)  return %c })"),
              ElementsAre("a b c[%i, 5]"));
}

TEST(Patterns, ThatCouldMatchWithoutEndAreRefused) {
  EXPECT_THAT(Make(kScaled, {.optional = {"n", "m", "r"}}),
              FailsWith(HasSubstr("without end")));
  EXPECT_THAT(Make(kLinear, {.many = {"x", "w"}}),
              FailsWith(HasSubstr("without end")));
  EXPECT_THAT(Make(kLinear, {.repeated = {"x"}}),
              FailsWith(HasSubstr("cannot make %x repeated")));
  EXPECT_THAT(Make(kLinear, {}, {"%z > 0"}), FailsWith(HasSubstr("no %z")));
}

constexpr absl::string_view kMul =
    "graph(%x, %by) { %y = aten.mul(%x, %by)  return %y }";
constexpr absl::string_view kTyped =
    "graph(%i: f32[s0,3,4]) { %a: f32[s0,3,4] = aten.mul(%i, 6)  return %a }";

TEST(Conditions, ThatHold) {
  for (const char* condition :
       {"%by == 6.0", "1 + 2 * 3 == %by -1 + 2", "-7 // 2 == -4",
        "mod(-7, %by) == 5", "sqrt(%by * %by) / 4 == 1.5",
        "size(%y) == size(%x)", "size(%x)[1:] == [3] + [size(%x, -1)]",
        "product(size(%x)[-2:]) == 12", "rank(%x, 3) and len(size(%x)) == 3",
        "dtype(%x) in [bf16, f32]", "not number(%x) and %x != None",
        "size(%x, 0) == 2 or floating(%x)", "max(%by) >= abs(-6)"}) {
    EXPECT_THAT(Matches(Make(kMul, {}, {condition}), kTyped), ElementsAre(_))
        << condition;
  }
}

TEST(Conditions, ThatOnlyARunCouldDecideDoNotHoldEitherWay) {
  for (const std::string condition :
       {"size(%x, 0) == 2", "size(%x, 0) > 0", "size(%x, 5) == 1", "%x == 0",
        "rank(%by) == 0", "min(%x) > 0"}) {
    for (const std::string& either_way : {condition, "not " + condition}) {
      EXPECT_THAT(Reasons(Make(kMul, {}, {either_way}), kTyped),
                  ElementsAre(HasSubstr("is not known to hold")))
          << either_way;
    }
  }
}

TEST(Conditions, SayWhatTheyFound) {
  EXPECT_THAT(Reasons(Make(kMul, {}, {"size(%x, 1) == %by"}), kTyped),
              ElementsAre(HasSubstr("size(%x, 1) == %by does not hold: "
                                    "size(%x, 1) is 3 and %by is 6")));
}

TEST(Conditions, ThatMakeNoSenseAreErrors) {
  const Graph graph = ParseGraph(kTyped).value();
  for (const char* condition :
       {"dtype(%x) < 1", "%by", "1 / (%by - 6) > 0", "len(%by) == 1",
        "%by * 9223372036854775807 > 0", "contiguous(%x)"}) {
    EXPECT_THAT(FindMatches(Make(kMul, {}, {condition}).value(), graph),
                FailsWith(HasSubstr("cannot be evaluated")))
        << condition;
  }
  for (const std::string& text :
       std::vector<std::string>{"", "sise(%x)", "size()", "%x = 1", "1 2", "[1",
                                std::string(999, '(')}) {
    EXPECT_THAT(Formula::Parse(text), FailsWith(HasSubstr("line 1"))) << text;
  }
}

TEST(Examples, AreMatchedWholeByTheirPattern) {
  std::mt19937 random(1);
  for (const auto& pattern :
       {Make(kScaled, {.optional = {"m", "r"}, .repeated = {"n"}}),
        Make(kSums, {.repeated = {"s"}, .many = {"term"}}),
        Make(kSums, {.optional = {"n"}, .many = {"term"}}),
        Make(kCatOfRelus, {.optional = {"r"}, .many = {"x"}})}) {
    for (int i = 0; i < 20; ++i) {
      ASSERT_OK_AND_ASSIGN(
          const Graph graph,
          ExampleOf(*pattern, [&](size_t n) { return random() % n; }));
      ASSERT_OK_AND_ASSIGN(const auto matches, FindMatches(*pattern, graph));
      ASSERT_EQ(matches.size(), 1) << PrintGraph(graph);
      EXPECT_EQ(matches[0].nodes().size() + graph.inputs().size() + 1,
                graph.num_nodes())
          << PrintGraph(graph);
    }
  }
}

// A chain of calls, each of which may also read a literal or the input.
std::string RandomChain(int length, std::mt19937& random) {
  const std::vector<std::string> others = {"1", "1.0", "2", "%v0"};
  std::string text = "graph(%v0) {";
  for (int i = 1; i <= length; ++i) {
    std::string a = absl::StrCat("%v", i - 1);
    std::string b = others[random() % others.size()];
    if (b == "%v0" && random() % 2 == 0) std::swap(a, b);
    const std::vector<std::string> calls = {
        absl::StrCat("neg(", a, ")"), absl::StrCat("add(", a, ", ", b, ")"),
        absl::StrCat("mul(", a, ", ", b, ")")};
    absl::StrAppend(&text, " %v", i, " = aten.",
                    calls[a == "%v0" && i > 1 ? 1 : random() % calls.size()]);
  }
  return absl::StrCat(text, " return %v", length, " }");
}

TEST(ManyPatterns, FindTogetherWhatEachFindsAlone) {
  std::mt19937 random(2);
  std::vector<Pattern> patterns;
  while (patterns.size() < 200) {
    PatternOptions options = {.commutative = random() % 2 == 0};
    if (random() % 2 == 0)
      options.optional = {absl::StrCat("v", 1 + random() % 3)};
    if (random() % 4 == 0)
      options.repeated = {absl::StrCat("v", 1 + random() % 3)};
    const auto pattern = Make(RandomChain(3, random), options);
    if (pattern.ok()) patterns.push_back(*pattern);
  }
  for (const char* condition : {"%by == 1", "%by == 2.0", "%x == 1"}) {
    patterns.push_back(Make(kMul, {.commutative = true}, {condition}).value());
  }
  const Graph graph = ParseGraph(RandomChain(300, random)).value();
  const MatchOptions all = {.remove_overlapping_matches = false};
  std::vector<size_t> together(patterns.size());
  ASSERT_OK_AND_ASSIGN(const auto matches, FindMatches(patterns, graph, all));
  for (const Match& match : matches) ++together[match.pattern_index()];
  EXPECT_GT(matches.size(), 300);
  for (size_t i = 0; i < patterns.size(); ++i) {
    EXPECT_EQ(together[i], FindMatches(patterns[i], graph, all).value().size())
        << PrintGraph(patterns[i].graph());
  }
}

}  // namespace
}  // namespace graft
