#include "graft/model/torchscript/quantized_functions.h"

#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/schema_matching.h>

#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "graft/model/torchscript/quantized_functions_text.h"

namespace graft {
namespace {

constexpr char kOperators[] = "quantized_decomposed.";
constexpr char kFunctions[] = "__torch__.graft_quantized_v1";

const jit::CompilationUnit& Functions() {
  static const jit::CompilationUnit* const functions = [] {
    auto* unit = new jit::CompilationUnit();
    unit->define(c10::QualifiedName(kFunctions),
                 std::string(kQuantizedFunctionsText), jit::nativeResolver(),
                 /*self=*/nullptr);
    return unit;
  }();
  return *functions;
}

}  // namespace

jit::Function* FindQuantizedFunction(absl::string_view target) {
  if (!absl::ConsumePrefix(&target, kOperators)) return nullptr;
  return Functions().find_function(c10::QualifiedName(
      kFunctions, absl::StrReplaceAll(target, {{".", "__"}})));
}

std::optional<std::string> QuantizedTargetOf(const jit::Node& node) {
  if (node.kind() != c10::prim::CallFunction) return std::nullopt;
  const c10::QualifiedName& name = node.input(0)
                                       ->type()
                                       ->expectRef<c10::FunctionType>()
                                       .function()
                                       ->qualname();
  if (!absl::StartsWith(name.prefix(), kFunctions)) return std::nullopt;
  std::string target =
      absl::StrCat(kOperators, absl::StrReplaceAll(name.name(), {{"__", "."}}));
  if (FindQuantizedFunction(target) == nullptr) return std::nullopt;
  return target;
}

jit::Node* InsertCall(jit::Graph& graph, jit::Function& function,
                      c10::ArrayRef<jit::Value*> arguments) {
  jit::MatchedSchema call;
  call.inputs = arguments.vec();
  call.return_types = {function.getSchema().returns()[0].type()};
  return graph.insertFunctionCall(&function, call)->node();
}

}  // namespace graft
