#ifndef GRAFT_REWRITER_REWRITE_LOG_H_
#define GRAFT_REWRITER_REWRITE_LOG_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace graft {

// The rewrites of a job in the order in which they were made. Once it is full,
// no more are made, so a job can be replayed up to any one of them.
class RewriteLog {
 public:
  struct Entry {
    std::string rule;
    std::string layer;
  };

  explicit RewriteLog(size_t limit = SIZE_MAX) : limit_(limit) {}

  bool full() const { return entries_.size() >= limit_; }
  const std::vector<Entry>& entries() const { return entries_; }

  // Notes a rewrite, or returns false if it must not be made.
  bool Admit(absl::string_view rule, absl::string_view layer) {
    if (full()) return false;
    entries_.push_back({std::string(rule), std::string(layer)});
    return true;
  }

 private:
  size_t limit_;
  std::vector<Entry> entries_;
};

}  // namespace graft

#endif  // GRAFT_REWRITER_REWRITE_LOG_H_
