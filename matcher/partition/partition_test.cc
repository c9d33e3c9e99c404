#include "graft/matcher/partition/partition.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/builder.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"
#include "graft/matcher/partition/outline.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Names = std::vector<std::string>;

class Regions : public testing::Test {
 protected:
  // The calls by their first results, with each region in brackets. Everything
  // but `neg` and `add`, in place or not, is left out unless `more` names it.
  std::string Cut(absl::string_view text, const std::vector<Names>& groups = {},
                  Names more = {}) {
    graph_ = ParseGraph(text).value();
    more.insert(more.end(), {"aten.neg", "aten.add"});
    PartitionOptions options = {.supports = SupportOperators(more)};
    for (const Names& names : groups) {
      options.groups.emplace_back();
      for (const std::string& name : names) {
        options.groups.back().push_back(graph_.FindValue(name)->node());
      }
    }
    partition_ = FindRegions(graph_, options).value();
    std::string order;
    const auto append = [&](const std::vector<const Node*>& nodes) {
      for (const Node* node : nodes) {
        order += node->results().empty() ? "!" : node->result()->name();
      }
    };
    for (const auto& [host, region] : partition_.stages) {
      append(host);
      if (region.empty()) continue;
      order += "[";
      append(region);
      order += "]";
    }
    return order;
  }

  Names Reasons() const {
    Names reasons;
    for (const LeftOut& call : partition_.left_out) {
      reasons.push_back(call.Reason());
    }
    return reasons;
  }

  Graph graph_;
  Partition partition_;
};

TEST_F(Regions, JoinsBranchesAndFormsNoCycle) {
  EXPECT_EQ(Cut(R"(graph(%x) {
      %a = aten.neg(%x)  %b = aten.relu(%a)  %c = aten.add(%a, %b)
      %d = aten.relu(%x)  %e = aten.neg(%d)  return %c, %e })"),
            "d[ae]b[c]");
  EXPECT_THAT(Reasons(), testing::Each("aten.relu.default is not supported"));
  EXPECT_EQ(Cut("graph(%x) { %a = aten.relu(%x)  return %a }"), "a");
  EXPECT_EQ(Cut("graph(%x) { return %x }"), "");
}

TEST_F(Regions, MovesNoReadPastAWriteThroughAView) {
  EXPECT_EQ(Cut(R"(graph(%x) {
      %v = aten.t(%x)  %a = aten.neg(%x)  %w = aten.relu_(%v)
      %b = aten.neg(%x)  return %a, %b })"),
            "v[a]w[b]");
}

TEST_F(Regions, KeepsTheOrderOfRandomDrawsAndUnknownCalls) {
  EXPECT_EQ(Cut(R"(graph(%x) {
      %a = aten.neg(%x)  %b = aten.bernoulli(%a)
      %c = aten.dropout(%x, 0.5, True)  return %b, %c })",
                {}, {"aten.dropout"}),
            "[a]b[c]");
  EXPECT_EQ(Cut(R"(graph() {
      %s = get_attr buffer "s"
      %a = aten.neg(%s)  %b = acme.step()  %c = aten.neg(%s)  return %a, %c })"),
            "[a]b[c]");
}

TEST_F(Regions, AnAssertionGuardsLaterWritesToState) {
  EXPECT_EQ(Cut(R"(graph(%x) {
      %s = get_attr buffer "s"
      %a = aten.neg(%x)  prim.RaiseException(%a)  %b = aten.add_(%s, 1)
      return %b })"),
            "[a]![b]");
}

TEST_F(Regions, WorkOnWeightsJoinsItsReader) {
  EXPECT_EQ(Cut(R"(graph(%x) {
      %w = get_attr "w"
      %p = aten.neg(%w)  %a = aten.neg(%x)  %b = aten.relu(%a)
      %c = aten.add(%b, %p)  return %c })"),
            "[a]b[pc]");
}

TEST_F(Regions, NeverSplitsAGroup) {
  constexpr char kGraph[] = R"(graph(%x) {
      %a = aten.neg(%x)  %b = aten.relu(%a)  %c = aten.neg(%x)
      %d = aten.add(%b, %c)  return %d })";
  EXPECT_EQ(Cut(kGraph), "[ac]b[d]");
  EXPECT_EQ(Cut(kGraph, {{"c", "d"}}), "[a]b[cd]");
  EXPECT_EQ(Cut(kGraph, {{"c", "d"}, {"d", "b"}}), "c[a]bd");
  EXPECT_THAT(Reasons()[1], HasSubstr("it is grouped with"));
  EXPECT_EQ(Cut(kGraph, {{"a", "d"}}), "ab[c]d");
  EXPECT_THAT(Reasons()[0], HasSubstr("in the middle of its group"));
  // What lies in the middle may simply join.
  EXPECT_EQ(Cut(kGraph, {{"a", "d"}}, {"aten.relu"}), "[abcd]");
}

TEST_F(Regions, TakesABranchWholeOrNotAtAll) {
  constexpr char kGraph[] = R"(graph(%x, %p: bool) {
      %a = aten.neg(%x)
      %r = prim.If(%p) { %b = aten.relu_(%a)  return %b } { return %x }
      %c = aten.neg(%a)  return %r, %c })";
  EXPECT_EQ(Cut(kGraph, {}, {"prim.If"}), "[a]r[c]");
  EXPECT_THAT(Reasons(), ElementsAre(HasSubstr("its blocks call"),
                                     HasSubstr("it is inside")));
  EXPECT_EQ(Cut(kGraph, {}, {"prim.If", "aten.relu"}), "[arc]");
}

TEST_F(Regions, OutlinesWithWeightsInsideAndStateOutside) {
  Cut(R"(graph(%x: f32[2]) {
      %w = get_attr "w"
      %s = get_attr buffer "s"
      %a = aten.relu(%x)  %b = aten.add(%a, %w) @"fc"  %c = aten.add_(%s, %b)
      return [%b, 1] })");
  ASSERT_OK_AND_ASSIGN(const Outline outline,
                       OutlineRegions(graph_, partition_));
  const auto text = [](const Graph& graph) {
    EXPECT_OK(Verify(graph));
    return PrintGraph(graph, {.types = false});
  };
  EXPECT_EQ(text(outline.rest), text(ParseGraph(R"(graph(%x) {
      %a = aten.relu(%x)
      %s = get_attr buffer "s"
      %b = graft.region(0, %a, %s) @"fc"
      return [%b, 1] })")
                                         .value()));
  ASSERT_EQ(outline.regions.size(), 1);
  EXPECT_EQ(text(outline.regions[0]), text(ParseGraph(R"(graph(%a, %s) {
      %w = get_attr "w"
      %b = aten.add(%a, %w) @"fc"
      %c = aten.add_(%s, %b)
      return %b })")
                                               .value()));
}

TEST_F(Regions, RefusesWhatIsNotOfTheGraph) {
  Cut("graph(%x) { %a = aten.neg(%x)  return %a }");
  const Graph other = graph_.Clone();
  EXPECT_FALSE(OutlineRegions(other, partition_).ok());
  EXPECT_FALSE(OutlineRegions(graph_, Partition()).ok());
  EXPECT_FALSE(FindRegions(graph_, {}).ok());
  EXPECT_FALSE(FindRegions(other, {.supports = SupportOperators({}),
                                   .groups = {partition_.stages[0].region}})
                   .ok());
}

TEST_F(Regions, ADeepGroupNeedsNoDeepStack) {
  Builder builder(graph_.body().output());
  Value* value = graph_.AddParameter(graph_.body(), "x");
  for (int i = 0; i < 100'000; ++i) {
    value = builder.Call("aten.neg.default", {value}).value();
  }
  ASSERT_OK_AND_ASSIGN(
      partition_,
      FindRegions(graph_,
                  {.supports = SupportOperators({"aten.neg"}),
                   .groups = {{builder.inserted().front(), value->node()}}}));
  EXPECT_EQ(partition_.num_regions(), 1);
}

TEST(SupportOperators, TellsOverloadsAndInPlaceFormsApartOnRequest) {
  const Graph graph =
      ParseGraph("graph(%x) { %a = aten.add_.Tensor(%x, %x)  return %a }")
          .value();
  const auto supports = [&](const std::string& name) {
    return SupportOperators({name})(*graph.FindValue("a")->node());
  };
  EXPECT_TRUE(supports("aten.add"));
  EXPECT_TRUE(supports("aten.add_"));
  EXPECT_TRUE(supports("aten.add_.Tensor"));
  EXPECT_FALSE(supports("aten.add.Tensor"));
  EXPECT_FALSE(supports("aten.ad"));
}

}  // namespace
}  // namespace graft
