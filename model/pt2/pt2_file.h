// torch.export archives. Users call LoadModel() and SaveModel() instead.

#ifndef GRAFT_MODEL_PT2_PT2_FILE_H_
#define GRAFT_MODEL_PT2_PT2_FILE_H_

#include <cstdint>
#include <optional>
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

// The inputs of the call that `saved` stands for, bound as the archive nests
// its arguments: `model(*saved)`, `model(**saved)`, a pair of the two, or
// `model(saved)`. Empty if none fits and `saved` is not nested, so that it may
// hold the graph's inputs themselves. May throw.
absl::StatusOr<std::optional<Values>> BindByStructure(const Model& model,
                                                      const c10::IValue& saved);

// The inputs of `graph`, a method of `model` in either format, for Python's
// `method(*positional, **keywords)` and no other reading. May throw.
absl::StatusOr<Values> BindCall(const Model& model, const Graph& graph,
                                const Values& positional,
                                const c10::impl::GenericDict& keywords);

// How Python nests the results, as PyTorch's pytree.treespec_loads() reads it.
// Empty if no archive says so.
std::string SerializedResultSpec(const Model& model);

// For each of Flatten(results), the keys and fields that lead to it in what
// Python returns: "logits", "0.boxes", or "" if it has only a position. An
// archive says how its results nest, and any other model's results show it.
std::vector<std::string> ResultKeys(const Model& model, const Values& results);

// For a program that ends in `return y, {"a": a, "b": b}`, or returns the dict
// alone: the keys, which name the graph's last outputs. Else empty.
std::vector<std::string> TrailingOutputKeys(const Model& model);

// What a symbolic size of the inputs, such as "s0" or "2*s0", may be.
struct SizeRange {
  std::string name;
  int64_t min = 0;
  std::optional<int64_t> max = {};
};

// Empty for a model that came from no archive.
std::vector<SizeRange> SizeRanges(const Model& model);

}  // namespace graft

#endif  // GRAFT_MODEL_PT2_PT2_FILE_H_
