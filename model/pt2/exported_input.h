#ifndef GRAFT_MODEL_PT2_EXPORTED_INPUT_H_
#define GRAFT_MODEL_PT2_EXPORTED_INPUT_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "graft/ir/graph.h"

namespace graft::pt2 {

// The tensor that was given to torch.export for an input. The graph is made for
// its layout: contiguous() is left out if it did nothing, and reshape() becomes
// view().
struct ExportedInput {
  static constexpr int64_t kUnknown = -1;

  // `given` if it lies in memory as this did, or else a copy that does: with
  // the same order of dimensions and gaps between them, and the same storage
  // offset if `graph` can see it. May throw.
  at::Tensor Arrange(const at::Tensor& given, const Graph& graph) const;

  std::vector<int64_t> sizes = {};  // Of an integer input, its value.
  std::vector<int64_t> strides = {};
  int64_t offset = 0;
};

// as_strided counts from the start of a storage, and may reach all of it.
bool SeesWholeStorages(const Graph& graph);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_EXPORTED_INPUT_H_
