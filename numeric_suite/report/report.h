// A comparison as JSON, and as a page. docs/numeric_suite.md lists the fields.

#ifndef GRAFT_NUMERIC_SUITE_REPORT_REPORT_H_
#define GRAFT_NUMERIC_SUITE_REPORT_REPORT_H_

#include <string>

#include "absl/strings/string_view.h"
#include "graft/numeric_suite/comparison.h"
#include "graft/numeric_suite/report/diagnosis.h"    // IWYU pragma: export
#include "graft/numeric_suite/report/fix_command.h"  // IWYU pragma: export
#include "nlohmann/json_fwd.hpp"

namespace graft {

inline constexpr int kComparisonJsonVersion = 1;

// "float", "float16", "int8 weights", "dynamic int8", "int8", "bf16", "grouped
// int8" or "grouped int4".
absl::string_view PrecisionName(Layer::Precision precision);

// Adds `metric` and `reached` to `json`, and for a drop the two scores.
void AddMetric(const MetricResult& result, nlohmann::ordered_json& json);

// The layers are worst first. What is missing or not finite is null. Names are
// as the models have them, which need not be UTF-8.
nlohmann::ordered_json ComparisonToJson(const Comparison& comparison,
                                        const ComparedFiles& files);

// One page that loads nothing else.
std::string ComparisonToHtml(const Comparison& comparison,
                             const ComparedFiles& files);

}  // namespace graft

#endif  // GRAFT_NUMERIC_SUITE_REPORT_REPORT_H_
