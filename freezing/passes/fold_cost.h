// What evaluating calls on constants would add to the saved file.

#ifndef GRAFT_FREEZING_PASSES_FOLD_COST_H_
#define GRAFT_FREEZING_PASSES_FOLD_COST_H_

#include <ATen/core/ivalue.h>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// The sizes of blocks of memory in bytes, by their addresses.
using Memory = absl::flat_hash_map<const void*, double>;

// True for a dense tensor on the CPU that is no more than its memory says.
bool IsPlainTensor(const at::Tensor& tensor);

// Adds the memory of the tensors in `value`.
void AddMemory(const c10::IValue& value, Memory& memory);
double TotalBytes(const Memory& memory);

// The new memory that `call` would return for `operands`, found without
// building it. 0 if LibTorch cannot tell.
double PredictBytes(const Node& call, absl::Span<const c10::IValue> operands,
                    const Source* source);

// Knows which attributes of a graph share memory, and follows its edits.
class StoredMemory : private Graph::Listener {
 public:
  // The memory of the attributes that some calls read.
  struct Sources {
    Memory freed;  // Nothing else reads it.
    Memory staying;
  };

  explicit StoredMemory(Graph& graph);
  StoredMemory(const StoredMemory&) = delete;
  StoredMemory& operator=(const StoredMemory&) = delete;
  ~StoredMemory() override;

  Sources SourcesOf(const absl::flat_hash_set<const Node*>& calls) const;

 private:
  void Inserted(Node* node) override;
  void Erasing(Node* node) override;

  Graph& graph_;
  absl::flat_hash_map<const void*, absl::flat_hash_set<const Node*>> holders_;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_PASSES_FOLD_COST_H_
