// Shrinks a model for as long as it still shows a fault.
//
//   ABSL_ASSIGN_OR_RETURN(
//       ReduceReport report,
//       ReduceModel(model, EngineDiffers(), {.save_to = "small.pt2"}));
//   std::cout << PrintGraph(report.model.graph());

#ifndef GRAFT_WORKFLOWS_REDUCE_REDUCE_H_
#define GRAFT_WORKFLOWS_REDUCE_REDUCE_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/workflows/progress.h"
#include "graft/workflows/reduce/criteria.h"  // IWYU pragma: export

namespace graft {

struct ReduceJob {
  // One call. By default, the model's own sample inputs.
  std::optional<Values> inputs = {};
  // First replaces every weight and input with random numbers, and drops the
  // nodes' metadata, which quotes source code. Names, shapes and literals stay.
  // The job fails, and saves nothing, if the fault needs the real numbers.
  bool randomize = false;
  // For making one candidate, and for testing it. One that takes longer is not
  // interesting.
  double timeout_seconds = 300;
  // If not empty, this file always holds the best model so far.
  std::string save_to = {};
  // Asked many times a second. Once it is true, the job ends with what it has.
  std::function<bool()> interrupted = {};
  // Told as often of the calls that are gone, and of all that there were.
  Progress progress = {};
};

struct ReduceReport {
  // Saves as a .pt2, whatever the original was, and has sample inputs.
  Model model;
  size_t calls_before = 0;  // Those in subgraphs count too.
  size_t calls_after = 0;
  int runs = 0;       // Of the criterion.
  int timed_out = 0;  // Among those.
  bool interrupted = false;
};

// The smallest model found that `criterion` holds for. It cuts outputs, turns
// intermediate values into inputs, removes and bypasses calls, enters
// subgraphs, and shrinks sizes. TorchScript is traced on the inputs first.
//
// Each candidate is made in a forked process, so a kernel that crashes or hangs
// does no harm. If `model` runs on the interpreter, so does every candidate
// that the criterion sees. Fails if the criterion does not hold for `model`.
absl::StatusOr<ReduceReport> ReduceModel(const Model& model,
                                         const Criterion& criterion,
                                         const ReduceJob& job = {});

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_REDUCE_REDUCE_H_
