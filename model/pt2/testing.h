// What the tests of .pt2 archives share.

#ifndef GRAFT_MODEL_PT2_TESTING_H_
#define GRAFT_MODEL_PT2_TESTING_H_

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/model/io/testing.h"  // IWYU pragma: export
#include "graft/model/model.h"
#include "graft/model/model_file.h"  // IWYU pragma: export

namespace graft::pt2 {

// The names of testdata/programs, and the path of one.
std::vector<std::string> ProgramNames();
std::string ProgramPath(absl::string_view name);

inline constexpr char kProgram[] = "models/model.json";

Records RecordsOf(absl::string_view name);
absl::StatusOr<Model> Load(const Records& records);
// Loads a program after putting `value` at `pointer` in one of its records.
absl::StatusOr<Model> LoadEdited(absl::string_view name, const char* record,
                                 const std::string& pointer,
                                 absl::string_view value);

// The outputs of two calls on the sample inputs, keyed "call/position".
using Outputs = std::map<std::string, at::Tensor>;

absl::StatusOr<Outputs> CallTwice(const Model& model);
// Those of a tensor file's keys that start with `prefix`.
absl::StatusOr<Outputs> ReadOutputs(const std::string& path,
                                    absl::string_view prefix = "");
// What eager PyTorch returned for a program.
Outputs EagerOutputs(absl::string_view name);
void ExpectClose(const absl::StatusOr<Outputs>& actual,
                 const Outputs& expected);

// Saves `model` to a new file, and returns its path.
absl::StatusOr<std::string> Saved(const Model& model);
// The graph as text, with its metadata.
std::string Describe(const Model& model);
// The first get_attr of `name`, or null.
Node* FindAttribute(const Model& model, absl::string_view name);
at::Tensor AttributeTensor(const Model& model, absl::string_view name);

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_TESTING_H_
