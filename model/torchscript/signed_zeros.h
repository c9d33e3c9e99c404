#ifndef GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_
#define GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace graft {

// TorchScript merges the constants that compare equal, and 0.0 equals -0.0.
class SignedZeros {
 public:
  // Notes the tensors of `constant`. False if one would be merged with an
  // earlier one whose zeros have other signs.
  bool Admit(const c10::IValue& constant);

 private:
  bool AdmitTensor(const at::Tensor& tensor);

  // By dtype, size and the bits of the first element's magnitude.
  absl::flat_hash_map<std::tuple<at::ScalarType, int64_t, uint64_t>,
                      std::vector<at::Tensor>>
      admitted_;
};

}  // namespace graft

#endif  // GRAFT_MODEL_TORCHSCRIPT_SIGNED_ZEROS_H_
