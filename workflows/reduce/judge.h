#ifndef GRAFT_WORKFLOWS_REDUCE_JUDGE_H_
#define GRAFT_WORKFLOWS_REDUCE_JUDGE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graft/model/model.h"
#include "graft/workflows/reduce/process.h"
#include "graft/workflows/reduce/reduce.h"

namespace graft::reducing {

// Has candidates made and tested in other processes, and keeps the best. After
// an interruption, every function fails with kCancelled.
class Judge {
 public:
  using Edit = absl::FunctionRef<absl::StatusOr<Model>()>;
  enum class Verdict : uint8_t { kAccepted, kRejected, kNotMade };

  // The arguments must outlive the judge. `folder` is for its files.
  Judge(const Criterion& criterion, const ReduceJob& job,
        const std::string& folder, size_t calls_before);

  // Tests what `edit` makes, unless that is no smaller than the best so far, or
  // has been tested before.
  absl::StatusOr<Verdict> Try(Edit edit);

  // Null until a candidate is accepted.
  std::shared_ptr<const Model> best() const { return best_; }
  // Why the last candidate was not made or not accepted; may be empty.
  std::string LastWords() const;
  // There must be a best.
  absl::StatusOr<ReduceReport> Report() const;

 private:
  absl::StatusOr<Ending> InChild(absl::FunctionRef<bool()> work);
  absl::StatusOr<std::optional<Model>> Make(Edit edit);
  absl::StatusOr<bool> Test();

  const Criterion& criterion_;
  const ReduceJob& job_;
  const std::string file_;
  const std::string log_;
  const size_t calls_before_;
  std::shared_ptr<const Model> best_;
  size_t calls_ = calls_before_;  // Of the best.
  bool must_run_ = false;         // The first candidate did.
  double first_cost_ = 0;  // The processor time to make and run that one.
  Ending last_ending_ = Ending::kFalse;
  absl::flat_hash_set<size_t> tested_;  // The hashes of their text.
  int runs_ = 0;
  int timed_out_ = 0;
};

}  // namespace graft::reducing

#endif  // GRAFT_WORKFLOWS_REDUCE_JUDGE_H_
