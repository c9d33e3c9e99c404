#include "graft/ir/effects.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

class EffectsTest : public testing::Test {
 protected:
  Effects Analyze(absl::string_view statements) {
    graph_ =
        ParseGraph(absl::StrCat("graph(%x, %y) {", statements, "}")).value();
    return Effects::Tracking(graph_);
  }
  Value& V(absl::string_view name) const { return *graph_.FindValue(name); }
  Node& N(absl::string_view name) const { return *V(name).node(); }

  Graph graph_;
};

TEST_F(EffectsTest, AWriteThroughAViewReachesTheBase) {
  const Effects effects = Analyze(R"(
    %a = aten.neg(%x)
    %v = aten.slice(%a, 0, 0, 1)
    %w = aten.relu_(%v)
    %b = aten.neg(%a)
    %c = aten.neg(%b)
    return %c)");
  EXPECT_TRUE(effects.MayAlias(V("a"), V("w")));
  EXPECT_FALSE(effects.MayAlias(V("a"), V("b")));
  EXPECT_TRUE(effects.MayAlias(V("x"), V("y")));
  EXPECT_EQ(effects.WriterBetween(V("a"), N("a"), N("b")), &N("w"));
  EXPECT_EQ(effects.WriterBetween(V("a"), N("a"), N("w")), nullptr);
  EXPECT_EQ(effects.WriterBetween(V("a"), N("w"), N("c")), nullptr);
  EXPECT_FALSE(effects.Escapes(V("a")));
  EXPECT_TRUE(effects.Escapes(V("c")));
}

TEST_F(EffectsTest, KnowsWhatPyTorchLeavesUnmarked) {
  const Effects effects = Analyze(R"(
    %mean = get_attr constant "mean"
    %frozen = get_attr constant "frozen"
    %t = aten.batch_norm(%x, None, None, %mean, %mean, True, 0.1, 1e-5, False)
    %e = aten.batch_norm(%t, None, None, %frozen, %frozen, False, 0.1, 1e-5, False)
    %off = aten.dropout(%e, 0.5, False)
    %on = aten.dropout(%e, 0.5, True)
    %same = aten.type_as(%t, %t)
    %attention = aten.scaled_dot_product_attention(%x, %x, %x)
    return)");
  EXPECT_FALSE(effects.IsConstant(V("mean")));
  EXPECT_TRUE(effects.IsConstant(V("frozen")));
  EXPECT_TRUE(effects.MayAlias(V("off"), V("e")));
  EXPECT_FALSE(effects.MayAlias(V("on"), V("e")));
  EXPECT_TRUE(effects.MayAlias(V("same"), V("t")));
  EXPECT_TRUE(effects.IsPure(N("off")));
  EXPECT_FALSE(effects.IsPure(N("on")));
  EXPECT_TRUE(effects.IsPure(N("attention")));
}

TEST_F(EffectsTest, AnUnknownOperatorIsABarrier) {
  const Effects effects = Analyze(R"(
    %state = get_attr buffer "state"
    %constant = get_attr constant "constant"
    %given = aten.neg(%x)
    %apart = aten.neg(%x)
    %first = my.op(%given)
    %second = my.other()
    return)");
  EXPECT_EQ(effects.WriterAfter(V("given"), N("first")), &N("second"));
  EXPECT_TRUE(effects.IsWritten(V("state")));
  EXPECT_TRUE(effects.IsWritten(V("y")));
  EXPECT_FALSE(effects.IsWritten(V("apart")));
  EXPECT_TRUE(effects.IsConstant(V("constant")));
}

TEST_F(EffectsTest, FollowsValuesThroughBlocks) {
  const Effects effects = Analyze(R"(
    %a = aten.neg(%x)
    %b = aten.neg(%x)
    %r, %s = prim.If(%y) { return %a, %b } { %fresh = aten.neg(%x)  return %fresh, %b }
    prim.Loop(3, True) { (%i: int)
      %early = aten.relu_(%r)
      %late = aten.neg(%a)
      return True
    }
    return)");
  EXPECT_TRUE(effects.IsWritten(V("a")));
  EXPECT_FALSE(effects.IsWritten(V("b")));
  // The next turn of the loop comes after %late.
  EXPECT_EQ(effects.WriterAfter(V("a"), N("late")), &N("early"));
  EXPECT_EQ(effects.WriterBetween(V("a"), N("b"), N("early")), &N("early"));
}

TEST_F(EffectsTest, TracksEdits) {
  const Effects effects = Analyze(R"(
    %a = aten.neg(%x)
    %b = aten.neg(%x)
    %w = aten.relu_(%a)
    return)");
  EXPECT_FALSE(effects.IsWritten(V("b")));
  graph_.SetArgument(&N("w"), 0, &V("b"));
  EXPECT_TRUE(effects.IsWritten(V("b")));
  graph_.Erase(&N("w"));
  EXPECT_FALSE(effects.IsWritten(V("b")));
}

TEST_F(EffectsTest, DeadCodeKeepsWhatCanBeSeen) {
  Analyze(R"(
    %dead = aten.neg(%x)
    %dead_write = aten.relu_(%dead)
    %dead_branch = prim.If(%y) { return %dead } { return %dead }
    %a = aten.neg(%x)
    %view = aten.t(%a)
    %seen_write = aten.relu_(%view)
    %b = aten.neg(%a)
    %too_late = aten.relu_(%a)
    %input_write = aten.relu_(%x)
    %draw = aten.rand_like(%x)
    %unknown = my.op()
    aten._assert_scalar(True, "kept")
    return %b)");
  EXPECT_GT(EliminateDeadCode(graph_), 0);
  for (const char* name : {"dead_branch", "too_late"})
    EXPECT_EQ(graph_.FindValue(name), nullptr) << name;
  for (const char* name : {"seen_write", "input_write", "draw", "unknown"}) {
    EXPECT_NE(graph_.FindValue(name), nullptr) << name;
  }
  EXPECT_EQ(graph_.FindValue("dead"), nullptr);
  EXPECT_EQ(graph_.NodesWithTarget("aten._assert_scalar.default").size(), 1U);
}

}  // namespace
}  // namespace graft
