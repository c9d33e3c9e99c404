// Random networks give the same results unchanged, frozen, tuned and reloaded.

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/strings/match.h"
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

absl::StatusOr<Values> Expected(const Model& original) {
  ABSL_ASSIGN_OR_RETURN(const Interpreter oracle,
                        Interpreter::Create(original));
  return oracle.Run(DeepCopy(*original.sample_inputs()));
}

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
    ASSERT_OK_AND_ASSIGN(const Values expected, Expected(original));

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
  for (const FrozenPass& pass :
       {FrozenPass::kRemoveDropout, FrozenPass::kFoldConvBatchNorm,
        FrozenPass::kFoldConvAddOrSub, FrozenPass::kFoldConvMulOrDiv,
        FrozenPass::kFoldLinearBatchNorm}) {
    const std::string name(pass.name);
    EXPECT_GE(fired[name], 10) << "the networks hardly exercise " << name;
  }
  EXPECT_GE(refusals, 10);
}

// Only TorchScript can test a rank at run time. Any other graph must decline.
TEST(DifferentialTest, UnknownShapesAreNotAssumed) {
  std::set<std::string> declined;
  for (uint32_t seed = 0; seed < kNetworks / 2 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    ASSERT_OK_AND_ASSIGN(Model model, RandomNetwork(seed));
    const Values inputs = *model.sample_inputs();
    ASSERT_OK_AND_ASSIGN(const Values expected, Expected(model));
    for (const Node* node : model.graph().AllNodes()) {
      if (node->kind() == NodeKind::kGetAttr) continue;
      for (Value* result : node->results()) result->set_type(Type::Tensor());
    }
    ASSERT_OK_AND_ASSIGN(const FoldReport report, Freeze(model));
    EXPECT_OK(Agrees<Interpreter>(model, inputs, expected));
    for (const auto& [rule, layer, reason] : report.refusals) {
      if (absl::StrContains(reason, "rank")) declined.insert(rule);
    }
  }
  EXPECT_THAT(declined, testing::UnorderedElementsAre(
                            "fold_conv_batch_norm", "fold_linear_batch_norm",
                            "fold_conv_add_or_sub", "fold_conv_mul_or_div"));
}

}  // namespace
}  // namespace graft::conformance
