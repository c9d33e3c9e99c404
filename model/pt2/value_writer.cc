#include "graft/model/pt2/value_writer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/io/file_limits.h"
#include "graft/model/pt2/literals.h"

namespace graft::pt2 {
namespace {

using Kind = Type::Kind;

// PyTorch takes 0 and 1 for special cases, never for examples of a size.
constexpr int64_t kSmallestHint = 2;

// "int", "float" or "bool", as in "as_sym_int" and "sym_int_values".
absl::string_view ScalarWord(Kind kind) {
  return kind == Kind::kInt ? "int" : kind == Kind::kFloat ? "float" : "bool";
}

bool IsScalar(Kind kind) {
  return kind == Kind::kInt || kind == Kind::kFloat || kind == Kind::kBool;
}

Json SymExpr(std::string sympy, std::optional<int64_t> hint) {
  Json spelling = Tagged("expr_str", std::move(sympy));
  spelling["hint"] = hint ? Tagged("as_int", *hint) : Json();
  return Tagged("as_expr", std::move(spelling));
}

// Wraps around, as a stride of so large a tensor means nothing.
int64_t Times(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}

Json ContiguousStrides(const Json& sizes) {
  Json::array_t strides(sizes.size());
  int64_t factor = 1;
  std::optional<int64_t> hint = 1;
  std::vector<absl::string_view> symbolic;
  for (size_t i = sizes.size(); i-- > 0;) {
    strides[i] = symbolic.empty()
                     ? Tagged("as_int", factor)
                     : SymExpr(absl::StrCat("Mul(Integer(", factor, "), ",
                                            absl::StrJoin(symbolic, ", "), ")"),
                               hint ? std::optional(Times(*hint, factor))
                                    : std::nullopt);
    const Union size(sizes[i]);
    if (size.tag == "as_int") {
      factor = Times(factor, std::max<int64_t>(Integer(size.value), 1));
      continue;
    }
    symbolic.push_back(Text(Field(size.value, "expr_str")));
    const std::optional<int64_t> size_hint = HintOf(size.value);
    hint = hint && size_hint ? std::optional(Times(*hint, *size_hint))
                             : std::nullopt;
  }
  return strides;
}

// A graph may rely on such a layout, as a view after a transpose does.
bool IsPermutedOrSpaced(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_contiguous();
}

// True if PyTorch would take `symbol` for the size of an input. It knows the
// sizes that depend on data, "u0" and "zuf0", by their names.
bool IsInputSymbol(absl::string_view symbol) {
  return !absl::StartsWith(symbol, "u") && !absl::StartsWith(symbol, "zuf") &&
         std::ranges::all_of(
             symbol, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::Status Unsavable(const Value& value, absl::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("value ", Quoted(value.name()), " ", cause));
}

}  // namespace

Kind ValueWriter::KindOf(const Argument& argument) const {
  if (const Value* value = argument.value()) return values_.at(value).kind;
  if (argument.is_none()) return Kind::kNone;
  if (argument.get_if<bool>()) return Kind::kBool;
  if (argument.get_if<int64_t>()) return Kind::kInt;
  if (argument.get_if<double>()) return Kind::kFloat;
  return argument.list() ? Kind::kList : Kind::kOther;
}

Kind ValueWriter::GuessKind(const Value& value) const {
  const Node& node = *value.node();
  if (!node.blocks().empty()) {
    const absl::Span<const Argument> results = node.blocks().back()->results();
    return value.index() < results.size() ? KindOf(results[value.index()])
                                          : Kind::kTensor;
  }
  if (const Schema* schema = node.schema()) {
    const bool number =
        schema->results.size() == 1 && schema->results[0].type == "Scalar";
    return number ? Kind::kFloat : Kind::kTensor;
  }
  // Python treats all numbers alike when it loads them.
  return node.kind() == NodeKind::kCallFunction &&
                 IsPythonFunction(node.target())
             ? Kind::kInt
             : Kind::kTensor;
}

// PyTorch wants each symbol to appear alone before it appears in an expression.
bool ValueWriter::Mention(const Expression& expression) {
  if (const std::string* symbol = expression.symbol()) {
    symbols_.insert(*symbol);
    return true;
  }
  return std::ranges::includes(symbols_, expression.Symbols());
}

Json ValueWriter::Spell(const Expression& expression) const {
  const std::optional<int64_t> hint = expression.EvaluateSize(
      [this](const std::string& symbol) -> std::optional<int64_t> {
        const auto found = hints_.find(symbol);
        if (found == hints_.end()) return std::nullopt;
        return found->second;
      });
  const bool usable =
      hint && *hint >= -kMaxTensorElements && *hint <= kMaxTensorElements;
  return SymExpr(expression.ToSympy(), usable ? hint : std::nullopt);
}

std::optional<Json> ValueWriter::KnownSize(const Dim& dim) {
  if (dim.is_static()) return Tagged("as_int", dim.size);
  if (const auto size = remainder_.sizes.find(dim.expression);
      size != remainder_.sizes.end()) {
    if (!Mention(size->second.expression)) return std::nullopt;
    return Tagged("as_expr", size->second.spelling);
  }
  const std::optional<Expression> expression =
      Expression::Parse(dim.expression);
  if (!expression || !std::ranges::all_of(expression->Symbols(),
                                          [this](const std::string& symbol) {
                                            return hints_.contains(symbol);
                                          })) {
    return std::nullopt;
  }
  return Spell(*expression);
}

Json ValueWriter::NewSymbol(int64_t hint) {
  std::string symbol;
  do {
    symbol = absl::StrCat("size", next_symbol_++);
  } while (symbols_.contains(symbol) || remainder_.sizes.contains(symbol));
  symbols_.insert(symbol);
  hints_[symbol] = std::max(hint, kSmallestHint);
  return Spell(*Expression::Parse(symbol));
}

Json ValueWriter::InputSize(const Dim& dim, std::optional<int64_t> sample) {
  if (dim.is_static()) return Tagged("as_int", dim.size);
  if (const auto size = remainder_.sizes.find(dim.expression);
      size != remainder_.sizes.end()) {
    const auto& [expression, spelling] = size->second;
    symbols_.merge(expression.Symbols());
    if (expression.symbol() && HintOf(spelling)) {
      hints_[*expression.symbol()] = *HintOf(spelling);
    }
    return Tagged("as_expr", spelling);
  }
  const std::optional<Expression> expression =
      Expression::Parse(dim.expression);
  if (!expression ||
      !std::ranges::all_of(expression->Symbols(), IsInputSymbol)) {
    return NewSymbol(sample.value_or(0));
  }
  for (const std::string& symbol : expression->Symbols()) {
    symbols_.insert(symbol);
    hints_.try_emplace(
        symbol,
        std::max(expression->symbol() ? sample.value_or(0) : 0, kSmallestHint));
  }
  return Spell(*expression);
}

std::optional<Json> ValueWriter::KnownScalar(const Value& value, bool input) {
  const auto scalar = remainder_.scalars.find(value.name());
  if (scalar == remainder_.scalars.end() ||
      scalar->second.target != value.node()->target()) {
    return std::nullopt;
  }
  const auto& [expression, spelling] = scalar->second.value;
  if (input) symbols_.merge(expression.Symbols());
  if (!Mention(expression)) return std::nullopt;
  return Tagged("as_expr", spelling);
}

absl::Status ValueWriter::DeclareInput(const Value& input,
                                       const c10::IValue* sample) {
  Type type = input.type();
  const Node& placeholder = *input.node();
  Declared& declared = values_[&input];
  declared.name = identifiers_.Fresh(input.name());
  if (!placeholder.args().empty() && input.uses().empty()) {
    declared.kind = Kind::kNone;  // A constant input, which nothing refers to.
    return absl::OkStatus();
  }
  const Type example = sample == nullptr ? Type() : TypeOf(*sample);
  declared.kind = type.kind == Kind::kUnknown ? example.kind : type.kind;
  if (declared.kind == Kind::kInt) {
    const std::optional<Json> known = KnownScalar(input, /*input=*/true);
    declared.meta =
        known ? *known
              : NewSymbol(example.kind == Kind::kInt ? sample->toInt() : 0);
    return absl::OkStatus();
  }
  if (declared.kind != Kind::kTensor && declared.kind != Kind::kUnknown) {
    return Unsavable(input, "is an input that is neither a tensor nor an int");
  }
  if (!type.dtype) type.dtype = example.dtype;
  if (!type.shape && example.shape) type.shape.emplace(example.shape->size());
  if (!type.dtype || !type.shape) {
    return Unsavable(input,
                     "is an input of unknown dtype or rank, which a .pt2 must "
                     "state; give it a type, or give the model sample inputs");
  }
  Json sizes = Json::array();
  for (size_t i = 0; i < type.shape->size(); ++i) {
    sizes.push_back(InputSize((*type.shape)[i],
                              example.rank() == type.rank()
                                  ? std::optional((*example.shape)[i].size)
                                  : std::nullopt));
  }
  // PyTorch traces again with these strides, so they must be the original ones.
  const auto original = remainder_.inputs.find(input.name());
  const bool unchanged =
      original != remainder_.inputs.end() && original->second.type == type;
  Json strides =
      unchanged ? original->second.strides : ContiguousStrides(sizes);
  if (original == remainder_.inputs.end() && example.rank() == type.rank() &&
      IsPermutedOrSpaced(sample->toTensor())) {
    strides = Json::array();
    for (const int64_t stride : sample->toTensor().strides()) {
      strides.push_back(Tagged("as_int", stride));
    }
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t dtype, WriteDType(*type.dtype));
  declared.meta = TensorMeta(dtype, std::move(sizes), std::move(strides),
                             unchanged ? original->second.offset : 0,
                             /*requires_grad=*/false);
  return absl::OkStatus();
}

void ValueWriter::DeclareState(const Value& value, const StoredTensor& stored) {
  values_[&value] = {identifiers_.Fresh(value.name()), Kind::kTensor,
                     stored.Meta(0)};
}

absl::Status ValueWriter::Declare(const Value& value) {
  const Type& type = value.type();
  Declared declared = {identifiers_.Fresh(value.name()), type.kind, {}};
  Json guesses = Json::array();
  if (type.kind == Kind::kUnknown) {
    declared.kind = GuessKind(value);
    guesses.push_back("kind");
  }
  if (declared.kind == Kind::kTensor) {
    if (!type.dtype) guesses.push_back("dtype");
    if (!type.shape) guesses.push_back("rank");
    Json sizes = Json::array();
    for (const Dim& dim : type.shape.value_or(std::vector<Dim>())) {
      std::optional<Json> size = KnownSize(dim);
      if (!size) guesses.push_back(sizes.size());
      sizes.push_back(size ? *std::move(size) : Tagged("as_int", 1));
    }
    ABSL_ASSIGN_OR_RETURN(const int64_t dtype,
                          WriteDType(type.dtype.value_or(DType::kFloat32)));
    declared.meta = TensorMeta(dtype, sizes, ContiguousStrides(sizes), 0,
                               /*requires_grad=*/false);
  } else if (IsScalar(declared.kind)) {
    const Json one = declared.kind == Kind::kInt     ? Json(1)
                     : declared.kind == Kind::kFloat ? Json(1.0)
                                                     : Json(true);
    declared.meta =
        KnownScalar(value, /*input=*/false)
            .value_or(
                Tagged(absl::StrCat("as_", ScalarWord(declared.kind)), one));
  } else if (declared.kind != Kind::kNone) {
    return Unsavable(
        value, absl::StrCat("is of type ", type.ToString(),
                            ", and a .pt2 holds only tensors and numbers; give "
                            "the call one result for each element"));
  }
  if (!guesses.empty()) guessed_[declared.name] = std::move(guesses);
  values_[&value] = std::move(declared);
  return absl::OkStatus();
}

Json ValueWriter::Define(const Value& value, Json& graph) const {
  const auto& [name, kind, meta] = values_.at(&value);
  if (kind == Kind::kNone) return Tagged("as_none", true);
  if (kind == Kind::kTensor) {
    graph["tensor_values"][name] = meta;
    return Tagged("as_tensor", Tagged("name", name));
  }
  graph[absl::StrCat("sym_", ScalarWord(kind), "_values")][name] = meta;
  return Tagged(absl::StrCat("as_sym_", ScalarWord(kind)),
                Tagged("as_name", name));
}

absl::StatusOr<Json> ValueWriter::Write(const Argument& argument) const {
  if (argument.is_literal()) return WriteLiteral(argument);
  if (argument.list() != nullptr) return WriteList(argument);
  Json unused;
  return Define(*argument.value(), unused);
}

absl::StatusOr<Json> ValueWriter::WriteList(const Argument& argument) const {
  const Argument::List& list = *argument.list();
  const auto all = [&](auto holds) { return std::ranges::all_of(list, holds); };
  const auto all_of_kinds = [&](Kind a, Kind b) {
    return all([&](const Argument& item) {
      return KindOf(item) == a || KindOf(item) == b;
    });
  };
  Json items = Json::array();
  for (const Argument& item : list) {
    ABSL_ASSIGN_OR_RETURN(items.emplace_back(), Write(item));
  }

  if (all([&](const Argument& item) { return IsScalar(KindOf(item)); })) {
    const Kind kind = all_of_kinds(Kind::kBool, Kind::kBool) ? Kind::kBool
                      : std::ranges::any_of(list, &Argument::get_if<double>)
                          ? Kind::kFloat
                          : Kind::kInt;
    for (size_t i = 0; i < list.size(); ++i) {
      if (list[i].value() != nullptr) {
        items[i] = Tagged("as_name", name(*list[i].value()));
      } else if (kind == Kind::kFloat) {
        ABSL_ASSIGN_OR_RETURN(items[i], WriteLiteral(*list[i].AsNumber()));
      } else if (kind == Kind::kInt && list[i].get_if<bool>()) {
        items[i] = Tagged("as_int", *list[i].get_if<bool>() ? 1 : 0);
      }
    }
    return Tagged(absl::StrCat("as_sym_", ScalarWord(kind), "s"),
                  std::move(items));
  }
  // PyTorch too lists numbers as tensors, among the operands of cond.
  if (all([&](const Argument& item) {
        return item.value() != nullptr && KindOf(item) != Kind::kNone;
      })) {
    for (size_t i = 0; i < list.size(); ++i) {
      items[i] = Tagged("name", name(*list[i].value()));
    }
    return Tagged("as_tensors", std::move(items));
  }
  if (all_of_kinds(Kind::kTensor, Kind::kNone)) {
    return Tagged("as_optional_tensors", std::move(items));
  }
  if (std::ranges::all_of(items, [](const Json& item) {
        return item.contains("as_tensors");
      })) {
    for (Json& item : items) item = Json(item["as_tensors"]);
    return Tagged("as_nested_tensors", std::move(items));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a .pt2 cannot hold the list ", argument.ToString(),
                   "; give its elements one type"));
}

}  // namespace graft::pt2
