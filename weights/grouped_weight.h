// The part of the codec that deals with groups.

#ifndef GRAFT_WEIGHTS_GROUPED_WEIGHT_H_
#define GRAFT_WEIGHTS_GROUPED_WEIGHT_H_

#include <optional>

#include "graft/ops/groups.h"
#include "graft/weights/encoded_weight.h"

namespace graft {

absl::StatusOr<EncodedWeight> EncodeGroups(const at::Tensor& matrix,
                                           const Encoding& encoding);
at::Tensor DecodeGroups(const EncodedWeight& weight);

absl::StatusOr<Node*> InsertGroups(Builder& builder, absl::string_view name,
                                   const EncodedWeight& weight);
std::optional<EncodedWeight> ReadGroups(
    const GroupedMatrix& matrix,
    absl::FunctionRef<std::optional<at::Tensor>(const Argument&)> constant);

}  // namespace graft

#endif  // GRAFT_WEIGHTS_GROUPED_WEIGHT_H_
