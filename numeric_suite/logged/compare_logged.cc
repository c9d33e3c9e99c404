#include "graft/numeric_suite/logged/compare_logged.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "graft/ir/effects.h"
#include "graft/ir/layers.h"
#include "graft/ir/status.h"
#include "graft/model/constants.h"
#include "graft/model/exceptions.h"
#include "graft/model/tensors/tensor_folder.h"
#include "graft/numeric_suite/logged/tensor_names.h"
#include "graft/numeric_suite/logged/watchers.h"
#include "graft/numeric_suite/random_state.h"
#include "graft/runtime/interpreter.h"

namespace graft {
namespace {

using logged::Tensors;

// How many calls one kernel is taken to cover, at most.
constexpr size_t kLongestFusion = 8;
// A tensor that fits a later layer so much better is probably that layer's.
constexpr double kMisnamedDb = 20;

absl::string_view OperatorName(const Node& node) {
  return node.op().substr(node.op().find('.') + 1);
}

// The results that a kernel which starts with `value` may end with.
std::vector<const Value*> Followers(const Value* value) {
  std::vector<const Value*> chain;
  while (chain.size() < kLongestFusion) {
    const Node* reader = value->sole_user();
    if (reader == nullptr || reader->results().empty()) break;
    chain.push_back(value = reader->result());
  }
  return chain;
}

// `whole` cut into tensors of the shapes of `parts`, along the one axis where
// they differ from it. Empty if it is not made of them.
std::vector<at::Tensor> SplitLike(const at::Tensor& whole,
                                  absl::Span<const at::Tensor> parts) {
  if (parts.size() == 1) {
    if (whole.sizes() != parts[0].sizes()) return {};
    return {whole};
  }
  for (int64_t axis = 0; axis < whole.dim(); ++axis) {
    std::vector<int64_t> lengths;
    for (const at::Tensor& part : parts) {
      std::vector<int64_t> sizes = part.sizes().vec();
      if (part.dim() != whole.dim()) return {};
      const int64_t length = std::exchange(sizes[axis], whole.size(axis));
      if (whole.sizes() == sizes) lengths.push_back(length);
    }
    if (lengths.size() == parts.size() &&
        absl::c_accumulate(lengths, int64_t{0}) == whole.size(axis)) {
      return whole.split_with_sizes(lengths, axis);
    }
  }
  return {};
}

// One logged tensor, and the values of the model that it holds.
struct Entry {
  std::string name;
  at::Tensor tensor;
  std::vector<const Value*> parts;
};

absl::StatusOr<std::vector<at::Tensor>> PartsOf(
    const Entry& entry, absl::Span<const at::Tensor> expected) {
  std::vector<at::Tensor> parts = SplitLike(entry.tensor, expected);
  const bool rounded =
      expected[0].is_floating_point() && !entry.tensor.is_floating_point();
  if (!parts.empty() && !rounded) return parts;
  std::vector<std::string> types;
  for (const at::Tensor& part : expected) {
    types.push_back(TypeOf(part).ToString());
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "layer ", entry.name, ": the logged tensor is ",
      TypeOf(entry.tensor).ToString(), ", but the model gives ",
      absl::StrJoin(types, " and "),
      rounded ? "; log the real numbers that the integers stand for"
              : "; log it in the model's shape, from the same inputs"));
}

struct Row {
  ErrorAccumulator cumulative;
  std::optional<ErrorAccumulator> local;
  DistributionAccumulator model_values;
  DistributionAccumulator logged_values;
  Layer::Precision precision = Layer::Precision::kFloat;
  std::string note;
};

struct ProgramOrder {
  bool operator()(const Value* a, const Value* b) const {
    return a->node() == b->node() ? a->index() < b->index()
                                  : a->node()->IsBefore(*b->node());
  }
};

class LogComparer {
 public:
  // Two copies of one model, since the runs differ in their state.
  LogComparer(const Model& plain, const Model& steered,
              const std::optional<Metric>& metric)
      : plain_(plain),
        steered_(steered),
        names_(plain.graph()),
        effects_(steered.graph()),
        output_(plain, metric) {}

  absl::StatusOr<Comparison> Run(const Dataset& inputs, const LoggedCalls& log,
                                 const CompareOptions& options) && {
    ABSL_ASSIGN_OR_RETURN(plain_run_, Interpreter::Create(plain_));
    ABSL_ASSIGN_OR_RETURN(steered_run_, Interpreter::Create(steered_));
    for (size_t call = 0; call < inputs.size(); ++call) {
      ABSL_ASSIGN_OR_RETURN(const std::vector<NamedValue> tensors, log(call));
      ABSL_RETURN_IF_ERROR(InContext(absl::StrCat("call ", call),
                                     AddCall(inputs, call, tensors)));
      if (options.progress) options.progress(call + 1, inputs.size());
    }
    ABSL_ASSIGN_OR_RETURN(Comparison comparison, Finish(inputs.size()));
    if (options.metric) {
      ABSL_RETURN_IF_ERROR(FinishMetric(*options.metric, plain_, steered_,
                                        inputs, comparison.output));
    }
    return comparison;
  }

 private:
  std::string WhyUnknown(absl::string_view name) const {
    const Node* absorber = names_.Absorber(name);
    if (absorber == nullptr) {
      return absl::StrCat("the model has no layer ", name);
    }
    const absl::string_view result = names_.NameOf(*absorber->result());
    if (result.empty()) {
      return absl::StrCat(name, " gives no single tensor in this model");
    }
    return absl::StrCat("the model fuses ", name,
                        " into a call whose result is named ", result);
  }

  absl::StatusOr<std::vector<Entry>> Resolve(
      absl::Span<const NamedValue> tensors) {
    std::vector<Entry> entries;
    for (const auto& [name, value] : tensors) {
      if (!value.isTensor() || !value.toTensor().defined()) {
        return absl::InvalidArgumentError(
            absl::StrCat("layer ", name, ": what is logged is not a tensor"));
      }
      const at::Tensor& tensor = value.toTensor();
      Entry entry = {
          name, tensor.is_quantized() ? tensor.dequantize() : tensor, {}};
      std::vector<absl::string_view> parts = {name};
      if (names_.Find(name) == nullptr) {
        parts = absl::StrSplit(name, TensorNames::kJoiner);
      }
      for (const absl::string_view part : parts) {
        entry.parts.push_back(names_.Find(part));
        if (entry.parts.back() == nullptr) {
          unmatched_.try_emplace(name, WhyUnknown(part));
        }
      }
      if (!absl::c_linear_search(entry.parts, nullptr)) {
        entries.push_back(std::move(entry));
      }
    }
    // A part that is logged on its own too is known better from that.
    std::ranges::stable_sort(
        entries, {}, [](const Entry& entry) { return entry.parts.size(); });
    return entries;
  }

  // The logged tensor of each value that the model has computed.
  absl::StatusOr<Tensors> Pair(absl::Span<const Entry> entries,
                               const Tensors& expected) {
    Tensors paired;
    for (const Entry& entry : entries) {
      std::vector<at::Tensor> like;
      for (const Value* part : entry.parts) {
        like.push_back(expected.at(part->name()));
      }
      if (!absl::c_all_of(like, [](auto& part) { return part.defined(); })) {
        unmatched_.try_emplace(entry.name,
                               "the model did not always compute this tensor");
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(const std::vector<at::Tensor> parts,
                            PartsOf(entry, like));
      for (size_t i = 0; i < parts.size(); ++i) {
        paired.try_emplace(entry.parts[i]->name(), parts[i]);
      }
    }
    return paired;
  }

  absl::Status AddCall(const Dataset& data, size_t call,
                       absl::Span<const NamedValue> tensors) {
    ABSL_ASSIGN_OR_RETURN(const Values inputs, data.Read(call));
    ABSL_ASSIGN_OR_RETURN(const std::vector<Entry> entries, Resolve(tensors));
    Tensors local;
    for (const Entry& entry : entries) {
      for (const Value* part : entry.parts) local.try_emplace(part->name());
    }
    Tensors cumulative = local;
    for (const Entry& entry : entries) {
      if (rows_.contains(entry.parts[0])) continue;
      for (const Value* later : Followers(entry.parts[0])) {
        cumulative.try_emplace(later->name());
      }
    }

    const RandomState random;
    logged::Recorder recorder(cumulative);
    ABSL_ASSIGN_OR_RETURN(const Values expected,
                          plain_run_->Run(DeepCopy(inputs), &recorder));
    ABSL_ASSIGN_OR_RETURN(const Tensors paired, Pair(entries, cumulative));
    random.Restore();
    logged::Substituter substituter(local, paired, effects_);
    ABSL_ASSIGN_OR_RETURN(const Values actual,
                          steered_run_->Run(inputs, &substituter));
    for (const auto& [name, tensor] : paired) {
      ABSL_RETURN_IF_ERROR(AddLayer(*plain_.graph().FindValue(name), tensor,
                                    cumulative, local.at(name)));
    }
    return output_.AddWhatMatches(expected, actual, data, call);
  }

  absl::Status AddLayer(const Value& value, const at::Tensor& logged,
                        const Tensors& cumulative, const at::Tensor& local) {
    const at::Tensor& expected = cumulative.at(value.name());
    const auto [found, first] = rows_.try_emplace(&value);
    Row& row = found->second;
    ABSL_RETURN_IF_ERROR(row.cumulative.Add(expected, logged));
    if (first) row.note = Misnaming(value, logged, cumulative, row);
    if (local.defined() && local.sizes() == logged.sizes()) {
      if (!row.local) row.local.emplace();
      ABSL_RETURN_IF_ERROR(row.local->Add(local, logged));
    } else {
      row.note = "from the logged tensors, the model took another course";
    }
    if (logged.scalar_type() == at::kBFloat16) {
      row.precision = Layer::Precision::kBfloat16;
    } else if (logged.scalar_type() == at::kHalf) {
      row.precision = Layer::Precision::kFloat16;
    }
    if (!expected.is_floating_point()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(row.model_values.Add(expected));
    return row.logged_values.Add(logged);
  }

  // Explains a fused kernel that was logged under the name of its first layer.
  std::string Misnaming(const Value& value, const at::Tensor& logged,
                        const Tensors& cumulative, const Row& row) const {
    double best = std::max(row.cumulative.metrics().sqnr_db, 0.0) + kMisnamedDb;
    std::string note;
    for (const Value* later : Followers(&value)) {
      const auto found = cumulative.find(later->name());
      if (found == cumulative.end() || !found->second.defined()) continue;
      const absl::StatusOr<ErrorMetrics> error =
          MeasureError(found->second, logged);
      const absl::string_view name = names_.NameOf(*later);
      if (!error.ok() || error->sqnr_db <= best || name.empty()) continue;
      best = error->sqnr_db;
      note = absl::StrFormat(
          "it agrees with %s at %.1f dB; log a fused kernel under the name of "
          "its last layer",
          name, best);
    }
    return note;
  }

  // The call of `value`, after the unlogged ones that lead to it alone.
  std::vector<const Node*> CallsCoveredBy(const Value& value) const {
    std::vector<const Node*> calls = {value.node()};
    for (size_t i = 0; i < calls.size(); ++i) {
      for (const Value* operand : calls[i]->operands()) {
        const Node* maker = operand->node();
        if (calls.size() < kLongestFusion && operand->sole_user() != nullptr &&
            !names_.NameOf(*operand).empty() && !rows_.contains(operand) &&
            !absl::c_linear_search(calls, maker)) {
          calls.push_back(maker);
        }
      }
    }
    absl::c_sort(calls,
                 [](const Node* a, const Node* b) { return a->IsBefore(*b); });
    return calls;
  }

  absl::StatusOr<Comparison> Finish(size_t calls) {
    if (rows_.empty()) {
      return absl::InvalidArgumentError(
          unmatched_.empty()
              ? "no tensor is logged"
              : absl::StrCat("no logged tensor can be compared: ",
                             unmatched_.begin()->second,
                             "; `graft inspect --graph` shows the layers"));
    }
    Comparison comparison = {.calls = calls, .output = output_.error()};
    for (auto& [value, row] : rows_) {
      DistributionAccumulator::Align(row.model_values, row.logged_values);
      const std::vector<const Node*> covered = CallsCoveredBy(*value);
      LayerComparison& layer = comparison.layers.emplace_back(
          LayerComparison{.layer = {.name = std::string(names_.NameOf(*value)),
                                    .fused = MergedLayers(covered),
                                    .precision = row.precision},
                          .cumulative = row.cumulative.metrics(),
                          .note = row.note,
                          .reference_values = row.model_values.distribution(),
                          .other_values = row.logged_values.distribution()});
      if (row.local) layer.local = row.local->metrics();
      for (const Node* call : covered) {
        layer.layer.operators.emplace_back(OperatorName(*call));
      }
    }
    for (const auto& [name, reason] : unmatched_) {
      const Node* absorber = names_.Absorber(name);
      comparison.unmatched.push_back(
          {.name = name,
           .op = absorber ? std::string(OperatorName(*absorber)) : "",
           .side = UnmatchedLayer::Side::kOther,
           .reason = reason});
    }
    return comparison;
  }

  const Model& plain_;
  const Model& steered_;
  const TensorNames names_;
  const Effects effects_;
  std::optional<Interpreter> plain_run_;
  std::optional<Interpreter> steered_run_;
  std::map<const Value*, Row, ProgramOrder> rows_;
  std::map<std::string, std::string> unmatched_;  // The reason, by name.
  OutputErrorAccumulator output_;
};

}  // namespace

absl::StatusOr<LoggedCalls> OpenLoggedCalls(const std::string& path,
                                            size_t calls) {
  std::vector<std::string> files = {path};
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    ABSL_ASSIGN_OR_RETURN(TensorFolder folder, ListTensorFolder(path));
    files = std::move(folder.data);
  } else if (error) {
    return absl::ErrnoToStatus(error.value(), path);
  }
  if (files.size() != calls) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, ": the number of tensor files is ", files.size(),
        ", but that of calls is ", calls,
        "; log one file for each call of the inputs, in the same name order"));
  }
  return [files = std::move(files)](
             size_t call) -> absl::StatusOr<std::vector<NamedValue>> {
    if (call < files.size()) return ReadTensorFile(files[call]);
    return absl::OutOfRangeError(absl::StrCat("call ", call, " is not logged"));
  };
}

absl::StatusOr<Comparison> CompareWithLogged(const Model& model,
                                             const Dataset& inputs,
                                             const LoggedCalls& logged,
                                             const CompareOptions& options) {
  if (inputs.size() == 0) {
    return absl::InvalidArgumentError("there are no inputs to compare on");
  }
  if (!logged) return absl::InvalidArgumentError("there is no log to compare");
  if (options.metric && options.metric->kind == Metric::Kind::kCustom) {
    return absl::InvalidArgumentError(
        "a custom metric scores a model, and logged tensors are none");
  }
  ABSL_RETURN_IF_ERROR(model.FindMethod("").status());
  ABSL_ASSIGN_OR_RETURN(const Model plain, model.Clone());
  ABSL_ASSIGN_OR_RETURN(const Model steered, model.Clone());
  return CatchExceptions([&] {
    return LogComparer(plain, steered, options.metric)
        .Run(inputs, logged, options);
  });
}

}  // namespace graft
