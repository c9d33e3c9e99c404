// What the tuned engine did for one call, as data and as text.

#ifndef GRAFT_RUNTIME_TUNED_PLAN_H_
#define GRAFT_RUNTIME_TUNED_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace graft {

// A run of memory that tuned steps read or write.
struct PlanBuffer {
  enum class Kind : uint8_t {
    kArena,  // Part of the arena; others take its place once it is dead.
    // State, or a tensor from the caller or from LibTorch. Only a step of the
    // kernel "update" writes it, where the model does.
    kInput,
    kOutput,    // A new tensor for the caller or for LibTorch.
    kConstant,  // Never written.
  };

  Kind kind = Kind::kArena;
  size_t bytes = 0;
  size_t offset = 0;  // In the arena.
  // The first and the last of Plan::steps that touch it.
  int first_step = 0;
  int last_step = 0;
  // The earlier buffers whose memory it takes over.
  std::vector<int> reuses = {};
};

// An operand or the result of a tuned step. Packed weights are not listed.
struct PlanTensor {
  std::string type = {};    // "f32[1,64,56,56]".
  std::string layout = {};  // "contiguous", "channels_last" or "strided".
  int buffer = 0;           // Indexes Plan::buffers.
};

struct PlanStep {
  enum class Kind : uint8_t {
    kKernel,    // A tuned kernel.
    kReorder,   // A copy from one layout to another.
    kFallback,  // One node, run by LibTorch.
  };

  Kind kind = Kind::kKernel;
  // The family: "convolution", "deconvolution", "matmul", "pooling", "eltwise",
  // "binary", "mask", "batch_norm", "layer_norm", "rms_norm", "group_norm",
  // "attention", "rotary", "softmax", "reduction", "recurrent", "gather",
  // "resize", "update", "concat", "quantize",
  // "dequantize", "reorder", or "libtorch" for a fallback.
  std::string kernel = {};
  // The variant that was picked: "brg_conv_fwd:avx2", "winograd", or "bands"
  // for several convolutions. That has `int8` or `bfloat16` if any of them
  // does.
  std::string implementation = {};
  // What it computes, as the graph spells it, without overloads and the
  // principal one first: {"aten.conv2d", "aten.add_", "aten.relu_"}.
  std::vector<std::string> operators = {};
  std::vector<std::string> layers = {};
  std::vector<PlanTensor> inputs = {};
  std::vector<PlanTensor> outputs = {};
  // The result overwrites an operand, which is dead by then.
  bool in_place = false;
  // The operands of a commutative operator were exchanged, to work in place or
  // to join the kernel that makes the second one.
  bool swapped = false;
  bool int8 = false;        // It does its arithmetic on 8-bit integers.
  bool bfloat16 = false;    // It multiplies in bfloat16, and adds in float32.
  std::string reason = {};  // Why a fallback has no tuned kernel.
  int64_t flops = 0;        // Of the direct algorithm; 0 where it is trivial.

  int calls = 1;  // How often one call ran it: more than once in a loop.
  // From Engine::Profile(): the median time that it takes of one call.
  double milliseconds = 0;
};

// A time during which one thread worked on a step.
struct PlanSpan {
  int step = 0;                   // Indexes Plan::steps.
  int thread = 0;                 // 0 is the caller's.
  double start_milliseconds = 0;  // From the start of the call.
  double milliseconds = 0;
};

// Views, shape arithmetic and whatever else depends only on constants and
// shapes cost nothing per call, and so have no step.
struct Plan {
  // One line for each step, then the buffers and their reuse.
  std::string ToString() const;
  // The time by kernel, then the slowest `limit` steps.
  std::string ProfileToString(size_t limit = 25) const;

  int Count(PlanStep::Kind kind) const;
  // From 0 to 1: how much of a profile's time the fallbacks take.
  double ShareOnLibTorch() const;

  std::vector<PlanStep> steps = {};  // In the order in which they first ran.
  std::vector<PlanBuffer> buffers = {};
  size_t arena_bytes = 0;
  // From Engine::Profile(): its last call. The caller's thread has each step
  // whole. The others' work is seen in graft's own kernels, but not in those of
  // LibTorch and oneDNN.
  std::vector<PlanSpan> timeline = {};
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_TUNED_PLAN_H_
