#include "graft/model/pt2/input_constraints.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"

namespace graft::pt2 {
namespace {

using Number = Expression::Number;
using Inputs = absl::flat_hash_map<absl::string_view, const c10::IValue*>;

// A symbolic size of an input, or a dynamic integer input, and what came for
// it.
struct Site {
  std::string Describe() const {
    return dimension < 0 ? absl::StrCat("input '", input, "' is ", given)
                         : absl::StrCat("input '", input, "' has size ", given,
                                        " in dimension ", dimension);
  }

  absl::string_view input;
  int64_t dimension;  // -1 for an integer.
  Expression expected;
  int64_t given;
};

// The values of the symbols, as the inputs imply them.
class Solution {
 public:
  explicit Solution(const std::vector<Site>& sites) {
    for (const Site& site : sites) {
      if (const std::string* symbol = site.expected.symbol()) {
        values_.try_emplace(*symbol, site.given);
      }
    }
    for (const Site& site : sites) SolveLinear(site);
  }

  std::optional<Number> Evaluate(const Expression& expression) const {
    return expression.Evaluate(
        [this](const std::string& symbol) -> std::optional<Number> {
          const auto found = values_.find(symbol);
          if (found == values_.end()) return std::nullopt;
          return found->second;
        });
  }

 private:
  // A derived dimension, a*s + b, may be all that says what s is.
  void SolveLinear(const Site& site) {
    const std::set<std::string> symbols = site.expected.Symbols();
    if (symbols.size() != 1 || values_.contains(*symbols.begin())) return;
    const auto at = [&](Number value) {
      return site.expected.Evaluate(
          [value](const std::string&) { return std::optional(value); });
    };
    const std::optional<Number> zero = at(0), one = at(1), two = at(2);
    if (!zero || !one || !two || *one == *zero || *two - *one != *one - *zero) {
      return;
    }
    values_[*symbols.begin()] =
        std::floor((site.given - *zero) / (*one - *zero));
  }

  absl::flat_hash_map<std::string, Number> values_;
};

absl::Status CheckConstant(const Value& input, const c10::IValue& given) {
  const Node& placeholder = *input.node();
  // One that the graph reads is a true default, not a constant.
  if (placeholder.args().empty() || !input.uses().empty()) {
    return absl::OkStatus();
  }
  const Argument& constant = placeholder.arg(0);
  const std::optional<Argument> literal = ToLiteral(given);
  if (literal &&
      (*literal == constant ||
       (literal->AsNumber() && literal->AsNumber() == constant.AsNumber()))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("input '", input.name(), "' is ",
                   literal ? literal->ToString() : "a " + given.tagKind(),
                   ", but the model was exported for ", constant.ToString(),
                   " alone; export it again for another value"));
}

void AppendSizes(const Value& input, const at::Tensor& given,
                 std::vector<Site>& sites) {
  if (input.type().rank() != given.dim()) return;
  for (int64_t i = 0; i < given.dim(); ++i) {
    const Dim& dim = (*input.type().shape)[i];
    if (dim.expression.empty()) continue;
    if (std::optional<Expression> size = Expression::Parse(dim.expression)) {
      sites.push_back({input.name(), i, *std::move(size), given.size(i)});
    }
  }
}

absl::Status CheckRange(const InputConstraints::Range& range,
                        const std::vector<Site>& sites,
                        const Solution& solution) {
  // torch.export assumes sizes of 2 or more, but lets 0 and 1 through.
  const bool has_min = range.min.value_or(0) > 2;
  const std::optional<Number> value = solution.Evaluate(range.size);
  if (!value || ((!has_min || *value >= *range.min) &&
                 (!range.max || *value <= *range.max))) {
    return absl::OkStatus();
  }
  const auto site = std::ranges::find_if(sites, [&](const Site& candidate) {
    return candidate.given == *value &&
           candidate.expected.Symbols() == range.size.Symbols();
  });
  return absl::InvalidArgumentError(absl::StrCat(
      site == sites.end() ? absl::StrFormat("the inputs make %s %.0f",
                                            range.size.ToInfix(), *value)
                          : site->Describe(),
      ", but the model was exported for ",
      has_min ? absl::StrCat(*range.min, " <= ") : "", range.size.ToInfix(),
      range.max ? absl::StrCat(" <= ", *range.max) : "",
      "; export it again with a wider torch.export.Dim"));
}

// The value of "L['n']", "L['x'].size()[0]" or "L['x'].stride()[0]".
std::optional<Number> LookUp(absl::string_view name,
                             const InputConstraints& constraints,
                             const Inputs& inputs) {
  const auto find = [&](absl::string_view path) -> const c10::IValue* {
    const auto named = constraints.input_by_path.find(path);
    if (named == constraints.input_by_path.end()) return nullptr;
    const auto input = inputs.find(named->second);
    return input == inputs.end() ? nullptr : input->second;
  };
  if (const c10::IValue* number = find(name); number && number->isInt()) {
    return number->toInt();
  }
  const size_t dot = name.rfind('.');
  const c10::IValue* input = find(name.substr(0, dot));
  if (dot == absl::string_view::npos || !input || !input->isTensor()) {
    return std::nullopt;
  }
  const at::Tensor& tensor = input->toTensor();
  absl::string_view property = name.substr(dot + 1);
  const bool size = absl::ConsumePrefix(&property, "size()[");
  int64_t dimension = 0;
  if ((!size && !absl::ConsumePrefix(&property, "stride()[")) ||
      !absl::SimpleAtoi(absl::StripSuffix(property, "]"), &dimension) ||
      dimension < 0 || dimension >= tensor.dim()) {
    return std::nullopt;
  }
  return size ? tensor.size(dimension) : tensor.stride(dimension);
}

}  // namespace

absl::Status InputConstraints::Check(
    const Graph& graph, absl::Span<const c10::IValue> inputs) const {
  const std::vector<Value*> declared = graph.inputs();
  Inputs by_name;
  std::vector<Site> sites;
  for (size_t i = 0; i < std::min(declared.size(), inputs.size()); ++i) {
    const Value& input = *declared[i];
    by_name[input.name()] = &inputs[i];
    ABSL_RETURN_IF_ERROR(CheckConstant(input, inputs[i]));
    if (inputs[i].isTensor()) AppendSizes(input, inputs[i].toTensor(), sites);
    if (const auto integer = integer_inputs.find(input.name());
        integer != integer_inputs.end() && inputs[i].isInt()) {
      sites.push_back({input.name(), -1, integer->second, inputs[i].toInt()});
    }
  }

  const Solution solution(sites);
  for (const Site& site : sites) {
    const std::optional<Number> expected = solution.Evaluate(site.expected);
    if (!expected || *expected == site.given) continue;
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s, but the model was exported for %s, such as %.0f here",
        site.Describe(), site.expected.ToInfix(), *expected));
  }
  for (const Range& range : ranges) {
    ABSL_RETURN_IF_ERROR(CheckRange(range, sites, solution));
  }
  for (const Guard& guard : guards) {
    const std::optional<Number> holds = guard.condition.Evaluate(
        [&](const std::string& name) { return LookUp(name, *this, by_name); });
    if (holds != Number{0}) continue;
    std::string code = guard.code;
    std::ranges::replace(code, '\n', ' ');
    return absl::InvalidArgumentError(
        absl::StrCat("the model was exported for inputs where ", code,
                     ", and these are not; export it again on such inputs"));
  }
  return absl::OkStatus();
}

}  // namespace graft::pt2
