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

// Metadata of a call from TorchScript: the class of its module, as Python
// spells it, and what is known of the mode that its code was saved in.
inline constexpr absl::string_view kModuleClassKey = "graft.module_class";
inline constexpr absl::string_view kSavedModeKey = "graft.saved_mode";
inline constexpr absl::string_view kSavedInTrainMode = "train";
inline constexpr absl::string_view kSavedInEvalMode = "eval";
inline constexpr absl::string_view kSavedAsScript = "script";

struct ModalOperator {
  absl::string_view op;
  absl::string_view rule;
  // The parameter that holds the mode; empty if the operator's name does.
  absl::string_view parameter = {};
};

// Null if `node` does the same in both modes, as a normalization without
// running statistics does.
const ModalOperator* FindModalOperator(const Node& node);

bool HasRule(const Node& node, absl::string_view rule);

// The mode that the arguments of `node` fix, if they do. Attention without
// dropout counts as being in eval mode.
std::optional<Mode> ModeOf(const Node& node);

// The metadata of `node` under `key`, or "".
absl::string_view NoteOf(const Node& node, absl::string_view key);

// The class of the module that made `node`, if its file says:
// "torch.nn.modules.dropout.Dropout2d".
absl::string_view ModuleClassOf(const Node& node);
// True if that is one of PyTorch's dropout modules.
bool IsMadeByDropoutModule(const Node& node);

}  // namespace graft

#endif  // GRAFT_REWRITER_MODE_OPERATORS_H_
