// Embeddings whose table is stored in 16, 8 or 4 bits. Only the rows that are
// asked for become floats.

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "graft/ir/status.h"
#include "graft/ops/groups.h"
#include "graft/runtime/kernels/parallel.h"
#include "graft/runtime/tuned/operators/families.h"
#include "graft/runtime/tuned/operators/gather.h"
#include "graft/runtime/tuned/operators/layers.h"

namespace graft::tuned {
namespace {

// The element of `tensor`, a matrix that may be broadcast, or `absent`.
float NumberAt(const at::Tensor& tensor, int64_t row, int64_t column,
               float absent) {
  if (!tensor.defined()) return absent;
  const int64_t at = (tensor.size(0) > 1 ? row : 0) * tensor.stride(0) +
                     column * tensor.stride(1);
  return tensor.scalar_type() == at::kHalf
             ? static_cast<float>(
                   static_cast<const at::Half*>(tensor.const_data_ptr())[at])
             : static_cast<const float*>(tensor.const_data_ptr())[at];
}

class Table final : public Kernel {
 public:
  // Its values are contiguous, and its other parts float32 or float16.
  explicit Table(EncodedWeight weight)
      : weight_(std::move(weight)),
        columns_(weight_.sizes().back()),
        group_size_(weight_.is_grouped() ? weight_.encoding.group_size
                                         : columns_) {}

  int64_t columns() const { return columns_; }
  absl::Status Lower(Lowering& lowering) const override;

 private:
  template <typename T>
  void DecodeAs(int64_t row, float* to) const {
    const at::Tensor& values = weight_.values;
    const T* from =
        static_cast<const T*>(values.const_data_ptr()) + row * values.stride(0);
    const float zero = NumberAt(weight_.zero_points, row, 0, 0);
    for (int64_t first = 0; first < columns_; first += group_size_) {
      const float scale = NumberAt(weight_.scales, row, first / group_size_, 1);
      for (int64_t i = first; i < std::min(columns_, first + group_size_);
           ++i) {
        to[i] = (static_cast<float>(from[i]) - zero) * scale;
      }
    }
  }

  // The first half of a group is in the low bits of its bytes.
  void DecodeNibbles(int64_t row, float* to) const {
    const at::Tensor& values = weight_.values;
    const int64_t half = values.size(2);
    const uint8_t* from =
        values.const_data_ptr<uint8_t>() + row * values.stride(0);
    for (int64_t first = 0; first < columns_;
         first += group_size_, from += half) {
      const float scale = NumberAt(weight_.scales, row, first / group_size_, 1);
      for (int64_t i = 0; i < std::min(group_size_, columns_ - first); ++i) {
        const int stored = i < half ? from[i] & 15 : from[i - half] >> 4;
        to[first + i] = static_cast<float>(stored - kNibbleOffset) * scale;
      }
    }
  }

  void Decode(int64_t row, float* to) const {
    switch (weight_.values.scalar_type()) {
      case at::kChar:
        return DecodeAs<int8_t>(row, to);
      case at::kHalf:
        return DecodeAs<at::Half>(row, to);
      case at::kBFloat16:
        return DecodeAs<at::BFloat16>(row, to);
      default:
        return weight_.is_grouped() ? DecodeNibbles(row, to)
                                    : DecodeAs<uint8_t>(row, to);
    }
  }

  const EncodedWeight weight_;
  const int64_t columns_;
  const int64_t group_size_;
};

absl::Status Table::Lower(Lowering& lowering) const {
  ProgramBuilder& builder = lowering.builder();
  Place indices = lowering.Input(0);
  indices = builder.Dense(indices, RowMajor(indices.geometry.rank()));
  const Place output =
      builder.Allocate(lowering.output(), RowMajor(lowering.result().rank()));
  builder.Emit(
      lowering.Describe("gather", "decode"), {indices}, {output},
      [table = *this, count = indices.geometry.count(),
       narrow = indices.dtype == at::kInt](void* const* data) {
        const auto row_of = [&](int64_t i) -> int64_t {
          return narrow ? static_cast<int32_t*>(data[0])[i]
                        : static_cast<int64_t*>(data[0])[i];
        };
        for (int64_t i = 0; i < count; ++i) {
          if (row_of(i) < 0 || row_of(i) >= table.weight_.values.size(0)) {
            return IndexOutOfRange();
          }
        }
        kernels::ParallelForRows(
            count, table.columns_, [&](kernels::Range some) {
              for (int64_t i = some.begin; i < some.end; ++i) {
                table.Decode(row_of(i),
                             static_cast<float*>(data[1]) + i * table.columns_);
              }
            });
        return absl::OkStatus();
      });
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Table>> ReadTable(EncodedWeight weight) {
  const at::ScalarType dtype = weight.values.scalar_type();
  if (weight.sizes().size() != 2 || weight.transposed ||
      weight.values.numel() == 0 ||
      (dtype != at::kChar && dtype != at::kByte && !IsHalf(dtype)) ||
      (!weight.is_grouped() && weight.scales.defined() &&
       weight.scales.size(1) != 1)) {
    return Decline("the rows of its table do not each have their own scales");
  }
  weight.values = weight.values.contiguous();
  for (at::Tensor* part : {&weight.scales, &weight.zero_points}) {
    if (part->defined() && part->scalar_type() != at::kHalf)
      *part = part->to(at::kFloat);
  }
  return std::make_shared<const Table>(std::move(weight));
}

}  // namespace

absl::StatusOr<LayerCall> RecognizeLookup(const Call& call,
                                          const EncodedWeight& table) {
  const Argument& argument = call.node().arg("indices");
  const c10::IValue indices = call.Evaluate(argument);
  if (!HoldsIndices(indices) || indices.toTensor().numel() == 0) {
    return Decline("it has no integers to look up");
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Table> kernel,
                        call.Derived<std::shared_ptr<const Table>>(
                            {&argument}, [&] { return ReadTable(table); }));
  Dims sizes = call.SizesOf(argument);
  sizes.push_back(kernel->columns());
  return LayerCall{
      .operation = {.what = std::move(kernel),
                    .inputs = {call.storages().OperandOf(indices.toTensor())}},
      .sizes = std::move(sizes)};
}

}  // namespace graft::tuned
