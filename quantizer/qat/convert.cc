// A rounded weight first becomes a float constant, so that freezing can fold
// what follows its layer: a BatchNorm, and torchao's undoing of that fold. Then
// it gets its integers back, with the folds in their scales.

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/freeze.h"
#include "graft/freezing/passes/constant_values.h"
#include "graft/ir/dead_code.h"
#include "graft/ir/effects.h"
#include "graft/ir/status.h"
#include "graft/ir/verifier.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quantizer/qat/fake_quantization.h"
#include "graft/quantizer/qat/mode_switch.h"
#include "graft/quantizer/qat/qat.h"
#include "graft/quantizer/qat/shared_ranges.h"
#include "graft/quantizer/qat/trained_weight.h"

namespace graft {
namespace {

// On a layer, until its weight is encoded: which of the trained ones that is.
constexpr char kTrainedWeightKey[] = "graft.trained_weight";

absl::Status CheckIsPrepared(const Model& trained) {
  if (trained.format() != Format::kExported) {
    return absl::InvalidArgumentError(
        "it takes a .pt2, and this is TorchScript; save the trained module "
        "with torch.export");
  }
  if (absl::c_any_of(trained.graph().AllNodes(), [](const Node* node) {
        return qat::IsFakeQuantization(*node);
      })) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "the model has no fake quantization; `graft qat prepare` adds that "
      "before "
      "training, and `graft quantize` needs no training");
}

// For an error: the layer that `call` rounds something for.
std::string ReaderOf(const Node& call) {
  const absl::Span<const Use> uses = call.result()->uses();
  return uses.empty() ? call.label() : uses.front().user->label();
}

class TrainedConverter {
 public:
  TrainedConverter(QatModel& result, const PatternTable& patterns)
      : result_(result), patterns_(patterns) {}

  absl::Status Run() {
    ABSL_RETURN_IF_ERROR(Freeze(result_.model, {.fold = false}).status());
    ABSL_RETURN_IF_ERROR(ReplaceFakeQuantization());
    ABSL_RETURN_IF_ERROR(RunFrozenPasses(result_.model).status());
    ABSL_RETURN_IF_ERROR(EncodeWeights());
    ABSL_RETURN_IF_ERROR(qat::ShareRanges(graph(), patterns_));
    EliminateDeadCode(graph());
    return Verify(graph());
  }

 private:
  Graph& graph() { return result_.model.graph(); }

  absl::Status ReplaceFakeQuantization() {
    const Effects effects = Effects::Tracking(graph());
    for (Node* node : graph().AllNodes()) {
      if (!qat::IsFakeQuantization(*node)) continue;
      const absl::StatusOr<Value*> replacement = Replacement(*node, effects);
      ABSL_RETURN_IF_ERROR(InContext(
          absl::StrCat("the fake quantization before ", ReaderOf(*node)),
          replacement.status()));
      graph().ReplaceUses(node->result(), *replacement);
      graph().Erase(node);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value*> Replacement(Node& node, const Effects& effects) {
    const auto constant = [&](const Argument& argument) {
      return ComputedConstant(argument, effects, result_.model.source());
    };
    ABSL_ASSIGN_OR_RETURN(const qat::FakeQuantization call,
                          qat::ReadFakeQuantization(node, constant));
    Builder builder(&node);
    const std::optional<at::Tensor> weight = constant(call.input);
    if (!weight || weight->dim() == 0) return RoundActivation(builder, call);
    ABSL_ASSIGN_OR_RETURN(EncodedWeight encoded,
                          qat::EncodeAsTrained(*weight, call));
    for (const Use& use : node.result()->uses()) {
      const std::optional<WeightedLayer> layer =
          AsWeightedLayer(*use.user, patterns_);
      if (layer && layer->weight().value() == node.result()) {
        use.user->metadata()[kTrainedWeightKey] = absl::StrCat(trained_.size());
      }
    }
    Value* floats = builder.Constant(absl::StrCat(ReaderOf(node), ".weight"),
                                     MakePayload(encoded.ToFloat()));
    trained_.emplace(absl::StrCat(trained_.size()), std::move(encoded));
    return floats;
  }

  static absl::StatusOr<Value*> RoundActivation(
      Builder& builder, const qat::FakeQuantization& call) {
    Coding coding = {.encoding = call.encoding, .input = call.input};
    if (call.encoding.granularity == Encoding::Granularity::kTensor) {
      coding.scale = call.scales.item<double>();
      coding.zero_point = call.zero_points.item<int64_t>();
    } else {
      coding.scale = builder.Constant("scale", MakePayload(call.scales));
      coding.zero_point =
          builder.Constant("zero_point", MakePayload(call.zero_points));
    }
    return qat::InsertRoundTrip(builder, coding);
  }

  absl::Status EncodeWeights() {
    const Effects effects = Effects::Tracking(graph());
    // Layers that still share a weight share its integers.
    absl::flat_hash_map<const Value*, Value*> decoded;
    for (Node* node : graph().AllNodes()) {
      const std::optional<WeightedLayer> layer =
          AsWeightedLayer(*node, patterns_);
      if (!layer && !AsLookup(*node)) continue;
      const auto note = node->metadata().extract(kTrainedWeightKey);
      if (!note) {
        // A product of two computed tensors is no layer.
        if (!layer || !layer->is(WeightedLayer::Kind::kMatrixProduct) ||
            ConstantTensor(layer->weight(), effects)) {
          result_.kept_float.push_back(
              {node->label(), "its weight has no fake quantization"});
        }
        continue;
      }
      const Value* floats = layer->weight().value();
      Value*& weight = decoded[floats];
      if (weight == nullptr || !IsVisibleAt(*weight, *node)) {
        ABSL_ASSIGN_OR_RETURN(
            const EncodedWeight encoded,
            qat::EncodeFolded(AttributeValue(*floats)->toTensor(),
                              trained_.at(note.mapped()),
                              layer->output_axis()));
        Builder builder(node);
        ABSL_ASSIGN_OR_RETURN(
            const Node* last,
            InsertEncodedWeight(builder, node->label() + ".weight", encoded));
        weight = last->result();
      }
      graph().SetArgument(node, layer->layout.weight, weight);
      result_.quantized.push_back(node->label());
    }
    return absl::OkStatus();
  }

  QatModel& result_;
  const PatternTable& patterns_;
  absl::flat_hash_map<std::string, EncodedWeight> trained_;
};

}  // namespace

absl::StatusOr<QatModel> ConvertTrained(const Model& trained,
                                        const PatternTable& patterns) {
  ABSL_RETURN_IF_ERROR(CheckIsPrepared(trained));
  ABSL_ASSIGN_OR_RETURN(Model copy, trained.Clone());
  QatModel result = {std::move(copy)};
  ABSL_RETURN_IF_ERROR(qat::SwitchMode(Mode::kEval, result));
  ABSL_RETURN_IF_ERROR(CatchExceptions(
      [&] { return TrainedConverter(result, patterns).Run(); }));
  return result;
}

absl::StatusOr<Model> SimulationOf(const Model& trained) {
  ABSL_RETURN_IF_ERROR(CheckIsPrepared(trained));
  ABSL_ASSIGN_OR_RETURN(Model copy, trained.Clone());
  ABSL_RETURN_IF_ERROR(SetMode(Mode::kEval, copy, {.ask = true}).status());
  ABSL_RETURN_IF_ERROR(qat::StopObserving(copy.graph()));
  return copy;
}

}  // namespace graft
