// The optimizations that constant weights allow. They are written once, on the
// graph, for both file formats, and do nothing where a weight is not constant.

#ifndef GRAFT_FREEZING_FROZEN_PASSES_H_
#define GRAFT_FREEZING_FROZEN_PASSES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/freezing/pass.h"  // IWYU pragma: export
#include "graft/model/model.h"

namespace graft {

// graft's own passes, in the order in which they run.
std::vector<FrozenPass> BuiltInFrozenPasses();
std::optional<FrozenPass> FrozenPassFromName(absl::string_view name);

// Where the saved model will run.
enum class Target : uint8_t { kCpu, kCuda };

struct FoldOptions {
  // False to leave out the folds that change rounding.
  bool optimize_numerics = true;
  // kCuda adds kConcatLinear and kFuseCudnnConvRelu.
  Target target = Target::kCpu;
  // Inputs of the main method. A TorchScript graph does not know its ranks;
  // with these it learns its inputs', and checks them on every later call.
  // Without them, a fold that needs to know guards itself or declines.
  std::optional<Values> example_inputs = {};
  // Passes that RunFrozenPasses() leaves out.
  std::vector<FrozenPass> skip = {};
  // False to fold into float16 and bfloat16 weights only where that rounds
  // nothing. For some inputs such rounding ruins the result, so it is for a
  // caller that checks the result. It applies to the main method alone.
  bool round_half_weights = true;
  // Passes of your own, which run beside the built-in ones.
  std::vector<FrozenPass> add = {};
  // Optional. It is told of each fold, and none is made once it is full.
  RewriteLog* log = nullptr;
};

// Runs one pass on every method of `model`, whatever `options` selects, then
// removes dead code.
absl::StatusOr<FoldReport> RunFrozenPass(const FrozenPass& pass, Model& model,
                                         const FoldOptions& options = {});

// The passes that `options` selects, in the order in which they run.
std::vector<FrozenPass> SelectFrozenPasses(const FoldOptions& options);

// Runs those until nothing changes.
absl::StatusOr<FoldReport> RunFrozenPasses(Model& model,
                                           const FoldOptions& options = {});

}  // namespace graft

#endif  // GRAFT_FREEZING_FROZEN_PASSES_H_
