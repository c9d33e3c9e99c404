#include "graft/runtime/tuned/plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace graft {
namespace {

std::string BytesToString(size_t bytes) {
  constexpr size_t kKibibyte = 1024;
  if (bytes < kKibibyte) return absl::StrCat(bytes, " B");
  const double kibibytes = static_cast<double>(bytes) / kKibibyte;
  return kibibytes < kKibibyte
             ? absl::StrFormat("%.1f KiB", kibibytes)
             : absl::StrFormat("%.1f MiB", kibibytes / kKibibyte);
}

std::string KernelOf(const PlanStep& step) {
  return absl::StrCat(step.kernel, step.implementation.empty() ? "" : " ",
                      step.implementation, step.int8 ? " int8" : "",
                      step.bfloat16 ? " bf16" : "");
}

// "layer1.0.conv2: conv2d + add_ + relu_".
std::string WorkOf(const PlanStep& step) {
  std::string operators = absl::StrJoin(
      step.operators, " + ", [](std::string* out, absl::string_view name) {
        absl::ConsumePrefix(&name, "aten.");
        absl::ConsumePrefix(&name, "quantized_decomposed.");
        absl::StrAppend(out, name);
      });
  if (step.layers.empty()) return operators;
  return absl::StrCat(step.layers.front(), operators.empty() ? "" : ": ",
                      operators);
}

std::string Buffers(const std::vector<PlanTensor>& tensors) {
  return absl::StrJoin(tensors, " ",
                       [](std::string* out, const PlanTensor& tensor) {
                         absl::StrAppend(out, "#", tensor.buffer);
                       });
}

std::string Details(const PlanStep& step) {
  std::string text;
  if (!step.outputs.empty()) {
    const PlanTensor& result = step.outputs.front();
    absl::StrAppend(&text, "  ", Buffers(step.inputs), " -> ",
                    Buffers(step.outputs), " ", result.type);
    if (result.layout != "contiguous") {
      absl::StrAppend(&text, " ", result.layout);
    }
  }
  if (step.in_place) absl::StrAppend(&text, ", in place");
  if (step.swapped) absl::StrAppend(&text, ", swapped");
  if (step.calls > 1) absl::StrAppend(&text, ", ", step.calls, " times");
  if (!step.reason.empty()) absl::StrAppend(&text, "  (", step.reason, ")");
  return text;
}

struct Cost {
  void Add(const PlanStep& step) {
    milliseconds += step.milliseconds;
    flops += static_cast<double>(step.flops) * step.calls;
    ++steps;
  }

  std::string ToString(double total_milliseconds) const {
    const bool has_rate = flops > 0 && milliseconds > 0;
    return absl::StrFormat(
        "%9.3f %5.1f%% %8s", milliseconds,
        total_milliseconds > 0 ? 100 * milliseconds / total_milliseconds : 0,
        has_rate ? absl::StrFormat("%.1f", flops / milliseconds / 1e6) : "-");
  }

  double milliseconds = 0;
  double flops = 0;
  int steps = 0;
};

}  // namespace

int Plan::Count(PlanStep::Kind kind) const {
  return static_cast<int>(absl::c_count_if(
      steps, [&](const PlanStep& step) { return step.kind == kind; }));
}

double Plan::ShareOnLibTorch() const {
  double all = 0;
  double fallbacks = 0;
  for (const PlanStep& step : steps) {
    all += step.milliseconds;
    if (step.kind == PlanStep::Kind::kFallback) fallbacks += step.milliseconds;
  }
  return all > 0 ? fallbacks / all : 0;
}

std::string Plan::ToString() const {
  std::string text = absl::StrFormat(
      "steps: %d tuned, %d reorders, %d on LibTorch\n",
      Count(PlanStep::Kind::kKernel), Count(PlanStep::Kind::kReorder),
      Count(PlanStep::Kind::kFallback));
  if (const double share = ShareOnLibTorch(); share > 0) {
    absl::StrAppendFormat(&text, "LibTorch takes %.1f%% of the time\n",
                          100 * share);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    absl::StrAppendFormat(&text, "%4d  %-29s %s%s\n", i, KernelOf(steps[i]),
                          WorkOf(steps[i]), Details(steps[i]));
  }
  std::string lines;
  size_t without_reuse = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const PlanBuffer& buffer = buffers[i];
    if (buffer.kind != PlanBuffer::Kind::kArena || buffer.bytes == 0) continue;
    without_reuse += buffer.bytes;
    absl::StrAppendFormat(&lines, "%5s %10s at %-10d steps %d-%d%s%s\n",
                          absl::StrCat("#", i), BytesToString(buffer.bytes),
                          buffer.offset, buffer.first_step, buffer.last_step,
                          buffer.reuses.empty() ? "" : ", reuses #",
                          absl::StrJoin(buffer.reuses, " #"));
  }
  return absl::StrCat(text, "arena: ", BytesToString(arena_bytes), " for ",
                      BytesToString(without_reuse), " of buffers\n", lines);
}

std::string Plan::ProfileToString(size_t limit) const {
  Cost total;
  std::map<std::string, Cost> by_kernel;
  for (const PlanStep& step : steps) {
    total.Add(step);
    by_kernel[KernelOf(step)].Add(step);
  }
  std::vector<std::pair<std::string, Cost>> kernels(by_kernel.begin(),
                                                    by_kernel.end());
  absl::c_stable_sort(kernels, [](const auto& a, const auto& b) {
    return a.second.milliseconds > b.second.milliseconds;
  });
  kernels.emplace_back("total", total);
  std::string text = "       ms  share  GFLOP/s  steps  kernel\n";
  for (const auto& [kernel, cost] : kernels) {
    absl::StrAppendFormat(&text, "%s %6d  %s\n",
                          cost.ToString(total.milliseconds), cost.steps,
                          kernel);
  }

  std::vector<size_t> slowest(steps.size());
  absl::c_iota(slowest, 0);
  absl::c_stable_sort(slowest, [&](size_t a, size_t b) {
    return steps[a].milliseconds > steps[b].milliseconds;
  });
  slowest.resize(std::min(limit, slowest.size()));
  absl::StrAppend(&text, "\n       ms  share  GFLOP/s   step  kernel\n");
  for (const size_t index : slowest) {
    const PlanStep& step = steps[index];
    Cost cost;
    cost.Add(step);
    absl::StrAppendFormat(
        &text, "%s %6d  %-29s %s%s%s\n", cost.ToString(total.milliseconds),
        index, KernelOf(step), WorkOf(step), step.outputs.empty() ? "" : "  ",
        step.outputs.empty() ? "" : step.outputs.front().type);
  }

  absl::StrAppendFormat(&text, "\nLibTorch takes %.1f%% of the time\n",
                        100 * ShareOnLibTorch());
  std::map<std::string, Cost> by_reason;
  for (const PlanStep& step : steps) {
    if (step.kind != PlanStep::Kind::kFallback) continue;
    by_reason[absl::StrCat(absl::StrJoin(step.operators, " + "), ": ",
                           step.reason)]
        .Add(step);
  }
  for (const auto& [reason, cost] : by_reason) {
    absl::StrAppendFormat(&text, "%s %6d  %s\n",
                          cost.ToString(total.milliseconds), cost.steps,
                          reason);
  }
  return text;
}

}  // namespace graft
