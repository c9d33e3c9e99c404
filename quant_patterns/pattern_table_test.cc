#include "graft/quant_patterns/pattern_table.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/quant_patterns/fused_groups.h"
#include "graft/quant_patterns/markers.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Each group as the names of its values, with a star on its base and its
// observer after a bar.
std::vector<std::string> Groups(
    absl::string_view text,
    const PatternTable& table = PatternTable::Default()) {
  const absl::StatusOr<Graph> graph = ParseGraph(text);
  if (!graph.ok()) return {graph.status().ToString()};
  std::vector<std::string> groups;
  for (const FusedGroup& group : FindFusedGroups(*graph, table)) {
    groups.push_back(absl::StrJoin(
        group.nodes, " ", [&](std::string* out, const Node* node) {
          absl::StrAppend(out, node->result()->name(),
                          node == group.base ? "*" : "");
        }));
    if (group.observer != nullptr) {
      absl::StrAppend(&groups.back(), " | ", group.observer->result()->name());
    }
  }
  return groups;
}

TEST(FusedGroupsTest, TakesTheLongestChainAndLeavesTheShortcutApart) {
  EXPECT_THAT(Groups(R"(graph(%x, %w, %mean, %var) {
      %conv = aten.conv2d(%x, %w)
      %norm = aten.batch_norm(%conv, None, None, %mean, %var, False, 0.1, 0.001, False)
      %shortcut = aten.conv2d(%x, %w)
      %add = aten.add_(%shortcut, %norm)
      %relu = aten.relu_(%add)
      return %relu })"),
              ElementsAre("shortcut*", "conv* norm add relu"));
}

TEST(FusedGroupsTest, ASecondReaderEndsAChain) {
  EXPECT_THAT(Groups(R"(graph(%x, %w) {
      %linear = aten.linear(%x, %w)
      %relu = aten.relu(%linear)
      return %relu, %linear })"),
              ElementsAre("linear*", "relu*"));
}

TEST(FusedGroupsTest, AChainStaysInItsBlock) {
  EXPECT_THAT(Groups(R"(graph(%x, %w, %flag) {
      %outer = aten.linear(%x, %w)
      %either = prim.If(%flag) {
        %first = aten.relu(%outer)
        return %first
      } {
        %inner = aten.linear(%x, %w)
        %second = aten.relu(%inner)
        return %second
      }
      return %either })"),
              ElementsAre("outer*", "either*", "first*", "inner* second"));
}

TEST(FusedGroupsTest, SplitsAnFxGraphWithSubclassesAndObservers) {
  EXPECT_THAT(Groups(R"(graph(%x, %w) {
      %conv = call_module "conv" : "mine.Conv", "torch.nn.modules.conv.Conv2d"(%x)
      %relu = torch.nn.functional.relu(%conv)
      %seen = call_module "seen" : "torch.ao.quantization.ObserverBase"(%relu)
      %wide = call_method "dequantize"(%seen)
      %linear = torch.nn.functional.linear(%wide, %w)
      %active = torch.nn.functional.relu(%linear)
      %half = call_method "to"(%active, f16)
      return %half })"),
              ElementsAre("conv* relu | seen", "wide linear* active half"));
}

TEST(FusedGroupsTest, BackEndsDiffer) {
  constexpr absl::string_view kGraph = R"(graph(%x) {
      %conv = call_module "conv" : "torch.nn.Conv2d"(%x)
      %add = torch.add(%x, %conv)
      return %add })";
  ASSERT_OK_AND_ASSIGN(const PatternTable onednn,
                       PatternTable::ForBackend("onednn"));
  EXPECT_THAT(Groups(kGraph, onednn), ElementsAre("conv* add"));
  EXPECT_THAT(Groups(kGraph), ElementsAre("conv*", "add*"));
}

TEST(PatternTableTest, AUserExtendsOrReplacesTheBuiltInTable) {
  constexpr absl::string_view kGraph = R"(graph(%x, %w) {
      %a = aten.linear(%x, %w)  %b = aten.neg(%a)
      %c = aten.linear(%b, %w)  %d = aten.relu(%c)
      return %d })";
  ASSERT_OK_AND_ASSIGN(const PatternTable extended, PatternTable::Parse(R"(
      extends: "x86"
      sets { key: "activation" value { function: "aten.neg" } })"));
  ASSERT_OK_AND_ASSIGN(const PatternTable alone, PatternTable::Parse(R"(
      aten_patterns {
        step { function: "aten.neg" } step { function: "aten.linear" } base: 1
      })"));
  EXPECT_THAT(Groups(kGraph), ElementsAre("a*", "b*", "c* d"));
  EXPECT_THAT(Groups(kGraph, extended), ElementsAre("a* b", "c* d"));
  EXPECT_THAT(Groups(kGraph, alone), ElementsAre("a*", "b c*", "d*"));
}

TEST(PatternTableTest, RelatesCallsAndGivesThemRoles) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(R"(graph(%x, %w) {
      %linear = aten.linear(%x, %w)
      %addmm = aten.addmm(%x, %x, %w)
      %up = aten.convolution(%x, %w, None, [1], [0], [1], True, [0], 1)
      %plain = aten.alias(%x)
      %seen = aten.alias(%x) !"observer"="x"
      return %linear })"));
  const auto node = [&](absl::string_view name) -> const Node& {
    return *graph.FindValue(name)->node();
  };
  const PatternTable& table = PatternTable::Default();
  EXPECT_TRUE(table.AreRelated(node("linear"), node("addmm")));
  EXPECT_TRUE(table.AreRelated(node("plain"), node("seen")));
  EXPECT_FALSE(table.AreRelated(node("linear"), node("up")));
  EXPECT_FALSE(table.AreRelated(node("x"), node("x")));
  EXPECT_EQ(table.RoleOf(node("addmm"))->weight, 2);
  EXPECT_EQ(table.RoleOf(node("up"))->kind, Role::Kind::kTransposedConvolution);
  EXPECT_FALSE(table.RoleOf(node("plain")).has_value());
  EXPECT_TRUE(IsObserver(node("seen")));
  EXPECT_FALSE(IsObserver(node("plain")));
}

TEST(PatternTableTest, SaysWhatIsWrongWithATable) {
  for (const auto& [text, message] : {
           std::pair("\npaterns {}", "line 2, column"),
           {"version: 2", "has version 2"},
           {"extends: 'arm'", "the back ends are native, x86"},
           {"patterns {}", "from 1 to 8 steps"},
           {"patterns { step {} }", "names no operator"},
           {"patterns { step { set: 'gone' } }", "no set \"gone\""},
           {"patterns { step { method: 'to(half)' } }",
            "must be given a dtype"},
           {"patterns { step { method: 'a' optional: true } }",
            "after a chain"},
           {"aten_roles { function: 'a' }", "needs a kind"},
           {R"(aten_roles { kind: LINEAR function: "acme.dense" })",
            "needs a weight"},
           {R"(aten_roles { kind: LINEAR function: "aten.conv2d" })",
            "needs a weight"},
           {"aten_roles { kind: ARITHMETIC }", "names no operator"},
           {"aten_roles { kind: LINEAR weight: 1 state_weight: 2 }",
            "RECURRENT"},
           {"", "is empty"},
           {"# To do.\n", "is empty"},
           {"# One.\r# Two.\r\npaterns {}", "line 3, column"},
           {"extends: 'x86' sets { key: 'activations' value {} }",
            "uses the set \"activations\""},
           {"aten_related { function: 'aten.relu_' }", "\"aten.relu\" stands"},
           {"aten_related { function: 'aten::add' }", "\"aten.add\" stands"},
           {"aten_roles { kind: ARITHMETIC function: 'aten.sub.Tensor' }",
            "\"aten.sub\" stands"},
       }) {
    EXPECT_THAT(PatternTable::Parse(text).status().message(),
                HasSubstr(message));
  }
}

}  // namespace
}  // namespace graft
