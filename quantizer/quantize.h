#ifndef GRAFT_QUANTIZER_QUANTIZE_H_
#define GRAFT_QUANTIZER_QUANTIZE_H_

#include "absl/status/statusor.h"
#include "graft/model/dataset.h"
#include "graft/model/model.h"
#include "graft/quantizer/convert.h"  // IWYU pragma: export
#include "graft/quantizer/recipe.h"   // IWYU pragma: export

namespace graft {

// Prepare(), Calibrate() and Convert() in one call. `data` is not read if the
// recipe needs neither statistics nor data.
//
//   ABSL_ASSIGN_OR_RETURN(Model model, LoadModel("model.pt2"));
//   ABSL_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, "calibration"));
//   ABSL_ASSIGN_OR_RETURN(QuantizedModel int8, Quantize(model, data));
//   ABSL_RETURN_IF_ERROR(SaveModel(int8.model, "int8.pt2"));
absl::StatusOr<QuantizedModel> Quantize(const Model& model, const Dataset& data,
                                        const Recipe& recipe = {});

}  // namespace graft

#endif  // GRAFT_QUANTIZER_QUANTIZE_H_
