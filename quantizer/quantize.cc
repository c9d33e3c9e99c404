#include "graft/quantizer/quantize.h"

#include <utility>

#include "graft/ir/status.h"
#include "graft/quantizer/calibrate.h"
#include "graft/quantizer/prepare.h"

namespace graft {

absl::StatusOr<QuantizedModel> Quantize(const Model& model, const Dataset& data,
                                        const Recipe& recipe) {
  ABSL_RETURN_IF_ERROR(CheckRecipe(recipe));
  const bool calibrates = NeedsStatistics(recipe);
  PrepareOptions options;
  if (calibrates && data.size() > 0) {
    ABSL_ASSIGN_OR_RETURN(options.example_inputs, data.Read(0));
  }
  ABSL_ASSIGN_OR_RETURN(const Model prepared, Prepare(model, options));
  ABSL_RETURN_IF_ERROR(CheckSelectors(prepared, recipe));
  Statistics statistics;
  if (calibrates) {
    ABSL_ASSIGN_OR_RETURN(statistics, Calibrate(prepared, data));
  }
  ABSL_ASSIGN_OR_RETURN(Converter converter,
                        Converter::Create(prepared, std::move(statistics)));
  if (NeedsData(recipe)) {
    ABSL_RETURN_IF_ERROR(converter.SetData(data));
  }
  return converter.Convert(recipe);
}

}  // namespace graft
