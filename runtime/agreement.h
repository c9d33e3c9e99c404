#ifndef GRAFT_RUNTIME_AGREEMENT_H_
#define GRAFT_RUNTIME_AGREEMENT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graft/model/model.h"

namespace graft {

// How far one set of values is from another.
struct Agreement {
  // True if structure, dtypes and shapes are equal, integers and non-finite
  // values are too, and each float tensor is within the tolerance.
  bool ok() const { return mismatch.empty(); }

  double max_abs_error = 0;
  std::string mismatch = {};  // The first difference that is too large.
};

// `tolerance` is a share of each expected tensor's largest finite magnitude.
// For float16 and bfloat16 it is at least what their rounding explains.
Agreement CompareValues(absl::Span<const c10::IValue> expected,
                        absl::Span<const c10::IValue> actual,
                        double tolerance = 1e-4);

// Calls copies of both models on the interpreter, with the same random numbers,
// and compares their outputs and what they did to their inputs. If either has
// state, a second call shows what the first left. Neither model changes.
absl::StatusOr<Agreement> CompareModels(const Model& expected,
                                        const Model& actual,
                                        const Values& inputs,
                                        double tolerance = 1e-4);

}  // namespace graft

#endif  // GRAFT_RUNTIME_AGREEMENT_H_
