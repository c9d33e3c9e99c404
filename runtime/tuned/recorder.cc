#include "graft/runtime/tuned/recorder.h"

#include <algorithm>
#include <utility>

namespace graft::tuned {

size_t Recorder::Add(std::shared_ptr<const Program> program) {
  const auto [position, is_new] =
      positions_.try_emplace(program.get(), plan_.steps.size());
  if (!is_new) return position->second;
  const int first_step = static_cast<int>(plan_.steps.size());
  const int first_buffer = static_cast<int>(plan_.buffers.size());
  for (const Program::Buffer& buffer : program->buffers) {
    PlanBuffer& added = plan_.buffers.emplace_back(buffer.plan);
    added.first_step = first_step + std::max(added.first_step, 0);
    added.last_step += first_step;
    for (int& earlier : added.reuses) earlier += first_buffer;
  }
  for (const Program::Step& step : program->steps) {
    PlanStep& added = plan_.steps.emplace_back(step.plan);
    added.calls = 0;
    for (PlanTensor& input : added.inputs) input.buffer += first_buffer;
    for (PlanTensor& output : added.outputs) output.buffer += first_buffer;
  }
  plan_.arena_bytes = std::max(plan_.arena_bytes, program->arena_bytes);
  programs_.push_back(std::move(program));
  return position->second;
}

size_t Recorder::Add(const void* identity,
                     absl::FunctionRef<PlanStep()> describe) {
  const auto [position, is_new] =
      positions_.try_emplace(identity, plan_.steps.size());
  if (is_new) plan_.steps.emplace_back(describe()).calls = 0;
  return position->second;
}

void Recorder::BeginTimedCall() {
  milliseconds_.emplace_back();
  work_log_.Drain([](int, const kernels::WorkLog::Span&) {});
  plan_.timeline.clear();
  call_started_ = std::chrono::steady_clock::now();
}

void Recorder::Charge(size_t step) {
  if (milliseconds_.empty()) {
    ++plan_.steps[step].calls;
    return;
  }
  const auto note = [&](int thread, const kernels::WorkLog::Span& span) {
    using Milliseconds = std::chrono::duration<double, std::milli>;
    plan_.timeline.push_back({static_cast<int>(step), thread,
                              Milliseconds(span.start - call_started_).count(),
                              Milliseconds(span.end - span.start).count()});
  };
  note(0, {started_, std::chrono::steady_clock::now()});
  milliseconds_.back().resize(plan_.steps.size());
  milliseconds_.back()[step] += plan_.timeline.back().milliseconds;
  work_log_.Drain(note);
  StartClock();
}

Plan Recorder::Finish() && {
  for (size_t step = 0; !milliseconds_.empty() && step < plan_.steps.size();
       ++step) {
    std::vector<double> times;
    for (const std::vector<double>& call : milliseconds_) {
      times.push_back(step < call.size() ? call[step] : 0);
    }
    const auto median = times.begin() + std::ssize(times) / 2;
    std::nth_element(times.begin(), median, times.end());
    plan_.steps[step].milliseconds = *median;
  }
  return std::move(plan_);
}

}  // namespace graft::tuned
