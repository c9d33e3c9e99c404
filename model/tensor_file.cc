#include "graft/model/tensor_file.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/model/exceptions.h"
#include "graft/model/io/mapped_file.h"
#include "graft/model/tensors/file_kind.h"
#include "graft/model/tensors/numpy.h"
#include "graft/model/tensors/safetensors.h"
#include "graft/model/tensors/torch_save.h"

namespace graft {
namespace {

// Positions first, "2" before "10", and then names.
c10::IValue InKeyOrder(const TensorsByName& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    return std::ranges::all_of(name, absl::ascii_isdigit) ? name.size()
                                                          : std::string::npos;
  });
  c10::Dict<std::string, at::Tensor> dict;
  for (const std::string& name : names) dict.insert(name, tensors.at(name));
  return dict;
}

absl::StatusOr<c10::IValue> Parse(const Bytes& file) {
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, IdentifyFile(file));
  if (!HoldsTensors(kind)) return NotTensors(kind);
  TensorsByName tensors;
  if (kind == FileKind::kNpy) {
    ABSL_ASSIGN_OR_RETURN(tensors["0"], ReadNpy(file));
  } else if (kind == FileKind::kNpz) {
    ABSL_ASSIGN_OR_RETURN(const ZipReader zip, ZipReader::Open(file));
    ABSL_ASSIGN_OR_RETURN(tensors, ReadNpz(zip));
  } else if (kind == FileKind::kSafetensors) {
    ABSL_ASSIGN_OR_RETURN(tensors, ReadSafetensors(file));
  } else {
    return ReadTorchSave(file);
  }
  return InKeyOrder(tensors);
}

absl::Status Write(absl::Span<const NamedValue> values, const std::string& path,
                   const std::map<std::string, std::string>& metadata) {
  TensorsByName tensors;
  for (const auto& [name, value] : values) {
    if (!value.isTensor() && !value.isScalar() && !value.isUnsigned()) {
      return absl::InvalidArgumentError(absl::StrCat(
          path, ": ", Quoted(name), " is of kind ", value.tagKind(),
          ", and safetensors holds only tensors and numbers"));
    }
    const at::Tensor tensor =
        value.isTensor()
            ? value.toTensor()
            : at::scalar_tensor(value.toScalar(), value.toScalar().type());
    if (!tensors.emplace(name, tensor).second) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": two values are named ", Quoted(name)));
    }
  }
  return WriteSafetensors(tensors, metadata, path);
}

}  // namespace

absl::StatusOr<c10::IValue> ReadTensorTree(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Bytes file, SnapshotFile(path));
  absl::StatusOr<c10::IValue> tree =
      CatchExceptions([&] { return Parse(file); });
  ABSL_RETURN_IF_ERROR(InContext(path, tree.status()));
  return tree;
}

std::vector<NamedValue> NamedItems(const c10::IValue& tree) {
  std::vector<NamedValue> values;
  if (tree.isGenericDict()) {
    for (const auto& entry : tree.toGenericDict()) {
      const c10::IValue& key = entry.key();
      values.push_back(
          {key.isString() ? key.toStringRef() : c10::str(key), entry.value()});
    }
    return values;
  }
  c10::ArrayRef<c10::IValue> items = tree;
  if (tree.isTuple()) items = tree.toTupleRef().elements();
  if (tree.isList()) items = tree.toListRef();
  for (const c10::IValue& item : items) {
    values.push_back({absl::StrCat(values.size()), item});
  }
  return values;
}

absl::StatusOr<std::vector<NamedValue>> ReadTensorFile(
    const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const c10::IValue tree, ReadTensorTree(path));
  return NamedItems(tree);
}

absl::Status WriteTensorFile(
    absl::Span<const NamedValue> values, const std::string& path,
    const std::map<std::string, std::string>& metadata) {
  return CatchExceptions([&] { return Write(values, path, metadata); });
}

}  // namespace graft
