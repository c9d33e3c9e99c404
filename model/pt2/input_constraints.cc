#include "graft/model/pt2/input_constraints.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/abridge.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"

namespace graft::pt2 {
namespace {

using Quantity = InputConstraints::Quantity;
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

  std::optional<int64_t> Evaluate(const Expression& expression) const {
    return expression.EvaluateSize(
        [this](const std::string& symbol) -> std::optional<int64_t> {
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
    const auto at = [&](int64_t value) -> std::optional<absl::int128> {
      return site.expected.EvaluateSize(
          [value](const std::string&) { return std::optional(value); });
    };
    const std::optional<absl::int128> zero = at(0), one = at(1), two = at(2);
    if (!zero || !one || !two || *one == *zero || *two - *one != *one - *zero) {
      return;
    }
    values_[*symbols.begin()] =
        static_cast<int64_t>((site.given - *zero) / (*one - *zero));
  }

  absl::flat_hash_map<std::string, int64_t> values_;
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
  const bool has_min = range.least() > 0;
  // One without a value is of a size that depends on data. The graph checks it.
  const std::optional<int64_t> value = solution.Evaluate(range.size);
  if (!value || ((!has_min || *value >= *range.min) &&
                 (!range.max || *value <= *range.max))) {
    return absl::OkStatus();
  }
  const auto site = std::ranges::find_if(sites, [&](const Site& candidate) {
    return candidate.given == *value &&
           candidate.expected.Symbols() == range.size.Symbols();
  });
  return absl::InvalidArgumentError(absl::StrCat(
      site == sites.end()
          ? absl::StrCat("the inputs make ", range.size.ToInfix(), " ", *value)
          : site->Describe(),
      ", but the model was exported for ",
      has_min ? absl::StrCat(*range.min, " <= ") : "", range.size.ToInfix(),
      range.max ? absl::StrCat(" <= ", *range.max) : "",
      "; export it again with a wider torch.export.Dim"));
}

std::optional<int64_t> Measure(const Quantity& quantity, const Inputs& inputs) {
  const auto found = inputs.find(quantity.input);
  if (found == inputs.end()) return std::nullopt;
  const c10::IValue& input = *found->second;
  if (quantity.kind == Quantity::Kind::kValue) {
    return input.isInt() ? std::optional(input.toInt()) : std::nullopt;
  }
  if (!input.isTensor()) return std::nullopt;
  const at::Tensor& tensor = input.toTensor();
  if (quantity.kind == Quantity::Kind::kOffset) return tensor.storage_offset();
  if (quantity.dimension < 0 || quantity.dimension >= tensor.dim()) {
    return std::nullopt;
  }
  return quantity.kind == Quantity::Kind::kSize
             ? tensor.size(quantity.dimension)
             : tensor.stride(quantity.dimension);
}

std::string OneLine(absl::string_view code) {
  std::string line = Abridged(code);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  return line;
}

// The export is proof that its own sizes meet whatever `unknown` demands.
absl::Status CheckExportedSizes(const InputConstraints& constraints,
                                const std::vector<Site>& sites,
                                absl::string_view unknown) {
  for (const Site& site : sites) {
    const auto input = constraints.exported.find(site.input);
    const size_t index = std::max<int64_t>(site.dimension, 0);
    const bool known = input != constraints.exported.end() &&
                       index < input->second.sizes.size();
    const int64_t size =
        known ? input->second.sizes[index] : ExportedInput::kUnknown;
    if (size == site.given && known) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        site.Describe(), ", but graft cannot evaluate the model's condition ",
        OneLine(unknown),
        ", and so runs it only at the sizes it was exported with",
        size == ExportedInput::kUnknown ? "" : absl::StrCat(", here ", size),
        "; export it again on such inputs"));
  }
  return absl::OkStatus();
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
    const std::optional<int64_t> expected = solution.Evaluate(site.expected);
    if (!expected) {
      ABSL_RETURN_IF_ERROR(
          CheckExportedSizes(*this, sites, site.expected.ToInfix()));
    } else if (*expected != site.given) {
      return absl::InvalidArgumentError(absl::StrCat(
          site.Describe(), ", but the model was exported for ",
          site.expected.ToInfix(), ", such as ", *expected, " here"));
    }
  }
  for (const Range& range : ranges) {
    ABSL_RETURN_IF_ERROR(CheckRange(range, sites, solution));
  }
  const auto measure = [&](const std::string& symbol) {
    return Measure(quantities.at(symbol), by_name);
  };
  for (const Guard& guard : guards) {
    const std::optional<PythonNumber> holds =
        guard.condition ? guard.condition->Evaluate(measure) : std::nullopt;
    if (!holds) {
      ABSL_RETURN_IF_ERROR(CheckExportedSizes(*this, sites, guard.code));
    }
    if (!holds || IsTrue(*holds)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the model was exported for inputs where ", OneLine(guard.code),
        ", and these are not; export it again on such inputs"));
  }
  return absl::OkStatus();
}

void InputConstraints::Arrange(const Graph& graph,
                               absl::Span<c10::IValue> inputs) const {
  const std::vector<Value*> declared = graph.inputs();
  for (size_t i = 0; i < std::min(declared.size(), inputs.size()); ++i) {
    const auto original = exported.find(declared[i]->name());
    if (original == exported.end() || !inputs[i].isTensor()) continue;
    inputs[i] = original->second.Arrange(inputs[i].toTensor(), graph);
  }
}

}  // namespace graft::pt2
