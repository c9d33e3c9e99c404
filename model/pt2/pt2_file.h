// torch.export archives. Users call LoadModel() and SaveModel() instead.

#ifndef GRAFT_MODEL_PT2_PT2_FILE_H_
#define GRAFT_MODEL_PT2_PT2_FILE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/model/io/bytes.h"
#include "graft/model/model.h"

namespace graft {

// Reads an archive of PyTorch 2.6 or later. The tensors share `file`.
absl::StatusOr<Model> ReadPt2(const Bytes& file);

// Writes a model that came from an archive, or from no file, in the layout of
// PyTorch 2.9 and later.
absl::Status WritePt2(const Model& model, const std::string& path);

// For a program that ends in `return y, {"a": a, "b": b}`, or returns the dict
// alone: the keys, which name the graph's last outputs. Else empty.
std::vector<std::string> TrailingOutputKeys(const Model& model);

}  // namespace graft

#endif  // GRAFT_MODEL_PT2_PT2_FILE_H_
