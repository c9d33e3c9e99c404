#include "graft/freezing/passes/deferred_calls.h"

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graft/freezing/passes/fold_cost.h"
#include "graft/model/constants.h"

namespace graft {
namespace {

// Twins may each have had a small operand folded, such as the norms of a
// weight. So up to this size, tensors are told apart by their bits and not
// their memory.
constexpr size_t kComparedBytes = 64 << 10;

std::string IdentityOf(const Value& operand) {
  const c10::IValue* value = AttributeValue(operand);
  if (value == nullptr || !value->isTensor() ||
      !IsPlainTensor(value->toTensor())) {
    return operand.name();
  }
  const at::Tensor& tensor = value->toTensor();
  const std::string form = absl::StrCat(
      TypeOf(*value).ToString(), absl::StrJoin(tensor.strides(), ","),
      tensor.unsafeGetTensorImpl()->is_wrapped_number() ? " number" : "");
  if (tensor.nbytes() > kComparedBytes || !tensor.is_contiguous()) {
    return absl::StrFormat("%s at %p", form, tensor.const_data_ptr());
  }
  return absl::StrCat(
      form, " of ",
      absl::string_view(static_cast<const char*>(tensor.const_data_ptr()),
                        tensor.nbytes()));
}

// Equal for calls that compute the same.
std::string ComputationOf(const Node& call) {
  std::string text = absl::StrCat(call.target(), " ", call.results().size());
  const auto append = [&](const Argument& argument) {
    absl::StrAppend(
        &text, " ",
        argument.MapValues([](Value*) { return Symbol{.name = "operand"}; })
            .ToString());
  };
  for (const Argument& argument : call.args()) append(argument);
  for (const auto& [name, argument] : call.kwargs()) {
    text += name;
    append(argument);
  }
  for (const Value* operand : call.operands()) {
    absl::StrAppend(&text, " ", IdentityOf(*operand));
  }
  return text;
}

}  // namespace

void DeferredCalls::Add(Node* call) {
  calls_.push_back(call);
  members_.insert(call);
  by_computation_[ComputationOf(*call)] = call;
}

Node* DeferredCalls::FindTwin(const Node& call) const {
  const auto twin = by_computation_.find(ComputationOf(call));
  return twin != by_computation_.end() && !call.results().empty() &&
                 IsVisibleAt(*twin->second->result(), call)
             ? twin->second
             : nullptr;
}

std::vector<std::vector<Node*>> DeferredCalls::Groups(
    double negligible_bytes) const {
  std::vector<size_t> leaders(calls_.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader = [&](size_t call) {
    while (leaders[call] != call) call = leaders[call] = leaders[leaders[call]];
    return call;
  };
  // The first call to be, or to read, each node or block of memory.
  absl::flat_hash_map<const void*, size_t> first;
  for (size_t i = 0; i < calls_.size(); ++i) {
    const auto share = [&](const void* thing) {
      leaders[leader(i)] = leader(first.try_emplace(thing, i).first->second);
    };
    share(calls_[i]);
    for (const Value* operand : calls_[i]->operands()) {
      Memory memory;
      if (const c10::IValue* value = AttributeValue(*operand)) {
        AddMemory(*value, memory);
      } else {
        share(operand->node());
      }
      for (const auto& [address, bytes] : memory) {
        if (bytes > negligible_bytes) share(address);
      }
    }
  }
  std::vector<std::vector<Node*>> groups;
  absl::flat_hash_map<size_t, size_t> places;
  for (size_t i = 0; i < calls_.size(); ++i) {
    const auto [place, is_new] = places.try_emplace(leader(i), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(calls_[i]);
  }
  return groups;
}

}  // namespace graft
