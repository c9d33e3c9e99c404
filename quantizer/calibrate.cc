#include "graft/quantizer/calibrate.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/numeric_suite/observers.h"
#include "graft/quant_patterns/markers.h"
#include "graft/quantizer/calibration_call.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/observers.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using quantizer::IsDenseFloat;

// `dense` is contiguous float32.
absl::Span<const float> Elements(const at::Tensor& dense) {
  return {dense.const_data_ptr<float>(), static_cast<size_t>(dense.numel())};
}

at::Tensor Dense(const c10::IValue& value) {
  return value.toTensor().to(at::kFloat).resolve_neg().contiguous();
}

// Summed in order, so that no thread count changes it.
double FiniteMagnitude(const at::Tensor& dense) {
  double sum = 0;
  for (const float element : Elements(dense)) {
    if (std::isfinite(element)) sum += std::abs(element);
  }
  return sum;
}

std::vector<const Node*> Observers(const Graph& graph) {
  std::vector<const Node*> observers;
  for (const Node* node : graph.AllNodes()) {
    if (IsObserver(*node) && node->metadata().contains(kObserverKey)) {
      observers.push_back(node);
    }
  }
  return observers;
}

class Recorder : public quantizer::CalibrationWatcher {
 public:
  Recorder(const Graph& graph, Statistics& statistics) {
    int index = 0;
    for (const Node* observer : Observers(graph)) {
      Entry& entry = entries_[observer];
      entry.seen = statistics.mutable_tensors(index++);
      const auto axis = observer->metadata().find(quantizer::kChannelAxisKey);
      if (axis == observer->metadata().end() ||
          !absl::SimpleAtoi(axis->second, &entry.axis)) {
        entry.axis = 0;
      }
    }
  }

  absl::Status After(const Node& node,
                     absl::Span<c10::IValue> results) override {
    const auto entry = entries_.find(&node);
    if (entry == entries_.end() || !IsDenseFloat(results[0])) {
      return absl::OkStatus();
    }
    const auto [seen, axis] = entry->second;
    reached_ = true;
    const at::Tensor dense = Dense(results[0]);
    const uint64_t non_finite = seen->non_finite();
    Observe(Elements(dense), *seen);
    if (seen->non_finite() > non_finite) {
      NoteNonFinite();
    } else if (axis < 0 && dense.dim() + axis >= 0 && dense.numel() > 0) {
      size_t run = 1;
      for (int64_t i = axis + 1; i < 0; ++i) run *= dense.size(i);
      ObserveChannels(Elements(dense), static_cast<int>(dense.size(axis)), run,
                      *seen);
    }
    return absl::OkStatus();
  }

  // Whether any observer has run.
  bool reached() const { return reached_; }

 private:
  struct Entry {
    TensorStatistics* seen = nullptr;
    int64_t axis = 0;  // Of the channels, if negative.
  };

  absl::flat_hash_map<const Node*, Entry> entries_;
  bool reached_ = false;
};

}  // namespace

absl::StatusOr<Statistics> BlankStatistics(const Model& prepared) {
  ABSL_ASSIGN_OR_RETURN(const Graph* graph, prepared.FindMethod(""));
  return CatchExceptions([&]() -> absl::StatusOr<Statistics> {
    Statistics statistics;
    statistics.set_version(kStatisticsVersion);
    for (const Node* observer : Observers(*graph)) {
      statistics.add_tensors()->set_name(
          observer->metadata().find(kObserverKey)->second);
    }
    double norm = 0;
    for (const Node* node : graph->AllNodes()) {
      if (node->kind() != NodeKind::kGetAttr) continue;
      const c10::IValue* value = AttributeValue(*node->result());
      if (value != nullptr && IsDenseFloat(*value)) {
        norm += FiniteMagnitude(Dense(*value));
      }
    }
    statistics.set_weight_norm(norm);
    return statistics;
  });
}

absl::StatusOr<Statistics> CompleteStatistics(const Model& prepared,
                                              const PatternTable& patterns,
                                              Statistics stored) {
  ABSL_ASSIGN_OR_RETURN(const Graph* observed, prepared.FindMethod(""));
  const std::vector<const Node*> observers = Observers(*observed);
  if (std::ssize(observers) <= stored.tensors_size()) return stored;
  Graph graph = observed->Clone();
  RemoveObservers(graph);
  const quantizer::Candidates found =
      quantizer::FindCandidates(graph, patterns);
  absl::flat_hash_set<absl::string_view> half_inputs;
  for (const quantizer::Candidate& layer : found.layers) {
    if (layer.is_half() && !layer.inputs.empty()) {
      half_inputs.insert(found.sites[layer.inputs[0].site].name);
    }
  }
  auto& tensors = *stored.mutable_tensors();
  for (int i = 0; i < std::ssize(observers) && i <= tensors.size(); ++i) {
    const std::string& name =
        observers[i]->metadata().find(kObserverKey)->second;
    if (!half_inputs.contains(name)) continue;
    tensors.Add()->set_name(name);
    std::rotate(tensors.begin() + i, tensors.end() - 1, tensors.end());
  }
  return stored;
}

absl::StatusOr<Statistics> Calibrate(const Model& prepared, const Dataset& data,
                                     const CalibrateOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Statistics statistics, BlankStatistics(prepared));
  ABSL_ASSIGN_OR_RETURN(const Model model, prepared.Clone());
  ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                        Interpreter::Create(model));
  Recorder recorder(model.graph(), statistics);
  for (size_t i = 0; i < data.size(); ++i) {
    ABSL_RETURN_IF_ERROR(recorder.Watch(interpreter, data, i));
    if (options.progress) options.progress(i + 1, data.size());
  }
  const auto is_blank = [](const TensorStatistics& seen) {
    return seen.count() + seen.non_finite() == 0;
  };
  if (data.size() > 0 && !statistics.tensors().empty() && !recorder.reached()) {
    return absl::InvalidArgumentError(
        "no layer that can be quantized ran on the calibration data; give "
        "inputs that reach them");
  }
  if (data.size() == 0 ||
      (recorder.reached() && absl::c_all_of(statistics.tensors(), is_blank))) {
    return absl::InvalidArgumentError(
        "the calibration data is empty, or gives no layer any rows; give "
        "inputs like those in use");
  }
  statistics.set_calls(data.size());
  return statistics;
}

}  // namespace graft
