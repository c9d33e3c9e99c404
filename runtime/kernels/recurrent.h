// The part of a recurrent layer that goes one step at a time. The products of
// its inputs are one linear layer over all steps, which the caller computes.

#ifndef GRAFT_RUNTIME_KERNELS_RECURRENT_H_
#define GRAFT_RUNTIME_KERNELS_RECURRENT_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/matrix.h"

namespace graft::kernels {

// With PyTorch's formulas, and its order of gates.
enum class Cell : uint8_t { kLstm, kGru, kTanh, kRelu };

constexpr int64_t GatesOf(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1;
}

// The packed weights by which a cell multiplies its state.
class StateWeights {
 public:
  // `weights` is a contiguous [gates * units, units]. `bias` may be null.
  StateWeights(Cell cell, int64_t units, const float* weights,
               const float* bias);

  Cell cell() const { return cell_; }
  int64_t units() const { return units_; }
  // The units, and the spare columns that fill their last panel.
  int64_t width() const { return width_; }
  Panels panels(int64_t gate) const {
    return Panels{packed_.data(), units_}.From(gate * width_);
  }
  const float* bias(int64_t gate) const { return bias_.data() + gate * width_; }
  size_t packed_bytes() const { return packed_.bytes(); }

 private:
  Cell cell_;
  int64_t units_;
  int64_t width_;
  Buffer packed_;
  Buffer bias_;
};

// A [steps, batch, columns] tensor whose last axis is dense.
template <typename T>
struct Sequence {
  T* Row(int64_t step, int64_t row) const {
    return data + step * step_stride + row * row_stride;
  }

  T* data = nullptr;
  int64_t step_stride = 0;
  int64_t row_stride = 0;
};

// One direction of one layer.
struct Sweep {
  const StateWeights* weights = nullptr;
  bool backwards = false;
  Sequence<const float> projected = {};  // gates * units for each input.
  Sequence<float> output = {};
  // Each is a contiguous [batch, units]. Only an LSTM has a memory.
  const float* first_state = nullptr;
  const float* first_memory = nullptr;
  float* last_state = nullptr;
  float* last_memory = nullptr;
};

// Runs `sweeps`, which do not depend on each other, and have equal sizes.
void RunSweeps(absl::Span<const Sweep> sweeps, int64_t steps, int64_t batch);

}  // namespace graft::kernels

#endif  // GRAFT_RUNTIME_KERNELS_RECURRENT_H_
