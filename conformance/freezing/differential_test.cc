// Random networks give the same results unchanged, frozen, tuned and reloaded.

#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "graft/conformance/freezing/random_network.h"
#include "graft/conformance/trial.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/status.h"
#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/model_file.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/tuned/engine.h"

namespace graft::conformance {
namespace {

constexpr uint32_t kNetworks = 400;
constexpr double kTolerance = 1e-4;

template <typename Runner>
absl::Status Agrees(const Model& model, const Values& inputs,
                    const Values& expected) {
  ABSL_ASSIGN_OR_RETURN(const Runner runner, Runner::Create(model));
  for (const char* call : {"first call", "second call"}) {
    ABSL_ASSIGN_OR_RETURN(const Values actual, runner.Run(DeepCopy(inputs)));
    ABSL_RETURN_IF_ERROR(ExpectClose(call, expected, actual, kTolerance));
  }
  return absl::OkStatus();
}

TEST(DifferentialTest, OriginalFrozenAndTunedAgree) {
  std::map<std::string, int> fired;
  size_t refusals = 0;
  for (uint32_t seed = 0; seed < kNetworks && !HasFailure(); ++seed) {
    ASSERT_OK_AND_ASSIGN(const Model original, RandomNetwork(seed));
    SCOPED_TRACE(
        absl::StrCat("seed ", seed, "\n", PrintGraph(original.graph())));
    const Values& inputs = *original.sample_inputs();
    ASSERT_OK_AND_ASSIGN(const Interpreter oracle,
                         Interpreter::Create(original));
    ASSERT_OK_AND_ASSIGN(const Values expected, oracle.Run(DeepCopy(inputs)));

    ASSERT_OK_AND_ASSIGN(Model frozen, original.Clone());
    ASSERT_OK_AND_ASSIGN(const FoldReport report, Freeze(frozen));
    EXPECT_OK(Agrees<Interpreter>(frozen, inputs, expected));
    EXPECT_OK(Agrees<Engine>(frozen, inputs, expected));

    ASSERT_OK_AND_ASSIGN(Model for_cuda, frozen.Clone());
    ASSERT_OK(RunFrozenPasses(for_cuda, {.target = Target::kCuda}).status());
    const std::string path = testing::TempDir() + "random_network.pt2";
    ASSERT_OK(SaveModel(for_cuda, path));
    ASSERT_OK_AND_ASSIGN(const Model reloaded, LoadModel(path));
    EXPECT_OK(Agrees<Interpreter>(reloaded, inputs, expected));

    // Last, so that it shows any write to the weights that the two share.
    EXPECT_OK(Agrees<Engine>(original, inputs, expected));

    for (const auto& [rule, times] : report.fired) fired[rule] += times;
    refusals += report.refusals.size();
  }
  if (HasFailure()) return;
  for (const FrozenPass pass :
       {FrozenPass::kRemoveDropout, FrozenPass::kFoldConvBatchNorm,
        FrozenPass::kFoldConvAddOrSub, FrozenPass::kFoldConvMulOrDiv,
        FrozenPass::kFoldLinearBatchNorm}) {
    const std::string name(FrozenPassName(pass));
    EXPECT_GE(fired[name], 10) << "the networks hardly exercise " << name;
  }
  EXPECT_GE(refusals, 10);
}

}  // namespace
}  // namespace graft::conformance
