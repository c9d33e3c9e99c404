// What a formula, or a part of one, evaluates to.

#ifndef GRAFT_MATCHER_TERM_H_
#define GRAFT_MATCHER_TERM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graft/ir/argument.h"

namespace graft {

struct Term {
  enum class Kind : uint8_t {
    kUnknown,      // The graph does not say; `text` tells what is missing.
    kArgument,     // A value of the graph, or a literal other than a list.
    kDynamicSize,  // Axis `axis` of `argument`; `text` is its expression.
    kList,
  };

  static Term Of(const Argument& argument);
  static Term Unknown(std::string why);
  static Term List(std::vector<Term> items);

  bool is_unknown() const { return kind == Kind::kUnknown; }
  bool is_list() const { return kind == Kind::kList; }
  // Null unless the term itself is a value of the graph.
  Value* value() const {
    return kind == Kind::kArgument ? argument.value() : nullptr;
  }
  // True if only a run of the model would give all of it.
  bool is_dynamic() const;
  std::string ToString() const;

  Kind kind = Kind::kUnknown;
  Argument argument = {};
  std::string text = {};
  int64_t axis = 0;
  std::vector<Term> items = {};
};

// Empty if that depends on what only a run would tell. Numbers are compared as
// in Python, and two tensors are equal if they are one value of the graph.
std::optional<bool> AreEqual(const Term& a, const Term& b);

}  // namespace graft

#endif  // GRAFT_MATCHER_TERM_H_
