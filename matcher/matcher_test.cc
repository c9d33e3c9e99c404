// What the matcher has beyond FX. conformance/matcher compares the rest with
// FX.

#include "graft/matcher/matcher.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

MATCHER_P2(HasError, code, text, "") {
  *result_listener << arg.status();
  return arg.status().code() == code &&
         absl::StrContains(arg.status().message(), text);
}

Graph Parse(absl::string_view text) { return ParseGraph(text).value(); }

Pattern Compile(absl::string_view text, PatternOptions options = {}) {
  return Pattern::Parse(text, CoreSchemas(), std::move(options)).value();
}

// Each match as "root(inputs)".
std::vector<std::string> Find(const Pattern& pattern, absl::string_view graph,
                              const MatchOptions& options = {}) {
  const Graph parsed = Parse(graph);
  const std::vector<Match> matches =
      FindMatches(pattern, parsed, options).value();
  std::vector<std::string> found;
  for (const Match& match : matches) {
    found.push_back(match.root()->result()->name() +
                    Argument(match.inputs()).ToString());
  }
  return found;
}

std::vector<std::string> Explain(const Pattern& pattern,
                                 absl::string_view graph) {
  const Graph parsed = Parse(graph);
  const std::vector<Miss> misses = ExplainMisses(pattern, parsed).value();
  std::vector<std::string> reasons;
  for (const Miss& miss : misses) reasons.push_back(miss.reason);
  return reasons;
}

// A chain of `length` calls of neg.
Graph Negations(int length) {
  Graph graph;
  Value* value = graph.AddParameter(graph.body(), "x");
  for (int i = 0; i < length; ++i) {
    value = graph
                .Insert(graph.body().output(),
                        {.target = "aten.neg.default", .args = {value}})
                .value()
                ->result();
  }
  graph.SetResults(graph.body(), {value});
  return graph;
}

constexpr absl::string_view kConvRelu =
    "graph(%x, %w) { %c = aten.conv2d(%x, %w)  %r = aten.relu(%c)  return %r }";
constexpr absl::string_view kAddOfNeg =
    "graph(%x, %y) { %n = aten.neg(%x)  %s = aten.add(%n, %y)  return %s }";

TEST(Pattern, RefusesAnInvalidOne) {
  const std::pair<const char*, const char*> kCases[] = {
      {"graph(%x) { return %x }", "is empty"},
      {"graph(%x) { %a = aten.neg(%x)  %b = aten.abs(%x)  return %a }",
       "dead code: nothing reads %b"},
      {"graph(%x, %y) { %a = aten.neg(%x)  return %a }",
       "never reads its input %y"},
      {"graph(%x) { %a = aten.neg(%x)  return %a, %x }", "returns %x, which"},
      {"graph(%x) { %a = aten.neg(%x)  return %a, %a }", "returns %a twice"},
      {R"(graph(%x) { %a = aten.neg(%x)  return %a, {"k": 1} })",
       "not a value"},
      {R"(graph(%x) { %a = call_module "m"(%x)  return %a })", "its class"},
      {"graph(%x) { %a = prim.If(%x) { return 1 } { return 2 }  return %a }",
       "nested block"},
      {"graph(%x) {\n  %a = aten.neg(%y)\n  return %a }", "line 2, column 17"}};
  for (const auto& [text, message] : kCases) {
    EXPECT_THAT(Pattern::Parse(text),
                HasError(absl::StatusCode::kInvalidArgument, message));
  }
  EXPECT_THAT(Pattern::Parse(kConvRelu, CoreSchemas(),
                             {.where = {{"v", IsConstant()}}}),
              HasError(absl::StatusCode::kInvalidArgument, "has no %v"));
}

TEST(FindMatches, TakesEverySpellingOfACallForOne) {
  EXPECT_THAT(Find(Compile("graph(%x, %w) { %c = aten.conv2d(%x, %w, stride=2, "
                           "groups=1)  return %c }"),
                   R"(graph(%x, %w) {
                %a = aten.conv2d(%x, %w, None, [2, 2])
                %b = aten.conv2d(padding=0, stride=[2, 2], weight=%w, input=%a)
                %c = aten.conv2d(%b, %w, None, [2, 1])
                return %c })"),
              ElementsAre("a[%x, %w]", "b[%a, %w]"));
}

TEST(FindMatches, TakesABareNameForEveryOverload) {
  EXPECT_THAT(
      Find(Compile("graph(%x, %d) { %y = aten.flatten(%x, start_dim=%d) "
                   " return %y }"),
           R"(graph(%x) { %a = aten.flatten.using_ints(%x, 1)
                                  %b = aten.flatten.using_ints(%a, 1, 2)
                                  return %b })"),
      ElementsAre("a[%x, 1]"));
}

TEST(FindMatches, BindsInsideNestedLists) {
  EXPECT_THAT(
      Find(
          Compile("graph(%a, %b) { %y = my.op([[1, %a], %b])  return %y }"),
          R"(graph(%x) { %p = my.op([[1, %x], [2, 3]])  %q = my.op([[2, %p], 4])
                          return %q })"),
      ElementsAre("p[%x, [2, 3]]"));
}

TEST(FindMatches, LooksInsideBlocksButNotAcrossThem) {
  constexpr absl::string_view kGraph = R"(
      graph(%p: bool, %x, %y) {
        %outer = aten.neg(%x)
        %z = higher_order.cond(%p) {
          %inner = aten.neg(%x)  %a = aten.add(%inner, %y)  return %a
        } {
          %b = aten.add(%outer, %y)  return %b
        }
        return %z })";
  EXPECT_THAT(Find(Compile(kAddOfNeg), kGraph), ElementsAre("a[%x, %y]"));
  EXPECT_THAT(Explain(Compile(kAddOfNeg), kGraph),
              ElementsAre(HasSubstr("is in another block")));
}

TEST(FindMatches, SeesACycleThroughABlock) {
  EXPECT_THAT(Explain(Compile(kAddOfNeg, {.shared = {"n"}}), R"(
      graph(%p: bool, %x) {
        %n = aten.neg(%x)
        %y = higher_order.cond(%p) { return %n } { return %x }
        %s = aten.add(%n, %y)
        return %s })"),
              ElementsAre(HasSubstr("would form a cycle")));
}

TEST(FindMatches, SwapsOperandsOnlyWhenAskedAndSound) {
  constexpr absl::string_view kGraph = R"(
      graph(%x, %y) {
        %n = aten.neg(%x)  %a = aten.add(%y, %n)
        %m = aten.neg(%x)  %b = aten.add(%y, %m, alpha=2)
        return %a, %b })";
  constexpr absl::string_view kPattern = R"(
      graph(%x, %y, %alpha) {
        %n = aten.neg(%x)  %s = aten.add(%n, %y, alpha=%alpha)  return %s })";
  EXPECT_THAT(Find(Compile(kPattern), kGraph), IsEmpty());
  EXPECT_THAT(Find(Compile(kPattern, {.commutative = true}), kGraph),
              ElementsAre("a[%x, %y, 1]"));
}

TEST(FindMatches, RepeatsInputsOnlyWhenAsked) {
  constexpr absl::string_view kGraph =
      "graph(%x) { %n = aten.neg(%x)  %s = aten.add(%n, %x)  return %s }";
  EXPECT_THAT(Find(Compile(kAddOfNeg), kGraph), IsEmpty());
  EXPECT_THAT(Find(Compile(kAddOfNeg, {.repeat_inputs = true}), kGraph),
              ElementsAre("s[%x, %x]"));
}

TEST(FindMatches, NeverBindsAnInputToAnInnerValue) {
  EXPECT_THAT(
      Find(Compile(kAddOfNeg, {.repeat_inputs = true}),
           "graph(%x) { %n = aten.neg(%x)  %s = aten.add(%n, %n)  return %s }"),
      IsEmpty());
}

TEST(FindMatches, TestsPredicates) {
  constexpr absl::string_view kGraph = R"(
      graph(%x: f32[2,3], %y: f64[4]) {
        %k: f32[3] = get_attr constant "k"
        %written = get_attr constant "written"
        %a = aten.mul(%x, %k)  %b = aten.mul(%x, %written)
        %c = aten.mul(%x, 2)   %d = aten.mul(%x, %y)
        %e = aten.add_(%written, %k)
        return %a, %b, %c, %d })";
  const auto roots = [&](Predicate predicate) {
    std::string names;
    for (const std::string& match :
         Find(Compile("graph(%x, %y) { %z = aten.mul(%x, %y)  return %z }",
                      {.where = {{"y", std::move(predicate)}}}),
              kGraph)) {
      names += match.front();
    }
    return names;
  };
  EXPECT_EQ(roots(IsConstant()), "ac");
  EXPECT_EQ(roots(IsLiteral()), "c");
  EXPECT_EQ(roots(HasDType(DType::kFloat64)), "d");
  EXPECT_EQ(roots(HasRank(1)), "ad");
  EXPECT_EQ(roots(HasOneUser()), "d");
}

TEST(FindMatches, AFamilyConstrainsOnlyWhatItSpellsOut) {
  EXPECT_THAT(
      Find(Compile("graph(%x) { %y = pool(%x, ceil_mode=True)  return %y }",
                   {.families = {{"pool",
                                  {"aten.avg_pool2d",
                                   "aten.max_pool2d_with_indices"}}}}),
           R"(graph(%x) {
                        %a = aten.avg_pool2d(%x, 3, ceil_mode=True)
                        %b, %i = aten.max_pool2d_with_indices(%a, 2, ceil_mode=True)
                        %c = aten.avg_pool2d(%b, 3)
                        return %c, %i })"),
      ElementsAre("a[%x]", "b[%a]"));
}

TEST(FindMatches, MatchesACallThatIsThereForItsWrite) {
  const Pattern pattern = Compile(
      "graph(%x) { %y = aten.neg(%x)  %z = aten.zero_(%x)  return %y }");
  EXPECT_THAT(Find(pattern, R"(graph(%a, %b) {
                    %p = aten.neg(%a)  %q = aten.neg(%b)  %r = aten.zero_(%b)
                    return %p, %q })"),
              ElementsAre("q[%b]"));
}

TEST(FindMatches, SeeksManyPatternsInOnePass) {
  const Graph graph = Parse(R"(graph(%x, %w) {
      %a = aten.relu(%x)  %c = aten.conv2d(%a, %w)  %r = aten.relu(%c)
      return %r })");
  const Pattern patterns[] = {
      Compile(kConvRelu),
      Compile("graph(%x) { %r = aten.relu(%x)  return %r }")};
  const auto indices = [&](bool remove_overlaps) {
    const auto matches = FindMatches(patterns, graph, {remove_overlaps});
    std::string text;
    for (const Match& match : matches.value()) {
      absl::StrAppend(&text, match.pattern_index());
    }
    return text;
  };
  EXPECT_EQ(indices(true), "10");
  EXPECT_EQ(indices(false), "101");
}

TEST(FindMatches, NoDepthOverflowsTheStack) {
  Graph graph = Negations(99'999);
  const Argument last = graph.outputs()[0];
  ASSERT_OK_AND_ASSIGN(
      Node * top, graph.Insert(graph.body().output(),
                               {.target = "aten.abs.default", .args = {last}}));
  graph.SetResults(graph.body(), {top->result()});
  ASSERT_OK_AND_ASSIGN(const Pattern whole, Pattern::Create(graph.Clone()));
  ASSERT_OK_AND_ASSIGN(const std::vector<Match> matches,
                       FindMatches(whole, graph));
  ASSERT_EQ(matches.size(), 1);
  EXPECT_EQ(matches[0].nodes().size(), 100'000);
}

TEST(FindMatches, StopsASearchThatExplodes) {
  // Six unrelated calls, among 200, can be chosen in 6e13 ways.
  const Pattern pattern = Compile(R"(graph(%a, %b, %c, %d, %e, %f) {
      %p = aten.neg(%a)  %q = aten.neg(%b)  %r = aten.neg(%c)
      %s = aten.neg(%d)  %t = aten.neg(%e)  %u = aten.neg(%f)
      return %p, %q, %r, %s, %t, %u })");
  EXPECT_THAT(
      FindMatches(pattern, Negations(200),
                  {.remove_overlapping_matches = false, .max_steps = 10'000}),
      HasError(absl::StatusCode::kResourceExhausted, "limit of 10000 steps"));
}

TEST(ExplainMisses, PutsTheNearestFirst) {
  EXPECT_THAT(
      Explain(Compile(kConvRelu), R"(
          graph(%x, %w) {
            %a = aten.abs(%x) @"stem"
            %b = aten.relu(%a) @"stem.relu"
            %c = aten.conv2d(%b, %w) @"layer1.0.conv1"
            %d = aten.relu(%c) @"layer1.0.relu"
            %e = aten.add(%c, %d) @"layer1.0.add"
            %f = aten.conv2d(%e, %w, stride=2) @"down"
            %g = aten.relu(%f)
            return %g })"),
      ElementsAre("conv2d at layer1.0.conv1 matched, but its result has a "
                  "second reader, add at layer1.0.add",
                  "conv2d at down has [2, 2] in its argument stride, where the "
                  "pattern has [1, 1]",
                  "relu at stem.relu matched, but abs at stem stands where the "
                  "pattern has conv2d"));
}

TEST(ExplainMisses, PointsAtTheInPlaceTwin) {
  EXPECT_THAT(Explain(Compile(kConvRelu),
                      "graph(%x) { %y = aten.relu_(%x)  return %y }"),
              ElementsAre("the graph never calls aten.relu.default, though it "
                          "calls aten.relu_.default"));
}

}  // namespace
}  // namespace graft
