#ifndef GRAFT_MODEL_MODEL_H_
#define GRAFT_MODEL_MODEL_H_

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"
#include "graft/model/source.h"

namespace graft {

// The inputs or the outputs of one call: one for each of the graph's.
using Values = std::vector<c10::IValue>;

struct Method {
  std::string name;
  Graph graph;
};

// Graphs with their tensors. The tensors are the payloads of get_attr nodes
// (see constants.h), and are the model's state: a call that writes a buffer
// changes the model. Load and save one with model_file.h.
class Model {
 public:
  // A model of one method, "forward", that no file stands behind. It saves as a
  // .pt2. The graph's registry should be DispatcherSchemas().
  explicit Model(Graph graph);
  // `methods` has the main one first. It is empty only for a TorchScript module
  // that has none.
  Model(std::vector<Method> methods, std::shared_ptr<const Source> source);

  // A copy that can be edited and run without any effect on this one. Tensors
  // that no method writes are shared; the rest are copied, still aliasing one
  // another as they did.
  absl::StatusOr<Model> Clone() const;

  Format format() const;
  // What the file held besides graphs; null if no file stands behind the model.
  const Source* source() const { return source_.get(); }

  // The main method's graph, which must exist.
  Graph& graph() { return methods_.front().graph; }
  const Graph& graph() const { return methods_.front().graph; }
  absl::Span<Method> methods() { return absl::MakeSpan(methods_); }
  absl::Span<const Method> methods() const { return methods_; }
  // The graph of the method called `name`, or of the main one for "".
  absl::StatusOr<const Graph*> FindMethod(absl::string_view name) const;

  // The inputs that the main method was exported with, if the file has them.
  const std::optional<Values>& sample_inputs() const { return sample_inputs_; }
  void set_sample_inputs(std::optional<Values> inputs) {
    sample_inputs_ = std::move(inputs);
  }

 private:
  std::vector<Method> methods_;
  std::shared_ptr<const Source> source_;
  std::optional<Values> sample_inputs_;
};

// Checks `inputs` against the inputs of `graph`, a method of `model`: their
// number, dtypes and shapes, and the file's own constraints. Returns them with
// defaults in place of any that are missing at the end. The error names the
// input, what was expected and what came.
absl::StatusOr<Values> CheckInputs(const Model& model, const Graph& graph,
                                   Values inputs);

// The attributes that some method of `model` may write.
Values WrittenState(const Model& model);

// `values` with every tuple, list and dictionary replaced by its elements.
Values Flatten(absl::Span<const c10::IValue> values);

// A copy of `values` that shares no tensor with them.
Values DeepCopy(absl::Span<const c10::IValue> values);

}  // namespace graft

#endif  // GRAFT_MODEL_MODEL_H_
