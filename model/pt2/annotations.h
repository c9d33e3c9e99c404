// Layers and metadata in an archive. What PyTorch has no key for goes under
// "graft" in its `custom` metadata, which PyTorch keeps when it saves again.
// docs/files.md describes the format. These functions may throw.

#ifndef GRAFT_MODEL_PT2_ANNOTATIONS_H_
#define GRAFT_MODEL_PT2_ANNOTATIONS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"
#include "graft/model/io/json.h"

namespace graft::pt2 {

inline constexpr int kAnnotationsVersion = 1;
inline constexpr absl::string_view kModuleStackKey = "nn_module_stack";

// Takes graft's own object out of the archive's `metadata` for a node or for
// the program. It is empty if there is none.
absl::StatusOr<Json> TakeAnnotations(Json& metadata);
void PutAnnotations(Json annotations, Json& metadata);

// Between the archive's metadata for a node, and a node's layers and metadata.
// Stack traces lose the folders of their files.
absl::Status ReadMetadata(Json metadata, NodeSpec& spec);
Json WriteMetadata(const Node& node);

// The path of the innermost module in the node's nn_module_stack.
std::string ModulePath(const Node& node);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_ANNOTATIONS_H_
