#ifndef GRAFT_MODEL_PT2_GRAPH_WRITER_H_
#define GRAFT_MODEL_PT2_GRAPH_WRITER_H_

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graft/model/io/json.h"
#include "graft/model/model.h"
#include "graft/model/pt2/payloads.h"
#include "graft/model/pt2/remainder.h"
#include "graft/model/pt2/tree_spec.h"

namespace graft::pt2 {

struct WrittenGraph {
  Json graph;
  Json signature;
  Json annotations;  // graft's own object for the whole program.
  std::vector<StoredTensor> tensors;
  std::vector<std::string> input_names;
  TreeSpec out_spec;  // How the graph itself nests its outputs.
  std::set<std::string> symbols;
};

// The reverse of ReadGraph(), for any verified graph. May throw.
absl::StatusOr<WrittenGraph> WriteGraph(const Model& model,
                                        const Remainder& remainder);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_GRAPH_WRITER_H_
