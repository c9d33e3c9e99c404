// Where an archive puts the parts of each higher-order operator. There a body
// is a closed graph, whose last inputs are handed to it by the operator; in
// graft a block reads those values from outside.

#ifndef GRAFT_MODEL_PT2_HIGHER_ORDER_H_
#define GRAFT_MODEL_PT2_HIGHER_ORDER_H_

#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace graft::pt2 {

inline constexpr absl::string_view kHigherOrderPrefix = "higher_order.";

enum class Slot {
  kArgument,     // An argument of the node in graft too.
  kBody,         // A graph that returns a tuple.
  kPredicate,    // A graph that returns one bare value.
  kCaptureList,  // What the bodies read from outside, as one list.
  kCaptures,     // The same, as all the remaining arguments.
  kIdentifier,   // A name for the body.
  kNoKeywords,   // An empty dict.
  kHints,        // A keyword argument, kept in the node's metadata.
};

// Null for an operator that graft does not support.
inline const std::vector<Slot>* SlotsOf(absl::string_view target) {
  using enum Slot;
  using Table = absl::flat_hash_map<absl::string_view, std::vector<Slot>>;
  static const absl::NoDestructor<Table> kTable(Table{
      {"higher_order.cond", {kArgument, kBody, kBody, kCaptureList}},
      {"higher_order.while_loop", {kPredicate, kBody, kArgument, kCaptureList}},
      {"higher_order.map_impl", {kBody, kArgument, kCaptureList}},
      {"higher_order.scan", {kBody, kArgument, kArgument, kCaptureList}},
      {"higher_order.associative_scan", {kBody, kArgument, kCaptureList}},
      {"higher_order.wrap_with_set_grad_enabled",
       {kArgument, kBody, kCaptures}},
      {"higher_order.wrap_with_autocast",
       {kArgument, kArgument, kArgument, kArgument, kBody, kCaptures}},
      {"higher_order.invoke_subgraph", {kBody, kIdentifier, kCaptures}},
      {"higher_order.hints_wrapper",
       {kBody, kCaptureList, kNoKeywords, kHints}},
      {"higher_order.strict_mode", {kBody, kCaptureList}},
      {"higher_order.wrap", {kBody, kCaptures}},
  });
  const auto found = kTable->find(target);
  return found == kTable->end() ? nullptr : &found->second;
}

}  // namespace graft::pt2

#endif  // GRAFT_MODEL_PT2_HIGHER_ORDER_H_
