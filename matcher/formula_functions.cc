// The functions and operators of formulas: FindFormulaFunction().

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/matcher/formula_tree.h"
#include "graft/matcher/predicates.h"
#include "graft/matcher/strides.h"
#include "graft/matcher/weight_evaluator.h"

namespace graft {
namespace {

using Terms = absl::Span<const Term>;
using Scope = const FormulaScope&;
using Result = absl::StatusOr<Term>;

absl::Status IsNot(const Term& term, absl::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat(term.ToString(), " is not ", what));
}

Term Lacks(const Term& term, absl::string_view what) {
  return Term::Unknown(absl::StrCat(term.ToString(), " has no known ", what));
}

// For an operand that is not `what`. The same input of a pattern may be a
// number in one match and a tensor or None in the next, which is no error.
Result Unsuited(const Term& term, absl::string_view what) {
  if (term.is_dynamic() || (!term.is_list() && term.argument.is_none())) {
    return Term::Unknown(
        absl::StrCat(term.ToString(), " is not known to be ", what));
  }
  return IsNot(term, what);
}

const Type& TypeOf(const Term& term) {
  static const absl::NoDestructor<Type> kUnknown;
  return term.value() != nullptr ? term.value()->type() : *kUnknown;
}

// Numbers.

Result Checked(absl::int128 number) {
  if (number < std::numeric_limits<int64_t>::min() ||
      number > std::numeric_limits<int64_t>::max()) {
    return absl::InvalidArgumentError("the result does not fit in 64 bits");
  }
  return Term::Of(static_cast<int64_t>(number));
}

// Applies `apply` if all the operands are numbers.
template <typename Apply>
Result OnNumbers(Terms terms, Apply apply) {
  for (const Term& term : terms) {
    if (!term.argument.AsNumber()) return Unsuited(term, "a number");
  }
  return apply(*terms.front().argument.AsNumber(),
               *terms.back().argument.AsNumber());
}

template <typename Operation>
Result Arithmetic(Terms terms, Scope) {
  const std::optional<int64_t> a = terms[0].argument.AsInt();
  const std::optional<int64_t> b = terms[1].argument.AsInt();
  if (a && b) return Checked(Operation()(absl::int128(*a), absl::int128(*b)));
  return OnNumbers(
      terms, [](double x, double y) { return Term::Of(Operation()(x, y)); });
}

Result Add(Terms terms, Scope scope) {
  if (!terms[0].is_list() || !terms[1].is_list()) {
    return Arithmetic<std::plus<>>(terms, scope);
  }
  Term joined = terms[0];
  absl::c_copy(terms[1].items, std::back_inserter(joined.items));
  return joined;
}

absl::Status DividesByZero() {
  return absl::InvalidArgumentError("it divides by zero");
}

Result Divide(Terms terms, Scope) {
  return OnNumbers(terms, [](double a, double b) -> Result {
    if (b == 0) return DividesByZero();
    return Term::Of(a / b);
  });
}

template <bool kRemainder>
Result DivideIntegers(Terms terms, Scope) {
  for (const Term& term : terms) {
    if (!term.argument.AsInt()) return Unsuited(term, "an integer");
  }
  const absl::int128 a = *terms[0].argument.AsInt();
  const absl::int128 b = *terms[1].argument.AsInt();
  if (b == 0) return DividesByZero();
  const absl::int128 remainder = (a % b + b) % b;
  return Checked(kRemainder ? remainder : (a - remainder) / b);
}

template <typename Order>
Result Compare(Terms terms, Scope) {
  const std::optional<int64_t> a = terms[0].argument.AsInt();
  const std::optional<int64_t> b = terms[1].argument.AsInt();
  if (a && b) return Term::Of(Order()(*a, *b));
  return OnNumbers(terms,
                   [](double x, double y) { return Term::Of(Order()(x, y)); });
}

Result Abs(Terms terms, Scope) {
  if (const std::optional<int64_t> number = terms[0].argument.AsInt()) {
    return Checked(*number < 0 ? -absl::int128(*number) : *number);
  }
  return OnNumbers(terms,
                   [](double x, double) { return Term::Of(std::abs(x)); });
}

Result Sqrt(Terms terms, Scope) {
  return OnNumbers(terms,
                   [](double x, double) { return Term::Of(std::sqrt(x)); });
}

Result ToFloat(Terms terms, Scope) {
  return OnNumbers(terms, [](double x, double) { return Term::Of(x); });
}

// Equality and lists.

Term Undecided(const Term& a, const Term& b) {
  return Term::Unknown(absl::StrCat("only a run would tell ", a.ToString(),
                                    " from ", b.ToString()));
}

template <bool kWanted>
Result Equal(Terms terms, Scope) {
  const std::optional<bool> equal = AreEqual(terms[0], terms[1]);
  return equal ? Term::Of(*equal == kWanted) : Undecided(terms[0], terms[1]);
}

Result In(Terms terms, Scope) {
  if (!terms[1].is_list()) return Unsuited(terms[1], "a list");
  Term found = Term::Of(false);
  for (const Term& item : terms[1].items) {
    const std::optional<bool> equal = AreEqual(terms[0], item);
    if (equal == true) return Term::Of(true);
    if (!equal) found = Undecided(terms[0], item);
  }
  return found;
}

Result Element(const Term& list, const Term& position) {
  if (list.is_unknown()) return list;
  if (!list.is_list()) return Unsuited(list, "a list");
  const std::optional<int64_t> index = position.argument.AsInt();
  if (!index) return Unsuited(position, "an integer");
  const int64_t length = std::ssize(list.items);
  if (*index < -length || *index >= length) {
    return Term::Unknown(
        absl::StrCat(list.ToString(), " has no element ", *index));
  }
  return list.items[*index < 0 ? *index + length : *index];
}

Result Index(Terms terms, Scope) { return Element(terms[0], terms[1]); }

Result Slice(Terms terms, Scope) {
  if (!terms[0].is_list()) return Unsuited(terms[0], "a list");
  const std::vector<Term>& items = terms[0].items;
  const int64_t length = std::ssize(items);
  std::array<int64_t, 2> ends = {0, length};
  for (size_t i = 0; i < ends.size(); ++i) {
    const Term& end = terms[i + 1];
    if (!end.is_list() && end.argument.is_none()) continue;
    const std::optional<int64_t> index = end.argument.AsInt();
    if (!index) return Unsuited(end, "an integer");
    ends[i] =
        std::clamp<int64_t>(*index < 0 ? *index + length : *index, 0, length);
  }
  return Term::List(
      {items.begin() + ends[0], items.begin() + std::max(ends[0], ends[1])});
}

Result Length(Terms terms, Scope) {
  if (!terms[0].is_list()) return Unsuited(terms[0], "a list");
  return Term::Of(static_cast<int64_t>(terms[0].items.size()));
}

template <typename Operation, int kStart>
Result Reduce(Terms terms, Scope scope) {
  if (!terms[0].is_list()) return Unsuited(terms[0], "a list");
  Term total = Term::Of(kStart);
  for (const Term& item : terms[0].items) {
    ABSL_ASSIGN_OR_RETURN(total, Arithmetic<Operation>({total, item}, scope));
    if (total.is_unknown()) break;
  }
  return total;
}

// Types.

Result Size(Terms terms, Scope) {
  const std::optional<std::vector<Dim>>& shape = TypeOf(terms[0]).shape;
  if (!shape) return Lacks(terms[0], "shape");
  Term sizes = Term::List({});
  for (const Dim& dim : *shape) {
    sizes.items.push_back(dim.is_static()
                              ? Term::Of(dim.size)
                              : Term{.kind = Term::Kind::kDynamicSize,
                                     .argument = terms[0].argument,
                                     .text = dim.expression,
                                     .axis = std::ssize(sizes.items)});
  }
  return terms.size() == 1 ? sizes : Element(sizes, terms[1]);
}

// `rank(%x, 4)` is short for `rank(%x) == 4`.
template <typename T>
Result Fact(const std::optional<T>& fact, absl::string_view what, Terms terms,
            Scope scope) {
  if (!fact) return Lacks(terms[0], what);
  if (terms.size() == 1) return Term::Of(*fact);
  return Equal<true>({Term::Of(*fact), terms[1]}, scope);
}

Result Rank(Terms terms, Scope scope) {
  return Fact(TypeOf(terms[0]).rank(), "rank", terms, scope);
}

Result DTypeOf(Terms terms, Scope scope) {
  return Fact(TypeOf(terms[0]).dtype, "dtype", terms, scope);
}

Result Floating(Terms terms, Scope) {
  const std::optional<DType> dtype = TypeOf(terms[0]).dtype;
  return dtype ? Term::Of(IsFloatingPoint(*dtype)) : Lacks(terms[0], "dtype");
}

const SchemaRegistry& SchemasOf(Scope scope) {
  return scope.match.root()->parent()->graph().schemas();
}

absl::Status NeedsLibTorch() {
  return absl::FailedPreconditionError(
      "it needs a graph with DispatcherSchemas(), such as a loaded model's");
}

absl::StatusOr<std::optional<Layout>> LayoutOf(const Term& term, Scope scope) {
  const auto* runner = dynamic_cast<const TrialRunner*>(&SchemasOf(scope));
  if (runner == nullptr) return NeedsLibTorch();
  if (!TypeOf(term).shape) return std::nullopt;
  return FindLayout(*term.value(), *runner);
}

Result Stride(Terms terms, Scope scope) {
  ABSL_ASSIGN_OR_RETURN(const auto layout, LayoutOf(terms[0], scope));
  if (!layout) return Lacks(terms[0], "strides");
  Term strides = Term::List({});
  for (const std::optional<int64_t> stride : layout->strides) {
    strides.items.push_back(stride ? Term::Of(*stride)
                                   : Lacks(terms[0], "fixed stride there"));
  }
  return terms.size() == 1 ? strides : Element(strides, terms[1]);
}

Result Contiguous(Terms terms, Scope scope) {
  ABSL_ASSIGN_OR_RETURN(const auto layout, LayoutOf(terms[0], scope));
  return layout ? Term::Of(layout->contiguous) : Lacks(terms[0], "strides");
}

// Values.

template <Predicate (*kMake)()>
Result Passes(Terms terms, Scope scope) {
  if (!terms[0].is_list()) {
    return Term::Of(terms[0].kind == Term::Kind::kArgument &&
                    kMake().test(terms[0].argument, scope.effects));
  }
  return Term::Of(absl::c_all_of(terms[0].items, [&](const Term& item) {
    return Passes<kMake>({item}, scope)->argument.AsBool() == true;
  }));
}

Result IsNumber(Terms terms, Scope) {
  return Term::Of(terms[0].argument.AsNumber().has_value());
}

template <bool kHighest>
Result Extreme(Terms terms, Scope scope) {
  if (terms[0].argument.AsNumber()) return terms[0];
  if (terms[0].value() == nullptr ||
      !IsWeight().test(terms[0].argument, scope.effects)) {
    return Lacks(terms[0], "elements");
  }
  const auto* evaluator =
      dynamic_cast<const WeightEvaluator*>(&SchemasOf(scope));
  if (evaluator == nullptr) return NeedsLibTorch();
  const std::optional<WeightEvaluator::Range> range =
      evaluator->RangeOf(*terms[0].value());
  if (!range) return Lacks(terms[0], "elements");
  return Term::Of(kHighest ? range->highest : range->lowest);
}

constexpr auto kFunctions = std::to_array<FormulaFunction>({
    {"!=", 2, 2, Equal<false>},
    {"*", 2, 2, Arithmetic<std::multiplies<>>},
    {"+", 2, 2, Add},
    {"-", 2, 2, Arithmetic<std::minus<>>},
    {"/", 2, 2, Divide},
    {"//", 2, 2, DivideIntegers<false>},
    {"<", 2, 2, Compare<std::less<>>},
    {"<=", 2, 2, Compare<std::less_equal<>>},
    {"==", 2, 2, Equal<true>},
    {">", 2, 2, Compare<std::greater<>>},
    {">=", 2, 2, Compare<std::greater_equal<>>},
    {"[:]", 3, 3, Slice},
    {"[]", 2, 2, Index},
    {"abs", 1, 1, Abs},
    {"and", 2, 2, nullptr},
    {"constant", 1, 1, Passes<IsConstant>},
    {"contiguous", 1, 1, Contiguous},
    {"dtype", 1, 2, DTypeOf},
    {"each", 1, 1, nullptr},
    {"first", 1, 1, nullptr},
    {"float", 1, 1, ToFloat},
    {"floating", 1, 1, Floating},
    {"in", 2, 2, In},
    {"len", 1, 1, Length},
    {"literal", 1, 1, Passes<IsLiteral>},
    {"max", 1, 1, Extreme<true>},
    {"min", 1, 1, Extreme<false>},
    {"mod", 2, 2, DivideIntegers<true>},
    {"not", 1, 1, nullptr},
    {"number", 1, 1, IsNumber},
    {"one_user", 1, 1, Passes<HasOneUser>},
    {"or", 2, 2, nullptr},
    {"present", 1, 1, nullptr},
    {"product", 1, 1, Reduce<std::multiplies<>, 1>},
    {"rank", 1, 2, Rank},
    {"size", 1, 2, Size},
    {"sqrt", 1, 1, Sqrt},
    {"stride", 1, 2, Stride},
    {"sum", 1, 1, Reduce<std::plus<>, 0>},
    {"weight", 1, 1, Passes<IsWeight>},
});

}  // namespace

const FormulaFunction* FindFormulaFunction(absl::string_view name) {
  const auto* found =
      std::ranges::find(kFunctions, name, &FormulaFunction::name);
  return found == kFunctions.end() ? nullptr : found;
}

}  // namespace graft
