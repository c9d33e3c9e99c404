#include "graft/model/torchscript/script_source.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/torchscript/graph_reader.h"
#include "graft/model/torchscript/module_state.h"
#include "graft/model/torchscript/module_writer.h"
#include "graft/model/torchscript/script_archive.h"
#include "graft/model/torchscript/script_kernels.h"

namespace graft {
namespace {

// Looks at the elements of a container rather than at its tag, which a tensor
// file does not record.
bool IsOfType(const c10::IValue& value, const c10::Type& type) {
  const c10::ArrayRef<c10::TypePtr> parts = type.containedTypes();
  const std::vector<c10::IValue> contents = Contents(value);
  const auto contents_fit = [&] {
    for (size_t i = 0; i < contents.size(); ++i) {
      if (!IsOfType(contents[i], *parts[i % parts.size()])) return false;
    }
    return true;
  };
  switch (type.kind()) {
    case c10::TypeKind::ListType:
      return value.isList() && contents_fit();
    case c10::TypeKind::DictType:
      return value.isGenericDict() && contents_fit();
    case c10::TypeKind::TupleType:
      return value.isTuple() && contents.size() == parts.size() &&
             contents_fit();
    case c10::TypeKind::OptionalType:
    case c10::TypeKind::UnionType:
      return std::ranges::any_of(parts,
                                 [&](const c10::TypePtr& part) {
                                   return IsOfType(value, *part);
                                 }) ||
             value.type()->isSubtypeOf(type);
    default:
      return value.type()->isSubtypeOf(type);
  }
}

}  // namespace

absl::StatusOr<Model> ScriptSource::Read(const jit::Module& module,
                                         Storage storage, Heritage heritage,
                                         Code code) {
  auto source = std::make_shared<ScriptSource>();
  StateCopier copier(storage);
  source->module_ = copier.Copy(module._ivalue()).toObject();
  source->heritage_ = std::move(heritage);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<Method> methods,
      ReadMethods(source->module_, code, copier, source->types_));
  return Model(std::move(methods), std::move(source));
}

absl::StatusOr<const ScriptSource*> ScriptSource::Of(const Model& model) {
  const auto* source = dynamic_cast<const ScriptSource*>(model.source());
  if (source != nullptr) return source;
  return absl::InvalidArgumentError("the model is not a TorchScript model");
}

absl::Status ScriptSource::Write(const Model& model,
                                 const std::string& path) const {
  return CatchExceptions([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(ScriptObject module,
                          WriteModule(model, module_, types_, Storage::kShare));
    return SaveArchive(jit::Module(std::move(module)), heritage_.extra_files,
                       path);
  });
}

absl::Status ScriptSource::CheckInputs(
    const Graph& graph, absl::Span<const c10::IValue> inputs) const {
  const std::vector<Value*> parameters = graph.inputs();
  for (size_t i = 0; i < std::min(inputs.size(), parameters.size()); ++i) {
    if (inputs[i].isTensor() && parameters[i]->type().is_tensor()) continue;
    const c10::TypePtr type = types_.Find(parameters[i]->type());
    if (!type || IsOfType(inputs[i], *type)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("input '", parameters[i]->node()->target(), "' must be ",
                     type->annotation_str(), ", but is ",
                     inputs[i].type()->annotation_str()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Kernel> ScriptSource::KernelFor(const Node& node) const {
  return ScriptKernel(node, types_);
}

}  // namespace graft
