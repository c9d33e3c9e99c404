#include <algorithm>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "graft/conformance/corpus.h"
#include "graft/conformance/freezing/steps.h"
#include "graft/conformance/trial.h"
#include "graft/freezing/frozen_passes.h"
#include "graft/ir/testing.h"

namespace graft::conformance {
namespace {

std::vector<FrozenPass> AllPasses() {
  std::vector<FrozenPass> passes;
  for (int i = 0; i <= static_cast<int>(FrozenPass::kFuseCudnnConvRelu); ++i) {
    passes.push_back(static_cast<FrozenPass>(i));
  }
  return passes;
}

using EveryPassTest = testing::TestWithParam<FrozenPass>;

TEST_P(EveryPassTest, SomeCaseFailsWithoutIt) {
  ASSERT_OK_AND_ASSIGN(std::vector<Variant> variants,
                       ReadCases("conformance/freezing"));
  // The first point of each grid is enough, and far quicker.
  variants.erase(std::unique(variants.begin(), variants.end(),
                             [](const Variant& a, const Variant& b) {
                               return a.case_name == b.case_name;
                             }),
                 variants.end());
  EXPECT_TRUE(absl::c_any_of(variants, [](const Variant& variant) {
    return !RunWithout(GetParam(), variant).ok() && Trial::Run(variant).ok();
  }));
}

INSTANTIATE_TEST_SUITE_P(, EveryPassTest, testing::ValuesIn(AllPasses()),
                         [](const auto& pass) {
                           return std::string(FrozenPassName(pass.param));
                         });

}  // namespace
}  // namespace graft::conformance
