#include "graft/quantizer/moments.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "graft/ir/status.h"
#include "graft/quantizer/calibration_call.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/layer_matrix.h"
#include "graft/quantizer/treatment.h"
#include "graft/runtime/interpreter.h"

namespace graft::quantizer {
namespace {

// The products that one pass over the data holds: 256 MiB. A layer that alone
// needs more goes without.
constexpr int64_t kMostProducts = int64_t{1} << 26;

// More rows than this for each column, or more calls, teach little more. Calls
// that hold a single token each need the larger number.
constexpr int64_t kRowsForEachColumn = 32;
constexpr int64_t kLeastRows = 8192;
constexpr size_t kMostCalls = 128;
constexpr size_t kMostSuccessiveCalls = 4096;

// Rows wait until there are so many, since each update reads all the products.
constexpr int64_t kRowsAtOnce = 256;
// The products are symmetric, so only blocks above the diagonal are summed.
constexpr int64_t kBand = 256;

class Sums {
 public:
  Sums(int64_t groups, int64_t columns, bool with_products)
      : sums_({.means = at::zeros({groups, columns}),
               .squares = at::zeros({groups, columns}),
               .products = with_products ? at::zeros({groups, columns, columns})
                                         : at::Tensor()}) {}

  int64_t columns() const { return sums_.means.size(1); }

  // False if the rows are not finite, and so were left out.
  bool Add(const at::Tensor& rows) {
    if (rows.size(0) != sums_.means.size(0)) return true;
    const at::Tensor squares = rows.square().sum(1);
    if (!std::isfinite(squares.sum().item<float>())) return false;
    sums_.rows += rows.size(1);
    sums_.squares.add_(squares);
    sums_.means.add_(rows.sum(1));
    if (!sums_.products.defined()) return true;
    // A copy, since the model may write its tensor later.
    waiting_.push_back(rows.clone());
    waiting_rows_ += rows.size(1);
    if (waiting_rows_ >= kRowsAtOnce) Flush();
    return true;
  }

  InputMoments Finish() && {
    Flush();
    at::Tensor& products = sums_.products;
    if (products.defined()) products.triu_().add_(products.triu(1).mT());
    for (const at::Tensor& sum : {sums_.means, sums_.squares, products}) {
      if (sum.defined()) sum.div_(std::max<int64_t>(sums_.rows, 1));
    }
    return std::move(sums_);
  }

 private:
  void Flush() {
    if (waiting_.empty()) return;
    const at::Tensor rows = at::cat(std::exchange(waiting_, {}), 1);
    waiting_rows_ = 0;
    for (int64_t first = 0; first < columns(); first += kBand) {
      sums_.products.slice(1, first, first + kBand)
          .slice(2, first)
          .baddbmm_(rows.slice(2, first, first + kBand).mT(),
                    rows.slice(2, first));
    }
  }

  InputMoments sums_;
  std::vector<at::Tensor> waiting_;
  int64_t waiting_rows_ = 0;
};

// Inputs whose moments are gathered as one.
struct Tap {
  int64_t products() const {
    const int64_t count = groups * columns * columns;
    return count <= kMostProducts ? count : 0;
  }

  std::vector<size_t> sources;  // The layers whose inputs it takes.
  std::vector<size_t> takers;
  int64_t groups = 0;
  int64_t columns = 0;
};

// Linear layers that read one tensor share a tap.
std::vector<Tap> FindTaps(const Candidates& found,
                          absl::Span<const size_t> layers) {
  std::vector<Tap> taps;
  std::map<std::pair<bool, size_t>, size_t> known;
  for (const size_t index : layers) {
    const Candidate& layer = found.layers[index];
    const bool by_site = layer.is_linear() && layer.sharers.size() == 1;
    const auto [tap, is_new] = known.try_emplace(
        {by_site, by_site ? layer.inputs[0].site : layer.sharers.front()},
        taps.size());
    if (is_new) {
      const at::Tensor matrices = AsMatrices(layer, layer.weights[0]);
      taps.push_back({.sources = layer.sharers,
                      .groups = matrices.size(0),
                      .columns = matrices.size(2)});
      std::erase_if(taps.back().sources, [&](size_t source) {
        return !HasMatrixForm(found.layers[source]);
      });
    }
    taps[tap->second].takers.push_back(index);
  }
  return taps;
}

std::vector<absl::Span<const Tap>> SplitIntoPasses(absl::Span<const Tap> taps) {
  std::vector<absl::Span<const Tap>> passes;
  while (!taps.empty()) {
    size_t count = 0;
    for (int64_t held = 0; count < taps.size(); ++count) {
      held += taps[count].products();
      if (held > kMostProducts) break;
    }
    passes.push_back(taps.first(count));
    taps.remove_prefix(count);
  }
  return passes;
}

class Gatherer : public CalibrationWatcher {
 public:
  // With `may_stop`, a call ends once every tap has seen it.
  Gatherer(const Candidates& found, absl::Span<const Tap> taps, size_t calls,
           bool may_stop)
      : calls_(static_cast<int64_t>(calls)) {
    for (const Tap& tap : taps) {
      for (const size_t source : tap.sources) {
        const Candidate& layer = found.layers[source];
        sources_[&layer.base()] = {&layer, sums_.size()};
        if (may_stop && (last_ == nullptr || last_->IsBefore(layer.base()))) {
          last_ = &layer.base();
        }
      }
      sums_.emplace_back(tap.groups, tap.columns, tap.products() > 0);
    }
    if (last_ != nullptr && last_->parent()->depth() > 0) last_ = nullptr;
  }

  void set_call(size_t call) { call_ = static_cast<int64_t>(call); }
  InputMoments Take(size_t tap) { return std::move(sums_[tap]).Finish(); }

  absl::Status Before(const Node& node,
                      absl::Span<const c10::IValue> operands) override {
    const auto source = sources_.find(&node);
    if (source == sources_.end()) return absl::OkStatus();
    const Candidate& layer = *source->second.first;
    Sums& sums = sums_[source->second.second];
    const absl::Span<Value* const> values = node.operands();
    const c10::IValue& input =
        operands[absl::c_find(values, layer.weighted->input().value()) -
                 values.begin()];
    if (IsDenseFloat(input) && input.toTensor().numel() > 0) {
      const int64_t rows =
          std::max(kLeastRows, kRowsForEachColumn * sums.columns());
      if (!sums.Add(InputRows(layer, input.toTensor().detach(),
                              (rows / calls_) + 1, call_))) {
        NoteNonFinite();
      }
    }
    return &node == last_ ? absl::CancelledError() : absl::OkStatus();
  }

 private:
  int64_t calls_;
  int64_t call_ = 0;
  std::vector<Sums> sums_;
  absl::flat_hash_map<const Node*, std::pair<const Candidate*, size_t>>
      sources_;
  const Node* last_ = nullptr;
};

}  // namespace

absl::Status GatherMoments(
    const Model& model, const PatternTable& patterns,
    absl::Span<const size_t> layers, const Dataset& data,
    absl::FunctionRef<absl::Status(size_t, const InputMoments&)> take,
    absl::FunctionRef<void(size_t, size_t)> progress) {
  const bool has_state = !WrittenState(model).empty();
  const std::vector<size_t> calls =
      SampleCalls(model, data, has_state ? kMostSuccessiveCalls : kMostCalls);
  const std::vector<Tap> taps =
      FindTaps(FindCandidates(model.graph(), patterns), layers);
  const std::vector<absl::Span<const Tap>> passes = SplitIntoPasses(taps);
  size_t done = 0;
  const size_t total = (passes.size() * calls.size()) + taps.size();
  for (const absl::Span<const Tap> pass : passes) {
    ABSL_ASSIGN_OR_RETURN(const Model fresh, model.Clone());
    ABSL_ASSIGN_OR_RETURN(const Interpreter interpreter,
                          Interpreter::Create(fresh));
    const Candidates found = FindCandidates(fresh.graph(), patterns);
    Gatherer gatherer(found, pass, calls.size(), /*may_stop=*/!has_state);
    for (const size_t call : calls) {
      gatherer.set_call(call);
      ABSL_RETURN_IF_ERROR(gatherer.Watch(interpreter, data, call));
      progress(++done, total);
    }
    for (size_t i = 0; i < pass.size(); ++i) {
      const InputMoments moments = gatherer.Take(i);
      for (const size_t layer : pass[i].takers) {
        ABSL_RETURN_IF_ERROR(take(layer, moments));
      }
      progress(++done, total);
    }
  }
  return absl::OkStatus();
}

}  // namespace graft::quantizer
