#include "graft/rewriter/mode_operators.h"

#include <array>
#include <optional>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

// In-place twins, with their trailing underscore, are implied.
constexpr auto kOperators = std::to_array<ModalOperator>({
    {"aten.alpha_dropout", kDropoutRule, "train"},
    {"aten.dropout", kDropoutRule, "train"},
    {"aten.feature_alpha_dropout", kDropoutRule, "train"},
    {"aten.feature_dropout", kDropoutRule, "train"},
    {"aten.native_dropout", kDropoutRule, "train"},

    {"aten._batch_norm_impl_index", kBatchNormRule, "training"},
    {"aten._batch_norm_no_update", kBatchNormRule},
    {"aten._batch_norm_with_update", kBatchNormRule},
    {"aten._batch_norm_with_update_functional", kBatchNormRule},
    {"aten._native_batch_norm_legit", kBatchNormRule, "training"},
    {"aten._native_batch_norm_legit_functional", kBatchNormRule, "training"},
    {"aten._native_batch_norm_legit_no_training", kBatchNormRule},
    {"aten.batch_norm", kBatchNormRule, "training"},
    {"aten.cudnn_batch_norm", kBatchNormRule, "training"},
    {"aten.miopen_batch_norm", kBatchNormRule, "training"},
    {"aten.native_batch_norm", kBatchNormRule, "training"},

    {"aten.instance_norm", "instance_norm", "use_input_stats"},

    {"aten.rrelu", "rrelu", "training"},
    {"aten.rrelu_with_noise", "rrelu", "training"},
    {"aten.rrelu_with_noise_functional", "rrelu", "training"},

    {"aten.gru", "recurrent", "train"},
    {"aten.lstm", "recurrent", "train"},
    {"aten.rnn_relu", "recurrent", "train"},
    {"aten.rnn_tanh", "recurrent", "train"},

    {"aten._scaled_dot_product_attention_math", kAttentionRule, "dropout_p"},
    {"aten._scaled_dot_product_cudnn_attention", kAttentionRule, "dropout_p"},
    {"aten._scaled_dot_product_efficient_attention", kAttentionRule,
     "dropout_p"},
    {"aten._scaled_dot_product_flash_attention", kAttentionRule, "dropout_p"},
    {"aten._scaled_dot_product_flash_attention_for_cpu", kAttentionRule,
     "dropout_p"},
    {"aten.scaled_dot_product_attention", kAttentionRule, "dropout_p"},
});

}  // namespace

const ModalOperator* FindModalOperator(const Node& node) {
  if (node.schema() == nullptr) return nullptr;
  const absl::string_view op = FunctionalName(node.op());
  const auto* const found = absl::c_find_if(
      kOperators, [&](const ModalOperator& modal) { return modal.op == op; });
  if (found == kOperators.end()) return nullptr;
  const bool lacks_statistics = absl::EndsWith(found->rule, "_norm") &&
                                node.arg("running_mean").is_none();
  return lacks_statistics ? nullptr : found;
}

bool HasRule(const Node& node, absl::string_view rule) {
  const ModalOperator* modal = FindModalOperator(node);
  return modal != nullptr && modal->rule == rule;
}

std::optional<Mode> ModeOf(const Node& node) {
  const ModalOperator* modal = FindModalOperator(node);
  if (modal == nullptr) return std::nullopt;
  if (modal->parameter.empty()) {
    return absl::StrContains(modal->op, "_no_") ? Mode::kEval : Mode::kTrain;
  }
  const Argument& argument = node.arg(modal->parameter);
  if (argument.is_none()) return Mode::kTrain;  // As native_dropout reads it.
  const std::optional<double> number = argument.AsNumber();
  if (!number.has_value()) return std::nullopt;
  return *number == 0 ? Mode::kEval : Mode::kTrain;
}

absl::string_view NoteOf(const Node& node, absl::string_view key) {
  const auto note = node.metadata().find(key);
  return note == node.metadata().end() ? absl::string_view() : note->second;
}

absl::string_view ModuleClassOf(const Node& node) {
  // "key,path,class;key,path,class", the innermost last.
  const absl::string_view stack = NoteOf(node, "nn_module_stack");
  if (stack.empty()) return NoteOf(node, kModuleClassKey);
  return stack.substr(stack.rfind(',') + 1);
}

bool IsMadeByDropoutModule(const Node& node) {
  return absl::StartsWith(ModuleClassOf(node), "torch.nn.modules.dropout.");
}

}  // namespace graft
