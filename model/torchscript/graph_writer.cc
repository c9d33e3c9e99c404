#include "graft/model/torchscript/graph_writer.h"

#include <torch/csrc/jit/ir/constants.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/libtorch_operator.h"
#include "graft/model/torchscript/canonical_forms.h"
#include "graft/model/torchscript/hooks.h"
#include "graft/model/torchscript/input_checks.h"
#include "graft/model/torchscript/provenance.h"
#include "graft/model/torchscript/quantized_functions.h"

namespace graft {
namespace {

namespace aten = c10::aten;
namespace prim = c10::prim;

using ScriptValues = std::vector<jit::Value*>;

c10::Symbol SymbolOf(const Node& node) {
  return c10::Symbol::fromQualString(
      absl::StrReplaceAll(node.op(), {{".", "::"}}));
}

// TorchScript's name for a method of Tensor, or for a function of Python's
// `operator` module; both come from patterns written in Python.
std::optional<c10::Symbol> PythonSymbolOf(const Node& node) {
  absl::string_view name = node.target();
  if (node.kind() == NodeKind::kCallMethod) {
    return c10::Symbol::aten(std::string(name));
  }
  if (!absl::ConsumePrefix(&name, "operator.")) return std::nullopt;
  if (name == "truediv") return aten::div;
  if (name == "mod") return aten::remainder;
  const bool special = absl::ConsumeSuffix(&name, "_") || name == "getitem";
  return c10::Symbol::aten(special ? absl::StrCat("__", name, "__")
                                   : std::string(name));
}

c10::TypePtr WithoutOptional(const c10::TypePtr& type) {
  const auto* optional = type ? type->castRaw<c10::OptionalType>() : nullptr;
  return optional != nullptr ? optional->getElementType() : type;
}

// Null unless `type` says what the elements of a list are.
c10::TypePtr ElementTypeOf(const c10::TypePtr& type) {
  const c10::TypePtr plain = WithoutOptional(type);
  if (!plain || plain->kind() != c10::TypeKind::ListType ||
      plain->hasFreeVariables()) {
    return nullptr;
  }
  return plain->containedType(0);
}

c10::TypePtr CommonType(const ScriptValues& values) {
  c10::TypePtr type = unshapedType(values[0]->type());
  for (const jit::Value* value : values) {
    type = c10::unifyTypes(type, unshapedType(value->type()))
               .value_or(c10::AnyType::get());
  }
  return type;
}

absl::Status NotExpressible(const Node& node) {
  return absl::UnimplementedError(
      absl::StrCat("TorchScript has no way to say ", node.target()));
}

class GraphWriter {
 public:
  GraphWriter(const c10::ClassTypePtr& self,
              const AttributePlacements& attributes, const TypeTable& types)
      : self_(self), attributes_(attributes), types_(types) {}

  absl::StatusOr<ScriptGraph> Method(const Graph& graph,
                                     const c10::FunctionSchema& signature) {
    const std::vector<Value*> inputs = graph.inputs();
    if (inputs.size() + 1 != signature.arguments().size()) {
      return absl::FailedPreconditionError(
          "the inputs of a TorchScript method cannot be added to or removed");
    }
    const std::vector<Value*> hooked = HookedInputs(graph);
    graph_->addInput("self")->setType(self_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const c10::Argument& parameter = signature.arguments()[i + 1];
      jit::Value* input = graph_->addInput(parameter.name())
                              ->setType(unshapedType(parameter.type()));
      values_[inputs[i]] = input;
      const Type& type = hooked[i]->type();
      if (!type.dtype && !type.shape) continue;
      if (input->type()->kind() != c10::TypeKind::TensorType) {
        return absl::FailedPreconditionError(absl::StrCat(
            "input '", parameter.name(), "' need not be a tensor, so its type ",
            type.ToString(), " cannot be checked"));
      }
      InsertInputChecks(*input, type);
    }
    ABSL_RETURN_IF_ERROR(WriteBody(graph.body()));
    return graph_;
  }

  absl::StatusOr<ScriptGraph> Primitive(const Node& node) {
    ScriptValues inputs;
    for (const Argument& argument : node.args()) {
      c10::TypePtr type;
      if (argument.value() != nullptr) {
        type = types_.Find(argument.value()->type());
      } else if (argument.is_literal()) {
        ABSL_ASSIGN_OR_RETURN(jit::Value * literal, Write(argument, nullptr));
        type = literal->type();
      }
      inputs.push_back(
          graph_->addInput()->setType(type ? type : c10::AnyType::get()));
    }
    ABSL_ASSIGN_OR_RETURN(jit::Node * call, InsertPrimitive(node, inputs));
    WriteProvenance(node, *call);
    for (jit::Value* output : call->outputs()) graph_->registerOutput(output);
    return graph_;
  }

 private:
  // A graph has one result.
  absl::Status WriteBody(const Block& block) {
    ABSL_ASSIGN_OR_RETURN(const ScriptValues results, WriteNodes(block));
    graph_->registerOutput(
        results.size() == 1
            ? results[0]
            : graph_->insertNode(graph_->createTuple(results))->output());
    return absl::OkStatus();
  }

  // Returns the results of `block`.
  absl::StatusOr<ScriptValues> WriteNodes(const Block& block) {
    for (const Node* node : block) {
      if (node->kind() == NodeKind::kGetAttr) {
        values_[node->result()] = WriteAttribute(*node);
      } else if (node->kind() != NodeKind::kPlaceholder &&
                 node->kind() != NodeKind::kOutput) {
        const absl::Status status = WriteCall(*node);
        if (!status.ok()) return InContext("layer " + node->label(), status);
      }
    }
    return WriteAll(block.results(), {});
  }

  jit::Value* WriteAttribute(const Node& node) {
    const auto& placement = attributes_.at(&node);
    if (const auto* constant = std::get_if<c10::IValue>(&placement)) {
      return graph_->insertConstant(*constant);
    }
    jit::Value* value = graph_->inputs()[0];
    for (const absl::string_view name : absl::StrSplit(
             std::get<std::string>(placement), '.', absl::SkipEmpty())) {
      value = graph_->insertGetAttr(value, std::string(name));
    }
    return value;
  }

  // One node for each integer, or strides and paddings would be most of a
  // graph.
  jit::Value* Integer(int64_t number) {
    jit::Value*& constant = integers_[number];
    if (constant == nullptr) {
      const jit::WithInsertPoint first(*graph_->nodes().begin());
      constant = graph_->insertConstant(number);
    }
    return constant;
  }

  // `expected`, which may be null, is the type of the parameter.
  absl::StatusOr<jit::Value*> Write(const Argument& argument,
                                    const c10::TypePtr& expected) {
    if (argument.value() != nullptr) return values_.at(argument.value());
    if (argument.list() == nullptr) {
      ABSL_ASSIGN_OR_RETURN(c10::IValue literal, ToIValue(argument));
      const c10::TypePtr plain = WithoutOptional(expected);
      if (literal.isInt() && plain &&
          plain->kind() == c10::TypeKind::FloatType) {
        literal = static_cast<double>(literal.toInt());
      }
      return literal.isInt() ? Integer(literal.toInt())
                             : graph_->insertConstant(literal);
    }
    c10::TypePtr element_type = ElementTypeOf(expected);
    ScriptValues elements;
    for (const Argument& element : *argument.list()) {
      ABSL_ASSIGN_OR_RETURN(elements.emplace_back(),
                            Write(element, element_type));
    }
    if (!element_type) {
      element_type =
          elements.empty() ? c10::IntType::get() : CommonType(elements);
    }
    return graph_->insertNode(graph_->createList(element_type, elements))
        ->output();
  }

  absl::StatusOr<ScriptValues> WriteAll(
      absl::Span<const Argument> arguments,
      const std::vector<c10::Argument>& parameters) {
    ScriptValues values;
    for (size_t i = 0; i < arguments.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(
          values.emplace_back(),
          Write(arguments[i],
                i < parameters.size() ? parameters[i].type() : nullptr));
    }
    return values;
  }

  absl::Status WriteCall(const Node& node) {
    // The module keeps its hooks, so the method passes their arguments on.
    if (IsCallOfHooks(node)) {
      for (const Value* result : node.results()) {
        ABSL_ASSIGN_OR_RETURN(jit::Value * same,
                              Write(node.arg(result->index() + 1), nullptr));
        values_[result] = same;
      }
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(jit::Node * call, InsertCallOf(node));
    WriteProvenance(node, *call);
    const c10::ArrayRef<jit::Value*> results = Unpack(node, *call);
    if (results.size() < node.results().size()) return NotExpressible(node);
    for (const Value* result : node.results()) {
      values_[result] = results[result->index()];
    }
    return absl::OkStatus();
  }

  // A node may have a result for each element of what its operator returns.
  c10::ArrayRef<jit::Value*> Unpack(const Node& node, jit::Node& call) {
    const size_t count = node.results().size();
    if (call.outputs().size() != 1 || count == 0 ||
        (count == 1 && !node.result()->type().is_tensor())) {
      return call.outputs();
    }
    jit::Value* whole = call.output();
    if (whole->type()->kind() == c10::TypeKind::ListType) {
      return graph_->insertNode(graph_->createListUnpack(whole, count))
          ->outputs();
    }
    if (whole->type()->kind() == c10::TypeKind::TupleType) {
      return graph_->insertNode(graph_->createTupleUnpack(whole))->outputs();
    }
    return call.outputs();
  }

  absl::StatusOr<jit::Node*> InsertCallOf(const Node& node) {
    if (jit::Function* function = FindQuantizedFunction(node.target())) {
      ABSL_ASSIGN_OR_RETURN(
          const ScriptValues inputs,
          WriteAll(node.args(), function->getSchema().arguments()));
      return InsertCall(*graph_, *function, inputs);
    }
    if (const std::optional<NodeSpec> batched = AsBatchedConvolution(node)) {
      return InsertOperator(node, batched->target, batched->args);
    }
    if (node.schema() != nullptr) {
      return InsertOperator(node, node.target(), node.args());
    }
    if (node.target() == "prim.fork" || node.target() == "prim.awaitable") {
      return InsertFork(node);
    }
    ABSL_ASSIGN_OR_RETURN(const ScriptValues inputs, WriteAll(node.args(), {}));
    if (IsScriptPrimitive(node)) return InsertPrimitive(node, inputs);
    const std::optional<c10::Symbol> symbol = PythonSymbolOf(node);
    if (!symbol) return NotExpressible(node);
    std::vector<jit::NamedValue> keywords;
    for (const auto& [name, argument] : node.kwargs()) {
      ABSL_ASSIGN_OR_RETURN(jit::Value * value, Write(argument, nullptr));
      keywords.emplace_back(name, value);
    }
    const std::vector<jit::NamedValue> positional(inputs.begin(), inputs.end());
    return graph_->insert(*symbol, positional, keywords)->node();
  }

  absl::StatusOr<jit::Node*> InsertOperator(
      const Node& node, absl::string_view target,
      absl::Span<const Argument> arguments) {
    const std::optional<LibTorchOperator> op = FindLibTorchOperator(target);
    if (!op) return NotExpressible(node);
    const c10::FunctionSchema& schema = *op->schema;
    ABSL_ASSIGN_OR_RETURN(const ScriptValues inputs,
                          WriteAll(arguments, schema.arguments()));
    jit::Node* call = graph_->insertNode(
        graph_->create(c10::Symbol::fromQualString(schema.name()), inputs,
                       schema.returns().size()));
    for (size_t i = 0; i < schema.returns().size(); ++i) {
      c10::TypePtr type = schema.returns()[i].type();
      const bool generic =
          type->hasFreeVariables() || type->kind() == c10::TypeKind::AnyType;
      if (generic && i < node.results().size()) {
        type = types_.Find(node.result(i)->type());
      }
      if (!type || type->hasFreeVariables()) return NotExpressible(node);
      call->output(i)->setType(std::move(type));
    }
    // The types of the inputs pick the overload, such as `mul.Scalar` for a
    // `mul.Tensor` by a number.
    if (call->maybeOperator() == nullptr) MakeTensorsOfNumbers(*call, schema);
    if (call->maybeOperator() == nullptr) return NotExpressible(node);
    return call;
  }

  // Each gets the dtype that it would promote the call's tensor to.
  void MakeTensorsOfNumbers(jit::Node& call,
                            const c10::FunctionSchema& schema) {
    const auto is_tensor = [](const c10::TypePtr& type) {
      return WithoutOptional(type)->kind() == c10::TypeKind::TensorType;
    };
    const ScriptValues inputs = call.inputs().vec();
    const auto peer = std::ranges::find_if(inputs, [](const jit::Value* input) {
      return input->type()->kind() == c10::TypeKind::TensorType;
    });
    const jit::WithInsertPoint before(&call);
    for (size_t i = 0; i < schema.arguments().size(); ++i) {
      const c10::TypePtr& type = inputs[i]->type();
      if (!is_tensor(schema.arguments()[i].type()) ||
          !type->isSubtypeOf(*c10::NumberType::get())) {
        continue;
      }
      call.replaceInput(
          i, peer == inputs.end()
                 ? graph_->insert(prim::NumToTensor, {inputs[i]})
                 : graph_->insert(
                       aten::scalar_tensor, {inputs[i]},
                       {{"dtype", graph_->insert(aten::result_type,
                                                 {*peer, inputs[i]})}}));
    }
  }

  absl::StatusOr<jit::Node*> InsertPrimitive(const Node& node,
                                             const ScriptValues& inputs) {
    jit::Node* call = graph_->insertNode(
        graph_->create(SymbolOf(node), inputs, node.results().size()));
    for (const auto& [name, option] : node.kwargs()) {
      if (!SetOption(*call, c10::Symbol::attr(name), option)) {
        return NotExpressible(node);
      }
    }
    for (const Block* block : node.blocks()) {
      ABSL_RETURN_IF_ERROR(WriteBlock(*block, *call));
    }
    for (const Value* result : node.results()) {
      c10::TypePtr type = types_.Find(result->type());
      if (!type && call->kind() == prim::If) {
        type = CommonType({call->blocks()[0]->outputs()[result->index()],
                           call->blocks()[1]->outputs()[result->index()]});
      }
      if (!type) return NotExpressible(node);
      call->output(result->index())->setType(std::move(type));
    }
    return call;
  }

  bool SetOption(jit::Node& call, c10::Symbol name, const Argument& option) {
    if (const auto* text = option.get_if<std::string>()) {
      call.s_(name, *text);
    } else if (const auto* number = option.get_if<int64_t>()) {
      call.i_(name, *number);
    } else if (option.list() != nullptr) {
      std::vector<c10::TypePtr> types;
      for (const Argument& element : *option.list()) {
        const auto* annotation = element.get_if<std::string>();
        if (annotation == nullptr || !types_.Find(*annotation)) return false;
        types.push_back(types_.Find(*annotation));
      }
      call.tys_(name, std::move(types));
    }
    return call.hasAttribute(name);
  }

  absl::Status WriteBlock(const Block& block, jit::Node& owner) {
    jit::Block* nested = owner.addBlock();
    for (const Value* parameter : block.parameters()) {
      const c10::TypePtr type = types_.Find(parameter->type());
      if (!type) return NotExpressible(*block.owner());
      values_[parameter] = nested->addInput()->setType(type);
    }
    const jit::WithInsertPoint at_end(nested);
    ABSL_ASSIGN_OR_RETURN(const ScriptValues results, WriteNodes(block));
    for (jit::Value* result : results) nested->registerOutput(result);
    return absl::OkStatus();
  }

  // The block becomes a graph, and is passed all that it reads.
  absl::StatusOr<jit::Node*> InsertFork(const Node& node) {
    GraphWriter body(self_, attributes_, types_);
    ScriptValues inputs = {graph_->inputs()[0]};
    body.graph_->addInput()->setType(self_);
    for (const Value* captured : CapturedValues(node)) {
      inputs.push_back(values_.at(captured));
      body.values_[captured] =
          body.graph_->addInput()->setType(inputs.back()->type());
    }
    const c10::TypePtr type = types_.Find(node.result()->type());
    if (!type || node.blocks().size() != 1) return NotExpressible(node);
    ABSL_RETURN_IF_ERROR(body.WriteBody(*node.blocks()[0]));
    jit::Node* fork =
        graph_->insertNode(graph_->create(SymbolOf(node), inputs));
    fork->g_(c10::attr::Subgraph, body.graph_)->output()->setType(type);
    return fork;
  }

  const c10::ClassTypePtr& self_;
  const AttributePlacements& attributes_;
  const TypeTable& types_;
  absl::flat_hash_map<int64_t, jit::Value*> integers_;
  ScriptGraph graph_ = std::make_shared<jit::Graph>();
  absl::flat_hash_map<const Value*, jit::Value*> values_;
};

}  // namespace

absl::StatusOr<ScriptGraph> WriteMethod(const Graph& graph,
                                        const c10::FunctionSchema& signature,
                                        const c10::ClassTypePtr& self,
                                        const AttributePlacements& attributes,
                                        const TypeTable& types) {
  return GraphWriter(self, attributes, types).Method(graph, signature);
}

bool IsScriptPrimitive(const Node& node) {
  if (node.kind() != NodeKind::kCallFunction || node.schema() != nullptr ||
      std::ranges::count(node.target(), '.') != 1) {
    return false;
  }
  return absl::StartsWith(node.target(), "prim.") ||
         !jit::getAllOperatorsFor(SymbolOf(node)).empty();
}

absl::StatusOr<ScriptGraph> WritePrimitive(const Node& node,
                                           const TypeTable& types) {
  const c10::ClassTypePtr no_self;
  const AttributePlacements no_attributes;
  return GraphWriter(no_self, no_attributes, types).Primitive(node);
}

}  // namespace graft
