#include "graft/workflows/check/python.h"

#include <c10/core/ScalarType.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graft/ir/effects.h"
#include "graft/model/constants.h"
#include "graft/workflows/check/tensors.h"

namespace graft::checking {
namespace {

// Python's keywords, and the names that the program itself uses.
constexpr absl::string_view kReserved =
    "False None True and as assert async await break class continue def del "
    "elif else except finally for from global if import in is lambda nonlocal "
    "not or pass raise return try while with yield aten complex inf math nan "
    "operator pattern print replacement result results side torch";

std::string DTypeText(DType dtype) {
  return absl::StrCat("torch.", c10::getDtypeNames(ToScalarType(dtype)).first);
}

std::string ElementsText(DType dtype, absl::Span<const int64_t> sizes,
                         absl::Span<const double> elements) {
  if (sizes.empty()) {
    const double number = elements.front();
    if (dtype == DType::kBool) return Argument(number != 0).ToString();
    if (IsFloatingPoint(dtype)) return Argument(number).ToString();
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::vector<std::string> rows;
  const size_t length = elements.size() / sizes.front();
  for (size_t start = 0; start < elements.size(); start += length) {
    rows.push_back(
        ElementsText(dtype, sizes.subspan(1), elements.subspan(start, length)));
  }
  return absl::StrCat("[", absl::StrJoin(rows, ", "), "]");
}

std::string TensorText(const TensorSpec& tensor) {
  const std::string sizes = Argument::Ints(tensor.sizes).ToString();
  const std::string dtype = tensor.dtype == DType::kFloat32
                                ? ""
                                : ", dtype=" + DTypeText(tensor.dtype);
  if (tensor.elements.empty()) {
    return absl::StrCat("torch.empty(", sizes, dtype, ")");
  }
  const bool uniform = tensor.elements.size() > 4 &&
                       absl::c_all_of(tensor.elements, [&](double each) {
                         return Argument(each) == tensor.elements.front();
                       });
  std::string text =
      uniform ? absl::StrCat("torch.full(", sizes, ", ",
                             ElementsText(tensor.dtype, {}, tensor.elements),
                             dtype, ")")
              : absl::StrCat(
                    "torch.tensor(",
                    ElementsText(tensor.dtype, tensor.sizes, tensor.elements),
                    dtype, ")");
  switch (tensor.EffectiveLayout()) {
    case Layout::kContiguous:
      break;
    case Layout::kTransposed:
      return text + ".mT.contiguous().mT";
    case Layout::kChannelsLast:
      return text + ".movedim(1, -1).contiguous().movedim(-1, 1)";
    case Layout::kStepped:
      return text + ".repeat_interleave(2, -1)[..., 1::2]";
    case Layout::kExpanded:
      return absl::StrCat(text, "[:1].expand(", sizes, ")");
  }
  return text;
}

class Writer {
 public:
  Writer(const Instance& instance, const Example& example)
      : instance_(instance),
        example_(example),
        taken_(absl::StrSplit(kReserved, ' ')) {
    for (const std::string& input : instance.inputs) {
      parameters_.push_back(NameOf(input));
    }
  }

  std::string Write(Counterexample::Kind kind) {
    std::string body = Function("pattern", instance_.pattern.graph());
    absl::StrAppend(&body,
                    Function("replacement", instance_.replacement.graph()),
                    "for side in (pattern, replacement):\n", Inputs());
    if (is_random_) absl::StrAppend(&body, "    torch.manual_seed(0)\n");
    absl::StrAppend(&body, "    results = side(",
                    absl::StrJoin(parameters_, ", "),
                    ")\n    print(side.__name__, ", Shown(kind), ")\n");
    std::string text;
    for (const std::string& module : modules_) {
      absl::StrAppend(&text, "import ", module, "\n");
    }
    if (absl::StrContains(body, "inf") || absl::StrContains(body, "nan")) {
      absl::StrAppend(&text, "from math import inf, nan\n");
    }
    return absl::StrCat(text, "\naten = torch.ops.aten\n\n", body);
  }

 private:
  const std::string& NameOf(const std::string& value) {
    std::string& name = names_[value];
    if (!name.empty()) return name;
    name = value;
    absl::c_replace_if(
        name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    if (name.empty() || absl::ascii_isdigit(name.front())) name.insert(0, "v");
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string Text(const Argument& argument) {
    if (const Value* value = argument.value()) return NameOf(value->name());
    if (const auto* dtype = argument.get_if<DType>()) return DTypeText(*dtype);
    if (const auto* symbol = argument.get_if<Symbol>()) {
      return symbol->kind == Symbol::Kind::kDevice
                 ? Argument(symbol->name).ToString()
                 : "torch." + symbol->name;
    }
    if (argument.list() == nullptr) return argument.ToString();
    std::vector<std::string> elements;
    for (const Argument& element : *argument.list()) {
      elements.push_back(Text(element));
    }
    return absl::StrCat("[", absl::StrJoin(elements, ", "), "]");
  }

  std::string CallText(const Node& call) {
    const Schema* schema = call.schema();
    std::vector<std::string> arguments;
    bool by_keyword = false;
    for (size_t i = 0; i < call.args().size(); ++i) {
      std::string keyword;
      if (schema != nullptr && i < schema->parameters.size()) {
        const Schema::Slot& slot = schema->parameters[i];
        const bool is_default = slot.default_value == call.arg(i);
        by_keyword |= is_default || slot.keyword_only;
        if (is_default) continue;
        if (by_keyword) keyword = slot.name + "=";
      }
      arguments.push_back(keyword + Text(call.arg(i)));
    }
    for (const auto& [name, argument] : call.kwargs()) {
      arguments.push_back(absl::StrCat(name, "=", Text(argument)));
    }
    const std::string module = call.target().substr(0, call.target().find('.'));
    const bool is_python =
        module == "operator" || module == "math" || module == "torch";
    if (is_python) modules_.insert(module);
    is_random_ |= EffectsOf(call).random;
    return absl::StrCat(is_python || module == "aten" ? "" : "torch.ops.",
                        call.target(), "(", absl::StrJoin(arguments, ", "),
                        ")");
  }

  // Empty for a node that needs no line.
  std::string Statement(const Node& node) {
    std::vector<std::string> results;
    for (const Value* result : node.results()) {
      if (absl::c_linear_search(instance_.inputs, result->name())) return "";
      results.push_back(NameOf(result->name()));
    }
    if (node.kind() == NodeKind::kOutput) {
      return "return " +
             Text(Argument::List(node.args().begin(), node.args().end()));
    }
    std::string text = absl::StrJoin(results, ", ");
    if (node.kind() == NodeKind::kGetAttr) {
      const c10::IValue& value = *AttributeValue(*node.result());
      const std::optional<TensorSpec> tensor = ToSpec(value);
      return absl::StrCat(text, " = ",
                          tensor ? TensorText(*tensor)
                                 : Text(ToLiteral(value).value_or(Argument())));
    }
    if (results.size() == 1 && node.result()->type().is_tensor() &&
        node.schema() != nullptr &&
        absl::EndsWith(node.schema()->results.front().type, "]")) {
      text += ",";  // A list of one tensor is unpacked too.
    }
    return absl::StrCat(text, results.empty() ? "" : " = ", CallText(node));
  }

  std::string Function(absl::string_view name, const Graph& graph) {
    std::string text = absl::StrCat("def ", name, "(",
                                    absl::StrJoin(parameters_, ", "), "):\n");
    for (const Node* node : graph.body()) {
      const std::string statement = Statement(*node);
      if (!statement.empty()) absl::StrAppend(&text, "    ", statement, "\n");
    }
    return text + "\n";
  }

  std::string Inputs() const {
    std::string text;
    std::vector<size_t> starts;
    size_t next = 0;
    for (const Operand& operand : example_) {
      starts.push_back(next);
      for (const TensorSpec& tensor : operand.tensors) {
        absl::StrAppend(&text, "    ", parameters_[next++], " = ",
                        operand.alias_of
                            ? parameters_[starts[*operand.alias_of]]
                            : TensorText(tensor),
                        "\n");
      }
    }
    return text;
  }

  std::string Shown(Counterexample::Kind kind) const {
    const std::string inputs = absl::StrJoin(parameters_, ", ");
    switch (kind) {
      case Counterexample::Kind::kWrites:
        return absl::StrCat("[each.tolist() for each in [", inputs, "]]");
      case Counterexample::Kind::kDType:
      case Counterexample::Kind::kShape:
        return "[(each.dtype, each.shape) for each in map(torch.as_tensor, "
               "results)]";
      case Counterexample::Kind::kAliasing:
        return absl::StrCat(
            "[torch._C._is_alias_of(a, b) for a in results for b in "
            "[*results, ",
            inputs, "]]");
      case Counterexample::Kind::kFailure:
      case Counterexample::Kind::kValues:
        break;
    }
    return "[each.tolist() if torch.is_tensor(each) else each for each in "
           "results]";
  }

  const Instance& instance_;
  const Example& example_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> names_;
  std::vector<std::string> parameters_;
  std::set<std::string> modules_ = {"torch"};
  bool is_random_ = false;
};

}  // namespace

std::string ToPython(const Instance& instance, const Example& example,
                     Counterexample::Kind kind) {
  return Writer(instance, example).Write(kind);
}

}  // namespace graft::checking
