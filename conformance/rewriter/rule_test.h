// Applies a rule file to a model in text, and compares the two by running them.

#ifndef GRAFT_CONFORMANCE_REWRITER_RULE_TEST_H_
#define GRAFT_CONFORMANCE_REWRITER_RULE_TEST_H_

#include <ATen/Context.h>
#include <ATen/ops/randn.h>

#include <optional>
#include <utility>
#include <vector>

#include "graft/ir/testing.h"
#include "graft/ir/text.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/model.h"
#include "graft/rewriter/rewriter.h"
#include "graft/rewriter/rule_file.h"
#include "graft/runtime/agreement.h"

namespace graft {

class RuleTest : public testing::Test {
 protected:
  // Gives each input and attribute seeded values of its type.
  void Make(absl::string_view text) {
    ASSERT_OK_AND_ASSIGN(Graph graph, ParseGraph(text, DispatcherSchemas()));
    at::manual_seed(0);
    Values inputs;
    for (Node* node : graph.AllNodes()) {
      const bool is_input = node->kind() == NodeKind::kPlaceholder;
      if (!is_input && node->kind() != NodeKind::kGetAttr) continue;
      const Type& type = node->result()->type();
      const at::Tensor tensor = at::randn(type.static_sizes().value())
                                    .to(ToScalarType(type.dtype.value()));
      if (is_input) {
        inputs.emplace_back(tensor);
      } else {
        graph.SetAttribute(node, {.payload = MakePayload(tensor)});
      }
    }
    model_.emplace(std::move(graph));
    model_->set_sample_inputs(std::move(inputs));
  }

  void Apply(absl::Span<const Rule> rules, const RewriteOptions& options = {}) {
    ASSERT_OK_AND_ASSIGN(original_, model_->Clone());
    ASSERT_OK_AND_ASSIGN(report_, ApplyRules(rules, model_->graph(), options));
    EXPECT_EQ(report_.stop, RewriteReport::Stop::kSettled);
  }

  void Apply(absl::string_view text) {
    ASSERT_OK_AND_ASSIGN(const auto rules,
                         ParseRules(text, DispatcherSchemas()));
    Apply(rules);
  }

  void ExpectSameResults() const {
    ASSERT_OK_AND_ASSIGN(
        const Agreement agreement,
        CompareModels(*original_, *model_, model_->sample_inputs().value()));
    EXPECT_EQ(agreement.mismatch, "") << PrintGraph(model_->graph());
  }

  size_t Calls(absl::string_view target) const {
    return model_->graph().NodesWithTarget(target).size();
  }

  std::optional<Model> original_;
  std::optional<Model> model_;
  RewriteReport report_;
};

}  // namespace graft

#endif  // GRAFT_CONFORMANCE_REWRITER_RULE_TEST_H_
