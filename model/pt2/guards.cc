#include "graft/model/pt2/guards.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "graft/model/io/bytes.h"
#include "graft/model/pt2/literals.h"

namespace graft::pt2 {
namespace {

using Quantity = InputConstraints::Quantity;
using Path = std::vector<c10::IValue>;

// Takes the ending off "L['x'].size()[0]", and returns what it asks for.
Quantity TakeProperty(absl::string_view& symbol) {
  if (absl::ConsumeSuffix(&symbol, ".storage_offset()")) {
    return {.kind = Quantity::Kind::kOffset};
  }
  const size_t bracket = std::min(symbol.rfind('['), symbol.size() - 1);
  absl::string_view head = symbol.substr(0, bracket);
  const bool size = absl::ConsumeSuffix(&head, ".size()");
  int64_t dimension = 0;
  if ((!size && !absl::ConsumeSuffix(&head, ".stride()")) ||
      !absl::SimpleAtoi(absl::StripSuffix(symbol.substr(bracket + 1), "]"),
                        &dimension)) {
    return {};
  }
  symbol = head;
  return {.kind = size ? Quantity::Kind::kSize : Quantity::Kind::kStride,
          .dimension = dimension};
}

// Takes one `.field`, `['key']` or `[index]` off the front of `text`.
std::optional<c10::IValue> TakeStep(absl::string_view& text) {
  const auto take = [&text](size_t length) {
    const absl::string_view taken = text.substr(0, length);
    text.remove_prefix(taken.size());
    return taken;
  };
  if (absl::ConsumePrefix(&text, ".")) {
    return std::string(take(text.find_first_of(".[")));
  }
  if (!absl::ConsumePrefix(&text, "[") || text.empty()) return std::nullopt;
  std::optional<c10::IValue> step;
  if (const char quote = text.front(); quote == '\'' || quote == '"') {
    take(1);
    size_t end = 0;
    while (end < text.size() && text[end] != quote) {
      end += text[end] == '\\' ? 2 : 1;
    }
    if (std::string key; absl::CUnescape(take(end), &key)) step = key;
    take(1);
  } else if (int64_t index = 0;
             absl::SimpleAtoi(take(text.find(']')), &index)) {
    step = index;
  }
  return absl::ConsumePrefix(&text, "]") ? step : std::nullopt;
}

std::optional<Path> ParsePath(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "L")) return std::nullopt;
  Path path;
  while (!text.empty()) {
    std::optional<c10::IValue> step = TakeStep(text);
    if (!step) return std::nullopt;
    path.push_back(*std::move(step));
  }
  if (path.empty() || !path[0].isString()) return std::nullopt;
  return path;
}

// The position among the graph's inputs of what `path` reaches.
std::optional<size_t> InputAt(Path path, const TreeSpec& arguments) {
  const std::string root = path[0].toStringRef();
  if (arguments.FindChild(path[0]) || path.size() < 2) {
    return arguments.FindLeaf(path);
  }
  path.erase(path.begin());
  if (path[0].isInt()) {
    // Strict export counts the leaves of all arguments.
    if (root == "flat_args" && path.size() == 1) return path[0].toInt();
    // The archive calls the first of `*args` "args_0".
    path[0] = absl::StrCat(root, "_", path[0].toInt());
  }
  // What is left is one of `**kwargs`, which goes by its own name.
  return arguments.FindLeaf(path);
}

std::optional<Quantity> QuantityOf(absl::string_view symbol,
                                   const TreeSpec& arguments,
                                   absl::Span<Value* const> inputs) {
  Quantity quantity = TakeProperty(symbol);
  std::optional<Path> path = ParsePath(symbol);
  const std::optional<size_t> position =
      path ? InputAt(*std::move(path), arguments) : std::nullopt;
  if (!position || *position >= inputs.size()) return std::nullopt;
  quantity.input = inputs[*position]->name();
  return quantity;
}

std::string Spell(const Quantity& quantity, absl::string_view argument) {
  std::string root = absl::StrCat("L['", argument, "']");
  switch (quantity.kind) {
    case Quantity::Kind::kSize:
      return absl::StrCat(root, ".size()[", quantity.dimension, "]");
    case Quantity::Kind::kStride:
      return absl::StrCat(root, ".stride()[", quantity.dimension, "]");
    case Quantity::Kind::kOffset:
      return root + ".storage_offset()";
    case Quantity::Kind::kValue:
      break;
  }
  return root;
}

// An example that was cropped from a larger tensor has that one's sizes for
// strides. Unless a guard equates them with something, they are in guards only
// to say that the rows have gaps, which ExportedInput::Arrange() sees to.
bool IsAboutBase(const Json& guard) {
  return absl::StrContains(Text(guard), "._base.");
}

// A bound beyond 64 bits is none.
std::optional<int64_t> Bound(const Json& range, absl::string_view name) {
  const Json* number = OptionalField(range, name);
  if (number == nullptr || IsBeyondInt64(*number)) return std::nullopt;
  return Integer(*number);
}

// What a SymInt was in the export.
int64_t ExportedNumber(const Json& sym_int) {
  const Union number(sym_int);
  return number.tag == "as_int"
             ? Integer(number.value)
             : HintOf(number.value).value_or(ExportedInput::kUnknown);
}

}  // namespace

ExportedInput ReadExportedInput(const Json& meta) {
  ExportedInput input;
  for (const Json& size : Items(Field(meta, "sizes"))) {
    input.sizes.push_back(ExportedNumber(size));
  }
  for (const Json& stride : Items(Field(meta, "strides"))) {
    input.strides.push_back(ExportedNumber(stride));
  }
  if (const Json* offset = OptionalField(meta, "storage_offset")) {
    input.offset = std::max<int64_t>(ExportedNumber(*offset), 0);
  }
  return input;
}

absl::Status FixUnreadableSizes(const ExportedInput& exported, Type& type) {
  if (!type.shape || type.shape->size() != exported.sizes.size()) {
    return absl::OkStatus();
  }
  for (size_t i = 0; Dim& dim : *type.shape) {
    const int64_t size = exported.sizes[i++];
    if (dim.is_static() || !dim.expression.empty()) continue;
    if (size < 0) {
      return absl::UnimplementedError(
          "graft cannot read one of its sizes; export the model with that "
          "dimension static");
    }
    dim = Dim::Static(size);
  }
  return absl::OkStatus();
}

void ReadGuards(const Json& program, const TreeSpec& arguments,
                const Graph& graph, InputConstraints& constraints) {
  for (const auto& [key, range] :
       Members(Field(program, "range_constraints"))) {
    if (std::optional<Expression> size = Expression::Parse(key)) {
      constraints.ranges.push_back(
          {*std::move(size), Bound(range, "min_val"), Bound(range, "max_val")});
    } else {
      constraints.guards.push_back({"the range of " + key, std::nullopt});
    }
  }
  const Json* guards = OptionalField(program, "guards_code");
  if (guards == nullptr) return;
  const std::vector<Value*> inputs = graph.inputs();
  const bool bases_are_strides =
      std::ranges::none_of(Items(*guards), [](const Json& code) {
        return IsAboutBase(code) && absl::StrContains(Text(code), "==");
      });
  for (const Json& code : Items(*guards)) {
    if (bases_are_strides && IsAboutBase(code)) continue;
    std::optional<Expression> condition = Expression::Parse(Text(code));
    for (const std::string& symbol :
         condition ? condition->Symbols() : std::set<std::string>()) {
      if (constraints.quantities.contains(symbol)) continue;
      if (auto quantity = QuantityOf(symbol, arguments, inputs)) {
        constraints.quantities[symbol] = *std::move(quantity);
      } else {
        condition.reset();
      }
    }
    constraints.guards.push_back({Text(code), std::move(condition)});
  }
}

absl::StatusOr<Json> GuardsOnFlatInputs(const InputConstraints& constraints,
                                        const Graph& graph,
                                        absl::Span<const std::string> names) {
  absl::flat_hash_map<absl::string_view, absl::string_view> arguments;
  for (size_t i = 0; const Value* input : graph.inputs()) {
    arguments[input->name()] = names[i++];
  }
  Json codes = Json::array();
  for (const auto& [code, condition] : constraints.guards) {
    const std::set<std::string> symbols =
        condition ? condition->Symbols() : std::set<std::string>();
    std::vector<std::pair<absl::string_view, std::string>> renamed;
    for (const std::string& symbol : symbols) {
      const Quantity& quantity = constraints.quantities.at(symbol);
      if (const auto argument = arguments.find(quantity.input);
          argument != arguments.end()) {
        renamed.emplace_back(symbol, Spell(quantity, argument->second));
      }
    }
    if (condition && renamed.empty()) continue;  // Its inputs are all gone.
    if (!condition || renamed.size() < symbols.size()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "its inputs have changed, and its guard ", Quoted(code),
          " cannot be stated of the new ones; keep the inputs, or export the "
          "model with static sizes"));
    }
    codes.push_back(absl::StrReplaceAll(code, renamed));
  }
  return codes;
}

}  // namespace graft::pt2
