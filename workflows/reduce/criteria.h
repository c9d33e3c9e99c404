// What makes a candidate of ReduceModel() interesting.

#ifndef GRAFT_WORKFLOWS_REDUCE_CRITERIA_H_
#define GRAFT_WORKFLOWS_REDUCE_CRITERIA_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graft/model/model.h"
#include "graft/runtime/tuned/options.h"
#include "graft/workflows/optimize.h"

namespace graft {

struct Criterion {
  // Given a .pt2 with sample inputs, which it may change or remove.
  std::function<bool(const std::string& file)> holds;
  // False to call it in this process, with no time limit.
  bool own_process = true;
  // A crash of that process counts as true, if the interpreter runs the model.
  bool crash_counts = false;
};

// The program `command[0]`, found on the PATH, exits with status 0. It is given
// the rest of `command`, and then the file. No shell is involved.
Criterion CommandSucceeds(std::vector<std::string> command);

// The tuned engine fails, crashes, or differs from the interpreter by more than
// `tolerance` times a result's largest magnitude. By default that is 1e-4, or
// 0.05 where the model or `options` rounds to 16 bits or fewer.
Criterion EngineDiffers(EngineOptions options = {},
                        std::optional<double> tolerance = std::nullopt);

// OptimizeAndCheck() finds that its result differs, or crashes.
Criterion OptimizeDiffers(OptimizeOptions options = {});

// `predicate` is true. It runs in this process, so it may keep notes.
Criterion Satisfies(std::function<bool(const Model& candidate)> predicate);

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_REDUCE_CRITERIA_H_
