// The operators whose behaviour depends on the mode.

#ifndef GRAFT_REWRITER_MODE_OPERATORS_H_
#define GRAFT_REWRITER_MODE_OPERATORS_H_

#include <optional>

#include "absl/strings/string_view.h"
#include "graft/ir/node.h"
#include "graft/rewriter/mode.h"

namespace graft {

// The names of the rules, as reports show them.
inline constexpr absl::string_view kAttentionRule = "attention_dropout";
inline constexpr absl::string_view kBatchNormRule = "batch_norm";
inline constexpr absl::string_view kDropoutRule = "dropout";

// The buffer in which a BatchNorm module counts its calls in train mode.
inline constexpr absl::string_view kCounterName = "num_batches_tracked";

struct ModalOperator {
  absl::string_view op;
  absl::string_view rule;
  // The parameter that holds the mode; empty if the operator's name does.
  absl::string_view parameter = {};
};

// Null if `node` does the same in both modes, as a normalization without
// running statistics does.
const ModalOperator* FindModalOperator(const Node& node);

// The mode that the arguments of `node` fix, if they do. Attention without
// dropout counts as being in eval mode.
std::optional<Mode> ModeOf(const Node& node);

// The class of the module that made `node`, if its export says:
// "torch.nn.modules.dropout.Dropout2d".
absl::string_view ModuleClassOf(const Node& node);
// True if that is one of PyTorch's dropout modules.
bool IsMadeByDropoutModule(const Node& node);

}  // namespace graft

#endif  // GRAFT_REWRITER_MODE_OPERATORS_H_
