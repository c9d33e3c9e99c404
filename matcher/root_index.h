#ifndef GRAFT_MATCHER_ROOT_INDEX_H_
#define GRAFT_MATCHER_ROOT_INDEX_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "graft/ir/node.h"
#include "graft/matcher/pattern.h"

namespace graft {

// Tells which of many patterns could match at a node of one graph. Patterns
// with one root share the work: the index looks once at each operator and
// literal in which they differ, and so rules most of them out together.
class RootIndex {
 public:
  explicit RootIndex(absl::Span<const Pattern> patterns);
  RootIndex(RootIndex&&) noexcept;
  ~RootIndex();

  // Their positions, ascending; valid until the next call.
  absl::Span<const size_t> PatternsAt(const Node& node);

 private:
  class Sieve;

  std::vector<size_t> Select(const Node& node) const;

  std::vector<Pattern> patterns_;
  // A graph interns its targets, so an address stands for one.
  absl::flat_hash_map<const std::string*, std::unique_ptr<Sieve>> by_function_;
  std::vector<size_t> selected_;
};

}  // namespace graft

#endif  // GRAFT_MATCHER_ROOT_INDEX_H_
