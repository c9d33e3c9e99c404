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

INSTANTIATE_TEST_SUITE_P(, EveryPassTest,
                         testing::ValuesIn(BuiltInFrozenPasses()),
                         [](const auto& pass) {
                           return std::string(pass.param.name);
                         });

}  // namespace
}  // namespace graft::conformance
