// Rewrites the graph text that is its argument.

#include <iostream>

#include "absl/status/status_macros.h"
#include "graft/ir/text.h"
#include "square_rule.h"

absl::Status Rewrite(const char* text) {
  ABSL_ASSIGN_OR_RETURN(graft::Graph graph, graft::ParseGraph(text));
  ABSL_RETURN_IF_ERROR(ExpandSquares(graph).status());
  std::cout << graft::PrintGraph(graph);
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? Rewrite(argv[1])
                : absl::InvalidArgumentError("usage: rewrite_text GRAPH");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
