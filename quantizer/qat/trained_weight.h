// The integers of a weight that was trained with fake quantization. These may
// throw, as LibTorch does.

#ifndef GRAFT_QUANTIZER_QAT_TRAINED_WEIGHT_H_
#define GRAFT_QUANTIZER_QAT_TRAINED_WEIGHT_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "absl/status/statusor.h"
#include "graft/quantizer/qat/fake_quantization.h"
#include "graft/weights/encoded_weight.h"

namespace graft::qat {

// What `call` rounds `weight` to.
absl::StatusOr<EncodedWeight> EncodeAsTrained(const at::Tensor& weight,
                                              const FakeQuantization& call);

// `folded` is `trained` times a factor for each index of `axis`. Gives it the
// same integers with other scales or, where no scales do that, eight bits.
absl::StatusOr<EncodedWeight> EncodeFolded(const at::Tensor& folded,
                                           const EncodedWeight& trained,
                                           int64_t axis);

}  // namespace graft::qat

#endif  // GRAFT_QUANTIZER_QAT_TRAINED_WEIGHT_H_
