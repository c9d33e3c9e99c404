#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "graft/ir/status.h"
#include "graft/runtime/builtin_kernels.h"

// From ATen/autocast_mode.h, which includes every operator's header.
namespace at::autocast {
TORCH_API bool is_autocast_enabled(at::DeviceType device_type);
TORCH_API void set_autocast_enabled(at::DeviceType device_type, bool enabled);
TORCH_API at::ScalarType get_autocast_dtype(at::DeviceType device_type);
TORCH_API void set_autocast_dtype(at::DeviceType device_type,
                                  at::ScalarType dtype);
TORCH_API void clear_cache();
}  // namespace at::autocast

namespace graft {
namespace {

using Blocks = absl::Span<Block* const>;

bool IsTrue(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().is_nonzero()
                          : value.toScalar().toBool();
}

absl::Status CheckCount(const Stack& values, size_t count) {
  if (values.size() == count) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a nested block gave ", values.size(), " results instead of ", count));
}

absl::Status Branch(Blocks blocks, Stack& stack, BlockRunner run) {
  const bool taken = IsTrue(stack[0]);
  stack.clear();
  return run(*blocks[taken ? 0 : 1], stack);
}

absl::Status RunOnce(Blocks blocks, Stack& stack, BlockRunner run) {
  stack.clear();
  return run(*blocks[0], stack);
}

absl::Status Autocast(Blocks blocks, Stack& stack, BlockRunner run) {
  namespace autocast = at::autocast;
  const at::DeviceType device = c10::Device(stack[0].toStringRef()).type();
  const absl::Cleanup restore =
      [device, enabled = autocast::is_autocast_enabled(device),
       dtype = autocast::get_autocast_dtype(device)] {
        autocast::set_autocast_enabled(device, enabled);
        autocast::set_autocast_dtype(device, dtype);
        autocast::clear_cache();
      };
  if (!stack[1].isNone())
    autocast::set_autocast_dtype(device, stack[1].toScalarType());
  autocast::set_autocast_enabled(device, IsTrue(stack[2]));
  return RunOnce(blocks, stack, run);
}

absl::Status Loop(Blocks blocks, Stack& stack, BlockRunner run) {
  const int64_t trips = stack[0].toInt();
  stack.erase(stack.begin());
  // The first slot holds the condition between turns, and the index in one.
  const size_t count = stack.size();
  for (int64_t i = 0; i < trips && IsTrue(stack[0]); ++i) {
    stack[0] = i;
    ABSL_RETURN_IF_ERROR(run(*blocks[0], stack));
    ABSL_RETURN_IF_ERROR(CheckCount(stack, count));
  }
  stack.erase(stack.begin());
  return absl::OkStatus();
}

absl::Status While(Blocks blocks, Stack& stack, BlockRunner run) {
  stack = stack[0].toList().vec();
  while (true) {
    Stack condition = stack;
    ABSL_RETURN_IF_ERROR(run(*blocks[0], condition));
    ABSL_RETURN_IF_ERROR(CheckCount(condition, 1));
    if (!IsTrue(condition[0])) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(run(*blocks[1], stack));
  }
}

// Calls `step` with each slice of `sequences` along the first dimension, and
// stacks what it leaves in their place.
absl::StatusOr<Stack> MapSlices(const c10::IValue& sequences,
                                absl::FunctionRef<absl::Status(Stack&)> step) {
  const Stack inputs = sequences.toList().vec();
  const int64_t length = inputs.empty() ? 0 : inputs[0].toTensor().size(0);
  if (length == 0) return absl::InvalidArgumentError("the sequence is empty");
  std::vector<std::vector<at::Tensor>> columns;
  for (int64_t i = 0; i < length; ++i) {
    Stack row;
    for (const c10::IValue& input : inputs)
      row.emplace_back(input.toTensor().select(0, i));
    ABSL_RETURN_IF_ERROR(step(row));
    if (i == 0) columns.resize(row.size());
    ABSL_RETURN_IF_ERROR(CheckCount(row, columns.size()));
    for (size_t j = 0; j < row.size(); ++j)
      columns[j].push_back(row[j].toTensor());
  }
  Stack stacked;
  for (const std::vector<at::Tensor>& column : columns)
    stacked.emplace_back(at::stack(column));
  return stacked;
}

absl::Status Map(Blocks blocks, Stack& stack, BlockRunner run) {
  ABSL_ASSIGN_OR_RETURN(stack, MapSlices(stack[0], [&](Stack& row) {
                          return run(*blocks[0], row);
                        }));
  return absl::OkStatus();
}

absl::Status Scan(Blocks blocks, Stack& stack, BlockRunner run) {
  Stack carry = stack[0].toList().vec();
  const auto step = [&](Stack& row) -> absl::Status {
    row.insert(row.begin(), carry.begin(), carry.end());
    ABSL_RETURN_IF_ERROR(run(*blocks[0], row));
    if (row.size() < carry.size()) return CheckCount(row, carry.size());
    std::copy_n(row.begin(), carry.size(), carry.begin());
    row.erase(row.begin(), row.begin() + std::ssize(carry));
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(stack, MapSlices(stack[1], step));
  stack.insert(stack.begin(), carry.begin(), carry.end());
  return absl::OkStatus();
}

absl::Status AssociativeScan(Blocks blocks, Stack& stack, BlockRunner run) {
  Stack total;
  const auto step = [&](Stack& row) -> absl::Status {
    if (!total.empty()) {
      row.insert(row.begin(), total.begin(), total.end());
      ABSL_RETURN_IF_ERROR(run(*blocks[0], row));
    }
    total = row;
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(stack, MapSlices(stack[0], step));
  return absl::OkStatus();
}

struct Form {
  absl::string_view op;
  size_t arguments;  // At least.
  size_t blocks;
  absl::Status (*run)(Blocks, Stack&, BlockRunner);
};

constexpr Form kForms[] = {
    {"higher_order.associative_scan", 1, 1, AssociativeScan},
    {"higher_order.cond", 1, 2, Branch},
    {"higher_order.hints_wrapper", 0, 1, RunOnce},
    {"higher_order.invoke_subgraph", 0, 1, RunOnce},
    {"higher_order.map_impl", 1, 1, Map},
    {"higher_order.scan", 2, 1, Scan},
    {"higher_order.strict_mode", 0, 1, RunOnce},
    {"higher_order.while_loop", 1, 2, While},
    {"higher_order.wrap", 0, 1, RunOnce},
    {"higher_order.wrap_with_autocast", 3, 1, Autocast},
    {"higher_order.wrap_with_set_grad_enabled", 0, 1, RunOnce},
    {"prim.If", 1, 2, Branch},
    {"prim.Loop", 2, 1, Loop},
};

}  // namespace

absl::StatusOr<Kernel> ControlFlowKernel(const Node& node) {
  const Form* form = std::ranges::find(kForms, node.op(), &Form::op);
  if (form == std::end(kForms)) return Kernel();
  if (node.args().size() < form->arguments ||
      node.blocks().size() != form->blocks) {
    return absl::InvalidArgumentError(
        absl::StrCat(form->op, " takes ", form->arguments, " arguments and ",
                     form->blocks, " blocks"));
  }
  return [form, &node](Stack& stack, BlockRunner run) {
    return form->run(node.blocks(), stack, run);
  };
}

}  // namespace graft
