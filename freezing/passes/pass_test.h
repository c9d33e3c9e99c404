#ifndef GRAFT_FREEZING_PASSES_PASS_TEST_H_
#define GRAFT_FREEZING_PASSES_PASS_TEST_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/testing.h"
#include "graft/ir/verifier.h"
#include "graft/numeric_suite/testing/models.h"
#include "graft/runtime/agreement.h"

namespace graft {

// What a pass made of a graph.
struct PassResult {
  std::vector<std::string> calls = {};  // Their operators, in order.
  int fired = 0;
  std::vector<std::string> refusals = {};  // Their reasons.
};

// Runs `pass` on the frozen model of `text`, which has random attributes.
// Expects the result to have true types and, if a CPU runs it, to compute what
// the model did.
inline PassResult RunPass(const FrozenPass& pass, absl::string_view text) {
  const Model original = test::ModelFromText(text).value();
  Model model = original.Clone().value();
  EXPECT_TRUE(Freeze(model, {.fold = false}).ok());
  FoldReport report = RunFrozenPass(pass, model).value();
  EXPECT_EQ(VerifyTypes(model.graph()), absl::OkStatus());
  if (pass.runs_on_cpu) {
    const Values inputs = test::RandomInputs(original, 1).Read(0).value();
    EXPECT_EQ(CompareModels(original, model, inputs).value().mismatch, "");
  }
  PassResult result = {.fired = report.fired[std::string(pass.name)]};
  for (const Node* node : model.graph().AllNodes()) {
    if (node->kind() == NodeKind::kCallFunction)
      result.calls.emplace_back(node->op());
  }
  for (const Refusal& refusal : report.refusals)
    result.refusals.push_back(refusal.reason);
  return result;
}

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_PASS_TEST_H_
