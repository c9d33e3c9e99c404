#include "square_rule.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "graft/rewriter/rewriter.h"

absl::StatusOr<graft::Rule> SquareRule(const graft::SchemaRegistry& schemas) {
  // The square of a bool is an integer, but its product is a bool.
  ABSL_ASSIGN_OR_RETURN(
      const graft::Pattern pattern,
      graft::Pattern::Parse(
          "graph(%x) { %y = aten.pow.Tensor_Scalar(%x, 2)  return %y }",
          schemas,
          {.where = {{"x", graft::HasDType(graft::DType::kFloat32)}}}));
  return graft::Rule{
      .name = "expand_square",
      .pattern = pattern,
      .replacement = [](const graft::Match& match, const graft::Effects&,
                        graft::Builder& builder)
          -> absl::StatusOr<std::vector<graft::Argument>> {
        ABSL_ASSIGN_OR_RETURN(
            graft::Value * product,
            builder.Call("aten.mul.Tensor", {match["x"], match["x"]}));
        return std::vector<graft::Argument>{product};
      }};
}

absl::StatusOr<int> ExpandSquares(graft::Graph& graph) {
  ABSL_ASSIGN_OR_RETURN(const graft::Rule rule, SquareRule(graph.schemas()));
  ABSL_ASSIGN_OR_RETURN(const graft::RewriteReport report,
                        graft::ApplyRules({rule}, graph));
  return report.total_fired();
}
