#include "graft/workflows/quantize_check.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/ir/status.h"
#include "graft/ops/groups.h"
#include "graft/ops/quantization.h"
#include "graft/quant_patterns/layer_role.h"
#include "graft/quantizer/choices.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

class Attendance : public Watcher {
 public:
  absl::Status After(const Node& node, absl::Span<c10::IValue>) override {
    ran.insert(&node);
    return absl::OkStatus();
  }

  absl::flat_hash_set<const Node*> ran;
};

// The quantized layers that some data reaches, and the names of the others.
struct Reach {
  bool any = true;
  std::vector<std::string> missed = {};
};

absl::StatusOr<Reach> FindReach(const Model& quantized, const Dataset& data,
                                const PatternTable& patterns) {
  ABSL_ASSIGN_OR_RETURN(const Model model, quantized.Clone());
  std::vector<Node*> layers = model.graph().AllNodes();
  std::erase_if(layers, [&](const Node* node) {
    return !(AsWeightedLayer(*node, patterns) || AsLookup(*node)) ||
           absl::c_none_of(node->operands(), [](const Value* operand) {
             return IsDequantize(*operand->node()) ||
                    AsGroupedMatrix(*operand->node());
           });
  });
  const size_t all = layers.size();
  std::erase_if(layers,
                [](const Node* node) { return node->parent()->depth() == 0; });
  if (layers.empty()) return Reach();
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  for (size_t i = 0; i < data.size() && !layers.empty(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Values inputs, data.Read(i));
    Attendance attendance;
    ABSL_RETURN_IF_ERROR(
        interpreter.Run(std::move(inputs), &attendance).status());
    std::erase_if(layers, [&](const Node* node) {
      return attendance.ran.contains(node);
    });
  }
  Reach reach = {.any = layers.size() < all};
  for (const Node* node : layers) reach.missed.push_back(node->label());
  return reach;
}

absl::Status Measure(const Model& prepared, const Dataset& data,
                     const QuantizeJob& job, QuantizeReport& report) {
  const Model& quantized = report.quantized.model;
  ABSL_ASSIGN_OR_RETURN(const Reach reach,
                        FindReach(quantized, data, *job.patterns));
  report.not_measured = reach.missed;
  if (!reach.any) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      report.error, MeasureOutputError(prepared, quantized, data,
                                       ProgressOf(job.progress, "checking")));
  if (quantizer::DependsOnChoices(prepared, *report.error, *job.patterns)) {
    ABSL_ASSIGN_OR_RETURN(
        report.sqnr_db,
        quantizer::AlignedSqnrDb(prepared, quantized, data, *job.patterns));
  }
  report.aligned = report.sqnr_db.has_value();
  if (!report.aligned && report.error->mismatch.empty())
    report.sqnr_db = report.error->sqnr_db;
  return absl::OkStatus();
}

}  // namespace

bool HasFourBits(const QuantizedModel& quantized) {
  return AnySettings(quantized.recipe, [](const proto::Settings& settings) {
    return settings.weights().bits() == 4;
  });
}

absl::Status CheckQuantized(const Model& prepared,
                            const std::optional<Dataset>& data,
                            const QuantizeJob& job, QuantizeReport& report) {
  if (HasFourBits(report.quantized))
    report.least_sqnr_db = kRuinedFourBitSqnrDb;
  if (data) {
    ABSL_RETURN_IF_ERROR(Measure(prepared, *data, job, report));
  }
  if (report.sqnr_db) {
    if (report.sqnr_db < report.least_sqnr_db)
      report.verdict = QuantizeReport::Verdict::kRuined;
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<std::string> suspect,
      FindSuspectLayer(prepared, report.quantized.layers, *job.patterns));
  if (suspect) report.verdict = QuantizeReport::Verdict::kSuspect;
  report.suspect = suspect.value_or("");
  return absl::OkStatus();
}

}  // namespace graft
