#include "graft/ir/text.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/proto.h"
#include "graft/ir/testing.h"

namespace graft {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr absl::string_view kEveryForm =
    R"(graph(%x: f32[s0,"2*s0",?,8], %"a b": int = 3, %l: list("List[int]"), %t) {
  %w: f32[4,3,3,3] = get_attr "conv.weight"
  %m = get_attr buffer "é\n"
  %k = get_attr constant "k"
  %y: tensor = aten.conv2d(%x, %w, stride=[2, 2]) @"conv" @"bn" !"key"="value"
  %p: tensor, %q: tensor = aten.split(%y, 2, dim=1)
  %c: tensor = aten.to.dtype(%p, f16, memory_format=memory_format("channels_last"))
  aten._assert_scalar(True, "say \"no\"")
  %u = my.op.default([[1, -0.0], [], None], 1e-05, -inf, nan, complex(1.0, 2.0), device("cpu"), a=False)
  %v = call_method "relu"(%u)
  %z = call_module "fc" : "Linear", "Module"(%v)
  %f = call_function "odd name"(%z)
  %r = prim.Loop(%"a b", True, %q) { (%i: int, %carried)
    %s = prim.If(%t) {
      return %carried
    } {
      return %c
    }
    return True, %s
  }
  return %r, [%f, 1], {"named": %y}
}
)";

std::string ErrorOf(absl::string_view text) {
  return std::string(ParseGraph(text).status().message());
}

TEST(Text, PrintsWhatItParsed) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(kEveryForm));
  EXPECT_EQ(PrintGraph(graph, {.metadata = true}), kEveryForm);
  EXPECT_EQ(PrintGraph(graph.Clone(), {.metadata = true}), kEveryForm);
}

TEST(Text, IgnoresLineEndsMarksTabsAndComments) {
  const std::string messy = absl::StrCat(
      "\xEF\xBB\xBF# graph(\r\n",
      absl::StrReplaceAll(kEveryForm, {{"\n", " # né }\r\n"}, {"  ", "\t"}}));
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(messy));
  EXPECT_EQ(PrintGraph(graph, {.metadata = true}), kEveryForm);
}

TEST(Text, SpellingsOfOneCallAreOne) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(R"(graph(%x, %w) {
    %a = aten.conv2d(%x, %w, None, [2, 2], [0, 0])
    %b = aten.conv2d.default(stride=2, weight=%w, input=%x)
    return %a, %b
  })"));
  EXPECT_EQ(graph.FindValue("a")->node()->args(),
            graph.FindValue("b")->node()->args());
}

TEST(Text, ErrorsNameLineAndColumn) {
  EXPECT_EQ(ErrorOf("graph(%x) {\n  %y = aten.relu(%z)\n  return %y }"),
            "line 2, column 18: %z is not defined");
  EXPECT_EQ(ErrorOf("graph(%x) {\r\n %x = aten.relu(%x) return %x }"),
            "line 2, column 2: %x is already defined");
  EXPECT_EQ(ErrorOf("graph(%x) { %y = aten.relu(%x, 1) return %y }"),
            "line 1, column 13: aten.relu.default takes at most 1 arguments, "
            "but was given 2");
  EXPECT_THAT(
      ErrorOf("graph(%x) { %y = aten.softmax.int(%x, \"a\") return %y }"),
      HasSubstr("'dim' of aten.softmax.int must be int"));
  EXPECT_THAT(
      ErrorOf(
          "graph(%x) { prim.If(%x) { %y = aten.relu(%x) return } return %y }"),
      HasSubstr("%y is not defined here"));
  EXPECT_THAT(ErrorOf("graph() { return 99999999999999999999 }"),
              HasSubstr("64 bits"));
}

TEST(Text, EveryPrefixIsRefusedWithAPlace) {
  for (size_t length = 0; length + 2 < kEveryForm.size(); ++length) {
    EXPECT_THAT(ErrorOf(kEveryForm.substr(0, length)), StartsWith("line "));
  }
}

TEST(Text, RefusesDeepNesting) {
  EXPECT_THAT(ErrorOf("graph() { return " + std::string(100'000, '[')),
              HasSubstr("nest more"));
  std::string blocks = "graph() {";
  for (int i = 0; i < 10'000; ++i) blocks += " a.b() {";
  EXPECT_THAT(ErrorOf(blocks), HasSubstr("nest more"));
}

TEST(Proto, KeepsEverything) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(kEveryForm));
  GraphProto proto;
  ASSERT_TRUE(proto.ParseFromString(GraphToProto(graph).SerializeAsString()));
  ASSERT_OK_AND_ASSIGN(const Graph copy, GraphFromProto(proto));
  EXPECT_EQ(PrintGraph(copy, {.metadata = true}), kEveryForm);
}

TEST(Proto, RefusesWhatIsNoGraph) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(kEveryForm));
  GraphProto proto = GraphToProto(graph);
  proto.mutable_nodes()->RemoveLast();
  EXPECT_THAT(GraphFromProto(proto).status().message(), HasSubstr("no output"));
  proto.mutable_nodes()->DeleteSubrange(0, 1);
  EXPECT_THAT(GraphFromProto(proto).status().message(),
              HasSubstr("nothing defines %x"));
  proto.set_version(2);
  EXPECT_THAT(GraphFromProto(proto).status().message(), HasSubstr("version 2"));
}

}  // namespace
}  // namespace graft
