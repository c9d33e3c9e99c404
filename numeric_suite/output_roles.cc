#include "graft/numeric_suite/output_roles.h"

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/pt2/pt2_file.h"
#include "graft/ops/quantization.h"
#include "graft/ops/weighted_layer.h"

namespace graft {
namespace {

using Kind = OutputRole::Kind;

// No embedding is this wide, and a vocabulary is.
constexpr int64_t kVocabulary = 8192;

bool Mentions(absl::string_view name,
              std::initializer_list<absl::string_view> words) {
  const std::string lower = absl::AsciiStrToLower(name);
  return absl::c_any_of(words, [&](absl::string_view word) {
    return absl::StrContains(lower, word);
  });
}

bool NamesScores(absl::string_view name) {
  return Mentions(name, {"logit", "classifier", "lm_head"});
}

bool NamesEmbedding(absl::string_view name) {
  return Mentions(name, {"embed", "hidden_state", "pooler", "projection"});
}

// The values behind the elements of Flatten(); null for a literal.
void AddLeaves(const Argument& result, std::vector<const Value*>& leaves) {
  const Value* value = result.value();
  const bool builds = value != nullptr && value->node()->blocks().empty() &&
                      absl::EndsWith(value->node()->op(), "Construct");
  if (!builds && result.list() == nullptr) {
    leaves.push_back(value);
    return;
  }
  const absl::Span<const Argument> items =
      builds ? value->node()->args() : absl::MakeConstSpan(*result.list());
  const bool has_keys = builds && value->node()->op() == "prim.DictConstruct";
  for (size_t i = has_keys ? 1 : 0; i < items.size(); i += has_keys ? 2 : 1) {
    AddLeaves(items[i], leaves);
  }
}

// What `value` is only a view, a copy or a scaling of; else null.
const Value* SourceOf(const Value& value) {
  const Node& node = *value.node();
  if (!node.blocks().empty()) {
    const absl::Span<const Argument> results = node.blocks()[0]->results();
    return value.index() < results.size() ? results[value.index()].value()
                                          : nullptr;
  }
  if (node.Has(Trait::kAffine)) {
    std::vector<const Value*> computed;
    for (const Value* operand : node.operands()) {
      if (operand->node()->kind() != NodeKind::kGetAttr) {
        computed.push_back(operand);
      }
    }
    return computed.size() == 1 ? computed[0] : nullptr;
  }
  const bool hands_on =
      node.Has(Trait::kViewOrQuery) || node.Has(Trait::kConverts) ||
      node.Has(Trait::kDropout) || IsRounding(node) || IsDequantize(node);
  return hands_on ? node.arg(0).value() : nullptr;
}

// A norm, an average, or a division or multiplication that spells one out.
bool Normalizes(const Node& node) {
  if (node.Has(Trait::kLayerNorm) || node.Has(Trait::kAverage) ||
      absl::EndsWith(node.op(), "rms_norm") || node.op() == "aten.div") {
    return true;
  }
  return node.Has(Trait::kAffine) &&
         absl::c_any_of(node.operands(), [](const Value* operand) {
           return operand->node()->op() == "aten.rsqrt";
         });
}

// The axis of `tensor` that has the channels of `layer`, if one does.
std::optional<int64_t> ChannelAxis(const WeightedLayer& layer,
                                   const at::Tensor& tensor) {
  const int64_t usual = layer.convolves() ? 1 : tensor.dim() - 1;
  const Type& type = layer.node->result()->type();
  if (type.rank().value_or(0) < 2) return usual;
  const Dim channels =
      layer.convolves() ? (*type.shape)[1] : type.shape->back();
  if (!channels.is_static()) return usual;
  for (const int64_t axis : {usual, tensor.dim() - 1, int64_t{1}}) {
    if (tensor.size(axis) == channels.size) return axis;
  }
  return std::nullopt;
}

// `tensor` has two axes or more.
void FollowGraph(const Value& output, const at::Tensor& tensor,
                 OutputRole& role) {
  const Value* value = &output;
  while (const Value* source = SourceOf(*value)) value = source;
  const Node& maker = *value->node();
  const std::string label = maker.label();
  if (maker.Has(Trait::kSoftmax)) {
    role.kind = absl::StrContains(maker.op(), "log") ? Kind::kScores
                                                     : Kind::kProbabilities;
    if (value->type().rank().value_or(tensor.dim()) == tensor.dim()) {
      role.axis = maker.arg("dim").AsInt().value_or(role.axis);
    }
  } else if (const std::optional<WeightedLayer> layer = AsWeightedLayer(maker);
             layer && !layer->is(WeightedLayer::Kind::kRecurrent)) {
    const std::optional<int64_t> axis = ChannelAxis(*layer, tensor);
    if (!axis) return;
    role.axis = *axis;
    if (NamesEmbedding(label.substr(label.rfind('.') + 1)) &&
        tensor.size(*axis) < kVocabulary) {
      role.kind = Kind::kEmbedding;
    } else if (layer->is_linear() || NamesScores(label)) {
      role.kind = Kind::kScores;
    }
  } else if (Normalizes(maker)) {
    role.kind = NamesScores(label) ? Kind::kScores : Kind::kEmbedding;
  }
}

void FindKind(const Value* value, const at::Tensor& tensor, OutputRole& role) {
  role.kind =
      tensor.is_floating_point() || tensor.is_quantized() || tensor.is_complex()
          ? Kind::kNumbers
          : Kind::kIntegers;
  if (role.kind == Kind::kIntegers || tensor.is_complex() || tensor.dim() < 2) {
    return;
  }
  role.axis = tensor.dim() > 3 ? 1 : -1;
  if (value != nullptr) FollowGraph(*value, tensor, role);
  if (NamesEmbedding(role.name)) {
    role.kind = Kind::kEmbedding;
  } else if (NamesScores(role.name) && !role.has_classes()) {
    role.kind = Kind::kScores;
  }
  if (tensor.size(role.axis) < 2) role.kind = Kind::kNumbers;
}

std::vector<size_t> Having(absl::Span<const OutputRole> roles,
                           std::initializer_list<Kind> kinds) {
  std::vector<size_t> found;
  for (size_t i = 0; i < roles.size(); ++i) {
    if (absl::c_linear_search(kinds, roles[i].kind)) found.push_back(i);
  }
  return found;
}

absl::StatusOr<size_t> OutputCalled(absl::string_view name,
                                    absl::Span<const OutputRole> roles) {
  std::vector<absl::string_view> names;
  for (size_t i = 0; i < roles.size(); ++i) {
    if (roles[i].kind == Kind::kOther) continue;
    if (roles[i].name == name || absl::StrCat(i) == name) return i;
    names.push_back(roles[i].name);
  }
  return absl::NotFoundError(absl::StrCat("the model has no output \"", name,
                                          "\", only ",
                                          absl::StrJoin(names, ", ")));
}

std::vector<size_t> SuitableOutputs(Metric::Kind metric,
                                    absl::Span<const OutputRole> roles) {
  if (metric == Metric::Kind::kCosine) {
    const std::vector<size_t> embeddings = Having(roles, {Kind::kEmbedding});
    return embeddings.empty() ? Having(roles, {Kind::kScores, Kind::kNumbers,
                                               Kind::kProbabilities})
                              : embeddings;
  }
  std::vector<size_t> found =
      Having(roles, {Kind::kScores, Kind::kProbabilities});
  if (!found.empty() && metric != Metric::Kind::kAccuracy) return found;
  if (found.empty() && metric != Metric::Kind::kKl) {
    found = Having(roles, {Kind::kIntegers});
  }
  if (found.empty()) found = Having(roles, {Kind::kNumbers});
  if (!found.empty()) found.resize(1);
  return found;
}

}  // namespace

std::vector<OutputRole> FindOutputRoles(const Model* model,
                                        const Values& outputs) {
  const Values flat = Flatten(outputs);
  std::vector<std::string> names;
  std::vector<const Value*> values;
  if (model != nullptr) {
    names = ResultKeys(*model, outputs);
    for (const Argument& result : model->graph().outputs()) {
      AddLeaves(result, values);
    }
  }
  names.resize(flat.size());
  if (values.size() != flat.size()) values.assign(flat.size(), nullptr);

  std::vector<OutputRole> roles(flat.size());
  for (size_t i = 0; i < flat.size(); ++i) {
    OutputRole& role = roles[i];
    role.name = names[i].empty() ? absl::StrCat(i) : names[i];
    if (flat[i].isScalar()) {
      role.kind = flat[i].isDouble() ? Kind::kNumbers : Kind::kIntegers;
    }
    if (!flat[i].isTensor() || !flat[i].toTensor().defined()) continue;
    const at::Tensor& tensor = flat[i].toTensor();
    if (tensor.is_nested() || tensor.layout() != at::kStrided) {
      role.kind = Kind::kNumbers;
      continue;
    }
    FindKind(values[i], tensor, role);
    if (model == nullptr && i == 0 && tensor.is_floating_point() &&
        tensor.dim() == 2 && tensor.size(1) > 1) {
      role.kind = Kind::kScores;
    }
  }
  return roles;
}

absl::StatusOr<std::vector<size_t>> ChooseOutputs(
    const Metric& metric, absl::Span<OutputRole> roles) {
  const bool of_classes = metric.kind == Metric::Kind::kTop1 ||
                          metric.kind == Metric::Kind::kAccuracy ||
                          metric.kind == Metric::Kind::kKl;
  std::vector<size_t> chosen;
  if (!metric.output.empty()) {
    ABSL_ASSIGN_OR_RETURN(chosen.emplace_back(),
                          OutputCalled(metric.output, roles));
  } else if (of_classes || metric.kind == Metric::Kind::kCosine) {
    chosen = SuitableOutputs(metric.kind, roles);
    if (chosen.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "no output suits the metric ", metric.name(),
          Having(roles, {Kind::kEmbedding}).empty()
              ? ""
              : ": the model returns an embedding. Use cosine or, if those "
                "are the scores of classes, name the output "
                "(--metric-output)"));
    }
  }
  for (const size_t i : chosen) {
    OutputRole& role = roles[i];
    if (role.kind != Kind::kIntegers) {
      if (of_classes && !role.has_classes()) role.kind = Kind::kScores;
    } else if (metric.kind == Metric::Kind::kKl ||
               metric.kind == Metric::Kind::kCosine) {
      return absl::InvalidArgumentError(
          absl::StrCat("output ", role.name, " holds integers, which have no ",
                       metric.name()));
    }
  }
  return chosen;
}

}  // namespace graft
