// Writes quantize and dequantize calls into a graph. The layers' own calls stay
// as they are, whatever their arguments, and only read other values.

#ifndef GRAFT_QUANTIZER_EMITTER_H_
#define GRAFT_QUANTIZER_EMITTER_H_

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/graph.h"
#include "graft/quantizer/candidates.h"
#include "graft/quantizer/observers.h"
#include "graft/quantizer/weights.h"

namespace graft::quantizer {

// How a tensor that a layer reads is rounded.
struct Rounding {
  Encoding encoding;
  GridParameters fixed = {0, 0};  // Unless the encoding is dynamic.
  bool padded = false;  // Chosen on the tensor and a zero, lest it be empty.
};

class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(graph) {}

  // Makes `read` see the tensor of `site` rounded. Readers that round a site
  // alike share the calls.
  absl::Status RoundRead(const Site& site, const Read& read,
                         const Rounding& rounding);
  // Makes `layer` read its input times `multiplier`, rounded.
  absl::Status RoundScaledInput(const Candidate& layer,
                                const at::Tensor& multiplier,
                                const Rounding& rounding);
  // Gives `layer` its stored weights and its corrected bias.
  absl::Status Store(const Candidate& layer, const LayerTensors& tensors);

 private:
  Graph& graph_;
  // Dequantize calls, by site and rounding.
  std::map<std::pair<const Site*, std::string>, Node*> pairs_;
};

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_EMITTER_H_
