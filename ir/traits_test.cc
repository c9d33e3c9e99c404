#include "graft/ir/traits.h"

#include "graft/ir/testing.h"
#include "graft/ir/text.h"

namespace graft {
namespace {

TEST(Traits, NameTheTwinsOfAnOperator) {
  EXPECT_EQ(FunctionalName("aten.relu_"), "aten.relu");
  EXPECT_EQ(FunctionalName("aten.__is__"), "aten.__is__");
  EXPECT_EQ(FunctionalName("operator.and_"), "operator.and_");
  EXPECT_EQ(InPlaceName("aten.relu"), "aten.relu_");
  EXPECT_EQ(InPlaceName("aten.relu_"), "aten.relu_");
}

TEST(Traits, ComeFromTagsAndFromTheTable) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(R"(graph(%x) {
      %tagged = aten.relu_(%x)
      %listed = aten.hardswish_(%x)
      %neither = aten.softmax.int(%x, 0)
      %without_schema = prim.ListConstruct(%x)
      return %x })"));
  const auto has = [&](const char* name, Trait trait) {
    return graph.FindValue(name)->node()->Has(trait);
  };
  EXPECT_TRUE(has("tagged", Trait::kPointwise));
  EXPECT_TRUE(has("listed", Trait::kPointwise));
  EXPECT_FALSE(has("neither", Trait::kPointwise));
  EXPECT_TRUE(has("neither", Trait::kSoftmax));
  EXPECT_TRUE(has("without_schema", Trait::kViewOrQuery));
  EXPECT_FALSE(has("x", Trait::kViewOrQuery));
}

TEST(Traits, MayBelongToOneOverloadOrToTheInPlaceFormAlone) {
  EXPECT_TRUE(
      ListedTraits("aten.where", "aten.where.Scalar").Has(Trait::kPointwise));
  EXPECT_FALSE(
      ListedTraits("aten.where", "aten.where.default").Has(Trait::kPointwise));
  EXPECT_TRUE(
      ListedTraits("aten.t_", "aten.t_.default").Has(Trait::kReshapesInPlace));
  EXPECT_FALSE(
      ListedTraits("aten.t", "aten.t.default").Has(Trait::kReshapesInPlace));
}

}  // namespace
}  // namespace graft
