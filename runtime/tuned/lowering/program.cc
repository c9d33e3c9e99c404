#include "graft/runtime/tuned/lowering/program.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "graft/ir/status.h"
#include "graft/runtime/kernels/team.h"

namespace graft::tuned {
namespace {

constexpr size_t kCacheLine = 64;

size_t End(const PlanBuffer& buffer) {
  return (buffer.offset + buffer.bytes + kCacheLine - 1) / kCacheLine *
         kCacheLine;
}

std::vector<int> InArena(const Program& program) {
  std::vector<int> arena;
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    if (program.buffers[i].plan.kind == PlanBuffer::Kind::kArena)
      arena.push_back(i);
  }
  return arena;
}

}  // namespace

void NoteReuse(Program& program) {
  std::vector<Program::Buffer>& buffers = program.buffers;
  std::vector<int> arena = InArena(program);
  absl::c_stable_sort(arena, [&](int a, int b) {
    return buffers[a].plan.first_step < buffers[b].plan.first_step;
  });
  std::vector<int> holders;
  for (const int index : arena) {
    PlanBuffer& buffer = buffers[index].plan;
    std::erase_if(holders, [&](int holder) {
      const PlanBuffer& earlier = buffers[holder].plan;
      if (earlier.offset >= End(buffer) || buffer.offset >= End(earlier)) {
        return false;
      }
      buffer.reuses.push_back(holder);
      return buffer.offset <= earlier.offset && End(earlier) <= End(buffer);
    });
    holders.push_back(index);
  }
}

absl::StatusOr<std::vector<at::Tensor>> Program::Run(
    absl::Span<const at::Tensor> inputs, void* arena, Journal& journal,
    StepObserver after_step) const {
  std::vector<at::Tensor> outputs(arrays);
  const auto start_of = [&](const Buffer& buffer) -> void* {
    switch (buffer.plan.kind) {
      case PlanBuffer::Kind::kArena:
        return static_cast<char*>(arena) + buffer.plan.offset;
      case PlanBuffer::Kind::kInput:
        return inputs[buffer.input].data_ptr();
      case PlanBuffer::Kind::kConstant:
        return buffer.constant.data_ptr();
      case PlanBuffer::Kind::kOutput:
        break;
    }
    at::Tensor& output = outputs[buffer.array];
    if (!output.defined()) {
      output = at::detail::empty_strided_cpu(
          buffer.geometry.sizes, buffer.geometry.strides, buffer.dtype);
    }
    return output.data_ptr();
  };
  absl::InlinedVector<void*, 16> data;
  absl::Status status;
  for (size_t next = 0; next < steps.size();) {
    size_t end = next + 1;
    while (!steps[next].opens_regions && end < steps.size() &&
           !steps[end].opens_regions) {
      ++end;
    }
    const auto run = [&] {
      for (; next < end; ++next) {
        data.clear();
        for (const Address& address : steps[next].operands) {
          data.push_back(static_cast<char*>(start_of(buffers[address.buffer])) +
                         address.bytes);
        }
        data.push_back(&journal);
        status = steps[next].function(data.data());
        if (!status.ok()) return;
        after_step(next);
      }
    };
    end - next > 1 ? kernels::KeepTeamWaiting(run) : run();
    ABSL_RETURN_IF_ERROR(status);
  }
  return outputs;
}

// The largest first, each in the lowest gap that is free for all of its life.
void LayOutArena(Program& program) {
  std::vector<Program::Buffer>& buffers = program.buffers;
  std::vector<int> arena = InArena(program);
  absl::c_stable_sort(arena, [&](int a, int b) {
    return buffers[a].plan.bytes > buffers[b].plan.bytes;
  });
  std::vector<const PlanBuffer*> placed;  // By offset.
  for (const int index : arena) {
    PlanBuffer& buffer = buffers[index].plan;
    for (const PlanBuffer* other : placed) {
      if (other->last_step < buffer.first_step ||
          buffer.last_step < other->first_step) {
        continue;
      }
      if (End(buffer) <= other->offset) break;
      buffer.offset = std::max(buffer.offset, End(*other));
    }
    placed.insert(absl::c_find_if(placed,
                                  [&](const PlanBuffer* other) {
                                    return other->offset > buffer.offset;
                                  }),
                  &buffer);
    program.arena_bytes = std::max(program.arena_bytes, End(buffer));
  }
}

}  // namespace graft::tuned
