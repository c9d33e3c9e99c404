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
std::vector<NamedValue> InKeyOrder(const TensorsByName& tensors) {
  std::vector<NamedValue> values;
  for (const auto& [name, tensor] : tensors) values.push_back({name, tensor});
  std::ranges::stable_sort(values, {}, [](const NamedValue& value) {
    return std::ranges::all_of(value.name, absl::ascii_isdigit)
               ? value.name.size()
               : std::string::npos;
  });
  return values;
}

std::vector<NamedValue> Unpack(const c10::IValue& saved) {
  std::vector<NamedValue> values;
  if (saved.isGenericDict()) {
    for (const auto& entry : saved.toGenericDict()) {
      const c10::IValue& key = entry.key();
      values.push_back(
          {key.isInt() ? absl::StrCat(key.toInt()) : key.toStringRef(),
           entry.value()});
    }
    return values;
  }
  c10::ArrayRef<c10::IValue> items = saved;
  if (saved.isTuple()) items = saved.toTupleRef().elements();
  if (saved.isList()) items = saved.toListRef();
  for (const c10::IValue& item : items) {
    values.push_back({absl::StrCat(values.size()), item});
  }
  return values;
}

absl::StatusOr<std::vector<NamedValue>> Parse(const Bytes& file) {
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
    ABSL_ASSIGN_OR_RETURN(const c10::IValue saved, ReadTorchSave(file));
    return Unpack(saved);
  }
  return InKeyOrder(tensors);
}

absl::Status Write(absl::Span<const NamedValue> values,
                   const std::string& path) {
  TensorsByName tensors;
  for (const auto& [name, value] : values) {
    if (!value.isTensor() && !value.isScalar()) {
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
  return WriteSafetensors(tensors, path);
}

}  // namespace

absl::StatusOr<std::vector<NamedValue>> ReadTensorFile(
    const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Bytes file, MapFile(path));
  absl::StatusOr<std::vector<NamedValue>> values =
      CatchExceptions([&] { return Parse(file); });
  ABSL_RETURN_IF_ERROR(InContext(path, values.status()));
  return values;
}

absl::Status WriteTensorFile(absl::Span<const NamedValue> values,
                             const std::string& path) {
  return CatchExceptions([&] { return Write(values, path); });
}

}  // namespace graft
