#include "graft/runtime/kernels/recurrent.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "graft/runtime/kernels/buffer.h"
#include "graft/runtime/kernels/matrix.h"
#include "graft/runtime/kernels/multiply.h"
#include "graft/runtime/kernels/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/recurrent.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Only after foreach_target.h:
#include "graft/runtime/kernels/activation-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graft::kernels::HWY_NAMESPACE {
namespace {

// Makes the new `state` of some units of one row. `sums` are the products of
// the `old` state, and `memory` is updated in place.
void OpenGates(const StateWeights& weights, Range units, const float* projected,
               const float* sums, const float* old, float* memory,
               float* state) {
  const Activator<Activation::Kind::kSigmoid> sigmoid({});
  const Activator<Activation::Kind::kTanh> tanh({});
  ForEachVector(units.size(), [&](int64_t i, int64_t size) GRAFT_INLINE_LAMBDA {
    const int64_t unit = units.begin + i;
    const auto of_input = [&](int gate) GRAFT_INLINE_LAMBDA {
      return LoadFirst(kF32, projected + gate * weights.units() + unit, size);
    };
    const auto of_state = [&](int gate) GRAFT_INLINE_LAMBDA {
      return hn::Add(hn::LoadU(kF32, sums + gate * weights.width() + unit),
                     hn::LoadU(kF32, weights.bias(gate) + unit));
    };
    const auto of_both = [&](int gate) GRAFT_INLINE_LAMBDA {
      return hn::Add(of_input(gate), of_state(gate));
    };
    Floats result = of_both(0);
    if (weights.cell() == Cell::kLstm) {
      const Floats kept =
          hn::MulAdd(sigmoid(of_both(1)), LoadFirst(kF32, memory + unit, size),
                     hn::Mul(sigmoid(result), tanh(of_both(2))));
      StoreFirst(kept, kF32, memory + unit, size);
      result = hn::Mul(sigmoid(of_both(3)), tanh(kept));
    } else if (weights.cell() == Cell::kGru) {
      const Floats offered =
          tanh(hn::MulAdd(sigmoid(result), of_state(2), of_input(2)));
      result = hn::MulAdd(sigmoid(of_both(1)),
                          hn::Sub(LoadFirst(kF32, old + unit, size), offered),
                          offered);
    } else if (weights.cell() == Cell::kTanh) {
      result = tanh(result);
    } else {
      result = Activator<Activation::Kind::kClamp>({.min = 0})(result);
    }
    StoreFirst(result, kF32, state + unit, size);
  });
}

}  // namespace
}  // namespace graft::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::kernels {

HWY_EXPORT(OpenGates);

namespace {

constexpr int64_t kBlockRows = 8 * kTileRows;
// With fewer multiplications in a step, threads would mostly wait for each
// other.
constexpr int64_t kLeastSharedWork = 96 << 10;

// Takes some units of some rows through the `turn`th of `steps`.
void Advance(const Sweep& sweep, int64_t steps, int64_t turn, Range rows,
             Range units) {
  const StateWeights& weights = *sweep.weights;
  const int64_t step = sweep.backwards ? steps - 1 - turn : turn;
  const int64_t before = sweep.backwards ? step + 1 : step - 1;
  std::array<const float*, kBlockRows> old;
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t row = rows.begin + i;
    old[i] = turn == 0 ? sweep.first_state + row * weights.units()
                       : sweep.output.Row(before, row);
  }
  const int64_t gates = GatesOf(weights.cell());
  const int64_t stride = gates * weights.width() + kWordsPerCacheLine;
  float* sums = Scratch(ScratchUse::kSums, rows.size() * stride);
  for (int64_t i = 0; i < gates; ++i) {
    // Each step starts with the weights that the last one left in the cache.
    const int64_t gate = turn % 2 == 0 ? i : gates - 1 - i;
    MultiplyOnThisThread({old.data(), rows.size(), weights.units(),
                          weights.panels(gate).From(units.begin), units.size(),
                          sums + gate * weights.width() + units.begin, stride});
  }
  for (int64_t i = 0; i < rows.size(); ++i) {
    const int64_t row = rows.begin + i;
    float* memory = sweep.last_memory == nullptr
                        ? nullptr
                        : sweep.last_memory + row * weights.units();
    HWY_DYNAMIC_DISPATCH(OpenGates)(
        weights, units, sweep.projected.Row(step, row), sums + i * stride,
        old[i], memory, sweep.output.Row(step, row));
  }
}

}  // namespace

StateWeights::StateWeights(Cell cell, int64_t units, const float* weights,
                           const float* bias)
    : cell_(cell),
      units_(units),
      width_(RoundUp(units, PanelWidth())),
      packed_(GatesOf(cell) * width_ * units),
      bias_(GatesOf(cell) * width_) {
  std::fill_n(bias_.data(), bias_.size(), 0);
  for (int64_t gate = 0; gate < GatesOf(cell); ++gate) {
    PackPanels({weights + gate * units * units, units, units, 1, units},
               panels(gate));
    if (bias == nullptr) continue;
    std::copy_n(bias + gate * units, units, bias_.data() + gate * width_);
  }
}

void RunSweeps(absl::Span<const Sweep> sweeps, int64_t steps, int64_t batch) {
  const StateWeights& weights = *sweeps.front().weights;
  const int64_t units = weights.units();
  for (const Sweep& sweep : sweeps) {
    if (sweep.last_memory == nullptr) continue;
    std::copy_n(sweep.first_memory, batch * units, sweep.last_memory);
  }
  // Sweeps and bands of rows never wait for each other. Parts of the units do,
  // after each step.
  const int64_t threads_each = CeilDiv(ThreadCount(), std::ssize(sweeps));
  const Partition bands(
      batch,
      std::max(CeilDiv(batch, kBlockRows),
               std::min(threads_each, batch / (2 * kTileRows))),
      kTileRows);
  const int64_t work =
      GatesOf(weights.cell()) * units * units * bands[0].size();
  const Partition parts(
      units,
      std::clamp<int64_t>(2 * work / kLeastSharedWork, 1,
                          CeilDiv(threads_each, bands.size())),
      TileWidth());
  const int64_t turns_at_once = parts.size() == 1 ? steps : 1;
  for (int64_t first = 0; first < steps; first += turns_at_once) {
    ParallelFor(
        std::ssize(sweeps) * bands.size() * parts.size(), [&](int64_t task) {
          const int64_t band = task / parts.size();
          for (int64_t turn = first; turn < first + turns_at_once; ++turn) {
            Advance(sweeps[band / bands.size()], steps, turn,
                    bands[band % bands.size()], parts[task % parts.size()]);
          }
        });
  }
  for (const Sweep& sweep : sweeps) {
    for (int64_t row = 0; row < batch; ++row) {
      std::copy_n(sweep.output.Row(sweep.backwards ? 0 : steps - 1, row), units,
                  sweep.last_state + row * units);
    }
  }
}

}  // namespace graft::kernels
#endif  // HWY_ONCE
