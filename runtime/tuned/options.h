#ifndef GRAFT_RUNTIME_TUNED_OPTIONS_H_
#define GRAFT_RUNTIME_TUNED_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace graft {

// How convolutions and linear layers with float weights multiply.
enum class EnginePrecision : uint8_t {
  kFloat32,
  // Where it is faster, both factors are rounded to bfloat16. Sums, and every
  // other operator, stay in float32.
  kBfloat16,
};

// Whether this processor has the instructions that `precision` needs. If not,
// an engine logs that once, and runs in float32.
bool ProcessorSupports(EnginePrecision precision);

struct EngineOptions {
  std::string method = {};  // Empty for the main one.
  // Off, there are no tuned kernels, and every node runs on LibTorch.
  bool onednn = true;
  // Off, convolutions use the direct algorithm, which rounds a little less.
  bool winograd = true;
  // Off, each operator keeps a step of its own. For finding faults.
  bool fuse = true;
  // Chooses between a layer's kernels by timing them instead of by a cost
  // model. Planning takes longer, and two engines may round differently.
  bool measure = false;
  // How many input shapes keep their plan; the least recently used one goes.
  size_t max_plans = 16;
  EnginePrecision precision = EnginePrecision::kFloat32;
  // Off, no two layers share a step, so that a profile has the time of each.
  bool join_layers = true;
};

}  // namespace graft

#endif  // GRAFT_RUNTIME_TUNED_OPTIONS_H_
