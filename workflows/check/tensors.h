// Between examples and LibTorch's tensors. These functions may throw.

#ifndef GRAFT_WORKFLOWS_CHECK_TENSORS_H_
#define GRAFT_WORKFLOWS_CHECK_TENSORS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graft/workflows/check/example.h"
#include "graft/workflows/check/rounding.h"

namespace graft::checking {

// Given a contiguous tensor, before that gets its layout.
using TensorEdit = absl::FunctionRef<at::Tensor(at::Tensor)>;

// A tensor in memory of its own.
at::Tensor MakeTensor(const TensorSpec& spec);

// Every tensor of `example`, in order. Those that alias are one tensor.
std::vector<at::Tensor> MakeTensors(const Example& example);
std::vector<at::Tensor> MakeTensors(const Example& example, TensorEdit edit);

// Empty unless `value` is a dense tensor of real numbers.
std::optional<TensorSpec> ToSpec(const c10::IValue& value);

// The elements of a dense tensor in row-major order, complex ones as two.
std::vector<Element> ElementsOf(const at::Tensor& tensor);

}  // namespace graft::checking

#endif  // GRAFT_WORKFLOWS_CHECK_TENSORS_H_
