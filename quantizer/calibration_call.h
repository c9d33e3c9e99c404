// Running a model on its calibration data.

#ifndef GRAFT_QUANTIZER_CALIBRATION_CALL_H_
#define GRAFT_QUANTIZER_CALIBRATION_CALL_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/runtime/interpreter.h"

namespace graft::quantizer {

// True for a strided tensor of real numbers.
bool IsDenseFloat(const c10::IValue& value);

class CalibrationWatcher : public Watcher {
 public:
  // Fails if `data` holds a NaN at `index`, or an infinity that reaches this
  // watcher or an output. The error names the file. The watcher may end the
  // call early with Cancelled.
  absl::Status Watch(const Interpreter& interpreter, const Dataset& data,
                     size_t index);

 protected:
  void NoteNonFinite() { saw_non_finite_ = true; }

 private:
  bool saw_non_finite_ = false;
};

// Fails likewise for a NaN in any call, without running the model.
absl::Status CheckForNaN(const Dataset& data);

// The indices of `count` calls of `data` at most. They are evenly spread, or
// the first ones if each call of `model` builds on the last.
std::vector<size_t> SampleCalls(const Model& model, const Dataset& data,
                                size_t count);

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_CALIBRATION_CALL_H_
