#ifndef GRAFT_WORKFLOWS_PROGRESS_H_
#define GRAFT_WORKFLOWS_PROGRESS_H_

#include <cstddef>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace graft {

// Told, now and then, that `done` of the `total` steps of a stage are over.
using Progress =
    std::function<void(absl::string_view stage, size_t done, size_t total)>;

// What to tell of one stage. `progress` may be empty.
inline std::function<void(size_t, size_t)> ProgressOf(Progress progress,
                                                      absl::string_view stage) {
  return [progress = std::move(progress), stage = std::string(stage)](
             size_t done, size_t total) {
    if (progress) progress(stage, done, total);
  };
}

}  // namespace graft

#endif  // GRAFT_WORKFLOWS_PROGRESS_H_
