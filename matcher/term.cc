#include "graft/matcher/term.h"

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/node.h"

namespace graft {
namespace {

bool IsTensor(const Term& term) {
  return term.value() != nullptr && term.value()->type().is_tensor();
}

bool IsNone(const Term& term) {
  return term.kind == Term::Kind::kArgument && term.argument.is_none();
}

// An optional of TorchScript's, or a value without a type, may be None.
bool IsNeverNone(const Term& term) {
  if (term.value() == nullptr) return true;
  const Type::Kind kind = term.value()->type().kind;
  return kind != Type::Kind::kUnknown && kind != Type::Kind::kOther &&
         kind != Type::Kind::kNone;
}

std::optional<bool> AreEqualLists(const Term& a, const Term& b) {
  if (a.items.size() != b.items.size()) return false;
  std::optional<bool> all = true;
  for (size_t i = 0; i < a.items.size(); ++i) {
    const std::optional<bool> equal = AreEqual(a.items[i], b.items[i]);
    if (equal == false) return false;
    if (!equal) all.reset();
  }
  return all;
}

}  // namespace

Term Term::Of(const Argument& argument) {
  if (argument.list() == nullptr) {
    return {.kind = Kind::kArgument, .argument = argument};
  }
  std::vector<Term> items;
  for (const Argument& item : *argument.list()) items.push_back(Of(item));
  return List(std::move(items));
}

Term Term::Unknown(std::string why) { return {.text = std::move(why)}; }

Term Term::List(std::vector<Term> items) {
  return {.kind = Kind::kList, .items = std::move(items)};
}

bool Term::is_dynamic() const {
  if (is_list()) return absl::c_any_of(items, std::mem_fn(&Term::is_dynamic));
  return kind != Kind::kArgument || value() != nullptr;
}

std::string Term::ToString() const {
  if (kind == Kind::kArgument) return argument.ToString();
  if (!is_list()) return is_unknown() || text.empty() ? "?" : text;
  const auto append = [](std::string* out, const Term& item) {
    out->append(item.ToString());
  };
  return absl::StrCat("[", absl::StrJoin(items, ", ", append), "]");
}

std::optional<bool> AreEqual(const Term& a, const Term& b) {
  if (a.is_unknown() || b.is_unknown()) return std::nullopt;
  if (a.is_list() && b.is_list()) return AreEqualLists(a, b);
  if (a.kind == b.kind && a.is_dynamic() &&
      ((a.argument == b.argument && a.axis == b.axis) ||
       (!a.text.empty() && a.text == b.text))) {
    return true;
  }
  if ((IsNone(a) && !IsNone(b) && IsNeverNone(b)) ||
      (IsNone(b) && !IsNone(a) && IsNeverNone(a)) ||
      (IsTensor(a) && IsTensor(b))) {
    return false;
  }
  if (a.is_dynamic() || b.is_dynamic()) return std::nullopt;
  if (a.is_list() || b.is_list()) return false;
  const bool are_integers = a.argument.AsInt() && b.argument.AsInt();
  if (!are_integers && a.argument.AsNumber() && b.argument.AsNumber()) {
    return a.argument.AsNumber() == b.argument.AsNumber();
  }
  return a.argument == b.argument;
}

}  // namespace graft
