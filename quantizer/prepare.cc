#include "graft/quantizer/prepare.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "graft/freezing/freeze.h"
#include "graft/ir/status.h"
#include "graft/numeric_suite/observers.h"
#include "graft/numeric_suite/unfusing/unfuse.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/markers.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/int8_flow.h"

namespace graft {
namespace {

absl::Status CheckIsFloat(const Graph& graph) {
  for (const Node* node : graph.AllNodes()) {
    if (IsQuantize(*node) || IsDequantize(*node) || IsQuantizedKernel(*node)) {
      return absl::FailedPreconditionError(
          absl::StrCat("the model is quantized already: it calls ", node->op(),
                       "; start from the float model"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Node*> InsertObserver(const quantizer::Site& site,
                                     Graph& graph) {
  NodeSpec observer = {.target = "aten.alias.default",
                       .args = {site.value},
                       .result_types = {{site.value->type()}},
                       .result_names = {site.value->name() + "_observed"}};
  observer.metadata.emplace(kObserverKey, site.name);
  if (site.channel_axis) {
    observer.metadata.emplace(quantizer::kChannelAxisKey,
                              absl::StrCat(*site.channel_axis));
  }
  return graph.Insert(site.position, std::move(observer));
}

absl::Status InsertObservers(Graph& graph, const PatternTable& patterns) {
  const quantizer::Candidates found =
      quantizer::FindCandidates(graph, patterns);
  std::vector<Node*> observers(found.sites.size());
  for (const auto& reads : quantizer::WidestInt8Flow(found).reads) {
    for (const quantizer::Read& read : reads) {
      const quantizer::Site& site = found.sites[read.site];
      Node*& observer = observers[read.site];
      if (observer == nullptr) {
        ABSL_ASSIGN_OR_RETURN(observer, InsertObserver(site, graph));
      }
      graph.ReplaceUsesIf(
          site.value, observer->result(),
          [&](const Node& user) { return &user == read.reader; });
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Model> Prepare(const Model& model,
                              const PrepareOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, model.FindMethod(""));
  ABSL_RETURN_IF_ERROR(CheckIsFloat(*graph));
  ABSL_ASSIGN_OR_RETURN(Model prepared, model.Clone());
  RemoveObservers(prepared.graph());
  const FoldOptions folds = {.example_inputs = options.example_inputs};
  ABSL_RETURN_IF_ERROR(
      OptimizeForInference(prepared, {.folds = folds}).status());
  ABSL_RETURN_IF_ERROR(UnfuseTransformers(prepared, folds));
  ABSL_RETURN_IF_ERROR(InsertObservers(prepared.graph(), *options.patterns));
  return prepared;
}

}  // namespace graft
