#ifndef GRAFT_RUNTIME_AGREEMENT_H_
#define GRAFT_RUNTIME_AGREEMENT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"

namespace graft {

// How far one set of values is from another.
struct Agreement {
  // True if structure, dtypes and shapes are equal, integers and non-finite
  // values are too, and each float is within the tolerance.
  bool ok() const { return mismatch.empty(); }

  double max_abs_error = 0;
  std::string mismatch = {};  // The first difference that is too large.
};

// An element may differ by `absolute + relative * |expected|`. A term that is
// stated is used as it is, for every dtype. One that is not stated is that of
// torch.testing.assert_close() for the element's dtype.
struct Tolerance {
  std::optional<double> absolute = {};
  std::optional<double> relative = {};
};

// Compares element by element, as PyTorch's tests do.
Agreement CompareElements(absl::Span<const c10::IValue> expected,
                          absl::Span<const c10::IValue> actual,
                          const Tolerance& tolerance = {});

// The same with one figure, for every dtype. An element may differ by
// `tolerance` times its own magnitude or, if that is more, times 1. In a tensor
// whose magnitudes are all below 1, the largest takes the place of that 1.
Agreement CompareValues(absl::Span<const c10::IValue> expected,
                        absl::Span<const c10::IValue> actual,
                        double tolerance = 1e-4);

// Calls copies of both models on the interpreter, with the same random numbers,
// and compares their outputs and what they did to their inputs. If either has
// state, a second call shows what the first left. Neither model changes.
//
// `tolerance` is a share of the largest magnitude in each channel, which is one
// index along any axis. A channel may differ by more only if rounding alone
// moves it as far in `expected`, which further calls measure, and never by more
// than that share of the whole tensor's largest magnitude.
//
// By default it is 1e-4. For float16 and bfloat16 the default is 4 units in the
// last place for a channel, and 16 for the whole tensor. In those dtypes a zero
// may always differ by one unit of the whole tensor.
absl::StatusOr<Agreement> CompareModels(
    const Model& expected, const Model& actual, const Values& inputs,
    std::optional<double> tolerance = std::nullopt);

}  // namespace graft

#endif  // GRAFT_RUNTIME_AGREEMENT_H_
