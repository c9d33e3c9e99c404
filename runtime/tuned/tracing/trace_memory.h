#ifndef GRAFT_RUNTIME_TUNED_TRACING_TRACE_MEMORY_H_
#define GRAFT_RUNTIME_TUNED_TRACING_TRACE_MEMORY_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "graft/ir/node.h"
#include "graft/runtime/tuned/operators/composites.h"
#include "graft/runtime/tuned/tracing/call.h"
#include "graft/runtime/tuned/tracing/method_facts.h"
#include "graft/runtime/tuned/tracing/stand_ins.h"

namespace graft::tuned {

// All that one trace of a method can leave for the next, whatever the shapes.
// Not thread-safe.
class TraceMemory {
 public:
  struct OfComposite {
    Composite composite;
    int kind = 0;
  };
  struct OfNode {
    CallMemory call = {};
    int kind = 0;  // Equal for nodes that differ only in the values they read.
    // The operand that a layer or a lookup would take as its weight, and what
    // that is made of if it is narrow. See operators/layers.h.
    const Value* weight = nullptr;
    std::unique_ptr<const EncodedWeight> narrow = {};
    // Those that start at the node, the longest first.
    std::vector<OfComposite> composites = {};
    std::pair<uint32_t, uint32_t> ahead = {};  // See PrefetchAfter().
  };

  // `facts` must outlive it. Unless it `raises` them, there are no composites.
  TraceMemory(const MethodFacts& facts, bool raises);

  const MethodFacts& facts() const { return facts_; }
  OfNode& of(const Node& node) { return nodes_[node.id()]; }
  // A call drives the graph out of the processor's caches, and a trace would
  // spend most of its time waiting for it. This asks for a node further on.
  void PrefetchAfter(const Node& node) {
    const auto [first, last] = of(node).ahead;
    for (uint32_t i = first; i < last; ++i) __builtin_prefetch(lines_[i]);
  }
  StandIns& stand_ins() { return stand_ins_; }
  // Marks the place of a tensor in a value that outlives a trace.
  const at::Tensor& placeholder() const { return placeholder_; }
  // Of the dataflow of the last trace, to make room by.
  size_t& array_count() { return array_count_; }

 private:
  void ListLines();

  const MethodFacts& facts_;
  std::vector<OfNode> nodes_;
  std::vector<const void*>
      lines_;  // Of the cache, that each node's trace reads.
  StandIns stand_ins_;
  at::Tensor placeholder_;
  size_t array_count_ = 0;
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_TRACE_MEMORY_H_
