// What partitioning costs beside matching one pattern. The graph is a chain of
// neg, add and relu, as in the rewriter's benchmark.

#include "benchmark/benchmark.h"

#include <cstdint>
#include <optional>

#include "graft/ir/builder.h"
#include "graft/matcher/matcher.h"
#include "graft/matcher/partition/outline.h"
#include "graft/matcher/partition/partition.h"

namespace graft {
namespace {

Graph Chain(int64_t nodes, bool in_place = false) {
  Graph graph;
  Value* value = graph.AddParameter(graph.body(), "x", Type::Tensor());
  Builder builder(graph.body().output());
  for (int64_t i = 0; i < nodes / 3; ++i) {
    value = builder.Call("aten.neg.default", {value}).value();
    value = builder.Call("aten.add.Tensor", {value, 1}).value();
    value = builder
                .Call(in_place ? "aten.relu_.default" : "aten.relu.default",
                      {value})
                .value();
  }
  graph.SetResults(graph.body(), {value});
  return graph;
}

// Every third call is left out, so there are as many regions as can be.
PartitionOptions Options() {
  return {.supports = SupportOperators({"aten.add", "aten.relu"})};
}

void CheckCount(benchmark::State& state, int64_t count) {
  if (count != state.range() / 3) state.SkipWithError("wrong count");
}

void Matching(benchmark::State& state) {
  const Graph graph = Chain(state.range());
  const Pattern pattern = Pattern::Create(Chain(3)).value();
  for (auto _ : state) {
    CheckCount(state, std::ssize(FindMatches(pattern, graph).value()));
  }
}

void Partitioning(benchmark::State& state, bool in_place) {
  const Graph graph = Chain(state.range(), in_place);
  const PartitionOptions options = Options();
  for (auto _ : state) {
    CheckCount(state, std::ssize(FindRegions(graph, options)->stages) - 1);
  }
}

void Outlining(benchmark::State& state) {
  const Graph graph = Chain(state.range());
  const Partition partition = FindRegions(graph, Options()).value();
  std::optional<Outline> outline;
  for (auto _ : state) {
    outline = OutlineRegions(graph, partition).value();
    state.PauseTiming();
    CheckCount(state, std::ssize(outline->regions));
    outline.reset();
    state.ResumeTiming();
  }
}

#define UP_TO(nodes) \
  RangeMultiplier(10)->Range(10'000, nodes)->Unit(benchmark::kMillisecond)
BENCHMARK(Matching)->UP_TO(1'000'000);
BENCHMARK_CAPTURE(Partitioning, pure, false)->UP_TO(1'000'000);
BENCHMARK_CAPTURE(Partitioning, in_place, true)->UP_TO(1'000'000);
BENCHMARK(Outlining)->UP_TO(100'000);

}  // namespace
}  // namespace graft

BENCHMARK_MAIN();
