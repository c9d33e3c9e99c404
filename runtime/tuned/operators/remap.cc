// Padding, roll, flip, channel shuffle and nearest-neighbour resizing: gathers
// whose indices follow from the sizes.

#include <ATen/EmptyTensor.h>
#include <ATen/native/UpSample.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "graft/ir/status.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/gather.h"
#include "graft/runtime/tuned/operators/resize.h"

namespace graft::tuned {
namespace {

int64_t Wrapped(int64_t index, int64_t size) {
  return (index % size + size) % size;
}

absl::StatusOr<Dims> WidthsOf(const Call& call) {
  return call.Ints(call.has("pad") ? "pad" : "padding");
}

class Remap {
 public:
  Remap(const Call& call, const at::Tensor& result)
      : call_(call), source_(call.arg(size_t{0}).toTensor()), result_(result) {
    gather_->source_axes = RowMajor(result.dim());
    operation_.AddInput(call.storages().OperandOf(source_));
  }

  absl::StatusOr<Operation> Pad() && {
    ABSL_ASSIGN_OR_RETURN(const Dims widths, WidthsOf(call_));
    const std::string mode = call_.has("mode") ? call_.arg("mode").toStringRef()
                                               : std::string(call_.name());
    if (call_.has("value")) gather_->fill = call_.arg("value").toScalar();
    for (int64_t i = 0; i < std::ssize(widths); i += 2) {
      if (widths[i] == 0 && widths[i + 1] == 0) continue;
      if (!mode.starts_with("constant") &&
          std::min(widths[i], widths[i + 1]) < 0) {
        return Decline("it both crops and pads with its own elements");
      }
      const int64_t axis = source_.dim() - 1 - i / 2;
      const int64_t last = source_.size(axis) - 1;
      Along(axis, [&](int64_t index) -> int64_t {
        index -= widths[i];
        if (index >= 0 && index <= last) return index;
        if (mode.starts_with("reflect"))
          return index < 0 ? -index : 2 * last - index;
        if (mode.starts_with("replicat")) return index < 0 ? 0 : last;
        return mode == "circular" ? Wrapped(index, last + 1) : -1;
      });
    }
    return std::move(*this).Finish();
  }

  absl::StatusOr<Operation> RollOrFlip() && {
    ABSL_ASSIGN_OR_RETURN(const Dims axes, call_.Ints("dims"));
    ABSL_ASSIGN_OR_RETURN(const Dims shifts, call_.Ints("shifts"));
    if (axes.empty() || source_.dim() == 0) return Decline("it names no axis");
    for (int64_t axis = 0; axis < source_.dim(); ++axis) {
      const int64_t size = source_.size(axis);
      std::optional<int64_t> shift;
      for (size_t i = 0; i < axes.size(); ++i) {
        if (Wrapped(axes[i], source_.dim()) != axis) continue;
        shift = shift.value_or(0) + (shifts.empty() ? 0 : shifts[i] % size);
      }
      if (!shift) continue;
      Along(axis, [&](int64_t index) {
        return shifts.empty() ? size - 1 - index
                              : Wrapped(index - *shift, size);
      });
    }
    return std::move(*this).Finish();
  }

  absl::StatusOr<Operation> ShuffleChannels() && {
    const int64_t groups = call_.arg("groups").toInt();
    const int64_t each = source_.size(1) / groups;
    Along(1, [&](int64_t index) {
      return index % groups * each + index / groups;
    });
    return std::move(*this).Finish();
  }

  absl::StatusOr<Operation> Nearest() && {
    const bool exact = absl::StrContains(call_.name(), "exact");
    for (int64_t axis = 2; axis < source_.dim(); ++axis) {
      const int64_t from = source_.size(axis);
      const int64_t to = result_.size(axis);
      ABSL_ASSIGN_OR_RETURN(const std::optional<double> scale,
                            ScaleAlong(call_, axis, from, to));
      Along(axis, [&](int64_t index) {
        return exact ? at::native::nearest_exact_idx(index, from, to, scale)
                     : at::native::nearest_idx(index, from, to, scale);
      });
    }
    return std::move(*this).Finish();
  }

 private:
  // `pick` gives the source's index for each of the result's, or -1 to fill.
  void Along(int64_t axis, absl::FunctionRef<int64_t(int64_t)> pick) {
    const at::Tensor table =
        at::detail::empty_cpu({result_.size(axis)}, at::kLong);
    auto* picked = table.mutable_data_ptr<int64_t>();
    for (int64_t i = 0; i < table.numel(); ++i) picked[i] = pick(i);
    Operand index = call_.storages().dataflow().AddConstant(table);
    index.geometry = index.geometry.BroadcastTo(result_.sizes(), axis + 1);
    operation_.AddInput(std::move(index));
    gather_->source_axes[axis] = Gather::kPicked;
    gather_->indices.push_back({axis, GatherKernel::Negative::kFill});
  }

  Operation Finish() && {
    operation_.what = std::move(gather_);
    return std::move(operation_);
  }

  const Call& call_;
  const at::Tensor source_;
  const at::Tensor& result_;
  std::shared_ptr<Gather> gather_ = std::make_shared<Gather>();
  Operation operation_;
};

bool Pads(const Call& call) {
  return call.name() == "pad" || call.name() == "constant_pad_nd" ||
         call.name().starts_with("reflection_pad") ||
         call.name().starts_with("replication_pad");
}

bool Reorders(const Call& call) {
  return call.name() == "roll" || call.name() == "flip";
}

}  // namespace

std::optional<Forecast> ForecastRemap(const Call& call) {
  if (!Pads(call) && !Reorders(call)) return std::nullopt;
  Dims sizes = call.SizesOf(call.node().arg(size_t{0}));
  const Dims widths = WidthsOf(call).value_or(Dims());
  if (widths.size() > 2 * sizes.size()) return Forecast();
  const Dims given = sizes;
  for (size_t i = 0; i < widths.size(); ++i) {
    const size_t axis = sizes.size() - 1 - i / 2;
    // Only constants can pad by more than there is.
    if (widths[i] < 0 || widths[i] >= given[axis]) return Forecast();
    sizes[axis] += widths[i];
  }
  return Forecast{{std::move(sizes)}};
}

Recognized RecognizeRemap(const Call& call, const at::Tensor& result) {
  if (Pads(call)) return Remap(call, result).Pad();
  if (Reorders(call)) return Remap(call, result).RollOrFlip();
  if (call.name() == "channel_shuffle")
    return Remap(call, result).ShuffleChannels();
  if (absl::StrContains(call.name(), "upsample_nearest")) {
    return Remap(call, result).Nearest();
  }
  return std::nullopt;
}

}  // namespace graft::tuned
