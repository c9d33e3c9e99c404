#include <vector>

#include "graft/conformance/corpus.h"
#include "graft/conformance/module_freezing/steps.pb.h"
#include "graft/conformance/trial.h"
#include "graft/ir/testing.h"

namespace graft::conformance {
namespace {

// The cases run with the default, which copies. Unless they depend on that,
// they must pass with Storage::kShare too, as PyTorch's originals share.
TEST(SharingTest, EveryCaseThatNamesNoStoragePassesWithSharing) {
  ASSERT_OK_AND_ASSIGN(std::vector<Variant> variants,
                       ReadCases("conformance/module_freezing"));
  int cases = 0;
  for (Variant& variant : variants) {
    ASSERT_OK_AND_ASSIGN(const Recording recording, ReadRecording(variant));
    bool changed = false;
    for (Step& step : variant.steps) {
      if (!step.HasExtension(freeze_module)) continue;
      FreezeModuleStep& freeze = *step.MutableExtension(freeze_module);
      if (freeze.storage_case() != FreezeModuleStep::STORAGE_NOT_SET) continue;
      freeze.set_share(true);
      changed = true;
    }
    if (!changed) continue;
    ++cases;
    EXPECT_OK(Trial::Run(variant, recording)) << variant.case_name;
  }
  EXPECT_GT(cases, 50);
}

}  // namespace
}  // namespace graft::conformance
