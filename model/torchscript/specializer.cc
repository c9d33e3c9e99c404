#include "graft/model/torchscript/specializer.h"

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/autocast.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "graft/ir/limits.h"
#include "graft/model/torchscript/class_factory.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/provenance.h"
#include "graft/model/torchscript/quantized_functions.h"
#include "graft/model/torchscript/script_effects.h"

namespace graft {
namespace {

namespace aten = c10::aten;
namespace prim = c10::prim;

using ScriptValues = std::vector<jit::Value*>;

bool IsConstant(const jit::Value* value) {
  return value->node()->kind() == prim::Constant;
}

bool IsNumberOrNone(const c10::Type& type) {
  using enum c10::TypeKind;
  const c10::TypeKind kind = type.kind();
  return kind == BoolType || kind == IntType || kind == FloatType ||
         kind == NoneType;
}

bool IsImmutable(const c10::IValue& value) {
  if (value.isTuple()) return std::ranges::all_of(Contents(value), IsImmutable);
  return Identity(value) == nullptr && !value.isGenerator();
}

// Numbers and strings, and containers of nothing else.
bool IsPlainData(const c10::IValue& value) {
  return IsContainer(value) ? std::ranges::all_of(Contents(value), IsPlainData)
                            : IsImmutable(value);
}

// Whether `a is b`, if one is None and the other's type decides.
std::optional<bool> AreBothNone(const jit::Value* a, const jit::Value* b) {
  if (!a->mustBeNone()) std::swap(a, b);
  if (!a->mustBeNone()) return std::nullopt;
  if (b->mustBeNone()) return true;
  if (c10::NoneType::get()->isSubtypeOf(*b->type())) return std::nullopt;
  return false;
}

// The results of `node`, if its inputs are constants that decide them for good.
std::optional<jit::Stack> Evaluate(jit::Node& node) {
  if (node.inputs().empty() ||
      !std::ranges::all_of(node.inputs(), IsConstant)) {
    return std::nullopt;
  }
  jit::Stack stack;
  for (const jit::Value* input : node.inputs()) {
    std::optional<c10::IValue> value = jit::toIValue(input);
    if (!value) return std::nullopt;
    stack.push_back(*std::move(value));
  }
  if (node.kind() == prim::TupleUnpack || node.kind() == prim::ListUnpack) {
    return Contents(stack[0]);
  }
  const bool looks_up =
      IsContainer(stack[0]) &&
      (node.kind() == aten::__getitem__ || node.kind() == prim::TupleIndex ||
       node.kind() == aten::len);
  if (!looks_up) {
    // A list is no constant, however long it would take to build.
    if (node.outputs().size() == 1 &&
        node.output()->type()->kind() == c10::TypeKind::ListType) {
      return std::nullopt;
    }
    const c10::FunctionSchema* schema = FullSchema(node);
    if (schema == nullptr || schema->is_vararg() || schema->is_mutable() ||
        node.getOperator().isC10Op() || node.outputs().empty() ||
        node.hasSideEffects() || !std::ranges::all_of(stack, IsPlainData)) {
      return std::nullopt;
    }
  }
  try {
    node.getOperation()(stack);
  } catch (const std::exception&) {
    return std::nullopt;  // It will raise if it is ever reached.
  }
  if (!looks_up && !std::ranges::all_of(stack, IsImmutable))
    return std::nullopt;
  return stack;
}

class Specializer {
 public:
  explicit Specializer(const SpecializeOptions& options) : options_(options) {}

  ScriptGraph Run(jit::Graph& method) {
    auto graph = std::make_shared<jit::Graph>();
    Frame frame(*graph, "");
    for (jit::Value* input : method.inputs()) {
      jit::Value* copy = graph->addInput()->copyMetadata(input);
      frame.values[input] = copy->setType(unshapedType(input->type()));
    }
    if (!graph->inputs().empty()) {
      modules_[graph->inputs()[0]] = {"", options_.self};
    }
    EmitInto(*graph->block(), *method.block(), frame);
    EraseUnusedNodes(*graph->block());
    // TorchScript gives `with torch.autocast` its meaning in a pass.
    if (has_autocast_) jit::Autocast(graph);
    return graph;
  }

 private:
  // One call that is being inlined.
  struct Frame {
    Frame(jit::Graph& graph, std::string path)
        : graph(graph), path(std::move(path)), scope(ModuleScope(this->path)) {}

    jit::Graph& graph;
    std::string path;
    jit::ScopePtr scope;
    absl::flat_hash_map<const jit::Value*, jit::Value*> values;
  };

  // A value that was reached from `self` through attributes.
  struct Module {
    std::string path;
    ScriptObject object;  // Null unless calls on it may be resolved.
  };

  // Constants are copied on first use, since dead branches have many.
  jit::Value* Find(jit::Value* value, Frame& frame) {
    jit::Value*& copy = frame.values[value];
    if (copy != nullptr) return copy;
    if (!IsNumberOrNone(*value->type())) {
      return copy = CopyConstant(*value->node(), frame.graph);
    }
    jit::Value*& shared = copied_constants_[{&frame.graph, value}];
    if (shared == nullptr) shared = CopyConstant(*value->node(), frame.graph);
    return copy = shared;
  }

  jit::Value* Flag(bool value, jit::Graph& graph) {
    jit::Value*& shared = flags_[{&graph, value}];
    if (shared == nullptr) {
      const jit::WithInsertPoint first(*graph.nodes().begin());
      shared = graph.insertConstant(value);
    }
    return shared;
  }

  static jit::Value* CopyConstant(jit::Node& constant, jit::Graph& graph) {
    jit::Node* copy = graph.prependNode(graph.create(prim::Constant));
    copy->copyAttributes(constant);
    return copy->output()->setType(constant.output()->type());
  }

  ScriptValues FindAll(c10::ArrayRef<jit::Value*> values, Frame& frame) {
    ScriptValues copies;
    for (jit::Value* value : values) copies.push_back(Find(value, frame));
    return copies;
  }

  // Emits the nodes of `block` at the insertion point; returns its results.
  ScriptValues Emit(jit::Block& block, Frame& frame) {
    for (jit::Node* node : block.nodes()) {
      if (node->kind() == prim::Constant) continue;
      const ScriptValues results = Emit(*node, frame);
      for (size_t i = 0; i < results.size(); ++i) {
        frame.values[node->output(i)] = results[i];
      }
    }
    return FindAll(block.outputs(), frame);
  }

  void EmitInto(jit::Block& target, jit::Block& block, Frame& frame) {
    const jit::WithInsertPoint at_end(&target);
    for (jit::Value* result : Emit(block, frame)) target.registerOutput(result);
  }

  ScriptValues Emit(jit::Node& node, Frame& frame) {
    // Each level of calls can double the code.
    TORCH_CHECK(++emitted_ <= kMaxNodes,
                "with its calls inlined, a method has more than ", kMaxNodes,
                " nodes");
    if (node.kind() == prim::CallFunction) return CallFunction(node, frame);
    ScriptValues inputs = FindAll(node.inputs(), frame);
    if (std::optional<ScriptValues> results = Shortcut(node, inputs, frame)) {
      return *std::move(results);
    }
    jit::Node& copy = Copy(node, inputs, frame);
    if (std::optional<ScriptValues> results = Fold(copy)) {
      return *std::move(results);
    }
    if (node.kind() == prim::GetAttr) NoteAttribute(copy);
    if (node.kind() == prim::unchecked_cast) NoteSame(inputs[0], copy.output());
    if (node.kind() == prim::Enter) {
      has_autocast_ |= absl::EndsWith(inputs[0]->type()->str(), ".autocast");
    }
    return copy.outputs().vec();
  }

  // The results of `node`, if they can be had without a copy of it.
  std::optional<ScriptValues> Shortcut(jit::Node& node, ScriptValues& inputs,
                                       Frame& frame) {
    switch (node.kind()) {
      case prim::CallMethod:
        return CallMethod(node, inputs, frame);
      case prim::GetAttr:
        if (options_.inline_flags &&
            node.output()->type()->kind() == c10::TypeKind::BoolType) {
          const c10::IValue held = FixedAttribute(inputs[0], node);
          if (held.isBool())
            return ScriptValues{Flag(held.toBool(), frame.graph)};
        }
        break;
      case prim::If:
        if (const auto condition = jit::constant_as<bool>(inputs[0])) {
          return Emit(*node.blocks()[*condition ? 0 : 1], frame);
        }
        break;
      case prim::unchecked_cast:
      case prim::unchecked_unwrap_optional:
      case aten::_unwrap_optional:
        if (inputs[0]->type()->isSubtypeOf(
                *unshapedType(node.output()->type()))) {
          return inputs;
        }
        break;
      case aten::__is__:
      case aten::__isnot__:
        if (const auto same = AreBothNone(inputs[0], inputs[1])) {
          const bool holds = *same == (node.kind() == aten::__is__);
          return ScriptValues{Flag(holds, frame.graph)};
        }
        break;
      case prim::TupleUnpack:
      case prim::TupleIndex:
        return TakeApart(inputs);
      default:
        break;
    }
    return std::nullopt;
  }

  // `inputs` is a tuple, and perhaps an index.
  static std::optional<ScriptValues> TakeApart(const ScriptValues& inputs) {
    if (inputs[0]->node()->kind() != prim::TupleConstruct) return std::nullopt;
    const c10::ArrayRef<jit::Value*> elements = inputs[0]->node()->inputs();
    if (inputs.size() == 1) return elements.vec();
    const std::optional<int64_t> index = jit::constant_as<int64_t>(inputs[1]);
    if (!index || *index < 0 || *index >= std::ssize(elements)) {
      return std::nullopt;
    }
    return ScriptValues{elements[*index]};
  }

  static std::optional<ScriptValues> Fold(jit::Node& node) {
    const std::optional<jit::Stack> values = Evaluate(node);
    if (!values || values->size() != node.outputs().size()) return std::nullopt;
    ScriptValues results;
    for (const c10::IValue& value : *values) {
      const auto constant = jit::tryInsertConstant(*node.owningGraph(), value);
      if (!constant) return std::nullopt;
      results.push_back(*constant);
    }
    node.destroy();
    return results;
  }

  static void CopyOrigin(jit::Node& node, jit::Node& copy, const Frame& frame) {
    copy.setSourceRange(node.sourceRange());
    if (frame.path.empty()) {
      copy.setScope(node.scope());
    } else if (const std::string path = ModulePathOf(node); !path.empty()) {
      copy.setScope(ModuleScope(JoinPath(frame.path, path)));
    } else {
      copy.setScope(frame.scope);
    }
  }

  jit::Node& Copy(jit::Node& node, const ScriptValues& inputs, Frame& frame) {
    TORCH_CHECK(node.kind() != prim::PythonOp,
                "the module calls Python, which graft cannot run");
    jit::Node& copy = *frame.graph.insertNode(
        frame.graph.create(node.kind(), inputs, node.outputs().size()));
    copy.copyAttributes(node);
    CopyOrigin(node, copy, frame);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      copy.output(i)->setType(unshapedType(node.output(i)->type()));
    }
    for (jit::Block* block : node.blocks()) {
      jit::Block* nested = copy.addBlock();
      for (jit::Value* input : block->inputs()) {
        frame.values[input] =
            nested->addInput()->setType(unshapedType(input->type()));
      }
      EmitInto(*nested, *block, frame);
    }
    if (jit::Graph* body = SubgraphOf(node)) {
      copy.g_(c10::attr::Subgraph, CopySubgraph(*body, inputs, frame));
    }
    return copy;
  }

  ScriptGraph CopySubgraph(jit::Graph& body, const ScriptValues& arguments,
                           const Frame& caller) {
    auto graph = std::make_shared<jit::Graph>();
    Frame frame(*graph, caller.path);
    for (size_t i = 0; i < arguments.size(); ++i) {
      jit::Value* argument = arguments[i];
      jit::Value* parameter =
          graph->addInput()->setType(unshapedType(argument->type()));
      NoteSame(argument, parameter);
      frame.values[body.inputs()[i]] =
          IsConstant(argument) ? CopyConstant(*argument->node(), *graph)
                               : parameter;
    }
    EmitInto(*graph->block(), *body.block(), frame);
    return graph;
  }

  void NoteSame(const jit::Value* known, const jit::Value* value) {
    if (const auto found = modules_.find(known); found != modules_.end()) {
      modules_.emplace(value, Module(found->second));
    }
  }

  // What `get_attr` always reads from `owner`; None if that is not known.
  c10::IValue FixedAttribute(const jit::Value* owner,
                             const jit::Node& get_attr) {
    const auto found = modules_.find(owner);
    if (found == modules_.end() || !found->second.object) return {};
    const ScriptObject& object = found->second.object;
    const std::string& name = get_attr.s(c10::attr::name);
    if (options_.assignable.contains({object->type().get(), name})) return {};
    const c10::IValue* held = reader_.Find(*object, name);
    return held != nullptr ? *held : c10::IValue();
  }

  void NoteAttribute(jit::Node& get_attr) {
    const auto owner = modules_.find(get_attr.input());
    if (owner == modules_.end() || !get_attr.output()->type()->is_module()) {
      return;
    }
    const c10::IValue held = FixedAttribute(get_attr.input(), get_attr);
    Module module = {JoinPath(owner->second.path, get_attr.s(c10::attr::name)),
                     held.isObject() ? held.toObject() : ScriptObject()};
    modules_[get_attr.output()] = std::move(module);
  }

  ScriptValues Inline(jit::Function& callee, const ScriptValues& arguments,
                      jit::Graph& graph, std::string path) {
    jit::Graph& body = BodyOf(callee);
    Frame frame(graph, std::move(path));
    for (size_t i = 0; i < arguments.size(); ++i) {
      frame.values[body.inputs()[i]] = arguments[i];
    }
    return Emit(*body.block(), frame);
  }

  ScriptValues CallFunction(jit::Node& call, Frame& frame) {
    const ScriptValues arguments = FindAll(call.inputs().slice(1), frame);
    if (const std::optional<std::string> target = QuantizedTargetOf(call)) {
      jit::Node& copy =
          *InsertCall(frame.graph, *FindQuantizedFunction(*target), arguments);
      CopyOrigin(call, copy, frame);
      CopyOrigin(call, *copy.input(0)->node(), frame);
      return copy.outputs().vec();
    }
    const auto& callee = call.input(0)->type()->expectRef<c10::FunctionType>();
    return Inline(*callee.function(), arguments, frame.graph, frame.path);
  }

  // The `container[key]` that gave `value`, if that is to be expanded.
  jit::Node* IndexBehind(jit::Value& value) const {
    jit::Node* node = value.node();
    while (node->kind() == prim::unchecked_cast) node = node->input()->node();
    return options_.expand_containers &&
                   node->kind() == prim::ModuleContainerIndex
               ? node
               : nullptr;
  }

  std::optional<ScriptValues> CallElement(jit::Node& call, jit::Node& index,
                                          const ScriptValues& inputs,
                                          Frame& frame) {
    const auto* type = index.input(0)->type()->castRaw<c10::ClassType>();
    std::vector<std::string> names;
    for (size_t slot = 0; type != nullptr && slot < type->numAttributes();
         ++slot) {
      if (type->getAttribute(slot)->is_module()) {
        names.push_back(type->getAttributeName(slot));
      }
    }
    if (names.empty()) return std::nullopt;
    // Like the container, this raises for a key that it lacks.
    jit::Value* key = index.input(1);
    jit::Value* name = key->type() == c10::StringType::get()
                           ? key
                           : frame.graph.insert(aten::str, {key});
    jit::Value* position = frame.graph.insert(
        aten::index, {frame.graph.insertConstant(names), name});
    const auto call_element = [&](int64_t element) {
      ScriptValues arguments = inputs;
      arguments[0] = frame.graph.insertGetAttr(index.input(0), names[element]);
      NoteAttribute(*arguments[0]->node());
      return CallMethod(call, arguments, frame).value()[0];
    };
    return ScriptValues{Bisect(position, 0, std::ssize(names),
                               unshapedType(call.output()->type()),
                               call_element)};
  }

  // What `emit` gives for `position`, which is from `begin` to before `end`.
  static jit::Value* Bisect(jit::Value* position, int64_t begin, int64_t end,
                            const c10::TypePtr& type,
                            absl::FunctionRef<jit::Value*(int64_t)> emit) {
    if (end - begin == 1) return emit(begin);
    jit::Graph& graph = *position->owningGraph();
    const int64_t middle = (begin + end) / 2;
    jit::Node* branch = graph.insertNode(
        graph.create(prim::If, {graph.insert(aten::lt, {position, middle})}));
    for (const auto& [from, to] :
         {std::pair(begin, middle), std::pair(middle, end)}) {
      jit::Block* block = branch->addBlock();
      const jit::WithInsertPoint inside(block);
      block->registerOutput(Bisect(position, from, to, type, emit));
    }
    return branch->output()->setType(type);
  }

  std::optional<ScriptValues> CallMethod(jit::Node& call, ScriptValues& inputs,
                                         Frame& frame) {
    if (jit::Node* index = IndexBehind(*inputs[0])) {
      return CallElement(call, *index, inputs, frame);
    }
    const auto found = modules_.find(inputs[0]);
    const Module module =
        found == modules_.end() ? Module{frame.path, {}} : found->second;
    if (module.object &&
        inputs[0]->type()->kind() != c10::TypeKind::ClassType) {
      inputs[0] =
          frame.graph.insertUncheckedCast(inputs[0], module.object->type());
      modules_[inputs[0]] = module;
    }
    const auto* type = inputs[0]->type()->castRaw<c10::ClassType>();
    if (type == nullptr) return std::nullopt;
    jit::Function& method = type->getMethod(call.s(c10::attr::name));
    if (!method.isGraphFunction()) return std::nullopt;
    return Inline(method, inputs, frame.graph, module.path);
  }

  const SpecializeOptions& options_;
  absl::flat_hash_map<const jit::Value*, Module> modules_;
  AttributeReader reader_;
  // Every inlined call would otherwise bring its own copy of these.
  absl::flat_hash_map<std::pair<const jit::Graph*, const jit::Value*>,
                      jit::Value*>
      copied_constants_;
  absl::flat_hash_map<std::pair<const jit::Graph*, bool>, jit::Value*> flags_;
  size_t emitted_ = 0;
  bool has_autocast_ = false;
};

}  // namespace

ScriptGraph Specialize(jit::Graph& method, const SpecializeOptions& options) {
  return Specializer(options).Run(method);
}

}  // namespace graft
