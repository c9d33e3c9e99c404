#include "graft/numeric_suite/pairing/paired_run.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/model.h"
#include "graft/numeric_suite/pairing/model_pair.h"
#include "graft/numeric_suite/pairing/shadow_plan.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/runtime/interpreter.h"
#include "graft/runtime/node_call.h"

namespace graft::pairing {
namespace {

using Slots = std::vector<std::optional<c10::IValue>>;

c10::IValue Keep(const c10::IValue& value, bool copy) {
  return copy ? DeepCopy({value})[0] : value;
}

at::Tensor TensorOrUndefined(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

// `input`, from the other model, as the reference's calls expect it.
c10::IValue AsReference(const c10::IValue& input, const Value& stands_for) {
  if (!input.isTensor() || !input.toTensor().defined()) return input;
  const at::Tensor& tensor = input.toTensor();
  if (tensor.is_quantized()) return tensor.dequantize();
  const std::optional<DType> dtype = stands_for.type().dtype;
  return dtype && tensor.is_floating_point() ? tensor.to(ToScalarType(*dtype))
                                             : input;
}

// A watched layer, and what one call has gathered for it.
struct Probe {
  absl::StatusOr<at::Tensor> RunShadow() const;

  size_t index;
  const LayerPair* pair;
  bool copy_output = false;
  std::vector<NodeCall> calls = {};  // Parallel to ShadowPlan::calls.

  std::deque<at::Tensor> reference_outputs = {};  // More than one in a loop.
  Slots captures = {};
  Slots inputs = {};
  Slots unrounded = {};
};

absl::StatusOr<at::Tensor> Probe::RunShadow() const {
  const ShadowPlan& plan = *pair->shadow;
  if (!std::ranges::all_of(captures, &Slots::value_type::has_value) ||
      !std::ranges::all_of(inputs, &Slots::value_type::has_value)) {
    return absl::FailedPreconditionError("the models took different branches");
  }
  absl::flat_hash_map<const Value*, c10::IValue> values;
  for (size_t i = 0; i < captures.size(); ++i) {
    values.emplace(plan.captures[i].stands_for, *captures[i]);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* value = plan.inputs[i].stands_for;
    if (!values.contains(value))
      values[value] = AsReference(*inputs[i], *value);
  }
  // What the shadow has made itself; anything else is copied before a write.
  std::vector<const Value*> owned;
  for (size_t i = 0; i < calls.size(); ++i) {
    const Node& node = *plan.calls[i];
    const NodeEffects effects = EffectsOf(node);
    Stack operands;
    for (const Value* operand : node.operands()) {
      const bool written =
          effects.barrier || absl::c_linear_search(effects.writes, operand);
      operands.push_back(Keep(
          values[operand], written && !absl::c_linear_search(owned, operand)));
    }
    Stack results;
    ABSL_RETURN_IF_ERROR(calls[i].Run(operands, results));
    const bool fresh =
        std::ranges::all_of(effects.aliases, [&](const Value* alias) {
          return absl::c_linear_search(effects.writes, alias);
        });
    for (size_t r = 0; r < results.size(); ++r) {
      values[node.result(r)] = std::move(results[r]);
      if (fresh) owned.push_back(node.result(r));
    }
  }
  return TensorOrUndefined(values[pair->reference_output]);
}

// Watches one of the two models on behalf of the probes.
class ProbeWatcher final : public Watcher {
 public:
  using Sink = absl::FunctionRef<absl::Status(Probe&, const c10::IValue&)>;

  explicit ProbeWatcher(const Dataflow& flow)
      : effects_(flow.effects()),
        reads_(flow.graph().node_id_limit()),
        results_(flow.graph().node_id_limit()) {}

  void WatchOperands(absl::Span<const Tap> taps, Slots& slots) {
    slots.resize(taps.size());
    for (size_t i = 0; i < taps.size(); ++i) {
      const Node& node = *taps[i].node;
      const Value& value = *node.operands()[taps[i].operand];
      const bool written = effects_.IsPure(node)
                               ? effects_.WriterAfter(value, node) != nullptr
                               : effects_.IsWritten(value);
      reads_[node.id()].push_back(
          {.operand = taps[i].operand, .slot = &slots[i], .copy = written});
    }
  }
  void WatchResult(const Value& value, Probe& probe) {
    results_[value.node()->id()] = &probe;
  }

  absl::StatusOr<Values> Run(const Interpreter& interpreter, Values inputs,
                             Sink sink) {
    sink_ = &sink;
    absl::StatusOr<Values> outputs = interpreter.Run(std::move(inputs), this);
    sink_ = nullptr;
    return outputs;
  }

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    for (const Read& read : reads_[node.id()]) {
      *read.slot = Keep(operands[read.operand], read.copy);
    }
    return absl::OkStatus();
  }
  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    Probe* probe = results_[node.id()];
    return probe == nullptr ? absl::OkStatus() : (*sink_)(*probe, results[0]);
  }

 private:
  struct Read {
    size_t operand;
    std::optional<c10::IValue>* slot;
    bool copy;
  };

  const Effects& effects_;
  // By the id of a node.
  std::vector<std::vector<Read>> reads_;
  std::vector<Probe*> results_;
  const Sink* sink_ = nullptr;
};

}  // namespace

class PairedRun::Impl {
 public:
  Impl(const ModelPair& pair, Interpreter reference, Interpreter other)
      : pair_(pair),
        reference_(std::move(reference)),
        other_(std::move(other)),
        reference_watcher_(*pair.reference_flow),
        other_watcher_(*pair.other_flow) {}

  absl::Status Watch(size_t index) {
    const LayerPair& layer = pair_.layers[index];
    const Value& output = *layer.reference_output;
    Probe& probe = probes_.emplace_back(index, &layer);
    probe.copy_output = pair_.reference_flow->effects().WriterAfter(
                            output, *output.node()) != nullptr;
    reference_watcher_.WatchResult(output, probe);
    other_watcher_.WatchResult(*layer.other_output, probe);
    other_watcher_.WatchOperands(layer.roundings, probe.unrounded);
    if (!layer.shadow) return absl::OkStatus();
    reference_watcher_.WatchOperands(layer.shadow->captures, probe.captures);
    other_watcher_.WatchOperands(layer.shadow->inputs, probe.inputs);
    for (const Node* node : layer.shadow->calls) {
      ABSL_ASSIGN_OR_RETURN(NodeCall call,
                            NodeCall::Prepare(*node, pair_.reference.source()));
      probe.calls.push_back(std::move(call));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Outputs> Run(Values inputs, Visitor visit) {
    for (Probe& probe : probes_) {
      probe.reference_outputs.clear();
      absl::c_fill(probe.captures, std::nullopt);
      absl::c_fill(probe.inputs, std::nullopt);
      absl::c_fill(probe.unrounded, std::nullopt);
    }
    Outputs outputs;
    const RandomState random;
    ABSL_ASSIGN_OR_RETURN(
        outputs.reference,
        reference_watcher_.Run(
            reference_, DeepCopy(inputs),
            [](Probe& probe, const c10::IValue& result) {
              probe.reference_outputs.push_back(
                  TensorOrUndefined(Keep(result, probe.copy_output)));
              return absl::OkStatus();
            }));
    random.Restore();
    ABSL_ASSIGN_OR_RETURN(
        outputs.other,
        other_watcher_.Run(other_, std::move(inputs),
                           [&](Probe& probe, const c10::IValue& result) {
                             return Report(probe, result, visit);
                           }));
    return outputs;
  }

 private:
  static absl::Status Report(Probe& probe, const c10::IValue& result,
                             Visitor visit) {
    LayerRun run = {.layer = probe.index, .other = TensorOrUndefined(result)};
    if (!probe.reference_outputs.empty()) {
      run.reference = std::move(probe.reference_outputs.front());
      probe.reference_outputs.pop_front();
    }
    const Slots unrounded = probe.unrounded;
    run.unrounded = unrounded;
    if (probe.pair->shadow) {
      absl::StatusOr<at::Tensor> shadow =
          CatchExceptions([&] { return probe.RunShadow(); });
      run.shadow_status = shadow.status();
      run.shadow = std::move(shadow).value_or(at::Tensor());
    } else {
      run.shadow_status = absl::UnimplementedError(
          "it has nested blocks, random numbers, or an input without a "
          "counterpart");
    }
    // A layer in a loop may read the same inputs again.
    if (probe.pair->other_output->node()->parent()->depth() == 0) {
      absl::c_fill(probe.inputs, std::nullopt);
      absl::c_fill(probe.unrounded, std::nullopt);
    }
    return visit(run);
  }

  const ModelPair& pair_;
  const Interpreter reference_;
  const Interpreter other_;
  ProbeWatcher reference_watcher_;
  ProbeWatcher other_watcher_;
  std::deque<Probe> probes_;  // The watchers point into it.
};

absl::StatusOr<PairedRun> PairedRun::Create(const ModelPair& pair,
                                            absl::Span<const size_t> layers) {
  ABSL_ASSIGN_OR_RETURN(Interpreter reference,
                        Interpreter::Create(pair.reference));
  ABSL_ASSIGN_OR_RETURN(Interpreter other, Interpreter::Create(pair.other));
  auto impl =
      std::make_unique<Impl>(pair, std::move(reference), std::move(other));
  for (const size_t layer : layers) {
    ABSL_RETURN_IF_ERROR(impl->Watch(layer));
  }
  return PairedRun(std::move(impl));
}

PairedRun::PairedRun(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PairedRun::PairedRun(PairedRun&& other) noexcept = default;
PairedRun& PairedRun::operator=(PairedRun&& other) noexcept = default;
PairedRun::~PairedRun() = default;

absl::StatusOr<PairedRun::Outputs> PairedRun::Run(Values inputs,
                                                  Visitor visit) {
  return CatchExceptions([&] { return impl_->Run(std::move(inputs), visit); });
}

}  // namespace graft::pairing
