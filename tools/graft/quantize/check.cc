#include "graft/tools/graft/quantize/check.h"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/quant_patterns/markers.h"
#include "graft/quantizer/choices.h"
#include "graft/runtime/interpreter.h"
#include "graft/tools/graft/terminal.h"
#include "nlohmann/json.hpp"

namespace graft::cli {
namespace {

// Below this, a fifth of the output's amplitude is noise.
constexpr double kRuinedSqnrDb = 14;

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

absl::StatusOr<Reach> FindReach(const Subject& subject, const Model& quantized,
                                const Dataset& data) {
  ABSL_ASSIGN_OR_RETURN(const Model model, quantized.Clone());
  std::vector<Node*> layers = model.graph().AllNodes();
  std::erase_if(layers, [&](const Node* node) {
    const std::optional<Role> role = subject.patterns().RoleOf(*node);
    return !role || !role->weight ||
           absl::c_none_of(node->operands(), [](const Value* operand) {
             return IsDequantize(*operand->node());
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

// The SQNR to judge `quantized` by, if `validation` gives one.
absl::StatusOr<std::optional<double>> Measure(const Subject& subject,
                                              const Model& quantized,
                                              const Validation& validation,
                                              Output output) {
  ABSL_ASSIGN_OR_RETURN(const Reach reach,
                        FindReach(subject, quantized, validation.data));
  output.json["not_measured"] = reach.missed;
  if (!reach.missed.empty()) {
    absl::StrAppend(
        &output.text, "Not measured, since no call on ", validation.name,
        " reaches them: ", Printable(absl::StrJoin(reach.missed, ", ")), "\n");
  }
  if (!reach.any) return std::nullopt;
  ProgressBar bar;
  ABSL_ASSIGN_OR_RETURN(
      const OutputError error,
      MeasureOutputError(subject.prepared(), quantized, validation.data,
                         [&](size_t done, size_t total) {
                           bar.Update("checking", done, total);
                         }));
  std::optional<double> aligned;
  if (quantizer::DependsOnChoices(subject.prepared(), error)) {
    ABSL_ASSIGN_OR_RETURN(
        aligned, quantizer::AlignedSqnrDb(subject.prepared(), quantized,
                                          validation.data));
  }
  ReportError(error, aligned, validation, output);
  return aligned || !error.mismatch.empty() ? aligned : error.sqnr_db;
}

}  // namespace

void ReportError(const OutputError& error,
                 std::optional<double> aligned_sqnr_db,
                 const Validation& validation, Output output) {
  const size_t calls = validation.data.size();
  output.json["validation_calls"] = calls;
  const std::string data =
      absl::StrCat(validation.name, " (", CountOfCalls(calls), ")");
  if (error.mismatch.empty()) {
    output.json["output_sqnr_db"] = error.sqnr_db;
    absl::StrAppendFormat(&output.text, "Output SQNR: %.1f dB on %s",
                          error.sqnr_db, data);
  } else {
    output.json["output_sqnr_db"] = nullptr;
    output.json["output_note"] = error.mismatch;
    absl::StrAppend(&output.text, "Output SQNR: none on ", data, ": ",
                    error.mismatch);
  }
  if (error.top1_agreement) {
    output.json["top1_agreement"] = *error.top1_agreement;
    absl::StrAppendFormat(&output.text, ", with %.1f%% top-1 agreement",
                          100 * *error.top1_agreement);
  }
  output.text += "\n";
  if (!aligned_sqnr_db) return;
  output.json["aligned_sqnr_db"] = *aligned_sqnr_db;
  absl::StrAppendFormat(
      &output.text,
      "Aligned SQNR: %.1f dB, with the float model's selections\n",
      *aligned_sqnr_db);
}

absl::Status CheckResult(const Subject& subject, const QuantizedModel& result,
                         const std::optional<Validation>& validation,
                         Output output) {
  output.json["output_sqnr_db"] = nullptr;
  std::optional<double> sqnr_db;
  if (validation) {
    ABSL_ASSIGN_OR_RETURN(sqnr_db,
                          Measure(subject, result.model, *validation, output));
  }
  if (sqnr_db >= kRuinedSqnrDb) return absl::OkStatus();
  if (sqnr_db) {
    return CheckMissed(absl::StrFormat(
        "quantization ruins the model: %.1f dB on %s is below %g dB. "
        "--min-sqnr DB keeps the worst layers in float, and --no-verify saves "
        "the model as it is, for `graft compare`",
        *sqnr_db, validation->name, kRuinedSqnrDb));
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<std::string> suspect,
      FindSuspectLayer(subject.prepared(), result.layers, subject.patterns()));
  if (suspect) {
    return CheckMissed(absl::StrCat(
        "the output could not be measured, and the weights of ", *suspect,
        " suggest an outlier that would ruin it; give inputs that reach that "
        "layer with --validation, or keep it in float"));
  }
  output.text +=
      "Only the weights were checked; --validation measures the output.\n";
  return absl::OkStatus();
}

}  // namespace graft::cli
