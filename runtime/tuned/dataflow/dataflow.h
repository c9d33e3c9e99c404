// A stretch of a graph, specialized to the shapes of one call. It has no views,
// no shape arithmetic and no writes: only operations that make new arrays. The
// new content of a tensor from outside is a new array too.

#ifndef GRAFT_RUNTIME_TUNED_DATAFLOW_DATAFLOW_H_
#define GRAFT_RUNTIME_TUNED_DATAFLOW_DATAFLOW_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "graft/ir/node.h"
#include "graft/runtime/kernels/operands.h"
#include "graft/runtime/node_call.h"
#include "graft/runtime/tuned/dataflow/arithmetic.h"
#include "graft/runtime/tuned/dataflow/channels.h"
#include "graft/runtime/tuned/dataflow/geometry.h"
#include "graft/weights/encoded_weight.h"

namespace graft::tuned {

constexpr bool IsHalf(at::ScalarType dtype) {
  return dtype == at::kBFloat16 || dtype == at::kHalf;
}
// True for the dtypes that kernels compute in float32.
constexpr bool IsFloat(at::ScalarType dtype) {
  return dtype == at::kFloat || IsHalf(dtype);
}

// The content of a storage between two writes.
struct Array {
  enum class Kind : uint8_t { kInput, kConstant, kComputed };

  // How a kernel stores it. 16-bit floats are not rounded until something
  // outside the kernels sees them.
  at::ScalarType stored_dtype() const {
    if (in_bfloat16) return at::kBFloat16;
    return IsHalf(dtype) ? at::kFloat : dtype;
  }
  int64_t stored_bytes() const {
    return geometry.count() *
           static_cast<int64_t>(c10::elementSize(stored_dtype()));
  }

  Kind kind = Kind::kComputed;
  at::ScalarType dtype = at::kFloat;
  // The layout that the interpreter gives it, without an offset; dense if it is
  // computed. The program is free to keep it in another.
  Geometry geometry = {};
  int input = 0;  // Among the tensors that the program is given.
  at::Tensor constant = {};
  bool escapes = false;      // It is needed afterwards, in the layout above.
  bool in_bfloat16 = false;  // Only bfloat16 products read it.
};

// A view of an array, in terms of the interpreter's layout.
struct Operand {
  int array = 0;
  Geometry geometry = {};
  // If set, the array holds 8-bit integers and is read as the floats that they
  // stand for.
  std::optional<kernels::Quantization> quantization = {};
};

// A convolution with constant weights, or, with no slides, a linear layer.
// Input 0 is its source.
struct Layer {
  int64_t out_channels() const {
    return transposed ? weight.values.size(1) * groups : weight.values.size(0);
  }
  // How many weights it has.
  int64_t size() const {
    return weight.is_grouped() ? weight.columns * out_channels()
                               : weight.values.numel();
  }
  int64_t channel_axis(int64_t rank) const {
    return rank - 1 - static_cast<int64_t>(slides.size());
  }

  // Laid out as for aten.convolution or aten.linear. Only the rows of a linear
  // layer may have groups.
  EncodedWeight weight = {};
  // Its SymmetricScales(), if it has them and is not transposed.
  Channels integer_scales = {};
  // Each is empty or has one entry for each output channel. The result is
  // multiplied by the first before the second is added.
  Channels factors = {};
  Channels bias = {};
  // Likewise. The result is multiplied by these last, after all the stages.
  Channels gains = {};
  std::vector<kernels::Slide> slides = {};
  int64_t groups = 1;
  bool transposed = false;
  bool bfloat16 = false;  // Both factors of each product are rounded to it.

  // The source is first rounded to 8 bits, with a scale and a zero point that
  // are these inputs.
  struct DynamicRange {
    bool operator==(const DynamicRange&) const = default;

    int scale_input = 0;
    int zero_point_input = 0;
    int32_t min = 0;
    int32_t max = 0;
  };
  std::optional<DynamicRange> dynamic_range = {};
  // The source is first multiplied by this input, which has one value for each
  // image and channel.
  std::optional<int> gate_input = {};
  // If positive, the source is first rounded in blocks of this size; see
  // ops/groups.h.
  int64_t block_size = 0;
  // If positive, it sees one tile of a batch of this size. All tiles take the
  // algorithm of the whole, so that their size decides no rounding.
  int64_t whole_batch = 0;
};

// Its stages, applied to input 0. Inputs have the sizes of the result.
struct Pointwise {};

// Input 0 with its elements in other places.
struct Copy {};

struct Concat {
  int64_t axis = 0;
};

// Input 0, with input 1 in place of its elements. If its output is of
// Array::Kind::kInput, it writes that tensor, of which input 0 is a view.
struct Update {
  // If set, only at those indices of this axis that input 2 has. That has the
  // sizes of input 1.
  std::optional<int64_t> axis = {};
  bool wraps = false;  // A negative index counts from the end.
};

// A node that LibTorch runs.
struct Fallback {
  NodeCall call;
  // The node's operands. The inputs take the place of their tensors, in order.
  std::vector<c10::IValue> operands = {};
  // For each output, its position among the tensors that the node returns.
  std::vector<int> result_positions = {};
  bool overwrites_first_input = false;
  std::string reason = {};
};

class Lowering;
struct Operation;

// Any other operation. Fusion does not look into it, so its family's file under
// operators/ is all that knows it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Adds its steps. A failure sends its node to LibTorch.
  virtual absl::Status Lower(Lowering& lowering) const = 0;

  // See Operation::InputsAlong().
  virtual std::vector<int> InputsAlong(const Operation& /*operation*/,
                                       const Geometry& /*result*/,
                                       int64_t /*axis*/) const {
    return {};
  }
  // It can read 8-bit integers, and round its result to them.
  virtual bool TakesIntegers() const { return false; }
  // Its result has elements of input 0, so it is all one which of the two is
  // rounded.
  virtual bool OnlyPicks() const { return false; }
  // It makes every result of its node, and not only the first.
  virtual bool MakesAllResults() const { return false; }
  // Its result need not be floats.
  virtual bool MakesAnyType() const { return false; }
};

struct Operation {
  template <typename T>
  T* As() {
    return std::get_if<T>(&what);
  }
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&what);
  }
  // Null for the kinds that fusion knows.
  const Kernel* kernel() const {
    const auto* held = As<std::shared_ptr<const Kernel>>();
    return held == nullptr ? nullptr : held->get();
  }
  bool TakesIntegers() const {
    return As<Pointwise>() != nullptr || As<Layer>() != nullptr ||
           As<Concat>() != nullptr ||
           (kernel() != nullptr && kernel()->TakesIntegers());
  }
  // The inputs that have `axis` of its `result`, if it can do without some
  // indices along that; else none.
  std::vector<int> InputsAlong(const Geometry& result, int64_t axis) const;
  int AddInput(Operand operand) {
    inputs.push_back(std::move(operand));
    return static_cast<int>(inputs.size()) - 1;
  }

  std::variant<Pointwise, Copy, Layer, Concat, Update, Fallback,
               std::shared_ptr<const Kernel>>
      what = {};
  std::vector<Operand> inputs = {};
  absl::InlinedVector<int, 2> outputs = {};  // Arrays.
  // Applied to the result. A layer has at most an addition and an activation.
  std::vector<Stage> stages = {};
  // If set, the result is then rounded to 8 bits.
  std::optional<kernels::Quantization> quantization = {};

  absl::InlinedVector<const Node*, 2> nodes = {};  // That it stands for.
  bool swapped = false;                            // See PlanStep.
};

struct Dataflow {
  // A view of all of `array`.
  Operand Whole(int array) const {
    return {.array = array, .geometry = arrays[array].geometry};
  }
  int Add(Array array) {
    arrays.push_back(std::move(array));
    return static_cast<int>(arrays.size()) - 1;
  }
  // A new row-major array, for an operation to make.
  Operand AddComputed(at::ScalarType dtype, const Dims& sizes);
  Operand AddConstant(const at::Tensor& tensor);
  // True if `operation` changes a tensor that the program is given.
  bool WritesInput(const Operation& operation) const {
    return arrays[operation.outputs.front()].kind == Array::Kind::kInput;
  }
  // The elements of `operand`, which must be of a constant.
  at::Tensor ConstantView(const Operand& operand) const;

  std::vector<Array> arrays = {};
  std::vector<Operation> operations = {};  // Each after those that it reads.
};

Geometry GeometryOf(const at::Tensor& tensor);

// True if what is stored as `from` can be copied to be stored as `to`.
bool SameMeaning(const std::optional<kernels::Quantization>& from,
                 const std::optional<kernels::Quantization>& to);

// Removes the operations whose results nothing needs, and that write no input.
void RemoveDeadOperations(Dataflow& dataflow);

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_DATAFLOW_DATAFLOW_H_
