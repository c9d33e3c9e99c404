#ifndef GRAFT_MODEL_SOURCE_H_
#define GRAFT_MODEL_SOURCE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "graft/ir/graph.h"

namespace c10 {
struct IValue;
}  // namespace c10

namespace graft {

class Model;

enum class Format : uint8_t { kExported, kTorchScript };

// "pt2" or "torchscript".
absl::string_view FormatName(Format format);

using Stack = std::vector<c10::IValue>;

// Runs a nested block: takes its parameters from `stack`, and leaves its
// results there.
using BlockRunner =
    absl::FunctionRef<absl::Status(const Block& block, Stack& stack)>;

// Runs one node: takes its args(), evaluated, from `stack`, and leaves its
// results there. May throw, as LibTorch does. Must be thread-safe.
using Kernel = std::function<absl::Status(Stack& stack, BlockRunner run_block)>;

// The side of a model that belongs to its file format: what the file held
// besides graphs, and the operators that only this format has. Immutable.
// Implemented by graft alone.
class Source {
 public:
  virtual ~Source() = default;

  virtual Format format() const = 0;

  // Writes `model`, whose source this is, to `path`.
  virtual absl::Status Write(const Model& model,
                             const std::string& path) const = 0;

  // Constraints on the inputs of `graph` beyond its placeholders' types.
  virtual absl::Status CheckInputs(
      const Graph& /*graph*/, absl::Span<const c10::IValue> /*inputs*/) const {
    return absl::OkStatus();
  }

  // The format's own kernel for `node`, or an empty one to use the standard.
  virtual absl::StatusOr<Kernel> KernelFor(const Node& /*node*/) const {
    return Kernel();
  }

  // Replaces each of `inputs` that does not lie in memory as `graph` assumes
  // with a copy that does. They have passed the checks of their types.
  virtual void ArrangeInputs(const Graph& /*graph*/, Stack& /*inputs*/) const {}
};

}  // namespace graft

#endif  // GRAFT_MODEL_SOURCE_H_
