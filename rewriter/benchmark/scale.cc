// How matching and rewriting scale. The graph is one chain of neg, add and
// relu, so it is as deep as it is large, and a third as many matches as nodes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "benchmark/benchmark.h"
#include "graft/ir/builder.h"
#include "graft/ir/text.h"
#include "graft/matcher/matcher.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"

namespace graft {
namespace {

Graph Chain(int64_t nodes) {
  Graph graph;
  Value* value = graph.AddParameter(graph.body(), "x", Type::Tensor());
  Builder builder(graph.body().output());
  for (int64_t i = 0; i < nodes / 3; ++i) {
    value = builder.Call("aten.neg.default", {value}).value();
    value = builder.Call("aten.add.Tensor", {value, 1}).value();
    value = builder.Call("aten.relu.default", {value}).value();
  }
  graph.SetResults(graph.body(), {value});
  return graph;
}

Rule TheRule() {
  constexpr absl::string_view kReplacement = R"(
      graph(%x) { %a = aten.rsub.Scalar(%x, 1)  %b = aten.relu(%a)  return %b })";
  return RuleFromGraphs("rsub", Pattern::Create(Chain(3)).value(),
                        ParseGraph(kReplacement).value())
      .value();
}

void CheckCount(benchmark::State& state, int64_t count) {
  if (count != state.range() / 3)
    state.SkipWithError("wrong number of matches");
}

void Matching(benchmark::State& state) {
  const Graph graph = Chain(state.range());
  const Pattern pattern = TheRule().pattern;
  for (auto _ : state) {
    CheckCount(state, std::ssize(FindMatches(pattern, graph).value()));
  }
}

void Rewriting(benchmark::State& state) {
  const Rule rule = TheRule();
  std::optional<Graph> graph;
  for (auto _ : state) {
    state.PauseTiming();
    graph.reset();
    graph = Chain(state.range());
    state.ResumeTiming();
    CheckCount(state, ApplyRules({rule}, *graph).value().total_fired());
  }
}

enum Difference : uint8_t { kInALiteral, kInAnOperator };

// Rules that end in relu, as a third of the graph does. If `fires`, the last is
// TheRule(); no other matches.
std::vector<Rule> RulesOfOneRoot(int64_t count, Difference difference,
                                 bool fires) {
  std::string text = "graft rules 2\n";
  for (int64_t i = fires; i < count; ++i) {
    absl::StrAppendFormat(
        &text, R"(rule r%d {
          match (%%x) {
            %%a = %s(%%x)  %%b = aten.add(%%a, %d)  %%c = aten.relu(%%b)
            return %%c
          }
          replace (%%x) { return %%x }
        })",
        i, difference == kInALiteral ? "aten.neg" : absl::StrCat("acme.op", i),
        difference == kInALiteral ? i + 2 : 1);
  }
  std::vector<Rule> rules = ParseRules(text).value();
  if (fires) rules.push_back(TheRule());
  return rules;
}

void ManyRules(benchmark::State& state) {
  constexpr int64_t kNodes = 100'000;
  const bool fires = state.range(2) != 0;
  const std::vector<Rule> rules = RulesOfOneRoot(
      state.range(0), static_cast<Difference>(state.range(1)), fires);
  std::optional<Graph> graph;
  for (auto _ : state) {
    state.PauseTiming();
    if (fires || !graph) {
      graph.reset();
      graph = Chain(kNodes);
    }
    state.ResumeTiming();
    if (ApplyRules(rules, *graph).value().total_fired() !=
        (fires ? kNodes / 3 : 0)) {
      state.SkipWithError("wrong number of rewrites");
    }
  }
}

BENCHMARK(ManyRules)
    ->ArgNames({"rules", "differ_in_operator", "fires"})
    ->ArgsProduct({{1, 500}, {kInALiteral, kInAnOperator}, {0, 1}})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(Matching)
    ->RangeMultiplier(10)
    ->Range(10'000, 1'000'000)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(Rewriting)
    ->RangeMultiplier(10)
    ->Range(10'000, 1'000'000)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace graft

BENCHMARK_MAIN();
