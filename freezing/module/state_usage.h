#ifndef GRAFT_FREEZING_MODULE_STATE_USAGE_H_
#define GRAFT_FREEZING_MODULE_STATE_USAGE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "graft/model/torchscript/jit.h"

namespace graft {

// A method or hook that the frozen module keeps.
struct EntryPoint {
  jit::Function* function = nullptr;
  // The modules that it may be called on, which are of one class.
  std::vector<ScriptObject> receivers = {};
  ScriptGraph graph = {};  // With its calls inlined.
};

// An attribute of one object.
struct Slot {
  c10::IValue value() const { return owner->getAttr(name); }

  ScriptObject owner;
  std::string name;
};

// The address that tensors have in common if they may share memory, and else
// the identity of `value`.
const void* MemoryOf(const c10::IValue& value);

// What the entry points, called in any order, may do to a module's state. It
// follows the module's actual tensors, containers and objects through views,
// containers, attributes, branches and forks, and errs towards "may".
class StateUsage {
 public:
  // The module's holder may assign `pinned`, and write all that they hold.
  StateUsage(absl::Span<const EntryPoint> entries,
             absl::Span<const Slot> pinned);
  ~StateUsage();

  // The object of the module that `value` always is; else null.
  ScriptObject SoleObject(const jit::Value& value) const;
  // The objects of the module that `value` may be.
  std::vector<ScriptObject> Objects(const jit::Value& value) const;

  bool IsAssigned(const Slot& slot) const;
  // Whether `value` itself may change, as opposed to what it holds.
  bool IsWritten(const c10::IValue& value) const;
  // Whether `tensor` may be written after it was taken out of a container.
  bool IsWrittenAsElement(const c10::IValue& tensor) const;

  bool IsReturned(const ScriptObject& module) const;
  // The modules that reach code of which nothing is known.
  std::vector<ScriptObject> EscapedModules() const;

 private:
  class Analysis;
  std::unique_ptr<Analysis> analysis_;
};

}  // namespace graft

#endif  // GRAFT_FREEZING_MODULE_STATE_USAGE_H_
