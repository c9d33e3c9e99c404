// Writes quantize and dequantize calls into a graph. The layers' own calls stay
// as they are, whatever their arguments, and only read other values.

#ifndef GRAFT_QUANTIZER_EMITTER_H_
#define GRAFT_QUANTIZER_EMITTER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graft/ir/builder.h"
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
  int64_t columns = 0;  // The tensor's last size, if the encoding has groups.

  std::string Key() const;
};

class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(graph) {}

  // Makes `read` see the tensor of `site` rounded. Readers that round a site
  // alike share the calls.
  absl::Status RoundRead(const Site& site, const Read& read,
                         const Rounding& rounding);
  // Makes `layer` read the tensor of `site` times a factor for each channel,
  // rounded. Likewise.
  absl::Status RoundScaledInput(const Candidate& layer, const Site& site,
                                const at::Tensor& factors,
                                const Rounding& rounding);
  // Gives `layer` its stored weights and its corrected bias.
  absl::Status Store(const Candidate& layer, const LayerTensors& tensors);

 private:
  struct ScaledInput {
    at::Tensor factors;
    Value* rounded;
  };
  using Key = std::pair<const Site*, std::string>;

  absl::StatusOr<Value*> Decoded(Builder& builder, const std::string& name,
                                 const EncodedWeight& stored);

  Graph& graph_;
  // Dequantize calls, by site and rounding.
  std::map<Key, Node*> pairs_;
  std::map<Key, ScaledInput> scaled_;
  // Grouped weights, by their integers and whether they are transposed.
  std::map<std::pair<const void*, bool>, Value*> matrices_;
};

}  // namespace graft::quantizer

#endif  // GRAFT_QUANTIZER_EMITTER_H_
