#include "graft/model/torchscript/graph_reader.h"

#include <torch/csrc/jit/ir/constants.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/dispatcher_schemas.h"
#include "graft/model/torchscript/canonical_forms.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/hooks.h"
#include "graft/model/torchscript/input_checks.h"
#include "graft/model/torchscript/mode_notes.h"
#include "graft/model/torchscript/provenance.h"
#include "graft/model/torchscript/quantized_functions.h"
#include "graft/model/torchscript/script_effects.h"
#include "graft/model/torchscript/specializer.h"

namespace graft {
namespace {

namespace prim = c10::prim;

// The attributes that a call of one of `graphs` may assign.
ClassSlots AssignedSlots(const ScriptObject& root,
                         const std::vector<ScriptGraph>& graphs) {
  ClassSlots slots;
  bool calls_interface = false;
  for (const ScriptGraph& graph : graphs) {
    AddAssignedSlots(*graph, slots);
    ForEachNode(*graph->block(), [&](jit::Node& node) {
      calls_interface |=
          node.kind() == prim::CallMethod &&
          node.input(0)->type()->kind() == c10::TypeKind::InterfaceType;
    });
  }
  if (calls_interface || !HooksOf(*root->type()).empty())
    slots.merge(SlotsAssignedByAnyMethod(root));
  return slots;
}

// The parameter that `use` fills, if its operator has a full schema.
const c10::Argument* ParameterOf(const jit::Use& use) {
  const c10::FunctionSchema* schema = FullSchema(*use.user);
  return schema != nullptr && use.offset < schema->arguments().size()
             ? &schema->arguments()[use.offset]
             : nullptr;
}

// True if the list that `use` reads is neither changed nor handed on by it.
bool OnlyReads(const jit::Use& use) {
  if (use.user->kind() == c10::aten::__getitem__ ||
      use.user->kind() == prim::ListUnpack) {
    return true;
  }
  const c10::Argument* parameter = ParameterOf(use);
  if (parameter == nullptr || parameter->alias_info() != nullptr) return false;
  return use.user->getOperator().isC10Op() ||
         parameter->type()->kind() == c10::TypeKind::ListType;
}

// Only the dispatcher's schemas give an inline list its type back.
bool TakesInlineList(const jit::Use& use) {
  const c10::Argument* parameter = ParameterOf(use);
  return parameter != nullptr && parameter->alias_info() == nullptr &&
         use.user->getOperator().isC10Op();
}

// Without a full schema there is no overload: "prim.If".
std::string TargetOf(const jit::Node& node) {
  if (std::optional<std::string> target = QuantizedTargetOf(node)) {
    return *std::move(target);
  }
  std::string op =
      absl::StrReplaceAll(node.kind().toQualString(), {{"::", "."}});
  const c10::FunctionSchema* schema = FullSchema(node);
  if (schema == nullptr) return op;
  const std::string& overload = schema->overload_name();
  std::string target =
      absl::StrCat(op, ".", overload.empty() ? "default" : overload);
  return DispatcherSchemas().Find(target) != nullptr ? target : op;
}

class GraphReader {
 public:
  GraphReader(const ScriptObject& root, const ClassSlots& assigned,
              StateCopier& copier, TypeTable& types)
      : root_(root), assigned_(assigned), copier_(copier), types_(types) {}

  absl::StatusOr<Graph> Read(jit::Graph& method,
                             const c10::FunctionSchema& signature,
                             bool is_forward) && {
    ABSL_RETURN_IF_ERROR(ReadInputs(method, signature));
    if (is_forward) {
      ABSL_RETURN_IF_ERROR(CallPreHooks(method));
    }
    ABSL_RETURN_IF_ERROR(ReadBlock(*method.block(), graph_.body()));
    if (is_forward) {
      ABSL_RETURN_IF_ERROR(CallHooks());
    }
    NameLayers(graph_, [&](const Node& node) { return module_paths_[&node]; });
    return std::move(graph_);
  }

 private:
  // A value that is the same on every call, and gets a get_attr where it is
  // read.
  struct Held {
    std::string name;
    c10::IValue value;
    Attribute::Role role;
  };

  absl::Status ReadInputs(jit::Graph& method,
                          const c10::FunctionSchema& signature) {
    const std::vector<Type> checked = TakeInputChecks(method);
    held_[method.inputs()[0]] = {"", root_, Attribute::Role::kBuffer};
    for (size_t i = 1; i < method.inputs().size(); ++i) {
      const c10::Argument& parameter = signature.arguments()[i];
      const Type declared = types_.Describe(method.inputs()[i]->type());
      NodeSpec spec = {
          .kind = NodeKind::kPlaceholder,
          .target = parameter.name(),
          .result_types = {{declared.is_tensor() ? checked[i] : declared}},
          .result_names = {parameter.name()}};
      if (parameter.default_value()) {
        if (auto literal = ToLiteral(*parameter.default_value())) {
          spec.args.push_back(*std::move(literal));
        }
      }
      ABSL_ASSIGN_OR_RETURN(
          Node * input, graph_.Insert(graph_.body().output(), std::move(spec)));
      values_[method.inputs()[i]] = input->result();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Node*> InsertCallOfHooks(NodeSpec spec) {
    ABSL_ASSIGN_OR_RETURN(Argument self,
                          InsertGetAttr({"", root_, Attribute::Role::kBuffer},
                                        root_->type(), graph_.body()));
    spec.args.insert(spec.args.begin(), std::move(self));
    return graph_.Insert(graph_.body().output(), std::move(spec));
  }

  // The checks of a method's inputs hold for what the pre-hooks make of them.
  absl::Status CallPreHooks(jit::Graph& method) {
    if (root_->type()->getForwardPreHooks().empty()) return absl::OkStatus();
    NodeSpec spec = {.target = std::string(kForwardPreHooks),
                     .result_types = std::vector<Type>(),
                     .layers = {"forward_pre_hooks"}};
    const c10::ArrayRef<jit::Value*> inputs = method.inputs().slice(1);
    for (const jit::Value* input : inputs) {
      Value* given = values_[input];
      spec.args.emplace_back(given);
      spec.result_types->push_back(given->type());
      given->set_type(types_.Describe(input->type()));
    }
    ABSL_ASSIGN_OR_RETURN(const Node* call, InsertCallOfHooks(std::move(spec)));
    for (size_t i = 0; i < inputs.size(); ++i) {
      values_[inputs[i]] = call->result(i);
    }
    return absl::OkStatus();
  }

  absl::Status CallHooks() {
    const std::vector<jit::Function*>& hooks = root_->type()->getForwardHooks();
    if (hooks.empty()) return absl::OkStatus();
    Type type = graph_.outputs()[0].value() != nullptr
                    ? Type::Of(graph_.outputs()[0].value()->type().kind)
                    : Type();
    for (const jit::Function* hook : hooks) {
      const c10::TypePtr& result = hook->getSchema().returns()[0].type();
      if (result != c10::NoneType::get()) type = types_.Describe(result);
    }
    NodeSpec spec = {.target = std::string(kForwardHooks),
                     .args = {graph_.outputs()[0]},
                     .result_types = {{std::move(type)}},
                     .layers = {"forward_hooks"}};
    for (Value* input : HookedInputs(graph_)) spec.args.emplace_back(input);
    ABSL_ASSIGN_OR_RETURN(const Node* call, InsertCallOfHooks(std::move(spec)));
    graph_.SetResults(graph_.body(), {call->result()});
    return absl::OkStatus();
  }

  absl::Status ReadBlock(jit::Block& from, Block& to) {
    for (jit::Node* node : from.nodes()) {
      ABSL_RETURN_IF_ERROR(ReadNode(*node, to));
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<Argument> results,
                          ReadArguments(*from.return_node(), "", to));
    graph_.SetResults(to, std::move(results));
    return absl::OkStatus();
  }

  absl::Status ReadNode(jit::Node& node, Block& block) {
    if (node.kind() == prim::Constant) return absl::OkStatus();
    if (node.kind() == prim::GetAttr && LiftAttribute(node)) {
      return absl::OkStatus();
    }
    if (node.kind() == prim::TupleUnpack &&
        QuantizedTargetOf(*node.input()->node())) {
      return absl::OkStatus();  // The call has these results.
    }
    Provenance provenance = ReadProvenance(node);
    const bool is_grafts = !provenance.layers.empty();
    const std::string path = ModulePathOf(node);
    NodeSpec spec = {.target = TargetOf(node),
                     .layers = std::move(provenance.layers),
                     .metadata = std::move(provenance.metadata)};
    if (SubgraphOf(node) == nullptr) {
      ABSL_ASSIGN_OR_RETURN(
          spec.args,
          ReadArguments(node, spec.layers.empty() ? path : spec.layers[0],
                        block));
    }
    if (node.kind() == prim::ListConstruct &&
        std::ranges::all_of(node.output()->uses(), OnlyReads)) {
      lists_[node.output()] = spec.args;
      if (std::ranges::all_of(node.output()->uses(), TakesInlineList)) {
        return absl::OkStatus();
      }
    }
    ABSL_ASSIGN_OR_RETURN(spec.kwargs, ReadOptions(node));

    const c10::ArrayRef<jit::Value*> outputs = ResultsOf(node);
    spec.result_types.emplace();
    for (const jit::Value* output : outputs) {
      spec.result_types->push_back(types_.Describe(output->type()));
    }
    RespellAsExported(spec);
    ABSL_ASSIGN_OR_RETURN(Node * call,
                          graph_.Insert(block.output(), std::move(spec)));
    module_paths_[call] = path;
    if (!is_grafts) mode_notes_.Add(node, path, *call);
    for (size_t i = 0; i < outputs.size(); ++i) {
      values_[outputs[i]] = call->result(i);
    }
    return ReadNestedBlocks(node, call);
  }

  // A function returns one tuple where its operator has several results.
  static c10::ArrayRef<jit::Value*> ResultsOf(jit::Node& node) {
    if (!QuantizedTargetOf(node) ||
        node.output()->type()->kind() != c10::TypeKind::TupleType) {
      return node.outputs();
    }
    const jit::use_list& uses = node.output()->uses();
    TORCH_CHECK(uses.size() == 1 && uses[0].user->kind() == prim::TupleUnpack,
                "quantization parameters are not unpacked");
    return uses[0].user->outputs();
  }

  absl::Status ReadNestedBlocks(jit::Node& node, Node* call) {
    for (jit::Block* block : node.blocks()) {
      ABSL_ASSIGN_OR_RETURN(Block * nested, graph_.AddBlock(call));
      for (const jit::Value* input : block->inputs()) {
        values_[input] = graph_.AddParameter(*nested, "carried",
                                             types_.Describe(input->type()));
      }
      ABSL_RETURN_IF_ERROR(ReadBlock(*block, *nested));
    }
    jit::Graph* body = SubgraphOf(node);
    if (body == nullptr) return absl::OkStatus();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      captures_[body->inputs()[i]] = Origin(node.input(i));
    }
    ABSL_ASSIGN_OR_RETURN(Block * nested, graph_.AddBlock(call));
    return ReadBlock(*body->block(), *nested);
  }

  // What LibTorch calls a node's attributes.
  absl::StatusOr<std::vector<NamedArgument>> ReadOptions(
      const jit::Node& node) {
    std::vector<NamedArgument> options;
    if (FullSchema(node) != nullptr || SubgraphOf(node) != nullptr) {
      return options;
    }
    for (const c10::Symbol name : node.attributeNames()) {
      Argument option;
      if (node.kindOf(name) == jit::AttributeKind::s) {
        option = node.s(name);
      } else if (node.kindOf(name) == jit::AttributeKind::i) {
        option = node.i(name);
      } else if (node.kindOf(name) == jit::AttributeKind::tys) {
        Argument::List annotations;
        for (const c10::TypePtr& type : node.tys(name)) {
          annotations.emplace_back(types_.Annotate(type));
        }
        option = std::move(annotations);
      } else {
        return absl::UnimplementedError(
            absl::StrCat(node.kind().toQualString(),
                         " belongs to a running graph; save the module and "
                         "load it again"));
      }
      options.push_back({name.toUnqualString(), std::move(option)});
    }
    return options;
  }

  // The value outside all forks that `value` stands for.
  const jit::Value* Origin(const jit::Value* value) const {
    const auto captured = captures_.find(value);
    return captured == captures_.end() ? value : captured->second;
  }

  // True if `get_attr` reads an attribute of a known module that no method
  // assigns.
  bool LiftAttribute(jit::Node& get_attr) {
    const auto owner = held_.find(Origin(get_attr.input()));
    if (owner == held_.end() || !IsModule(owner->second.value)) return false;
    const c10::ivalue::Object& module = owner->second.value.toObjectRef();
    const c10::ClassTypePtr type = module.type();
    const std::string& name = get_attr.s(c10::attr::name);
    if (assigned_.contains({type.get(), name})) return false;
    const size_t slot = type->getAttributeSlot(name);
    held_.emplace(get_attr.output(),
                  Held{JoinPath(owner->second.name, name), module.getSlot(slot),
                       type->is_parameter(slot) ? Attribute::Role::kParameter
                                                : Attribute::Role::kBuffer});
    return true;
  }

  absl::StatusOr<std::vector<Argument>> ReadArguments(jit::Node& node,
                                                      absl::string_view layer,
                                                      Block& block) {
    std::vector<Argument> arguments;
    const size_t first = node.kind() == prim::CallFunction ? 1 : 0;
    for (size_t i = first; i < node.inputs().size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(Argument argument,
                            ReadArgument({&node, i}, layer, block));
      arguments.push_back(std::move(argument));
    }
    return arguments;
  }

  absl::StatusOr<Argument> ReadArgument(const jit::Use& use,
                                        absl::string_view layer, Block& block) {
    const jit::Value* value = Origin(use.user->input(use.offset));
    if (const auto list = lists_.find(value);
        list != lists_.end() && TakesInlineList(use)) {
      return Argument(list->second);
    }
    if (const auto known = values_.find(value); known != values_.end()) {
      return Argument(known->second);
    }
    if (const auto held = held_.find(value); held != held_.end()) {
      return InsertGetAttr(held->second, value->type(), block);
    }
    const std::optional<c10::IValue> constant = jit::toIValue(value);
    if (!constant) {
      return absl::UnimplementedError(absl::StrCat("a constant of type ",
                                                   value->type()->repr_str(),
                                                   " is not supported"));
    }
    if (!constant->isTuple() && (!constant->isList() || TakesInlineList(use))) {
      if (std::optional<Argument> literal = ToLiteral(*constant)) {
        return *std::move(literal);
      }
    }
    return InsertGetAttr({NameConstant(*constant, use, layer),
                          copier_.Copy(*constant), Attribute::Role::kConstant},
                         value->type(), block);
  }

  // Constants have lost their names. Their first reader usually gives the old
  // one back: "layer1.0.conv1" and "weight".
  std::string NameConstant(const c10::IValue& constant, const jit::Use& use,
                           absl::string_view layer) {
    const void* identity = Identity(constant);
    if (identity != nullptr && constant_names_.contains(identity)) {
      return constant_names_[identity];
    }
    const c10::Argument* parameter = ParameterOf(use);
    std::string hint = JoinPath(layer.substr(0, layer.find('@')),
                                parameter ? parameter->name() : "constant");
    const auto owner = FindOwner(root_, hint);
    if (owner && owner->first->type()->hasAttribute(owner->second)) {
      hint += "_constant";
    }
    return constant_names_[identity] = graph_.FreshAttributeName(hint);
  }

  absl::StatusOr<Argument> InsertGetAttr(const Held& held,
                                         const c10::TypePtr& declared,
                                         Block& block) {
    Type type = types_.Describe(declared);
    if (held.value.isTensor()) {
      std::string annotation = std::move(type.annotation);
      type = TypeOf(held.value);
      type.annotation = std::move(annotation);
      // Observers and caches resize their buffers.
      if (held.role == Attribute::Role::kBuffer) type.shape.reset();
    }
    ABSL_ASSIGN_OR_RETURN(
        Node * get_attr,
        graph_.Insert(block.output(),
                      {.kind = NodeKind::kGetAttr,
                       .target = held.name.empty() ? kSelfAttribute : held.name,
                       .result_types = {{std::move(type)}},
                       .attribute = {held.role, MakePayload(held.value)}}));
    return Argument(get_attr->result());
  }

  const ScriptObject& root_;
  const ClassSlots& assigned_;
  StateCopier& copier_;
  TypeTable& types_;
  ModeNotes mode_notes_{root_};
  Graph graph_{DispatcherSchemas()};
  absl::flat_hash_map<const jit::Value*, Value*> values_;
  absl::flat_hash_map<const jit::Value*, Held> held_;
  // Lists that nothing changes, for the readers that take them inline.
  absl::flat_hash_map<const jit::Value*, Argument::List> lists_;
  absl::flat_hash_map<const jit::Value*, const jit::Value*> captures_;
  absl::flat_hash_map<const void*, std::string> constant_names_;
  absl::flat_hash_map<const Node*, std::string> module_paths_;
};

}  // namespace

absl::StatusOr<std::vector<Method>> ReadMethods(const ScriptObject& root,
                                                Code code,
                                                StateCopier& constants,
                                                TypeTable& types) {
  std::vector<jit::Function*> functions = root->type()->methods();
  std::erase_if(functions, [](auto* method) { return !IsCallable(*method); });
  std::ranges::stable_partition(
      functions, [](auto* method) { return method->name() == "forward"; });
  std::vector<ScriptGraph> graphs;
  for (jit::Function* function : functions) {
    jit::Graph& body = BodyOf(*function);
    graphs.push_back(code == Code::kSpecialized ? body.shared_from_this()
                                                : Specialize(body));
  }

  const ClassSlots assigned = AssignedSlots(root, graphs);
  std::vector<Method> methods;
  for (size_t i = 0; i < functions.size(); ++i) {
    const std::string& name = functions[i]->name();
    absl::StatusOr<Graph> graph =
        GraphReader(root, assigned, constants, types)
            .Read(*graphs[i], functions[i]->getSchema(), name == "forward");
    if (!graph.ok()) return InContext("method " + name, graph.status());
    methods.push_back({name, *std::move(graph)});
  }
  return methods;
}

}  // namespace graft
