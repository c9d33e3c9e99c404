// One set of inputs for a pattern, as plain data that is easy to vary, shrink
// and print. tensors.h makes real tensors of it.

#ifndef GRAFT_WORKFLOWS_CHECK_EXAMPLE_H_
#define GRAFT_WORKFLOWS_CHECK_EXAMPLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "graft/ir/argument.h"
#include "graft/ir/type.h"

namespace graft::checking {

using Sizes = std::vector<int64_t>;

// No generated tensor has more elements.
inline constexpr int64_t kMaxElements = int64_t{1} << 17;

// A magnitude above this is large, and one below its reciprocal is tiny.
inline constexpr double kModerateLimit = 1000;

// The product of `sizes`, or more than kMaxElements if that is.
int64_t CountElements(absl::Span<const int64_t> sizes);

enum class Layout : uint8_t {
  kContiguous,
  kTransposed,    // The last two axes are swapped in memory.
  kChannelsLast,  // Axis 1 is innermost.
  kStepped,       // Every second element of a longer last axis.
  kExpanded,      // The first slice, repeated with a stride of 0.
};

struct TensorSpec {
  // The layout, or kContiguous if these sizes leave it no effect.
  Layout EffectiveLayout() const;

  DType dtype = DType::kFloat32;
  Sizes sizes = {};
  std::vector<double> elements = {};  // In row-major order.
  Layout layout = Layout::kContiguous;
};

// What one input or attribute of a pattern stands for.
struct Operand {
  enum class Kind : uint8_t { kUnbound, kLiteral, kTensor, kTensorList };

  static Operand Literal(Argument literal);
  static Operand Tensor(TensorSpec tensor);

  Kind kind = Kind::kUnbound;
  Argument literal = {};
  std::vector<TensorSpec> tensors = {};
  bool constant = false;  // Weights of the model, rather than its inputs.
  // An earlier operand, if this is the very same tensor.
  std::optional<size_t> alias_of = {};
};

using Example = std::vector<Operand>;

// Makes an operand that aliases another equal to it, after either has changed.
void FollowAlias(Example& example, size_t index);

// The dtypes that are generated, and what their numbers can be.
struct NumberFormat {
  DType dtype;
  double lowest;
  double highest;
  double least_normal = 0;  // This and the next two are 0 for integers.
  double least = 0;
  double unit = 0;  // In the last place of 1.
};
absl::Span<const NumberFormat> NumberFormats();
// Null for a dtype that is not generated.
const NumberFormat* FormatOf(DType dtype);

// `number`, or for integers and booleans the nearest that `dtype` holds.
double Fit(DType dtype, double number);

// Replaces each size `from` by `to`, in tensors and in lists of integers.
// Tensors are cut, or repeat their elements.
void ReplaceSize(Example& example, int64_t from, int64_t to);

// Gives `axis` the length `size`, with the elements from `start` on, which wrap
// round.
void ResizeAxis(TensorSpec& tensor, size_t axis, int64_t size,
                int64_t start = 0);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_EXAMPLE_H_
