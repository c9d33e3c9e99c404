#include "graft/model/regions/regions.h"

#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/partition/outline.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/source.h"

namespace graft {
namespace {

// True unless `value` contradicts what `type` states.
bool Fits(const c10::IValue& value, const Type& type) {
  if (!type.is_tensor()) {
    return type.may_be_mutable() || !value.isTensor();
  }
  if (!value.isTensor()) return false;
  const Type actual = TypeOf(value);
  if (type.dtype && type.dtype != actual.dtype) return false;
  return !type.shape ||
         (actual.shape &&
          std::ranges::equal(*type.shape, *actual.shape,
                             [](const Dim& stated, const Dim& dim) {
                               return !stated.is_static() || stated == dim;
                             }));
}

absl::Status CheckResults(const Node& call, const Values& results) {
  if (results.size() != call.results().size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("its function gave ", results.size(),
                     " results instead of ", call.results().size()));
  }
  for (const Value* result : call.results()) {
    const c10::IValue& value = results[result->index()];
    if (Fits(value, result->type())) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("its function gave ", TypeOf(value).ToString(), " for %",
                     result->name(), ", which is ", result->type().ToString()));
  }
  return absl::OkStatus();
}

// What the original's file brings, and a kernel for each region that is served.
class RestSource final : public Source {
 public:
  RestSource(Model original, std::vector<RegionFunction> functions)
      : original_(std::move(original)), functions_(std::move(functions)) {}

  Format format() const override { return original_.format(); }

  absl::Status Write(const Model& /*model*/,
                     const std::string& path) const override {
    return absl::FailedPreconditionError(absl::StrCat(
        path,
        ": a model that calls regions cannot be saved; save the model before "
        "it is partitioned, or each region"));
  }

  absl::Status CheckInputs(
      const Graph& graph, absl::Span<const c10::IValue> inputs) const override {
    return file() ? file()->CheckInputs(graph, inputs) : absl::OkStatus();
  }

  void ArrangeInputs(const Graph& graph, Stack& inputs) const override {
    if (file()) file()->ArrangeInputs(graph, inputs);
  }

  absl::StatusOr<Kernel> KernelFor(const Node& node) const override {
    const std::optional<size_t> index = RegionIndex(node);
    if (!index) return file() ? file()->KernelFor(node) : Kernel();
    if (*index >= functions_.size()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "nothing serves ", RegionName(*index), "; call ServeRegions()"));
    }
    return [&node, &function = functions_[*index], name = RegionName(*index)](
               Stack& stack, BlockRunner) {
      stack.erase(stack.begin());
      return InContext(name, CatchExceptions([&]() -> absl::Status {
                         ABSL_ASSIGN_OR_RETURN(stack,
                                               function(std::move(stack)));
                         return CheckResults(node, stack);
                       }));
    };
  }

 private:
  const Source* file() const { return original_.source(); }

  Model original_;
  std::vector<RegionFunction> functions_;
};

// `model` with `main` as the graph of its main method.
absl::StatusOr<Model> RestOf(const Model& model, Graph main,
                             std::vector<RegionFunction> functions) {
  // A model lends its source but does not share it, so an emptied copy holds
  // it.
  ABSL_ASSIGN_OR_RETURN(Model holder, model.Clone());
  for (Method& method : holder.methods()) method.graph = Graph();

  std::vector<Method> methods;
  methods.push_back({model.methods().front().name, std::move(main)});
  for (const Method& method : model.methods().subspan(1)) {
    methods.push_back({method.name, method.graph.Clone()});
  }
  Model rest(std::move(methods), std::make_shared<RestSource>(
                                     std::move(holder), std::move(functions)));
  rest.set_sample_inputs(model.sample_inputs());
  return rest;
}

// A size such as "s0*s1" cannot be checked by a model that sees neither symbol.
void ForgetDerivedSizes(const Graph& graph) {
  for (Value* input : graph.inputs()) {
    Type type = input->type();
    if (!type.shape) continue;
    for (Dim& dim : *type.shape) {
      if (!std::ranges::all_of(dim.expression, [](char c) {
            return absl::ascii_isalnum(c) || c == '_';
          })) {
        dim = Dim();
      }
    }
    input->set_type(std::move(type));
  }
}

absl::StatusOr<PartitionedModel> Cut(const Model& model,
                                     const Partition& partition) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  // Another method may write what the main one only reads.
  absl::flat_hash_set<const void*> state;
  if (model.methods().size() > 1) {
    for (const c10::IValue& value : WrittenState(model)) {
      state.insert(MakePayload(value)->storage());
    }
  }
  const auto is_state = [&](const Node& get_attr) {
    const Payload* payload = get_attr.attribute().payload.get();
    return payload != nullptr && state.contains(payload->storage());
  };
  ABSL_ASSIGN_OR_RETURN(
      Outline outline,
      OutlineRegions(*graph, partition, {.stays_outside = is_state}));

  ABSL_ASSIGN_OR_RETURN(Model rest, RestOf(model, std::move(outline.rest), {}));
  PartitionedModel result = {.rest = std::move(rest)};
  for (Graph& region : outline.regions) {
    ForgetDerivedSizes(region);
    result.regions.push_back({.name = RegionName(result.regions.size()),
                              .model = Model(std::move(region))});
  }
  auto region = result.regions.begin();
  for (const Partition::Stage& stage : partition.stages) {
    for (const Node* node : stage.region) {
      region->nodes.push_back(node->label());
    }
    if (!stage.region.empty()) ++region;
  }
  for (const LeftOut& call : partition.left_out) {
    result.left_out.push_back({.node = call.node->label(),
                               .op = call.node->target(),
                               .reason = call.Reason()});
  }
  return result;
}

}  // namespace

std::string RegionName(size_t index) { return absl::StrCat("region_", index); }

absl::StatusOr<PartitionedModel> CutModel(const Model& model,
                                          const Partition& partition) {
  return CatchExceptions([&] { return Cut(model, partition); });
}

absl::StatusOr<Model> ServeRegions(
    const PartitionedModel& partitioned,
    absl::FunctionRef<absl::StatusOr<RegionFunction>(const Region&)> compile) {
  std::vector<RegionFunction> functions;
  for (const Region& region : partitioned.regions) {
    absl::StatusOr<RegionFunction> function =
        CatchExceptions([&] { return compile(region); });
    ABSL_RETURN_IF_ERROR(InContext(region.name, function.status()));
    if (!*function) {
      return absl::InvalidArgumentError(
          absl::StrCat(region.name, ": the function to serve it is empty"));
    }
    functions.push_back(*std::move(function));
  }
  const Model& rest = partitioned.rest;
  return RestOf(rest, rest.graph().Clone(), std::move(functions));
}

}  // namespace graft
