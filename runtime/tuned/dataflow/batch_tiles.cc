#include "graft/runtime/tuned/dataflow/batch_tiles.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graft/runtime/kernels/parallel.h"

namespace graft::tuned {
namespace {

// What one tensor may take of a core's own cache.
constexpr int64_t kCacheBytesPerThread = 512 << 10;
// Each tile has steps of its own, which take time to plan.
constexpr int64_t kMostTiles = 32;
// Each tile reads the run's weights again, so they must fit the last cache.
constexpr int64_t kMostWeightBytes = 4 << 20;

class Tiler {
 public:
  Tiler(Dataflow& dataflow, int threads)
      : dataflow_(dataflow),
        threads_(threads),
        operations_(std::exchange(dataflow.operations, {})),
        last_read_(dataflow.arrays.size()) {
    for (int64_t i = 0; i < std::ssize(operations_); ++i) {
      for (const Operand& input : operations_[i].inputs) {
        last_read_[input.array] = i;
      }
    }
  }

  void Run() {
    for (int64_t next = 0; next < std::ssize(operations_);) {
      const kernels::Range run{next, EndOfRun(next)};
      if (run.size() > 1) {
        AddTiles(run);
        next = run.end;
      } else {
        dataflow_.operations.push_back(std::move(operations_[next++]));
      }
    }
  }

 private:
  const Array& ResultOf(int64_t index) const {
    return dataflow_.arrays[operations_[index].outputs.front()];
  }

  bool IsLarge(const Array& array) const {
    return array.stored_bytes() > kCacheBytesPerThread * threads_;
  }

  // Whether each image of its result needs only the same one of those `made`.
  bool KeepsImagesApart(int64_t index, int64_t batch,
                        const absl::flat_hash_set<int>& made) const {
    const Operation& operation = operations_[index];
    const Geometry& result = ResultOf(index).geometry;
    if (operation.outputs.size() != 1 || dataflow_.WritesInput(operation) ||
        result.rank() < 2 || result.sizes.front() != batch ||
        result.strides.front() * batch != result.count()) {
      return false;
    }
    const std::vector<int> along = operation.InputsAlong(result, 0);
    for (int i = 0; i < std::ssize(operation.inputs); ++i) {
      const Geometry& seen = operation.inputs[i].geometry;
      const int array = operation.inputs[i].array;
      const bool has_batch = absl::c_linear_search(along, i);
      if (has_batch && (seen.rank() == 0 || seen.sizes.front() != batch)) {
        return false;
      }
      if (made.contains(array) &&
          (!has_batch ||
           seen.strides.front() !=
               dataflow_.arrays[array].geometry.strides.front())) {
        return false;
      }
    }
    return !along.empty();
  }

  // A run starts at a convolution with a large result. It ends after a reader
  // of one, where what is still needed, which must be copied, is small.
  int64_t EndOfRun(int64_t first) const {
    const auto* head = operations_[first].As<Layer>();
    if (head == nullptr || head->slides.empty() || !IsLarge(ResultOf(first))) {
      return first;
    }
    const int64_t batch = ResultOf(first).geometry.sizes.front();
    absl::flat_hash_set<int> needed;
    int64_t end = first;
    int64_t weight_bytes = 0;
    int64_t needed_bytes = 0;
    int64_t largest = 0;
    for (int64_t i = first; batch > threads_ && i < std::ssize(operations_) &&
                            KeepsImagesApart(i, batch, needed);
         ++i) {
      if (const auto* layer = operations_[i].As<Layer>()) {
        weight_bytes += static_cast<int64_t>(layer->weight.values.nbytes());
      }
      if (weight_bytes > kMostWeightBytes) break;
      bool reads_large = false;
      for (const Operand& input : operations_[i].inputs) {
        const Array& array = dataflow_.arrays[input.array];
        if (!needed.contains(input.array)) continue;
        reads_large |= IsLarge(array);
        if (array.escapes || last_read_[input.array] > i) continue;
        needed.erase(input.array);
        needed_bytes -= array.stored_bytes();
      }
      needed.insert(operations_[i].outputs.front());
      needed_bytes += ResultOf(i).stored_bytes();
      largest = std::max(largest, ResultOf(i).stored_bytes());
      if (reads_large && 3 * needed_bytes <= largest) end = i + 1;
    }
    return end;
  }

  void AddTiles(kernels::Range run) {
    const int64_t batch = ResultOf(run.begin).geometry.sizes.front();
    int64_t largest = 0;
    std::vector<Operation> joins;
    for (int64_t i = run.begin; i < run.end; ++i) {
      largest = std::max(largest, ResultOf(i).stored_bytes());
      const Operation& operation = operations_[i];
      if (ResultOf(i).escapes ||
          last_read_[operation.outputs.front()] >= run.end) {
        joins.push_back({.what = Concat{.axis = 0},
                         .outputs = operation.outputs,
                         .nodes = operation.nodes});
      }
    }
    // Each thread has whole images, and so reads nothing from another's cache.
    const kernels::Partition tiles(
        batch,
        std::min(kernels::CeilDiv(largest, kCacheBytesPerThread * threads_),
                 kMostTiles),
        threads_);
    for (int64_t tile = 0; tile < tiles.size(); ++tile) {
      absl::flat_hash_map<int, int> parts;
      for (int64_t i = run.begin; i < run.end; ++i) {
        AddPart(i, tiles[tile], parts);
      }
      for (Operation& join : joins) {
        join.AddInput(dataflow_.Whole(parts.at(join.outputs.front())));
      }
    }
    absl::c_move(joins, std::back_inserter(dataflow_.operations));
  }

  // `parts` has, for each array that the run has made, that of these `images`.
  void AddPart(int64_t index, kernels::Range images,
               absl::flat_hash_map<int, int>& parts) {
    Operation part = operations_[index];
    Array result = ResultOf(index);
    for (const int i : part.InputsAlong(result.geometry, 0)) {
      Operand& input = part.inputs[i];
      const auto made = parts.find(input.array);
      input.geometry = input.geometry.Narrowed(
          0, made == parts.end() ? images.begin : 0, images.size());
      if (made != parts.end()) input.array = made->second;
    }
    if (auto* layer = part.As<Layer>()) {
      layer->whole_batch = result.geometry.sizes.front();
    }
    result.geometry.sizes.front() = images.size();
    result.escapes = false;
    int& output = part.outputs.front();
    output = parts[output] = dataflow_.Add(std::move(result));
    dataflow_.operations.push_back(std::move(part));
  }

  Dataflow& dataflow_;
  const int64_t threads_;
  std::vector<Operation> operations_;  // As they were.
  std::vector<int64_t> last_read_;
};

}  // namespace

void TileBatches(Dataflow& dataflow, int threads) {
  Tiler(dataflow, threads).Run();
}

}  // namespace graft::tuned
