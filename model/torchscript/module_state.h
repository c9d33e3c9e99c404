// The values that a TorchScript module holds.

#ifndef GRAFT_MODEL_TORCHSCRIPT_MODULE_STATE_H_
#define GRAFT_MODEL_TORCHSCRIPT_MODULE_STATE_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "graft/model/torchscript/jit.h"
#include "graft/model/torchscript/storage.h"

namespace graft {

bool IsModule(const c10::IValue& value);
// A list, tuple or dictionary.
bool IsContainer(const c10::IValue& value);
// True for the class of quantized or prepacked weights, which never change.
bool IsPackedWeights(const c10::Type& type);

// The address that tells a tensor, container or object from all others; null
// for any other value.
const void* Identity(const c10::IValue& value);

// The elements of a list or tuple, the keys and values of a dictionary in
// alternation, or the attributes of an object that is not a custom class.
std::vector<c10::IValue> Contents(const c10::IValue& value);
// A new value of the type of `like`, which holds `contents`.
c10::IValue WithContents(const c10::IValue& like,
                         std::vector<c10::IValue> contents);

// True for -0.0, and for a complex number that has it as a part.
bool IsNegativeZero(const c10::IValue& value);

// True if a graph can hold `value` as a constant, and be saved with it.
bool CanBeConstant(const c10::IValue& value);
// `value` as a constant holds it: without gradients, and without owning its
// class. It shares all that it can with `value`.
c10::IValue AsConstant(const c10::IValue& value);

// `root` and the modules below it, each once, parents first.
std::vector<ScriptObject> ModulesOf(const ScriptObject& root);

// "parent.name", or "name" below the root, whose path is empty.
std::string JoinPath(absl::string_view parent, absl::string_view name);

// The object that would hold the last name of the dotted `path`, and that name.
std::optional<std::pair<ScriptObject, std::string>> FindOwner(
    const ScriptObject& root, absl::string_view path);

// True if the dotted `path` names an attribute, a submodule or a method.
bool HasMember(const ScriptObject& root, absl::string_view path);

// Reads attributes by name in constant time. LibTorch searches a class's list,
// which is quadratic over a Sequential. The classes must not change meanwhile.
class AttributeReader {
 public:
  // Null if `object` has no such attribute.
  const c10::IValue* Find(const c10::ivalue::Object& object,
                          absl::string_view name);

 private:
  absl::flat_hash_map<c10::ClassTypePtr,
                      absl::flat_hash_map<std::string, size_t>>
      slots_;
};

// Copies as much as a Storage asks for. Values that were one, and tensors that
// shared memory, still do among all that one copier returns.
class StateCopier {
 public:
  explicit StateCopier(Storage storage) : storage_(storage) {}

  c10::IValue Copy(const c10::IValue& value);

 private:
  c10::IValue CopyOnce(const c10::IValue& value);
  at::Tensor CopyTensor(const at::Tensor& tensor);

  Storage storage_;
  // The original is held too, so that no other value gets its address.
  absl::flat_hash_map<const void*, std::pair<c10::IValue, c10::IValue>> copies_;
  absl::flat_hash_map<const c10::StorageImpl*, c10::Storage> memory_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_MODULE_STATE_H_
