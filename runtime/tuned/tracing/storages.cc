#include "graft/runtime/tuned/tracing/storages.h"

#include <utility>

namespace graft::tuned {

Storages::Storages(Dataflow& dataflow, size_t expected) : dataflow_(dataflow) {
  entries_.reserve(expected);
  positions_.reserve(expected);
}

const Storages::Entry* Storages::Find(const at::Tensor& tensor) const {
  const auto found = positions_.find(tensor.storage().unsafeGetStorageImpl());
  return found == positions_.end() ? nullptr : &entries_[found->second];
}

void Storages::Set(const at::Tensor& tensor, Origin origin, int array) {
  const Entry entry{tensor.storage().getWeakStorageImpl(), origin,
                    tensor.scalar_type(), array};
  const auto [position, added] = positions_.try_emplace(
      tensor.storage().unsafeGetStorageImpl(), entries_.size());
  if (added) {
    entries_.push_back(entry);
  } else {
    if (position->second < saved_entries_)
      overwritten_.emplace_back(position->second,
                                entries_[position->second].array);
    entries_[position->second] = entry;
  }
}

Storages::Origin Storages::OriginOf(const at::Tensor& tensor) const {
  const Entry* entry = Find(tensor);
  return entry == nullptr ? Origin::kModel : entry->origin;
}

bool Storages::KeepsDtype(const at::Tensor& tensor) const {
  const Entry* entry = Find(tensor);
  return entry == nullptr || entry->dtype == tensor.scalar_type();
}

void Storages::AddInput(const at::Tensor& stand_in, int index) {
  Set(stand_in, Origin::kInput,
      dataflow_.Add({.kind = Array::Kind::kInput,
                     .dtype = stand_in.scalar_type(),
                     .geometry = GeometryOf(stand_in),
                     .input = index}));
}

int Storages::Rewrite(const at::Tensor& tensor) {
  const int array = dataflow_.Add(dataflow_.arrays[Find(tensor)->array]);
  Set(tensor, Origin::kInput, array);
  return array;
}

bool Storages::IsWritableInput(const at::Tensor& tensor) const {
  return OriginOf(tensor) == Origin::kInput && tensor.numel() > 0 &&
         dataflow_.arrays[Find(tensor)->array].geometry.IsDense() &&
         !GeometryOf(tensor).MayOverlap();
}

void Storages::AddStatic(const at::Tensor& tensor) {
  Set(tensor, Origin::kShapes, /*array=*/-1);
}

int Storages::Define(const at::Tensor& tensor, Geometry geometry) {
  const int array = dataflow_.Add(
      {.dtype = tensor.scalar_type(), .geometry = std::move(geometry)});
  Set(tensor, Origin::kComputed, array);
  return array;
}

Operand Storages::OperandOf(const at::Tensor& tensor) {
  if (IsStatic(tensor)) return dataflow_.AddConstant(tensor);
  return {.array = Find(tensor)->array, .geometry = GeometryOf(tensor)};
}

bool Storages::CoversStorage(const at::Tensor& tensor) const {
  const Geometry geometry = GeometryOf(tensor);
  return geometry.offset == 0 && geometry.IsDense() &&
         geometry.count() ==
             dataflow_.arrays[Find(tensor)->array].geometry.count();
}

void Storages::Pin(const at::Tensor& tensor) {
  const auto found = positions_.find(tensor.storage().unsafeGetStorageImpl());
  if (found != positions_.end()) entries_[found->second].pinned = true;
}

bool Storages::IsWritableStatic(const at::Tensor& tensor) const {
  return OriginOf(tensor) == Origin::kShapes && !Find(tensor)->pinned;
}

void Storages::Save() {
  for (; saved_entries_ < entries_.size(); ++saved_entries_)
    entries_[saved_entries_].pinned = true;
  overwritten_.clear();
}

void Storages::Restore() {
  for (; !overwritten_.empty(); overwritten_.pop_back())
    entries_[overwritten_.back().first].array = overwritten_.back().second;
}

}  // namespace graft::tuned
