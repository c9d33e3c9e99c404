// rules/transformers.rules, on real exports and on near misses.

#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/conformance/rewriter/rule_test.h"
#include "graft/model/model_file.h"
#include "graft/model/patterns/pattern_file.h"
#include "graft/rewriter/normal_form.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class ShippedRules : public RuleTest {
 protected:
  void Raise(const RewriteOptions& options = {
                 .assume = {"finite", "no_row_masked"}}) {
    ASSERT_OK_AND_ASSIGN(const auto rules,
                         LoadRules("rules/transformers.rules"));
    Apply(rules, options);
    ExpectSameResults();
  }

  // The rules take `model`, and no longer after any one of `edits`.
  void ExpectNearMisses(
      absl::string_view model,
      const std::vector<std::pair<std::string, std::string>>& edits) {
    Make(model);
    Raise();
    EXPECT_THAT(report_.fired, SizeIs(1));
    for (const auto& edit : edits) {
      Make(absl::StrReplaceAll(model, {edit}));
      Raise();
      EXPECT_THAT(report_.fired, IsEmpty()) << edit.second;
    }
  }
};

TEST_F(ShippedRules, FindEveryInstanceInEachFamily) {
  using Counts = std::map<std::string, int>;
  const Counts decoder = {
      {"attention", 1}, {"merge_linears", 2}, {"rms_norm", 3}};
  for (const auto& [name, counts] : std::map<std::string, Counts>{
           {"llama_eager_bfloat16_decomposed_dynamic", decoder},
           {"qwen2_sdpa_float32_decomposed", decoder},
           {"gemma_eager_bfloat16", decoder},
           {"gpt2_eager_float32_dynamic", {{"attention", 1}}},
           {"bert_eager_float32_decomposed_dynamic",
            {{"attention", 1}, {"merge_linears", 1}}}}) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(
        model_, LoadModel(absl::StrCat("rules/testdata/", name, ".pt2")));
    Raise();
    EXPECT_EQ(report_.fired, counts);
    EXPECT_THAT(report_.refusals, IsEmpty());
    EXPECT_EQ(Normalize(model_->graph()).value(), 0);
  }
}

TEST_F(ShippedRules, DeclineNearMissesOfANorm) {
  ExpectNearMisses(R"(graph(%x: f32[4,4]) {
      %w: f32[4] = get_attr "w"
      %p: f32[4,4] = aten.pow.Tensor_Scalar(%x, 2)
      %m: f32[?,?] = aten.mean.dim(%p, [1], True)
      %s: f32[?,?] = aten.add(%m, 1e-06)
      %r: f32[?,?] = aten.rsqrt(%s)
      %n: f32[4,4] = aten.mul(%x, %r)
      %y: f32[4,4] = aten.mul(%w, %n)
      return %y })",
                   {{"[1], True", "[0], True"},
                    {"%w: f32[4]", "%w: f32[1]"},
                    {"%w: f32[4]", "%w: f32[4,1]"},
                    {"(%x, 2)", "(%x, 4)"},
                    {"(%m, 1e-06)", "(%m, 1e-06, alpha=2)"},
                    {"return %y", "return %y, %r"}});
}

constexpr absl::string_view kAttention = R"(
    graph(%q: f32[2,4,4], %k: f32[2,4,4], %v: f32[2,4,4], %mask: f32[4,4]) {
      %t: f32[2,4,4] = aten.transpose.int(%k, 2, 1)
      %s: f32[2,4,4] = aten.bmm(%q, %t)
      %d: f32[2,4,4] = aten.div(%s, 2.0)
      %m: f32[2,4,4] = aten.add(%mask, %d)
      %p: f32[2,4,4] = aten.softmax.int(%m, 2)
      %e: f32[2,4,4] = aten.dropout(%p, 0.5, False)
      %y: f32[2,4,4] = aten.matmul(%e, %v)
      return %y })";

TEST_F(ShippedRules, DeclineNearMissesOfAttention) {
  ExpectNearMisses(kAttention, {{"(%m, 2)", "(%m, 1)"},
                                {"0.5, False", "0.5, True"},
                                {"(%s, 2.0)", "(%s, %mask)"},
                                {"(%e, %v)", "(%v, %e)"},
                                {"return %y", "return %y, %p"}});
}

TEST_F(ShippedRules, LeaveAttentionAloneUntilItsAssumptionIsGranted) {
  Make(kAttention);
  Raise({});
  EXPECT_THAT(report_.fired, IsEmpty());
  EXPECT_THAT(report_.refusals,
              ElementsAre(Field(&Refusal::reason,
                                HasSubstr("--assume finite,no_row_masked"))));
}

TEST_F(ShippedRules, MergeLinearsBeforeAViewThatNeedsTheOldStrides) {
  Make(R"(graph(%x: f32[3,4]) {
      %u: f32[5,4] = get_attr "u"  %v: f32[2,4] = get_attr "v"
      %w: f32[2,4] = get_attr "w"  %b: f32[2] = get_attr "b"
      %q: f32[3,5] = aten.linear(%x, %u)
      %flat: f32[15] = aten.view(%q, [-1])
      %k: f32[3,2] = aten.linear(%x, %v)
      %biased: f32[3,2] = aten.linear(%x, %w, %b)
      return %flat, %k, %biased })");
  Raise();
  EXPECT_EQ(Calls("aten.linear.default"), 2);
  EXPECT_EQ(Calls("aten.cat.default"), 0);
  EXPECT_EQ(Calls("u"), 0);
}

}  // namespace
}  // namespace graft
