// The two ways in which a model is run beside a log.

#ifndef GRAFT_NUMERIC_SUITE_LOGGED_WATCHERS_H_
#define GRAFT_NUMERIC_SUITE_LOGGED_WATCHERS_H_

#include <ATen/core/Tensor.h>

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graft/ir/effects.h"
#include "graft/ir/graph.h"
#include "graft/runtime/interpreter.h"

namespace graft::logged {

// By Value::name(), which copies of a graph share.
using Tensors = absl::flat_hash_map<std::string, at::Tensor>;

// Fills in the entries of `wanted` with copies, as real numbers. Those of calls
// that do not run, or give no tensor, stay undefined.
class Recorder : public Watcher {
 public:
  explicit Recorder(Tensors& wanted) : wanted_(wanted) {}

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override;

 private:
  Tensors& wanted_;
};

// Records likewise, and then goes on from the tensors of `logged` in place of
// the results that they stand for.
class Substituter final : public Recorder {
 public:
  // `effects` describes the graph that is run.
  Substituter(Tensors& wanted, const Tensors& logged, const Effects& effects)
      : Recorder(wanted), logged_(logged), effects_(effects) {}

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override;

 private:
  void Substitute(const Value& value, const at::Tensor& logged,
                  c10::IValue& result) const;

  const Tensors& logged_;
  const Effects& effects_;
};

}  // namespace graft::logged

#endif  // GRAFT_NUMERIC_SUITE_LOGGED_WATCHERS_H_
