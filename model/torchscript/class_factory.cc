#include "graft/model/torchscript/class_factory.h"

#include <torch/csrc/jit/api/function_impl.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace graft {

// A class refers to its unit weakly, although the unit owns its methods.
struct ClassFactory::Units {
  absl::flat_hash_set<std::shared_ptr<const jit::CompilationUnit>> borrowed;
  jit::CompilationUnit own;
};

ClassFactory::ClassFactory()
    : units_(std::make_shared<Units>()), unit_(units_, &units_->own) {}

c10::ClassTypePtr ClassFactory::Derive(const c10::ClassTypePtr& original) {
  c10::ClassTypePtr derived = c10::ClassType::create(
      unit_->mangle(*original->name()), unit_, /*is_module=*/true);
  unit_->register_type(derived);
  for (size_t slot = 0; slot < original->numConstants(); ++slot) {
    derived->addConstant(original->getConstantName(slot),
                         original->getConstant(slot));
  }
  derived_[original.get()] = derived;
  return derived;
}

c10::ClassTypePtr ClassFactory::Derived(const c10::ClassType& original) const {
  const auto found = derived_.find(&original);
  return found == derived_.end() ? nullptr : found->second;
}

c10::TypePtr ClassFactory::Map(const c10::TypePtr& type) {
  if (auto* named = type->castRaw<c10::ClassType>()) {
    if (c10::ClassTypePtr derived = Derived(*named)) return derived;
    if (named->compilation_unit() != unit_) {
      units_->borrowed.insert(named->compilation_unit());
    }
    return type;
  }
  std::vector<c10::TypePtr> contained = type->containedTypes().vec();
  bool changed = false;
  for (c10::TypePtr& element : contained) {
    c10::TypePtr mapped = Map(element);
    changed |= mapped != element;
    element = std::move(mapped);
  }
  return changed ? type->withContained(std::move(contained)) : type;
}

void ClassFactory::Define(const c10::ClassType& owner,
                          const jit::Function& original,
                          const ScriptGraph& graph) {
  const auto map = [this](const c10::TypePtr& type) { return Map(type); };
  graph->remapTypes(map);
  c10::FunctionSchema schema = original.getSchema().cloneWithRemappedTypes(map);
  const c10::TypePtr& result = graph->outputs()[0]->type();
  if (!result->isSubtypeOf(*schema.returns()[0].type())) {
    schema = schema.cloneWithReturns({c10::Argument("", unshapedType(result))});
  }

  const c10::ClassTypePtr derived = Derived(owner);
  jit::Function* function = unit_->create_function(
      c10::QualifiedName(*derived->name(), original.name()), graph);
  function->setSchema(std::move(schema));
  if (owner.findMethod(original.name()) == &original) {
    derived->addMethod(function);
  }
}

void ClassFactory::AttachHooks(const c10::ClassType& owner) {
  const c10::ClassTypePtr derived = Derived(owner);
  const auto defined = [&](const jit::Function* hook) {
    return &unit_->get_function(
        c10::QualifiedName(*derived->name(), hook->name()));
  };
  for (const jit::Function* hook : owner.getForwardPreHooks()) {
    derived->addForwardPreHook(defined(hook));
  }
  for (const jit::Function* hook : owner.getForwardHooks()) {
    derived->addForwardHook(defined(hook));
  }
}

ScriptObject ClassFactory::Instantiate(const c10::ClassTypePtr& derived) const {
  return c10::ivalue::Object::create(c10::StrongTypePtr(unit_, derived),
                                     derived->numAttributes());
}

std::vector<jit::Function*> HooksOf(const c10::ClassType& type) {
  std::vector<jit::Function*> hooks;
  for (const auto* list :
       {&type.getForwardPreHooks(), &type.getForwardHooks()}) {
    for (jit::Function* hook : *list) {
      if (std::ranges::count(hooks, hook) == 0) hooks.push_back(hook);
    }
  }
  return hooks;
}

std::string PythonNameOf(const c10::ClassType& type) {
  std::vector<std::string> atoms = type.name()->atoms();
  std::erase_if(atoms, [](const std::string& atom) {
    return atom == "__torch__" || absl::StartsWith(atom, "___torch_mangle_");
  });
  return absl::StrJoin(atoms, ".");
}

bool IsCallable(const jit::Function& method) {
  return method.name() != "__getstate__" && method.name() != "__setstate__";
}

jit::Graph& BodyOf(jit::Function& function) {
  function.ensure_defined();
  return *jit::toGraphFunction(function).graph();
}

}  // namespace graft
