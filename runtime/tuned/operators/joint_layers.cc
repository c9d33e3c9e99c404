#include "graft/runtime/tuned/operators/joint_layers.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "graft/runtime/kernels/joint.h"
#include "graft/runtime/tuned/dataflow/usage.h"
#include "graft/runtime/tuned/lowering/layer_kernel.h"
#include "graft/runtime/tuned/operators/own_layer.h"

namespace graft::tuned {
namespace {

using kernels::Arithmetic;

enum class Joint : uint8_t { kSideBySide, kInBands };

class JointLayers final : public Kernel {
 public:
  JointLayers(Joint joint, std::vector<Operation> members)
      : joint_(joint), members_(std::move(members)) {}

  absl::Status Lower(Lowering& lowering) const override;

 private:
  Joint joint_;
  std::vector<Operation> members_;
};

absl::Status JointLayers::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  const bool banded = joint_ == Joint::kInBands;
  std::vector<Place> inputs = {lowering.Input(0)};
  std::vector<Place> results;
  std::vector<OwnLayer> layers;
  std::vector<LayerEnding> endings;
  std::optional<PlanStep> step;
  for (const Operation& member : members_) {
    const bool follows = banded && !layers.empty();
    Place between = follows ? builder.Find(member.inputs.front()) : Place();
    std::optional<OwnLayer> own =
        OwnLayer::Create(member, follows ? between : inputs.front(),
                         ArithmeticOf(member), lowering);
    if (!own || (banded && !kernels::CanRunInBands(own->kernel()))) {
      return absl::InternalError("it has no kernel to run with its neighbours");
    }
    own->AddInputs(member, endings.emplace_back(member, builder), builder,
                   inputs);
    // What no step touches takes no memory.
    results.push_back(
        builder.Allocate(member.outputs.front(), endings.back().order));
    results.back().quantization = member.quantization;

    PlanStep part = DescribeLayer(
        member,
        banded ? "bands"
               : std::string(AlgorithmName(own->kernel().algorithm())),
        ArithmeticOf(member), builder);
    if (step) {
      part.flops += step->flops;
      part.int8 |= step->int8;
      part.bfloat16 |= step->bfloat16;
    }
    step = std::move(part);
    layers.push_back(*std::move(own));
  }

  std::vector<Place> outputs;
  for (size_t i = 0; i < layers.size(); ++i) {
    const bool is_kept = !banded || i + 1 == layers.size();
    layers[i].Connect(banded && i > 0 ? OwnLayer::kNoOperand : 0,
                      is_kept ? static_cast<int>(inputs.size() + outputs.size())
                              : OwnLayer::kNoOperand,
                      endings[i], results[i]);
    if (is_kept) outputs.push_back(results[i]);
  }
  builder.Emit(*std::move(step), inputs, outputs,
               [layers = std::move(layers),
                run = banded ? kernels::RunInBands
                             : kernels::RunSideBySide](void* const* data) {
                 absl::InlinedVector<kernels::BoundLayer, 4> bound;
                 for (const OwnLayer& layer : layers)
                   bound.push_back(layer.Bind(data));
                 run(bound);
                 return absl::OkStatus();
               });
  return absl::OkStatus();
}

// True for a layer that is sure to run on graft's kernels as it is: its integer
// sums are too short to overflow.
bool IsJoinable(const Operation& operation) {
  const auto* layer = operation.As<Layer>();
  if (layer == nullptr || layer->gate_input || !FilterOf(*layer) ||
      layer->size() >
          (IsDepthwise(*layer) ? 1 << 9 : 1 << 16) * layer->out_channels()) {
    return false;
  }
  const Arithmetic arithmetic = ArithmeticOf(operation);
  return !PrefersOneDnn(*layer, arithmetic) &&
         (arithmetic == Arithmetic::kInt8 ||
          !(operation.inputs.front().quantization || layer->dynamic_range));
}

bool IsProjection(const Operation& operation) {
  // One with a residual would rather overwrite that.
  return IsJoinable(operation) && operation.As<Layer>()->slides.empty() &&
         std::ranges::none_of(operation.stages, &Stage::has_input);
}

bool ReadAlike(const Operation& a, const Operation& b) {
  return absl::c_equal(a.inputs, b.inputs,
                       [](const Operand& x, const Operand& y) {
                         return x.array == y.array &&
                                x.geometry.SameAs(y.geometry) &&
                                SameMeaning(x.quantization, y.quantization) &&
                                SameMeaning(y.quantization, x.quantization);
                       }) &&
         a.As<Layer>()->dynamic_range == b.As<Layer>()->dynamic_range;
}

bool RunsInBands(const Operation& operation) {
  if (!IsJoinable(operation)) return false;
  const Layer& layer = *operation.As<Layer>();
  return layer.slides.size() == 2 && !layer.dynamic_range &&
         (IsDepthwise(layer) ||
          (layer.groups == 1 &&
           !kernels::Supports(kernels::Algorithm::kWinograd2,
                              *FilterOf(layer))));
}

// True if a thread's share of `images` overflows its first cache, and has rows
// enough that few are also its neighbour's.
bool IsWorthBands(const Array& images, int threads) {
  constexpr int64_t kLeastBytes = 32 << 10;
  constexpr int64_t kLeastRows = 7;
  const Dims& sizes = images.geometry.sizes;
  return sizes.size() == 4 && sizes[0] * sizes[2] >= kLeastRows * threads &&
         images.stored_bytes() > kLeastBytes * threads;
}

// Puts one operation in the place of each of `groups` of indices: where its
// first member was, or for bands, its last.
void Join(Dataflow& dataflow, Joint joint,
          const std::vector<std::vector<size_t>>& groups) {
  std::vector<Operation>& operations = dataflow.operations;
  const bool banded = joint == Joint::kInBands;
  for (const std::vector<size_t>& group : groups) {
    if (group.size() < 2) continue;
    Operation whole;
    std::vector<Operation> members;
    for (const size_t index : group) {
      const Operation& member =
          members.emplace_back(std::exchange(operations[index], {}));
      whole.inputs.insert(
          whole.inputs.end(),
          member.inputs.begin() + (index == group.front() ? 0 : 1),
          member.inputs.end());
      if (banded) whole.outputs.clear();
      whole.outputs.push_back(member.outputs.front());
      absl::c_copy(member.nodes, std::back_inserter(whole.nodes));
    }
    whole.what = std::make_shared<JointLayers>(joint, std::move(members));
    operations[banded ? group.back() : group.front()] = std::move(whole);
  }
  std::erase_if(operations, [](const Operation& operation) {
    return operation.outputs.empty();
  });
}

}  // namespace

void JoinProjections(Dataflow& dataflow) {
  // More would keep too many results alive at once.
  constexpr size_t kMostMembers = 4;
  const std::vector<Operation>& operations = dataflow.operations;
  std::vector<std::vector<size_t>> groups;
  absl::flat_hash_map<int, size_t> latest;  // Of the groups that read an array.
  for (size_t index = 0; index < operations.size(); ++index) {
    const Operation& operation = operations[index];
    if (!IsProjection(operation)) continue;
    const auto [found, is_first] =
        latest.try_emplace(operation.inputs.front().array);
    if (is_first || groups[found->second].size() == kMostMembers ||
        !ReadAlike(operations[groups[found->second].front()], operation)) {
      found->second = groups.size();
      groups.emplace_back();
    }
    groups[found->second].push_back(index);
  }
  Join(dataflow, Joint::kSideBySide, groups);
}

void JoinBands(Dataflow& dataflow, int threads) {
  const std::vector<Operation>& operations = dataflow.operations;
  const Usage usage(dataflow);
  std::vector<std::vector<size_t>> groups;
  for (size_t index = 1; index < operations.size(); ++index) {
    const Operation& before = operations[index - 1];
    const Operation& operation = operations[index];
    if (operation.As<Layer>() == nullptr) continue;
    const Operand& link = operation.inputs.front();
    const Array& between = dataflow.arrays[link.array];
    if (!IsWorthBands(between, threads) ||
        usage.exclusive_producer(link) != &before ||
        !link.geometry.SameAs(between.geometry) || !RunsInBands(before) ||
        !RunsInBands(operation) ||
        IsDepthwise(*before.As<Layer>()) ==
            IsDepthwise(*operation.As<Layer>())) {
      continue;
    }
    // A third layer follows only a depthwise one, so few rows are made twice.
    if (groups.empty() || groups.back().back() != index - 1) {
      groups.push_back({index - 1});
    } else if (!IsDepthwise(*before.As<Layer>())) {
      continue;
    }
    groups.back().push_back(index);
  }
  Join(dataflow, Joint::kInBands, groups);
}

}  // namespace graft::tuned
