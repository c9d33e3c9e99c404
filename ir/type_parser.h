#ifndef GRAFT_IR_TYPE_PARSER_H_
#define GRAFT_IR_TYPE_PARSER_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graft/ir/lexer.h"
#include "graft/ir/type.h"

namespace graft {

// Reads what Type::ToString() writes, from a stream of tokens or a whole text.
absl::StatusOr<Type> ParseType(Lexer& lexer);
absl::StatusOr<Type> ParseType(absl::string_view text);

}  // namespace graft

#endif  // GRAFT_IR_TYPE_PARSER_H_
