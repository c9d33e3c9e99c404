#include "graft/model/torchscript/input_checks.h"

#include <torch/csrc/jit/ir/constants.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "graft/model/constants.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

namespace aten = c10::aten;
namespace prim = c10::prim;

constexpr char kMessageStart[] = "graft optimized this model for input '";
constexpr int64_t kMaxRank = 64;

// if actual != expected: raise message
void InsertCheck(jit::Value* actual, int64_t expected,
                 const std::string& message) {
  jit::Graph& graph = *actual->owningGraph();
  jit::Value* differs = graph.insert(aten::ne, {actual, expected});
  jit::Node* check = graph.insertNode(graph.create(prim::If, {differs}, 0));
  const jit::WithInsertPoint in_branch(check->addBlock());
  check->addBlock();
  jit::Value* text = graph.insertConstant(message);
  jit::Value* exception = graph.insertConstant("builtins.ValueError");
  graph.insertNode(graph.create(prim::RaiseException, {text, exception}, 0));
}

bool IsQuery(const jit::Node& node) {
  return node.kind() == aten::dim || node.kind() == prim::dtype ||
         (node.kind() == aten::size && node.inputs().size() == 2);
}

bool IsCheck(jit::Node& node) {
  if (node.kind() != prim::If || !node.outputs().empty() ||
      node.blocks()[1]->return_node()->prev() !=
          node.blocks()[1]->param_node()) {
    return false;
  }
  const jit::Node* raise = node.blocks()[0]->return_node()->prev();
  const jit::Node* test = node.input()->node();
  if (raise->kind() != prim::RaiseException || test->kind() != aten::ne ||
      !IsQuery(*test->input(0)->node())) {
    return false;
  }
  const std::optional<c10::IValue> message = jit::toIValue(raise->input(0));
  return message && absl::StartsWith(message->toStringRef(), kMessageStart);
}

std::optional<int64_t> NaturalNumber(const jit::Value* value) {
  const std::optional<c10::IValue> number = jit::toIValue(value);
  if (!number || !number->isInt() || number->toInt() < 0) return std::nullopt;
  return number->toInt();
}

// Adds to `types` what `check` states; false if it is not one of graft's.
bool Learn(jit::Node& check, std::vector<Type>& types) {
  const jit::Node& test = *check.input()->node();
  const jit::Node& query = *test.input(0)->node();
  const std::optional<int64_t> expected = NaturalNumber(test.input(1));
  if (!expected || query.input(0)->node()->kind() != prim::Param) return false;
  Type& type = types[query.input(0)->offset()];
  if (query.kind() == prim::dtype) {
    type.dtype = ToDType(static_cast<c10::ScalarType>(*expected));
    return type.dtype.has_value();
  }
  if (query.kind() == aten::dim) {
    if (*expected > kMaxRank) return false;
    type.shape.emplace(*expected);
    return true;
  }
  const std::optional<int64_t> axis = NaturalNumber(query.input(1));
  if (!axis || *axis >= type.rank().value_or(0)) return false;
  (*type.shape)[*axis] = Dim::Static(*expected);
  return true;
}

}  // namespace

void InsertInputChecks(jit::Value& input, const Type& type) {
  jit::Graph& graph = *input.owningGraph();
  const std::string message = absl::StrCat(
      kMessageStart, input.debugNameBase(), "' of type ", type.ToString(),
      "; pass that, or optimize the original for other inputs");
  if (type.dtype) {
    InsertCheck(graph.insert(prim::dtype, {&input}),
                static_cast<int64_t>(ToScalarType(*type.dtype)), message);
  }
  if (!type.shape) return;
  InsertCheck(graph.insert(aten::dim, {&input}), *type.rank(), message);
  for (int64_t axis = 0; axis < *type.rank(); ++axis) {
    const Dim& dim = (*type.shape)[axis];
    if (dim.is_static()) {
      InsertCheck(graph.insert(aten::size, {&input, axis}), dim.size, message);
    }
  }
}

std::vector<Type> TakeInputChecks(jit::Graph& graph) {
  std::vector<Type> types(graph.inputs().size(), Type::Tensor());
  std::vector<jit::Node*> checks;
  for (jit::Node* node : graph.nodes()) {
    if (IsCheck(*node) && Learn(*node, types)) {
      checks.push_back(node);
    } else if (node->kind() != prim::Constant && node->kind() != aten::ne &&
               !IsQuery(*node)) {
      break;
    }
  }
  for (jit::Node* check : checks) check->destroy();
  if (!checks.empty()) EraseUnusedNodes(*graph.block());
  return types;
}

}  // namespace graft
