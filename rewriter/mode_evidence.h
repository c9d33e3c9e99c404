// `training=True` in a graph may have been the module's mode, or a part of its
// code, as in Monte Carlo dropout. This is what a file shows of that.

#ifndef GRAFT_REWRITER_MODE_EVIDENCE_H_
#define GRAFT_REWRITER_MODE_EVIDENCE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "graft/ir/graph.h"
#include "graft/rewriter/mode.h"

namespace graft {

// Whether what a call does depends on its module's mode.
enum class Binding : uint8_t { kFollows, kFixed, kUnknown };

// The mode that the module was in when `graph` was made, if any call shows it.
std::optional<Mode> ShownMode(const Graph& graph);

// For a call with a mode in its arguments, in a graph that has `shown`.
Binding BindingOf(const Node& call, std::optional<Mode> shown);

// The binding that the user named, or that an earlier switch took for `call`.
Binding RecordedBinding(const Node& call);
void RecordBinding(Binding binding, Node& call);

// True for code that TorchScript compiled, which holds for either mode.
bool IsScripted(const Node& call);

// Brings the nodes' kSavedModeKey up to date after a switch.
void RecordSavedMode(Mode mode, Graph& graph);

// The attribute that a normalization takes for its argument `parameter`, or a
// copy of which it takes. Empty if there is none.
std::string StatisticsOf(const Node& norm, absl::string_view parameter);

// The name of the batch counter beside the statistics of `norm`, or "".
std::string CounterOf(const Node& norm);

}  // namespace graft

#endif  // GRAFT_REWRITER_MODE_EVIDENCE_H_
