#include "graft/workflows/timeline.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/model/io/json.h"

namespace graft {
namespace {

constexpr int kProcess = 1;

// Viewers take thread 0 for the idle one.
int TrackOf(int thread) { return thread + 1; }

// Whole nanoseconds, which is what Perfetto keeps, so that a slice which begins
// where another ends does not overlap it.
double Nanoseconds(double milliseconds) {
  return std::round(milliseconds * 1e6);
}

Json Name(const char* what, int thread, const std::string& name) {
  return {{"ph", "M"},
          {"name", what},
          {"pid", kProcess},
          {"tid", TrackOf(thread)},
          {"args", Tagged("name", name)}};
}

Json Slice(const PlanSpan& span, const PlanStep& step) {
  Json args = {{"step", span.step},
               {"operators", absl::StrJoin(step.operators, ", ")},
               {"layers", absl::StrJoin(step.layers, ", ")},
               {"implementation", step.implementation}};
  if (!step.outputs.empty()) args["output"] = step.outputs.front().type;
  if (step.flops > 0) args["flops"] = step.flops;
  if (!step.reason.empty()) args["reason"] = step.reason;
  const double start = Nanoseconds(span.start_milliseconds);
  const double end = Nanoseconds(span.start_milliseconds + span.milliseconds);
  return {{"ph", "X"},
          {"name", step.layers.empty() ? step.kernel : step.layers.front()},
          {"cat", step.kernel},
          {"pid", kProcess},
          {"tid", TrackOf(span.thread)},
          {"ts", start / 1e3},
          {"dur", (end - start) / 1e3},
          {"args", std::move(args)}};
}

}  // namespace

std::string PlanToChromeTrace(const Plan& plan) {
  Json events = Json::array({Name("process_name", 0, "graft")});
  // On a busy machine, a thread may have got no work.
  int threads = at::get_num_threads();
  for (const PlanSpan& span : plan.timeline)
    threads = std::max(threads, span.thread + 1);
  for (int thread = 0; thread < threads; ++thread) {
    events.push_back(
        Name("thread_name", thread,
             thread == 0 ? "caller" : absl::StrCat("worker ", thread)));
  }
  for (const PlanSpan& span : plan.timeline)
    events.push_back(Slice(span, plan.steps[span.step]));
  return DumpJson(
             {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}}) +
         "\n";
}

}  // namespace graft
