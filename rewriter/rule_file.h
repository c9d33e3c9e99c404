// Rules as text. docs/rules.md has the grammar.
//
//   graft rules 2
//
//   rule fuse_multiply_add {
//     commutative
//     match (%a, %b, %c) {
//       %product = aten.mul(%a, %b)
//       %sum = aten.add(%c, %product)
//       return %sum
//     }
//     where dtype(%a, f32), dtype(%b, f32), dtype(%c, f32)
//     replace (%a, %b, %c) {
//       %sum = aten.addcmul(%c, %a, %b)
//       return %sum
//     }
//   }

#ifndef GRAFT_REWRITER_RULE_FILE_H_
#define GRAFT_REWRITER_RULE_FILE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/schema.h"
#include "graft/rewriter/rule.h"

namespace graft {

// The newest version; a file of an older one keeps its meaning.
inline constexpr int kRuleFileVersion = 2;

// The rules in `text`, in order. An error starts with "line 3, column 7: ".
// Operators that it declares are added to `schemas`, which then has to be a
// DeclaredSchemas, as DispatcherSchemas() is.
absl::StatusOr<std::vector<Rule>> ParseRules(
    absl::string_view text, const SchemaRegistry& schemas = CoreSchemas());

}  // namespace graft

#endif  // GRAFT_REWRITER_RULE_FILE_H_
