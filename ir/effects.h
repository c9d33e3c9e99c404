#ifndef GRAFT_IR_EFFECTS_H_
#define GRAFT_IR_EFFECTS_H_

#include <memory>
#include <vector>

#include "graft/ir/graph.h"

namespace graft {

// What one call does besides computing fresh results.
struct NodeEffects {
  // Operands whose memory it may change.
  std::vector<Value*> writes = {};
  // Operands whose memory its results may share.
  std::vector<Value*> aliases = {};
  bool random = false;
  // It must run even if nobody reads its results: an assertion, a print.
  bool observable = false;
  // Nothing is known of it: it may keep, write and return whatever it is given
  // or an earlier barrier was, and write the graph's inputs and state.
  bool barrier = false;
};

// The effects of `node` itself, apart from those of its nested blocks. Beyond
// the schema's marks, this knows the operators that PyTorch leaves unmarked,
// such as `dropout`, which returns its input in eval mode, and `batch_norm`,
// which writes its statistics in train mode.
NodeEffects EffectsOf(const Node& node);

// Who may alias a value, who writes it, and where. Every answer errs towards
// "may". The graph's inputs may alias one another, and attributes do if they
// share storage. Queries take logarithmic time at most, and are thread-safe.
class Effects {
 public:
  // Describes `graph` as it is now; an edit makes the answers stale.
  explicit Effects(const Graph& graph);
  // Follows the edits to `graph`, which must outlive the result. Values that
  // once aliased go on doing so, so a fresh analysis may prove more.
  static Effects Tracking(Graph& graph);

  Effects(Effects&& other) noexcept;
  Effects& operator=(Effects&& other) noexcept;
  ~Effects();

  bool MayAlias(const Value& a, const Value& b) const;
  // Every value that may alias `value`, itself included.
  std::vector<const Value*> Aliases(const Value& value) const;

  // True if any node may write `value`.
  bool IsWritten(const Value& value) const;
  // A node that may write `value` after `from` has run and before `to` does, or
  // null. If either is in a block that the other is not in, all of the
  // enclosing node counts, since it may be a loop.
  const Node* WriterBetween(const Value& value, const Node& from,
                            const Node& to) const;
  // A node that may write `value` after `from` in the same call, or null.
  const Node* WriterAfter(const Value& value, const Node& from) const;

  bool MayAliasInput(const Value& value) const;
  bool MayAliasAttribute(const Value& value) const;
  bool MayAliasOutput(const Value& value) const;
  // True if a write to `value` could be seen outside the graph: any of the
  // three above, or a barrier was given it.
  bool Escapes(const Value& value) const;

  // True for an attribute whose role is constant and that nothing writes. Only
  // such a value may be folded.
  bool IsConstant(const Value& value) const;

  // True if `node`, with its blocks, does no more than compute its results: no
  // write, random number, assertion or barrier.
  bool IsPure(const Node& node) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graft

#endif  // GRAFT_IR_EFFECTS_H_
