// The tensors inside LibTorch's values.

#ifndef GRAFT_RUNTIME_TUNED_TRACING_TENSORS_H_
#define GRAFT_RUNTIME_TUNED_TRACING_TENSORS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace graft::tuned {

using Tensors = absl::InlinedVector<at::Tensor, 4>;

// Of a list or a tuple; else none.
absl::Span<const c10::IValue> ElementsOf(const c10::IValue& value);

// A copy of `value` with `replace(tensor)` for each defined tensor in it, depth
// first through lists and tuples.
c10::IValue MapTensors(
    const c10::IValue& value,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> replace);

// The tensors that MapTensors() would visit.
Tensors TensorsIn(absl::Span<const c10::IValue> values);

// False for a value that no program can be given, such as a sparse tensor or a
// dictionary.
bool IsSupported(const c10::IValue& value);

// True if its dtype, geometry and memory are all there is to `tensor`.
bool IsPlain(const at::Tensor& tensor);

// What a program assumes of the values that it is given: everything but the
// elements of their tensors.
struct Signature {
  // Returns IsSupported(value). All values that are not look alike.
  bool Append(const c10::IValue& value);

  std::vector<int64_t> words = {};
  std::vector<at::Tensor> tensors = {};  // As from TensorsIn().
};

}  // namespace graft::tuned

#endif  // GRAFT_RUNTIME_TUNED_TRACING_TENSORS_H_
