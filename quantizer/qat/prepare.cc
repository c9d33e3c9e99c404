// A BatchNorm multiplies each output channel of the layer before it by some s.
// With a symmetric scale for each of those channels, rounding the folded weight
// W s gives s times the rounding of W. So a layer with a rounded weight and its
// BatchNorm, untouched, simulate the folded int8 layer exactly.

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/exceptions.h"
#include "graft/ops/quantization.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/int8_flow.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/qat/fake_quantization.h"
#include "graft/quantizer/qat/mode_switch.h"
#include "graft/quantizer/qat/qat.h"
#include "graft/quantizer/selection.h"
#include "graft/quantizer/treatment.h"

namespace graft {
namespace {

using proto::Settings;
using quantizer::Candidate;
using quantizer::Candidates;
using quantizer::Intent;
using quantizer::Read;
using quantizer::Selection;

absl::Status CheckCanPrepare(const Model& model, const QatOptions& options) {
  if (options.weight_bits != 4 && options.weight_bits != 8) {
    return absl::InvalidArgumentError("weights have 4 or 8 bits");
  }
  if (model.format() != Format::kExported) {
    return absl::InvalidArgumentError(
        "training needs a .pt2, and this is TorchScript; save the module with "
        "torch.export");
  }
  for (const Node* node : model.graph().AllNodes()) {
    if (IsQuantizationCall(*node) || qat::IsFakeQuantization(*node)) {
      return absl::FailedPreconditionError(
          absl::StrCat("the model is quantized or prepared already: it calls ",
                       node->op(), "; start from the float model"));
    }
  }
  return absl::OkStatus();
}

bool IsAttribute(const Value* value) {
  return value != nullptr && value->node()->kind() == NodeKind::kGetAttr;
}

// Puts a call of `target` in the place of `call`.
absl::Status Respell(Node& call, std::string target,
                     std::vector<Argument> args) {
  Graph& graph = call.parent()->graph();
  NodeSpec spec = NodeSpec::From(call);
  spec.target = std::move(target);
  spec.args = std::move(args);
  ABSL_ASSIGN_OR_RETURN(const Node* respelt,
                        graph.Insert(&call, std::move(spec)));
  graph.ReplaceUses(call.result(), respelt->result());
  graph.Erase(&call);
  return absl::OkStatus();
}

// A decomposed model transposes the weight of a linear layer, which freezing
// would undo but training may not.
absl::Status RestoreLinearLayers(Graph& graph) {
  for (Node* node : graph.AllNodes()) {
    const std::optional<WeightedLayer> layer = AsWeightedLayer(*node);
    if (!layer || !layer->is(WeightedLayer::Kind::kMatrixProduct) ||
        layer->scales_product || layer->scales_bias ||
        layer->weight().value() == nullptr) {
      continue;
    }
    Node* view = layer->weight().value()->node();
    const bool transposes =
        view->op() == "aten.t" || (view->op() == "aten.permute" &&
                                   view->arg("dims") == Argument::Ints({1, 0}));
    const Value* bias = layer->bias().value();
    if (!transposes || !IsAttribute(view->arg(0).value()) ||
        view->result()->type().rank() != 2 ||
        (bias != nullptr && bias->type().rank() != 1)) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        Respell(*node, "aten.linear.default",
                {layer->input(), view->arg(0), layer->bias()}));
    if (view->result()->uses().empty()) graph.Erase(view);
  }
  return absl::OkStatus();
}

void SetRole(Attribute::Role role, Node& attribute) {
  attribute.parent()->graph().SetAttribute(
      &attribute, {role, attribute.attribute().payload});
}

// The layers that the frozen model would have.
Candidates FindTrainableLayers(Graph& graph, const PatternTable& patterns) {
  std::vector<std::pair<Node*, Attribute::Role>> roles;
  for (Node* node : graph.AllNodes()) {
    if (node->kind() != NodeKind::kGetAttr) continue;
    roles.emplace_back(node, node->attribute().role);
    SetRole(Attribute::Role::kConstant, *node);
  }
  Candidates found = quantizer::FindCandidates(graph, patterns);
  for (const auto& [node, role] : roles) SetRole(role, *node);
  return found;
}

// Why a layer that `graft quantize` would take stays in float; else empty.
absl::string_view Hindrance(const Candidate& layer) {
  if (layer.is_table || layer.is(Role::Kind::kRecurrent)) {
    return "only convolutions and linear layers are trained for int8";
  }
  if (layer.is_half()) return "its weight is not float32";
  if (layer.base().parent()->depth() > 0) {
    return "it is in a nested block, where no range can be recorded";
  }
  return "";
}

class Preparer {
 public:
  Preparer(QatModel& result, const QatOptions& options)
      : result_(result),
        graph_(result.model.graph()),
        found_(FindTrainableLayers(graph_, *options.patterns)),
        quantizer_(graph_) {
    Settings& defaults = *recipe_.mutable_defaults();
    defaults.set_precision(Settings::STATIC_INT8);
    defaults.mutable_weights()->set_bits(options.weight_bits);
    for (const std::string& name : options.keep_float) KeepFloat(name, recipe_);
  }

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Intent> intents, Choose());
    const quantizer::Int8Flow flow =
        quantizer::TraceInt8(found_, intents, [](size_t) { return true; });
    std::vector<Node*> writers;
    for (size_t i = 0; i < found_.layers.size(); ++i) {
      if (flow.reads[i].empty()) continue;
      if (found_.layers[i].has_weight()) {
        ABSL_RETURN_IF_ERROR(RoundWeight(found_.layers[i]));
      }
      for (const Read& read : flow.reads[i]) {
        // The two sides of a view or a max pooling are rounded alike, so one
        // does for training. ConvertTrained() adds the other.
        if (flow.range_sites[read.site] != read.site) continue;
        ABSL_RETURN_IF_ERROR(RoundRead(read));
        if (read.overwrites) writers.push_back(read.reader);
      }
    }
    // They must not write what others read.
    for (Node* writer : writers) {
      const absl::string_view overload =
          absl::string_view(writer->target()).substr(writer->op().size());
      ABSL_RETURN_IF_ERROR(
          Respell(*writer, absl::StrCat(FunctionalName(writer->op()), overload),
                  {writer->args().begin(), writer->args().end()}));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<Intent>> Choose() {
    ABSL_ASSIGN_OR_RETURN(std::vector<Selection> selections,
                          quantizer::Select(recipe_, found_, graph_));
    std::vector<Intent> intents;
    for (size_t i = 0; i < selections.size(); ++i) {
      const Candidate& layer = found_.layers[i];
      Selection& selection = selections[i];
      if (selection.precision() != Settings::FLOAT &&
          !Hindrance(layer).empty()) {
        selection.KeepFloat(std::string(Hindrance(layer)));
      }
      const bool rounds = selection.precision() != Settings::FLOAT;
      intents.push_back(rounds ? Intent::kStatic : Intent::kNotStatic);
      if (!layer.stores_weight()) continue;
      if (rounds) {
        result_.quantized.push_back(layer.name);
      } else {
        result_.kept_float.push_back({layer.name, selection.reason});
      }
    }
    if (!result_.quantized.empty()) return intents;
    return absl::FailedPreconditionError(
        result_.kept_float.empty()
            ? "nothing can be quantized: the model has no convolution or "
              "linear layer"
            : absl::StrCat("nothing can be quantized: every layer stays in "
                           "float (",
                           result_.kept_float[0].name, ": ",
                           result_.kept_float[0].reason, ")"));
  }

  absl::Status RoundWeight(const Candidate& layer) {
    Node& base = layer.base();
    Value* weight = layer.weighted->weight().value();
    // Those of a frozen model have to be trained again.
    for (const Value* tensor : {weight, layer.weighted->bias().value()}) {
      if (IsAttribute(tensor) &&
          tensor->node()->attribute().role == Attribute::Role::kConstant) {
        SetRole(Attribute::Role::kParameter, *tensor->node());
      }
    }
    const Encoding encoding =
        quantizer::WeightEncoding(layer, recipe_.defaults());
    Value*& rounded = weights_[{weight, encoding.axis}];
    if (rounded == nullptr || !IsVisibleAt(*rounded, base)) {
      Builder builder(&base);
      ABSL_ASSIGN_OR_RETURN(rounded, quantizer_.RoundWeight(builder, layer.name,
                                                            weight, encoding));
    }
    graph_.SetArgument(&base, *layer.role.weight, rounded);
    return absl::OkStatus();
  }

  absl::Status RoundRead(const Read& read) {
    const quantizer::Site& site = found_.sites[read.site];
    Value*& rounded = activations_[read.site];
    if (rounded == nullptr) {
      Builder builder(site.position);
      ABSL_ASSIGN_OR_RETURN(
          rounded, quantizer_.RoundActivation(
                       builder, site.name, site.value,
                       ActivationGrid(recipe_.defaults().activations())));
    }
    graph_.ReplaceUsesIf(site.value, rounded, [&](const Node& user) {
      return &user == read.reader;
    });
    return absl::OkStatus();
  }

  QatModel& result_;
  Graph& graph_;
  const Candidates found_;
  qat::FakeQuantizer quantizer_;
  Recipe recipe_;
  std::map<std::pair<const Value*, int64_t>, Value*> weights_;  // And the axis.
  std::map<size_t, Value*> activations_;                        // By site.
};

}  // namespace

absl::StatusOr<QatModel> PrepareForTraining(const Model& model,
                                            const QatOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckCanPrepare(model, options));
  ABSL_ASSIGN_OR_RETURN(Model copy, model.Clone());
  QatModel result = {std::move(copy)};
  // A model that cannot be switched back should fail before it is trained.
  ABSL_RETURN_IF_ERROR(qat::SwitchMode(Mode::kEval, result));
  ABSL_RETURN_IF_ERROR(RestoreLinearLayers(result.model.graph()));
  ABSL_RETURN_IF_ERROR(
      CatchExceptions([&] { return Preparer(result, options).Run(); }));
  ABSL_RETURN_IF_ERROR(qat::SwitchMode(Mode::kTrain, result));
  ABSL_RETURN_IF_ERROR(Verify(result.model.graph()));
  return result;
}

}  // namespace graft
