#include "graft/freezing/passes/guard.h"

#include <string>
#include <utility>
#include <vector>

#include "graft/freezing/passes/node_copies.h"
#include "graft/ir/status.h"

namespace graft {
namespace {

constexpr char kFallbackKey[] = "graft.fallback";

absl::StatusOr<Value*> CopyMatchedCalls(const Match& match, Builder& builder) {
  NodeCopies copies(builder.graph());
  for (const Node* node : match.nodes()) {
    if (node->kind() == NodeKind::kGetAttr) continue;
    ABSL_ASSIGN_OR_RETURN(Node * copy,
                          copies.Insert(builder.position(), *node));
    copy->metadata()[kFallbackKey] = "1";
  }
  return copies.Map(match.outputs().front()).value();
}

}  // namespace

absl::StatusOr<Value*> BuildRankTest(Builder& builder, Value* tensor,
                                     int64_t rank) {
  ABSL_ASSIGN_OR_RETURN(Value * actual,
                        builder.Call("aten.dim.default", {tensor}));
  return builder.Call("aten.eq.int", {actual, rank});
}

absl::StatusOr<Value*> BuildBranch(Builder& builder, Value* condition,
                                   Type type, BuildValue when_true,
                                   BuildValue when_false) {
  ABSL_ASSIGN_OR_RETURN(
      Node * branch,
      builder.Insert({.target = "prim.If",
                      .args = {condition},
                      .result_types = std::vector{std::move(type)}}));
  for (BuildValue build : {when_true, when_false}) {
    ABSL_ASSIGN_OR_RETURN(Block * block, builder.graph().AddBlock(branch));
    Builder inner(block->output(),
                  {branch->layers().begin(), branch->layers().end()});
    ABSL_ASSIGN_OR_RETURN(Value * result, build(inner));
    builder.graph().SetResults(*block, {result});
  }
  return branch->result();
}

absl::StatusOr<Value*> BuildGuarded(const Match& match, Builder& builder,
                                    Value* condition, BuildValue rewritten) {
  return BuildBranch(
      builder, condition, Type::Tensor(), rewritten,
      [&](Builder& inner) { return CopyMatchedCalls(match, inner); });
}

bool IsFallback(const Node& node) {
  return node.metadata().contains(kFallbackKey);
}

}  // namespace graft
