#include "graft/conformance/datum.h"

#include <ATen/core/jit_type.h>
#include <ATen/ops/empty.h>

#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/ir/type.h"
#include "graft/model/constants.h"

namespace graft::conformance {
namespace {

absl::StatusOr<c10::IValue> FromTensor(const Datum::Tensor& stored) {
  if (const std::optional<DType> dtype = DTypeFromName(stored.dtype())) {
    const std::vector<int64_t> sizes(stored.sizes().begin(),
                                     stored.sizes().end());
    at::Tensor tensor = at::empty(sizes, ToScalarType(*dtype));
    if (tensor.nbytes() == stored.data().size()) {
      absl::c_copy(stored.data(), static_cast<char*>(tensor.data_ptr()));
      return tensor;
    }
  }
  return absl::DataLossError(
      absl::StrCat("a golden tensor of ", stored.dtype(), " is damaged"));
}

absl::StatusOr<std::vector<c10::IValue>> FromSequence(
    const Datum::Sequence& sequence) {
  std::vector<c10::IValue> items;
  for (const Datum& item : sequence.items()) {
    ABSL_ASSIGN_OR_RETURN(items.emplace_back(), FromDatum(item));
  }
  return items;
}

c10::TypePtr SharedType(const std::vector<c10::IValue>& items) {
  c10::TypePtr shared = c10::AnyType::get();
  for (const c10::IValue& item : items) {
    const c10::TypePtr type = c10::unshapedType(item.type());
    if (&item != &items.front() && *type != *shared) return c10::AnyType::get();
    shared = type;
  }
  return shared;
}

absl::StatusOr<c10::IValue> FromDictionary(const Datum::Dictionary& stored) {
  std::vector<c10::IValue> items;
  for (const NamedDatum& item : stored.items()) {
    ABSL_ASSIGN_OR_RETURN(items.emplace_back(), FromDatum(item.datum()));
  }
  c10::impl::GenericDict dictionary(c10::StringType::get(), SharedType(items));
  for (int i = 0; i < stored.items_size(); ++i) {
    dictionary.insert(stored.items(i).name(), items[i]);
  }
  return dictionary;
}

}  // namespace

absl::StatusOr<c10::IValue> FromDatum(const Datum& datum) {
  switch (datum.kind_case()) {
    case Datum::kTensor:
      return FromTensor(datum.tensor());
    case Datum::kFlag:
      return c10::IValue(datum.flag());
    case Datum::kInteger:
      return c10::IValue(datum.integer());
    case Datum::kReal:
      return c10::IValue(datum.real());
    case Datum::kText:
      return c10::IValue(datum.text());
    case Datum::kFile:
      return c10::IValue(datum.file());
    case Datum::kList: {
      ABSL_ASSIGN_OR_RETURN(const auto items, FromSequence(datum.list()));
      c10::impl::GenericList list(SharedType(items));
      for (const c10::IValue& item : items) list.push_back(item);
      return list;
    }
    case Datum::kTuple: {
      ABSL_ASSIGN_OR_RETURN(auto items, FromSequence(datum.tuple()));
      return c10::ivalue::Tuple::create(std::move(items));
    }
    case Datum::kDictionary:
      return FromDictionary(datum.dictionary());
    case Datum::KIND_NOT_SET:
      break;
  }
  return c10::IValue();
}

}  // namespace graft::conformance
