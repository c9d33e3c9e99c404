// Graph text, version 1. docs/ir.md has the grammar.
//
//   graph(%x: f32[s0,3,8,8]) {
//     %w: f32[4,3,3,3] = get_attr "conv.weight"
//     %y = aten.conv2d(%x, %w, stride=[2, 2]) @"conv"
//     %z = aten.relu_(%y)
//     return %z
//   }

#ifndef GRAFT_IR_TEXT_H_
#define GRAFT_IR_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/graph.h"

namespace graft {

class Lexer;

struct PrintOptions {
  bool types = true;
  bool layers = true;
  bool metadata = false;
};

// Text that ParseGraph() reads back as the same graph, payloads apart.
// Arguments that have their default are left out.
std::string PrintGraph(const Graph& graph, const PrintOptions& options = {});
// One node, on one line, without its nested blocks.
std::string PrintNode(const Node& node, const PrintOptions& options = {});

// The target that `name` stands for in text: `name`.default if that takes a
// tensor, else `name`.Tensor, else whichever of these `schemas` knows, else
// `name` itself.
std::string ResolveTarget(absl::string_view name,
                          const SchemaRegistry& schemas);

// Parses and verifies a graph. An error starts with "line 3, column 7: ".
absl::StatusOr<Graph> ParseGraph(absl::string_view text,
                                 const SchemaRegistry& schemas = CoreSchemas());

// For formats that embed graphs: parses from the "(" after the word `graph` to
// the closing "}".
absl::StatusOr<Graph> ParseGraphBody(Lexer& lexer,
                                     const SchemaRegistry& schemas);

}  // namespace graft

#endif  // GRAFT_IR_TEXT_H_
