#ifndef GRAFT_MODEL_TORCHSCRIPT_CLASS_FACTORY_H_
#define GRAFT_MODEL_TORCHSCRIPT_CLASS_FACTORY_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// Makes module classes that stand in for others. They live in a compilation
// unit of their own, so the originals' is left as it was.
class ClassFactory {
 public:
  ClassFactory();

  // A class with the name and constants of `original`, and nothing else.
  c10::ClassTypePtr Derive(const c10::ClassTypePtr& original);
  // What stands in for `original`, or null.
  c10::ClassTypePtr Derived(const c10::ClassType& original) const;

  // `type` with the derived classes in place of theirs. Other classes in it
  // will live as long as the derived ones.
  c10::TypePtr Map(const c10::TypePtr& type);

  // Gives the class derived from `owner` a method or hook like its `original`,
  // with `graph` for a body. `graph` has its types mapped.
  void Define(const c10::ClassType& owner, const jit::Function& original,
              const ScriptGraph& graph);
  // Registers the hooks of `owner`, once defined, in their order.
  void AttachHooks(const c10::ClassType& owner);

  // An object of a derived class, with every attribute None.
  ScriptObject Instantiate(const c10::ClassTypePtr& derived) const;

 private:
  struct Units;

  std::shared_ptr<Units> units_;
  std::shared_ptr<jit::CompilationUnit> unit_;
  absl::flat_hash_map<const c10::Type*, c10::ClassTypePtr> derived_;
};

// The forward pre-hooks and hooks of `type`, each once.
std::vector<jit::Function*> HooksOf(const c10::ClassType& type);

// "torch.nn.modules.dropout.Dropout", without what TorchScript adds.
std::string PythonNameOf(const c10::ClassType& type);

// False for `__getstate__` and `__setstate__`, which only saving and loading
// call.
bool IsCallable(const jit::Function& method);

// The body of a method, hook or function. Throws for a native one.
jit::Graph& BodyOf(jit::Function& function);

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_CLASS_FACTORY_H_
