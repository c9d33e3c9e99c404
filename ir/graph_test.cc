#include "graft/ir/graph.h"

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "graft/ir/builder.h"
#include "graft/ir/layers.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/ir/verifier.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void ExpectIndexesAreTrue(const Graph& graph) {
  const std::vector<Node*> nodes = graph.AllNodes();
  ASSERT_EQ(nodes.size(), graph.num_nodes());
  size_t uses = 0;
  size_t operands = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    ASSERT_TRUE(i == 0 || (nodes[i - 1]->IsBefore(*nodes[i]) &&
                           !nodes[i]->IsBefore(*nodes[i - 1])));
    std::vector<Value*> read;
    for (const Argument& argument : nodes[i]->args()) {
      argument.ForEachValue([&](Value* value) { read.push_back(value); });
    }
    ASSERT_TRUE(std::ranges::equal(read, nodes[i]->operands()));
    operands += read.size();
    for (const Value* result : nodes[i]->results()) {
      ASSERT_EQ(graph.FindValue(result->name()), result);
      for (const Use& use : result->uses())
        ASSERT_EQ(use.user->operands()[use.operand], result);
      uses += result->uses().size();
    }
  }
  EXPECT_EQ(uses, operands);
}

TEST(Graph, RandomEditsKeepTheIndexesTrue) {
  std::mt19937 random(1);
  Graph graph;
  Value* x = graph.AddParameter(graph.body(), "x");
  std::vector<Node*> calls;
  const auto any_value = [&] {
    return calls.empty() ? x : calls[random() % calls.size()]->result();
  };
  for (int step = 0; step < 3000; ++step) {
    Node* chosen =
        calls.empty() ? graph.body().output() : calls[random() % calls.size()];
    const int action = calls.empty() ? 0 : static_cast<int>(random() % 6);
    if (action < 3) {
      ASSERT_OK_AND_ASSIGN(
          calls.emplace_back(),
          graph.Insert(chosen, {.target = "f",
                                .args = {x, Argument::List{any_value(), x}}}));
    } else if (action == 3) {
      graph.Move(chosen, any_value()->node());
    } else if (action == 4) {
      graph.SetArgument(chosen, 0, any_value());
    } else {
      graph.ReplaceUses(chosen->result(),
                        random() % 2 == 0 ? Argument(x) : Argument::List{1, x});
      graph.Erase(chosen);
      std::erase(calls, chosen);
    }
  }
  ExpectIndexesAreTrue(graph);
  EXPECT_THAT(graph.NodesWithTarget("f"),
              testing::UnorderedElementsAreArray(calls));
}

TEST(Graph, StaysOrderedUnderInsertionsAtOnePlace) {
  for (bool in_front : {true, false}) {
    Graph graph;
    ASSERT_OK_AND_ASSIGN(Node * before,
                         graph.Insert(graph.body().output(), {.target = "f"}));
    for (int i = 0; i < 5000; ++i) {
      ASSERT_OK_AND_ASSIGN(Node * node, graph.Insert(before, {.target = "f"}));
      if (in_front) before = node;
    }
    ExpectIndexesAreTrue(graph);
  }
}

TEST(Graph, NestedBlocksCaptureAndGoWithTheirNode) {
  ASSERT_OK_AND_ASSIGN(Graph graph, ParseGraph(R"(graph(%c, %x, %y) {
    %r = prim.If(%c) { %a = aten.add(%y, %x)  return %a } { return %x }
    return
  })"));
  ExpectIndexesAreTrue(graph);
  Node* branch = graph.FindValue("r")->node();
  EXPECT_THAT(CapturedValues(*branch),
              ElementsAre(graph.FindValue("y"), graph.FindValue("x")));
  graph.Erase(branch);
  EXPECT_EQ(graph.FindValue("a"), nullptr);
  ExpectIndexesAreTrue(graph);
}

TEST(Verify, FindsAReadBeforeItsDefinition) {
  ASSERT_OK_AND_ASSIGN(
      Graph graph,
      ParseGraph(
          "graph(%x) { %a = aten.neg(%x)  %b = aten.relu(%a)  return %b }"));
  graph.Move(graph.FindValue("b")->node(), graph.FindValue("a")->node());
  EXPECT_EQ(Verify(graph).message(), "b: %a is not defined here");
}

TEST(Builder, RollsBackAndNeverReusesAnAttributeName) {
  ASSERT_OK_AND_ASSIGN(
      Graph graph, ParseGraph(R"(graph() { %w = get_attr "w"  return %w })"));
  const std::string before = PrintGraph(graph);
  Builder builder(graph.body().output(), {"layer"});
  Value* constant = builder.Constant("w", nullptr);
  EXPECT_EQ(constant->node()->target(), "w_1");
  ASSERT_OK_AND_ASSIGN(Value * relu,
                       builder.Call("aten.relu.default", {constant}));
  EXPECT_EQ(relu->node()->label(), "layer");
  EXPECT_THAT(builder.Call("aten.relu.default", {}).status().message(),
              HasSubstr("'self'"));
  builder.Rollback();
  EXPECT_EQ(PrintGraph(graph), before);
}

TEST(Schema, ParsesMarksDefaultsAndContainers) {
  ASSERT_OK_AND_ASSIGN(
      const Schema schema,
      ParseSchema(
          R"(my::f.x(Tensor(a! -> *)? t, Dict(str, int)(b) d, int[2] s=1, *, )"
          R"(str m="a), b", ScalarType? k=4, ...) -> (Tensor(a)[], (int, int) p))"));
  EXPECT_EQ(schema.target, "my.f.x");
  ASSERT_EQ(schema.parameters.size(), 5U);
  EXPECT_EQ(schema.parameters[0].type, "Tensor?");
  EXPECT_TRUE(schema.parameters[0].written);
  EXPECT_THAT(schema.parameters[0].alias_sets, ElementsAre("a", "*"));
  EXPECT_EQ(schema.parameters[1].type, "Dict(str, int)");
  EXPECT_EQ(schema.parameters[2].default_value, Argument::Ints({1, 1}));
  EXPECT_EQ(schema.parameters[3].default_value, Argument("a), b"));
  EXPECT_TRUE(schema.parameters[3].keyword_only);
  EXPECT_EQ(schema.parameters[4].default_value, Argument(DType::kInt64));
  EXPECT_TRUE(schema.variadic);
  ASSERT_EQ(schema.results.size(), 2U);
  EXPECT_EQ(schema.results[1].type, "(int, int)");
  EXPECT_FALSE(ParseSchema("relu(Tensor self)").ok());
}

TEST(Layers, AreNamedAfterModules) {
  ASSERT_OK_AND_ASSIGN(Graph graph, ParseGraph(R"(graph(%x) {
    %w = get_attr "w"
    %a = aten.pad(%x, [1, 1]) !"module"="block.conv"
    %b = aten.conv1d(%a, %w) !"module"="block.conv"
    %c = aten.add_(%b, %x) !"module"="block"
    %d = aten.conv1d(%c, %w) !"module"="block.conv"
    %e = aten.relu(%d) !"module"=""
    return %e
  })"));
  NameLayers(graph,
             [](const Node& node) { return node.metadata().at("module"); });
  std::vector<std::string> names;
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    names.push_back(graph.FindValue(name)->node()->label());
  }
  EXPECT_THAT(names, ElementsAre("block.conv.pad", "block.conv", "block.add",
                                 "block.conv@1", "relu"));
  EXPECT_TRUE(SelectsLayer("block", "block.conv@1"));
  EXPECT_TRUE(SelectsLayer("block.conv", "block.conv@1"));
  EXPECT_FALSE(SelectsLayer("layer1", "layer10"));
}

}  // namespace
}  // namespace graft
